"""Frames to series: finds each id's protocol and message, and decodes all its frames at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from odolake_dbc.bus import Bus
from odolake_dbc.extract import Payloads, decode_message
from odolake_dbc.j1939.decode import decode_j1939
from odolake_dbc.layout import BusDatabase
from odolake_dbc.obd.decode import asks, decode_replies
from odolake_dbc.obd.ids import is_reply, is_request
from odolake_dbc.reading import Reading
from odolake_dbc.series import Origin, Series, Tally, groups, one_for_each_name
from odolake_dbc.transfers import Index, classic, without_context
from odolake_wire.frames import CONTEXT, EXTENDED, REMOTE, Frames, format_id


@dataclass(frozen=True)
class Decoded:
    series: list[Series]
    tally: Tally


class Decoder:
    """Remembers no frame between calls. It knows OBD-II and FMS without a DBC; a DBC wins over
    them for the ids and PGNs that it knows."""

    def __init__(self, databases: Sequence[BusDatabase]) -> None:
        self.databases = tuple(databases)
        self._buses: dict[str | None, Bus] = {}

    def decode(self, frames: Frames, origin: Origin | None = None) -> Decoded:
        """`origin` numbers the batch of each frame, and never decreases."""
        origin = np.zeros(len(frames), np.int32) if origin is None else origin
        flags = np.bitwise_or.reduce(frames.flags)
        if flags & REMOTE:
            keep = frames.flags & REMOTE == 0
            frames, origin = frames.take(keep), origin[keep]
        context = int(np.count_nonzero(frames.flags & CONTEXT)) if flags & CONTEXT else 0
        tally = Tally(frames=len(frames) - context)
        series: list[Series] = []
        j1939: dict[str, list[tuple[int, Index]]] = {}
        buses = {name: self._bus(name) for name in frames.buses}
        for name, can_id, rows in _rows_by_id(frames):
            bus = buses[name]
            message = bus.by_id.get(can_id)
            if can_id in bus.replies or (message is None and is_reply(can_id)):
                reading = Reading(f"{name}/{format_id(can_id)}", frames, origin, tally)
                described = bus.replies.get(can_id)
                # If only its length marks a message as a transfer, it may be a padded FD frame.
                carried = classic(frames, rows) | (described is None or bool(described.services))
                series += decode_replies(reading, can_id, rows[carried], described)
                rows = rows[~carried]
            elif message is None and (is_request(can_id) or bus.replies):
                rows = rows[~asks(frames, can_id, rows)]
            if message is None and can_id & EXTENDED and bus.carries_j1939:
                j1939.setdefault(name, []).append((can_id, rows))
                continue
            rows = without_context(frames, rows) if context else rows
            if message is not None:
                payloads = Payloads.of_frames(frames, origin, rows)
                series += decode_message(name, message, payloads, tally)
            elif len(rows):
                tally.unknown[name, can_id] += len(rows)
        for name, by_id in j1939.items():
            series += decode_j1939(buses[name], frames, origin, by_id, tally)
        return Decoded(one_for_each_name(series), tally)

    def _bus(self, name: str) -> Bus:
        # Vehicles name their buses freely, so all that no DBC is given for share one entry.
        key = name if any(each.bus == name for each in self.databases) else None
        if key not in self._buses:
            self._buses[key] = Bus.of(name, self.databases)
        return replace(self._buses[key], name=name)


def _rows_by_id(frames: Frames) -> Iterator[tuple[str, int, Index]]:
    # Small keys sort by radix, so each 29-bit id is numbered on from the last 11-bit one.
    key = frames.can_id
    extended = np.flatnonzero(key >= 0x800)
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
