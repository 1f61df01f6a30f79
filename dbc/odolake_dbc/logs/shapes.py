"""Text lines to frames, many at once.

A log has few shapes of line: lines of one shape have the same length, and differ only in their
digits. A format says where the fields are in one line; every other line of that shape is then
checked and converted a column at a time.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from odolake_dbc.logs.lines import MAX_LINE_BYTES, blocks_of
from odolake_dbc.logs.reader import (
    CUT_LINE,
    ERROR_FRAME,
    UNREADABLE_LINE,
    Pieces,
    Reading,
)
from odolake_dbc.series import groups
from odolake_wire.frames import EXTENDED, ID_MASK, Frames

Bytes = NDArray[np.uint8]
ZERO = -1  # a column that always holds "0", for a byte that is written with one digit
NOT_DATA = ""  # a blank line, a header or a comment: skipped and not counted
_ERROR_FLAG = 0x2000_0000
_RECENT_BYTES = 1 << 16


@dataclass(frozen=True)
class Shape:
    """Fields as column numbers. A column that is named nowhere must stay as it is."""

    time: dict[int, int]  # microseconds that a digit is worth, by column
    can_id: range
    extended: bool
    data: Sequence[int]  # two columns a byte
    bus: range
    flags: int = 0
    base_us: int = 0
    digits: Sequence[int] = ()  # any decimal digit
    padding: Sequence[int] = ()  # any hex digit
    free: range = range(0)  # anything


ShapeOf = Callable[[bytes], Shape | str]  # or the reason to skip the line


def decimal_places(columns: Sequence[int], unit_us: int) -> dict[int, int]:
    """The worth of each digit of a whole number."""
    return {column: unit_us * 10**place for place, column in enumerate(reversed(columns))}


def read_lines(reading: Reading, shape_of: ShapeOf) -> Pieces:
    recent = b""
    for block in blocks_of(reading):
        if block.endswith(b"\n"):
            recent = (recent + block[-_RECENT_BYTES:])[-_RECENT_BYTES:]
            yield parse_block(block, shape_of, reading)
        else:
            yield _unended(block, recent, shape_of, reading)


def _unended(line: bytes, recent: bytes, shape_of: ShapeOf, reading: Reading) -> Frames:
    """A last line with no end is whole only if nothing suggests that it was cut."""
    trial = Reading(reading.path)
    frame = parse_block(line + b"\n", shape_of, trial)
    if not len(frame):
        for reason in trial.skipped:
            reading.skip(CUT_LINE if reason == UNREADABLE_LINE else reason)
        return frame
    both = Frames.concat([parse_block(recent, shape_of, trial), frame])
    alike = both.length[(both.can_id == both.can_id[-1]) & (both.bus == both.bus[-1])]
    shorter = len(alike) > 1 and alike[-1] < alike[:-1].min()
    shape = shape_of(line)
    half_byte = isinstance(shape, Shape) and list(shape.data[-2:]) == [ZERO, len(line) - 1]
    if shorter or half_byte:
        reading.skip(CUT_LINE)
        return Frames.of()
    return frame


def parse_block(block: bytes, shape_of: ShapeOf, reading: Reading) -> Frames:
    ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
    lengths = np.diff(ends, prepend=-1) - 1
    table = _Table(len(ends), reading)
    order, parts = groups(np.minimum(lengths, MAX_LINE_BYTES))
    for part in parts:
        rows = order[part]
        length = int(lengths[rows[0]])
        if length >= MAX_LINE_BYTES:
            reading.skip(UNREADABLE_LINE, len(rows))
        elif length:
            table.read(_columns(block, ends[rows] - length, length), rows, shape_of)
    return table.frames()


def _columns(block: bytes, starts: NDArray[np.intp], length: int) -> Bytes:
    lines: NDArray[Any] = np.ndarray(len(block) - length + 1, f"V{length}", block, strides=(1,))
    columns = np.empty((length + 1, len(starts)), np.uint8)
    columns[ZERO] = ord("0")
    for part in _slices(len(starts), 2048):  # transposing is fast only within the cache
        columns[:ZERO, part] = lines[starts[part]].view(np.uint8).reshape(-1, length).T
    return columns


def _slices(count: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


def _fitting(shape: Shape, columns: Bytes, line: bytes) -> NDArray[np.bool_]:
    lowest = np.frombuffer(line + b"0", np.uint8).copy()
    spread = np.zeros_like(lowest)
    hexadecimal = [*shape.can_id, *shape.data, *shape.padding]
    for which, low, high in (
        (list(shape.bus), ord("!"), ord("~")),
        ([*shape.time, *shape.digits], ord("0"), ord("9")),
        ([*hexadecimal, *shape.free], 0, 255),
    ):
        lowest[which], spread[which] = low, high - low
    wrong = (columns - lowest[:, None] > spread[:, None]).any(axis=0)
    text = columns[hexadecimal]
    wrong |= ((text - ord("0") > 9) & ((text | 0x20) - ord("a") > 5)).any(axis=0)
    return np.logical_not(wrong)


def _nibbles(text: Bytes) -> Bytes:
    return (text & 15) + (text > ord("9")).view(np.uint8) * np.uint8(9)


class _Table:
    """The frames of one block, a row for each line."""

    def __init__(self, lines: int, reading: Reading) -> None:
        self._reading = reading
        self._buses: dict[str, int] = {}
        self._filled = np.zeros(lines, np.bool_)
        self._time_us = np.zeros(lines, np.int64)
        self._can_id = np.zeros(lines, np.uint32)
        self._bus, self._flags, self._length = np.zeros((3, lines), np.uint8)
        self._data = np.zeros((lines, 8), np.uint8)

    def read(self, columns: Bytes, rows: NDArray[np.intp], shape_of: ShapeOf) -> None:
        while len(rows):
            line = columns[:ZERO, 0].tobytes()
            shape = shape_of(line)
            if isinstance(shape, str):
                if shape != NOT_DATA:
                    self._reading.skip(shape)
                if shape == UNREADABLE_LINE and not self._reading.first_unreadable:
                    self._reading.first_unreadable = line.decode(errors="replace").strip()
                columns, rows = columns[:, 1:], rows[1:]
                continue
            fits = _fitting(shape, columns, line)
            if fits.all():
                self._fill(shape, columns, rows)
                return
            assert fits[0], "a line has its own shape"
            self._fill(shape, columns.compress(fits, axis=1), rows[fits])
            columns, rows = columns.compress(~fits, axis=1), rows[~fits]

    def _fill(self, shape: Shape, columns: Bytes, rows: NDArray[np.intp]) -> None:
        worth = np.array(list(shape.time.values()), np.int64)
        digits = columns[list(shape.time)] & 15
        self._time_us[rows] = np.einsum("i,ij->j", worth, digits) + shape.base_us
        can_id = np.zeros(len(rows), np.uint32)
        for nibble in _nibbles(columns[shape.can_id.start : shape.can_id.stop]):
            can_id *= 16
            can_id += nibble
        if shape.extended:
            can_id |= EXTENDED
        elif can_id.max() > 0x7FF:
            can_id[can_id > 0x7FF] |= EXTENDED
        self._can_id[rows] = can_id
        self._bus[rows] = self._bus_numbers(columns[shape.bus.start : shape.bus.stop])
        self._flags[rows] = shape.flags
        self._length[rows] = length = len(shape.data) // 2
        if length > self._data.shape[1]:
            self._data = np.pad(self._data, ((0, 0), (0, 56)))
        nibbles = _nibbles(columns[list(shape.data)])
        data = np.zeros((len(rows), self._data.shape[1]), np.uint8)
        for index, byte in enumerate(nibbles[::2] * 16 + nibbles[1::2]):
            data[:, index] = byte
        whole = f"V{data.shape[1]}"
        self._data.view(whole)[:, 0][rows] = data.view(whole)[:, 0]
        self._filled[rows] = True

    def _bus_numbers(self, names: Bytes) -> Bytes:
        numbers = np.zeros(names.shape[1], np.uint8)
        pending = np.ones(len(numbers), np.bool_)
        while pending.any():
            name = names[:, pending.argmax()]
            number = self._buses.setdefault(name.tobytes().decode(), len(self._buses))
            self._reading.check_buses(len(self._buses))
            same = (names == name[:, None]).all(axis=0)
            numbers += same.view(np.uint8) * np.uint8(number)
            pending &= ~same
        return numbers

    def frames(self) -> Frames:
        columns = (self._time_us, self._bus, self._can_id, self._flags, self._length, self._data)
        frames = Frames(tuple(self._buses), *columns)
        flagged = (self._can_id & ~np.uint32(EXTENDED | ID_MASK)) != 0
        if self._filled.all() and not flagged.any():
            return frames
        errors = np.count_nonzero(self._can_id & _ERROR_FLAG)
        self._reading.skip(ERROR_FRAME, int(errors))
        self._reading.skip(UNREADABLE_LINE, int(np.count_nonzero(flagged) - errors))
        return frames.take(self._filled & ~flagged)
