"""Frames to series: finds each frame's message and decodes all frames of one id at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from odolake_dbc.extract import Payloads, decode_message
from odolake_dbc.layout import BusDatabase, Message
from odolake_dbc.series import Origin, Series, Tally, groups
from odolake_wire.frames import CONTEXT, EXTENDED, REMOTE, Frames


@dataclass(frozen=True)
class Decoded:
    series: list[Series]
    tally: Tally


class Decoder:
    """Keeps no state between calls. Of two DBCs that know an id, one given for its bus wins over
    one given for every bus; otherwise the later one does."""

    def __init__(self, databases: Sequence[BusDatabase]) -> None:
        self.databases = tuple(databases)
        self._messages: dict[tuple[str | None, int], Message] = {
            (each.bus, message.can_id): message
            for each in databases
            for message in each.database.messages
        }

    def decode(self, frames: Frames, origin: Origin | None = None) -> Decoded:
        """`origin` numbers the batch of each frame, and never decreases."""
        origin = np.zeros(len(frames), np.int32) if origin is None else origin
        if (frames.flags & (REMOTE | CONTEXT)).any():
            keep = (frames.flags & (REMOTE | CONTEXT)) == 0
            frames, origin = frames.take(keep), origin[keep]
        tally = Tally(frames=len(frames))
        series: list[Series] = []
        for bus, can_id, rows in _rows_by_id(frames):
            message = self._messages.get((bus, can_id)) or self._messages.get((None, can_id))
            if message is None:
                tally.unknown[bus, can_id] += len(rows)
                continue
            payloads = Payloads(
                frames.time_us.take(rows),
                origin.take(rows),
                frames.length.take(rows),
                frames.data.take(rows, axis=0),
            )
            series += decode_message(bus, message, payloads, tally)
        return Decoded(series, tally)


def _rows_by_id(frames: Frames) -> Iterator[tuple[str, int, np.ndarray]]:
    # Small keys sort by radix, so each 29-bit id is numbered on from the last 11-bit one.
    key = frames.can_id
    extended = np.flatnonzero(key >= EXTENDED)
    if len(extended):
        ids = key[extended]
        key = key.copy()
        key[extended] = 0x800 + np.searchsorted(np.sort(np.unique_values(ids)), ids)
    if len(frames.buses) > 1:
        key = key * np.uint32(len(frames.buses)) + frames.bus
    order, parts = groups(key)
    for part in parts:
        first = order[part.start]
        yield frames.buses[frames.bus[first]], int(frames.can_id[first]), order[part]
