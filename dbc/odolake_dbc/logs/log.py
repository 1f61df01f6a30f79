"""A CAN log of any format as chunks of frames in UTC."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from odolake_dbc.logs.clock import Dating, dating_by_start, own_dating
from odolake_dbc.logs.formats import reader_of
from odolake_dbc.logs.reader import Clock, Reader, Reading
from odolake_dbc.logs.times import possible, zone_of
from odolake_wire.errors import OdolakeError
from odolake_wire.frames import Frames

CHUNK_FRAMES = 1 << 18
_PEEK_BYTES = 1 << 14
_ALLOCATOR_HINT_BYTES = 31 << 20


class CanLog:
    """Holds no file open: each call of `chunks` reads from the start, and counts anew."""

    def __init__(self, path: Path, reader: Reader, dating: Dating) -> None:
        self.path = path
        self.format = reader.format
        self.time_note = dating.note
        self.skipped: Counter[str] = Counter()
        self._reader, self._dating = reader, dating
        self._reading = Reading(path)

    def progress(self) -> float:
        return min(self._reading.progress, 1.0)

    def chunks(self, block_bytes: int = Reading.block_bytes) -> Iterator[Frames]:
        """`block_bytes` is how much of the file is parsed at once. No chunk is empty."""
        # Once glibc has seen a block this large freed, it keeps smaller ones for reuse. Otherwise
        # each block's arrays are mapped anew, and page faults take a third of the time.
        np.empty(_ALLOCATOR_HINT_BYTES, np.uint8)
        self.skipped.clear()
        self._reading = Reading(self.path, block_bytes, self.skipped)
        to_utc = self._dating.begin()
        held: list[Frames] = []
        buses: set[str] = set()
        count = 0
        with closing(self._reader.read(self._reading)) as pieces:
            for piece in filter(len, pieces):
                held.append(replace(piece, time_us=to_utc(piece.time_us)))
                count += len(piece)
                buses.update(piece.buses)
                self._reading.check_buses(len(buses))
                if count >= CHUNK_FRAMES:
                    yield Frames.concat(held)
                    held, count = [], 0
        self._reading.progress = 1.0
        if held:
            yield Frames.concat(held)


def open_log(
    path: Path,
    start_us: int | None = None,
    zone: str | None = None,
    keep_relative: bool = False,
    keep_dated: bool = False,
) -> CanLog:
    """`start_us` is the time of the first frame, and `zone` that of a log in local time.

    A log that needs one of them and lacks it is refused, unless `keep_relative`: then its times
    come as they are, and `time_note` says so. With `keep_dated`, `start_us` moves only a log that
    has no date of its own.
    """
    tzinfo = None if zone is None else zone_of(zone)
    reader = reader_of(path)
    peek = Reading(path, _PEEK_BYTES)
    with closing(reader.read(peek)) as pieces:
        first = next(filter(len, pieces), None)
    if first is None:
        found = ", ".join(f"{why.replace('_', ' ')}s: {n}" for why, n in peek.skipped.items())
        if peek.first_unreadable:
            found += f", such as {peek.first_unreadable[:100]!r}"
        raise OdolakeError(
            f"{path} ({reader.format}) holds no CAN data frames{f' ({found})' if found else ''}."
        )
    first_us = int(first.time_us[0])
    if start_us is None or reader.clock is Clock.NONE:
        dating = own_dating(path, reader, first_us, tzinfo, keep_relative)
    elif keep_dated and possible(first_us):
        note = "It keeps its own times. To move it with --start, give it alone."
        dating = replace(own_dating(path, reader, first_us, tzinfo, keep_relative), note=note)
    else:
        dating = dating_by_start(path, reader, first_us, start_us, tzinfo)
    return CanLog(path, reader, dating)
