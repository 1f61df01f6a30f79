"""PEAK's trace files, versions 1.0 to 3.0."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np

from odolake_dbc.logs.fields import DLC_BYTES, Fields, Mask, Numbers, rounded_us
from odolake_dbc.logs.reader import ERROR_FRAME, XL_FRAME, Clock, Pieces, Reader, Reading
from odolake_dbc.logs.times import microseconds
from odolake_dbc.logs.words import Lines, Words, lines_of
from odolake_wire.errors import OdolakeError
from odolake_wire.frames import BITRATE_SWITCH, ERROR_PASSIVE, FD

_SETTING = re.compile(r";\s*\$(\w+)\s*=\s*(\S+)")
_START_TEXT = re.compile(r";\s*Start time:\s*([\d.]+ [\d:]+\.\d{3})", re.I)
_OLDEST_LINE = re.compile(r"\d+\)\s+\d+\s+[0-9A-F]{4,8}\s+\d\b", re.I)
_RESTART = re.compile(r";\$STARTTIME=(\d{5}(?:\.\d+)?)")
# Later versions name their columns: Number, Offset, Type, Bus, Id, direction, Reserved, length in
# bytes (l) or as a code (L), and Data.
_COLUMNS = {
    "1.0": "N,O,I,L,D",
    "1.1": "N,O,d,I,L,D",
    "1.2": "N,O,B,d,I,L,D",
    "1.3": "N,O,B,d,I,R,L,D",
}
_VERSIONS = (*_COLUMNS, "2.0", "2.1", "3.0")
_DAYS_TO_1970 = 25569  # from 1899-12-30, where PEAK's days begin
_ERRORS = ("ER", "ERROR")
_STATUS = ("ST", "EC", "EV", "WARNG", "FFFFFFFF")


@dataclass(frozen=True)
class _Header:
    version: str
    columns: str
    started_us: int


def probe(path: Path, lines: list[bytes]) -> Reader | None:
    text = [line.decode("ascii", "ignore").strip() for line in lines]
    header = _header(text)
    if header is None:
        return None
    if header.version not in _VERSIONS or not header.columns:
        raise OdolakeError(
            f"{path} is a PEAK trace of version {header.version}, and odolake reads 1.0 to 3.0 "
            "with their whole header. Convert it with PEAK-Converter."
        )
    return Reader("PEAK TRC", partial(_read, header=header), Clock.LOCAL, header.started_us)


def _header(lines: list[str]) -> _Header | None:
    # Of joined files, the first one's settings count.
    settings = {match[1].upper(): match[2] for match in map(_SETTING.match, lines[::-1]) if match}
    if "FILEVERSION" not in settings and not any(map(_OLDEST_LINE.match, lines)):
        return None
    written = next(filter(None, map(_START_TEXT.match, lines)), None)
    try:
        if "STARTTIME" in settings:
            started_us = _days_us(settings["STARTTIME"])
        elif written:
            started_us = microseconds(datetime.strptime(written[1], "%d.%m.%Y %H:%M:%S.%f"))  # noqa: DTZ007
        else:
            started_us = 0
    except (ValueError, OverflowError):
        started_us = 0
    version = settings.get("FILEVERSION", "1.0").replace(",", ".")
    return _Header(version, _COLUMNS.get(version) or settings.get("COLUMNS", ""), started_us)


def _days_us(days: str) -> int:
    whole, _, fraction = days.replace(",", ".").partition(".")
    in_day_us = round(float(f"0.{fraction}0") * 86_400e6)
    return (int(whole) - _DAYS_TO_1970) * 86_400_000_000 + in_day_us


def _read(reading: Reading, header: _Header) -> Pieces:
    started_us = header.started_us
    for lines in lines_of(reading):
        comment, _ = lines.word(0).prefixed(";")
        rows, starts_us = [0], [started_us]
        for row in np.flatnonzero(comment).tolist():
            if start := _RESTART.fullmatch(lines.text(row)):  # of files that were joined
                started_us = _days_us(start[1])
                rows.append(row)
                starts_us.append(started_us)
        meant = ~comment & ~_marked(lines, *_STATUS)
        for reason, marks in ((XL_FRAME, ("XL",)), (ERROR_FRAME, _ERRORS)):
            marked = meant & _marked(lines, *marks)
            reading.skip(reason, marked.sum())
            meant &= ~marked
        fields = _fields(lines, header, np.repeat(starts_us, np.diff([*rows, len(lines)])))
        yield lines.frames(fields, meant, reading)


def _marked(lines: Lines, *marks: str) -> Mask:
    """Every version tells what kind of line it is in the third or fourth word."""
    return lines.word(2).among(*marks) | lines.word(3).among(*marks)


def _fields(lines: Lines, header: _Header, started_us: Numbers) -> Fields:
    at = {name: column for column, name in enumerate(header.columns.split(","))}
    data_at = at.get("D", len(at))

    def word(name: str) -> Words:
        return lines.word(at.get(name, lines.word_count))

    stated = word("l" if "l" in at else "L").number()
    length, fd_flags = np.minimum(stated, 8), np.zeros(len(lines), np.int64)
    old = header.version in _COLUMNS
    if old:
        remote = word("D").among("RTR")
        known = word("d").among("RX", "TX") if "d" in at else np.ones_like(remote)
        known &= remote | (stated <= 8)
    else:
        kind = word("T")
        remote, fd = kind.among("RR"), kind.among("FD", "FB", "FE", "BI")
        fd_flags += FD * fd + BITRATE_SWITCH * kind.among("FB", "BI")
        fd_flags += ERROR_PASSIVE * kind.among("FE", "BI")
        dlc = DLC_BYTES.searchsorted(stated) if "l" in at else stated
        length = np.where(fd, DLC_BYTES.take(dlc, mode="clip"), length)
        ends_line = (data_at + length == lines.word_count) | (length == 0)
        known = remote | ((fd | kind.among("DT")) & ends_line)

    negative, offset = word("O").prefixed("-")
    offset_ns = offset.nanoseconds(10**6)
    known &= (stated >= 0) & (offset_ns >= 0)
    length, data = lines.data(data_at, np.where(known, length * ~remote, -1), 16, 1 if old else 2)
    return Fields(
        time_us=started_us + rounded_us(np.where(negative, -offset_ns, offset_ns)),
        channel=word("B").number() if "B" in at else np.ones_like(stated),
        can_id=word("I").number(16),
        extended=word("I").size > 4,
        remote=remote,
        fd_flags=fd_flags,
        length=length,
        data=data,
    )
