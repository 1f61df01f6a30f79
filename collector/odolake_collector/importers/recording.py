"""A file of any format that we read, as a run of batches."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from odolake_collector.importers.exports import Export, ReadOptions, open_export
from odolake_collector.vault import NamedSignal
from odolake_dbc.context import with_context
from odolake_dbc.logs import CanLog, NotCanLogError, content_id, open_log
from odolake_dbc.roles.suspects import like_degrees
from odolake_dbc.series import series_of_samples
from odolake_wire.batch import Batch
from odolake_wire.errors import OdolakeError
from odolake_wire.messages import STREAM_BYTES
from odolake_wire.samples import Name, Samples

Part = tuple[Batch, list[NamedSignal]]  # a batch, and the already decoded signals that it holds
_HEAD_RECORDS = 32


class Recording:
    """It is parsed only once its records are asked for: one imported before is only hashed."""

    def __init__(self, path: Path, options: ReadOptions, content: bytes | None = None) -> None:
        self.path, self.options = path, options
        self._content = content or content_id(path)

    @cached_property
    def _file(self) -> CanLog | Export:
        options = self.options
        try:
            return open_log(
                self.path, options.start_us, options.zone, keep_dated=options.keep_dated
            )
        except NotCanLogError:
            return open_export(self.path, options)

    @property
    def stream(self) -> bytes:
        """By content, and the same as `odolake-agent run --replay` gives a CAN log."""
        if not (self.options.message or self.options.where):
            return self._content
        chosen = repr((self.options.message, sorted(self.options.where))).encode()
        return hashlib.sha256(self._content + chosen).digest()[:STREAM_BYTES]

    @property
    def format(self) -> str:
        return self._file.format

    @property
    def skipped(self) -> Counter[str]:
        return self._file.skipped

    @property
    def notes(self) -> list[str]:
        if isinstance(self._file, Export):
            return self._file.notes
        return [self._file.time_note] if self._file.time_note else []

    def by_vehicle(self) -> Iterator[tuple[str, "Recording"]]:
        if isinstance(self._file, CanLog) or not self._file.vehicles:
            raise OdolakeError("it has no column that names a vehicle; give DEVICE instead")
        for vehicle, export in self._file.by_vehicle():
            one = Recording(self.path, export.options, self._content)
            one._file = export
            yield vehicle, one

    def progress(self) -> float:
        return self._file.progress()

    def batches(self) -> Iterator[Part]:
        if isinstance(self._file, CanLog):
            yield from ((Batch(frames), []) for frames in with_context(self._file.chunks()))
            return
        for samples in self._file.chunks():
            units = self._file.units
            named = [
                NamedSignal(
                    **name._asdict(),
                    unit=units[name],
                    like_degrees=like_degrees(units[name], each.value),
                )
                for each in series_of_samples(samples)
                if (name := Name(each.source, each.message, each.signal)) in units
            ]
            yield Batch(samples=samples), named


def with_head(parts: Iterator[Part]) -> tuple[bytes, Iterable[Part]]:
    """A recording's first records with their times, and all its parts again. Those records are the
    same however it was saved, and stay the same as it grows."""
    leading, samples = [], Samples.of()
    for part in parts:
        leading.append(part)
        samples = Samples.concat([samples, part[0].samples])
        times_us = _earliest_us(samples.time_us, _HEAD_RECORDS + 1)
        if len(part[0].frames) or len(times_us) > _HEAD_RECORDS:
            break
    early = samples.take(samples.time_us <= times_us[:_HEAD_RECORDS].max(initial=0)).rows()
    values = sorted((t, name.message, name.signal.casefold(), value) for t, name, value in early)
    frames = leading[0][0].frames.take(slice(_HEAD_RECORDS)).rows()
    return repr((frames, values)).encode(), chain(leading, parts)


def _earliest_us(time_us: NDArray[np.int64], count: int) -> NDArray[np.int64]:
    """The first distinct times. The leading samples give a bound, so that few are sorted."""
    first_us = np.unique(time_us[: count * count])[:count]
    return np.unique(time_us[time_us <= first_us[-1]] if len(first_us) == count else time_us)[
        :count
    ]
