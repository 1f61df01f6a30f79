"""SavvyCAN's own CSV, also called GVRET: microseconds, and ids and bytes in hex."""

import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from odolake_dbc.logs.reader import UNREADABLE_LINE, Pieces, Reader, Reading
from odolake_dbc.logs.shapes import NOT_DATA, ZERO, Shape, decimal_places, read_lines
from odolake_wire.errors import OdolakeError
from odolake_wire.frames import FD

_NEEDED = (b"timestamp", b"id", b"extended", b"bus", b"len", b"d1")
_WRAPPING = b" \t\r\"'\0\xef\xbb\xbf"
# A whole number, perhaps in groups of three digits. A single group could be a fraction.
_TIME = re.compile(rb"(-?)(?:(\d{1,18})(?:[.,]0{0,2})?|(\d{1,3}(?:[ .,']\d{3}){2,5}))")
_ID = re.compile(rb"(?:0[xX])?([0-9a-fA-F]{1,8})")
_BYTE = re.compile(rb"(?:0[xX])?([0-9a-fA-F]{1,2})")
_COUNT = re.compile(rb"(\d{1,3})(?:[.,]0*)?")
_EXPONENT = re.compile(rb"-?\d(?:[.,]\d+)?[eE]\+\d+")
_WRAP_US, _WRAP_SLACK_US = 1 << 32, 60_000_000
_EXTENDED = {b"true": True, b"1": True, b"false": False, b"0": False}


@dataclass(frozen=True)
class _Header:
    separator: bytes
    names: tuple[bytes, ...]

    def data_cells(self, count: int) -> list[int]:
        """A CAN FD row has more bytes than the header names."""
        named = [self.names.index(d) for n in range(1, 65) if (d := b"d%d" % n) in self.names]
        beyond = range(len(self.names), count) if named[-1] == len(self.names) - 1 else ()
        return [cell for cell in (*named, *beyond) if cell < count]


def probe(lines: list[bytes]) -> Reader | None:
    for line in (line for line in lines if b"stamp" in line.lower()):
        for separator in (b",", b";", b"\t", b"|"):
            if set(_NEEDED) <= set(names := _names(line, separator)):
                return Reader("SavvyCAN CSV", partial(_read, header=_Header(separator, names)))
    return None


def _names(line: bytes, separator: bytes) -> tuple[bytes, ...]:
    cells = line.rstrip(_WRAPPING + separator).lower().split(separator)
    return tuple(cell.translate(None, _WRAPPING + b"_") for cell in cells)


def _read(reading: Reading, header: _Header) -> Pieces:
    """A GVRET adapter counts microseconds in 32 bits, and so starts again every 72 minutes."""
    last_us, wraps = None, 0
    for frames in filter(
        len, read_lines(reading, partial(_shape, header=header, path=reading.path))
    ):
        steps_us = np.diff(
            frames.time_us, prepend=frames.time_us[0] if last_us is None else last_us
        )
        last_us = frames.time_us[-1]
        # A step forward is a frame from before the wrap, written after it.
        wrapping = np.abs(np.abs(steps_us) - _WRAP_US) < _WRAP_SLACK_US
        if wraps or (wrapping & (steps_us < 0)).any():
            counts = wraps - (wrapping * np.sign(steps_us)).cumsum()
            frames, wraps = replace(frames, time_us=frames.time_us + counts * _WRAP_US), counts[-1]
        yield frames


def _cells(line: bytes, separator: bytes) -> list[tuple[int, int]]:
    """Where the content of each cell is."""
    spans, start = [], 0
    for cell in line.split(separator):
        first = start + len(cell) - len(cell.lstrip(_WRAPPING))
        spans.append((first, first + len(cell.strip(_WRAPPING))))
        start += len(cell) + 1
    return spans


def _shape(line: bytes, header: _Header, path: Path) -> Shape | str:
    if not line.strip(_WRAPPING + header.separator) or line.startswith(b"#"):
        return NOT_DATA
    spans = _cells(line, header.separator)
    at = dict(zip(header.names, spans, strict=False))
    if not all(name in at for name in _NEEDED[:-1]):
        return UNREADABLE_LINE
    time, can_id = _TIME.fullmatch(line, *at[b"timestamp"]), _ID.fullmatch(line, *at[b"id"])
    bus, stated = _COUNT.fullmatch(line, *at[b"bus"]), _COUNT.fullmatch(line, *at[b"len"])
    extended = _EXTENDED.get(line[slice(*at[b"extended"])].lower())
    if not (time and can_id and bus and stated) or extended is None:
        for name in (b"timestamp", b"id"):
            if rounded := _EXPONENT.fullmatch(line, *at[name]):
                raise OdolakeError(
                    f"{path} has {rounded[0].decode()} for a {name.decode()}: a spreadsheet took "
                    "it for a number and rounded it. Use the file as SavvyCAN saved it."
                )
        return NOT_DATA if _names(line, header.separator) == header.names else UNREADABLE_LINE
    length, cells = int(stated[1]), header.data_cells(len(spans))
    found = [_BYTE.fullmatch(line, *spans[cell]) for cell in cells]
    data = [range(*byte.span(1)) for byte in found[:length] if byte]
    if len(data) != length or length > 64:
        return UNREADABLE_LINE
    whole = range(*time.span(2 if time[2] else 3))
    digits = [column for column in whole if line[column] in b"0123456789"]
    # Whatever fills the other cells must not make each line a shape of its own.
    used = {header.names.index(name) for name in _NEEDED[:-1]}.union(cells[:length])
    spare = [
        column for cell, span in enumerate(spans) if cell not in used for column in range(*span)
    ]
    return Shape(
        time=decimal_places(digits, -1 if time[1] else 1),
        can_id=range(*can_id.span(1)),
        extended=extended,
        data=[column for byte in data for column in (ZERO, *byte)[-2:]],
        bus=range(*bus.span(1)),
        digits=range(*bus.span(1)),
        flags=FD if length > 8 else 0,
        padding=[column for column in spare if line[column] in b"0123456789abcdefABCDEF"],
    )
