"""Decode, then protect: the one path of live batches, imported files and archive replays."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from odolake_collector.ingest.pieces import Piece
from odolake_collector.meanings import dbcs_of
from odolake_collector.protect import Guard, guard_of, protect
from odolake_collector.vault import Device, Tenant, Vault
from odolake_dbc.decoder import Decoder
from odolake_dbc.series import Origin, Series, Tally, one_for_each_name, series_of_samples
from odolake_wire import names
from odolake_wire.frames import Frames
from odolake_wire.samples import Name, Sample, Samples

_ESTIMATED = Name(names.AGENT_SOURCE, names.CLOCK, names.CLOCK_ESTIMATED)


@dataclass(frozen=True, eq=False)
class Reading:
    """How the data of a group of devices is read."""

    decoder: Decoder
    guard: Guard

    def read(
        self, pieces: Sequence[Piece], first_origin: int, tally: Tally, withheld: set[str]
    ) -> list[Series]:
        """Decodes all pieces at once; they are the origins from `first_origin` on."""
        frames = [piece.batch.frames for piece in pieces]
        samples = [_samples(piece) for piece in pieces]
        decoded = self.decoder.decode(Frames.concat(frames), _origins(frames, first_origin))
        tally.add(decoded.tally)
        named = series_of_samples(Samples.concat(samples), _origins(samples, first_origin))
        series = one_for_each_name([*decoded.series, *named])
        withheld.update(
            f"{s.message}.{s.signal}" for s in series if not self.guard.stores(s.message, s.signal)
        )
        return protect(series, self.guard)


class Readings:
    """Devices with the same DBCs and roles share one Reading, so they are decoded together."""

    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._readings: dict[Hashable, Reading] = {}

    def of(self, tenant: Tenant, device: Device) -> Reading:
        key = tenant.location, device.reading
        if (reading := self._readings.get(key)) is None:
            decoder = Decoder(dbcs_of(self._vault, tenant.name, device))
            reading = self._readings[key] = Reading(decoder, guard_of(self._vault, tenant, device))
        return reading


def _samples(piece: Piece) -> Samples:
    if not piece.estimated:
        return piece.batch.samples
    mark = Samples.of([Sample(piece.first_us, _ESTIMATED, 1.0)])
    return Samples.concat([mark, piece.batch.samples])


def _origins(parts: Sequence[Frames] | Sequence[Samples], first: int) -> Origin:
    return np.arange(first, first + len(parts), dtype=np.int32).repeat(list(map(len, parts)))
