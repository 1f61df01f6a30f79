"""PEAK's trace files, versions 1.0 to 3.0. python-can parses the frames."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from odolake_dbc.logs.messages import LineParser, checked, frame_of, pieces_of, text_lines
from odolake_dbc.logs.reader import XL_FRAME, Clock, Pieces, Reader, Reading
from odolake_dbc.logs.times import microseconds
from odolake_wire.errors import OdolakeError
from odolake_wire.frames import Frame

_SETTING = re.compile(r";\s*\$(\w+)\s*=\s*(\S+)")
_START_TEXT = re.compile(r";\s*Start time:\s*([\d.]+ [\d:]+\.\d{3})", re.I)
_OLDEST_LINE = re.compile(r"\d+\)\s+\d+\s+[0-9A-F]{4,8}\s+\d\b", re.I)
_VERSIONS = ("1.0", "1.1", "1.2", "1.3", "2.0", "2.1", "3.0")
# python-can knows neither. 1.3 only adds a reserved column, and 3.0 CAN XL and its columns.
_READ_AS = {"1.2": "1.3", "3.0": "2.1"}
_DAYS_TO_1970 = 25569  # from 1899-12-30, where PEAK's days begin
_ERRORS = {"ER", "ERROR"}
_STATUS = {"ST", "EC", "EV", "WARNG", "FFFFFFFF"}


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
    if header.version not in _VERSIONS or (header.version >= "2" and not header.columns):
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
    return _Header(version, settings.get("COLUMNS", ""), started_us)


def _days_us(days: str) -> int:
    whole, _, fraction = days.replace(",", ".").partition(".")
    in_day_us = round(float(f"0.{fraction}0") * 86_400e6)
    return (int(whole) - _DAYS_TO_1970) * 86_400_000_000 + in_day_us


def _read(reading: Reading, header: _Header) -> Pieces:
    return pieces_of(_frames(reading, header), reading)


def _frames(reading: Reading, header: _Header) -> Iterator[Frame]:
    from can import TRCReader

    version = _READ_AS.get(header.version, header.version)
    parser = LineParser(TRCReader, [f";$FILEVERSION={version}", f";$COLUMNS={header.columns}"])
    if not header.columns:
        parser.header.pop()
    started_us = header.started_us
    for line, ended in text_lines(reading):
        if line.startswith(";"):
            if start := re.match(r";\$STARTTIME=(\d{5}(?:\.\d+)?)$", line):
                started_us = _days_us(start[1])
            continue
        words = [
            word.capitalize() if word in ("RX", "TX") else word for word in line.upper().split()
        ]
        if _STATUS.intersection(words[2:4]):
            continue
        if "XL" in words[2:4]:
            reading.skip(XL_FRAME)
            continue
        if header.version == "1.2":
            words.insert(5, "-")
        error = bool(_ERRORS.intersection(words[2:4]))
        message = None if error else parser.parse(" ".join(words))
        frame = None
        if message is not None and abs(message.timestamp) < 1e12 and _whole(message, words):
            frame = frame_of(message, started_us + round(message.timestamp * 1e6), message.channel)
        yield from checked(reading, frame, error, line, ended)


def _whole(message: Any, words: list[str]) -> bool:
    from can.util import dlc2len

    message.bitrate_switch = bool({"FB", "BI"}.intersection(words[2:3]))  # python-can has FE for BI
    stated = dlc2len(message.dlc) if message.is_fd else min(message.dlc, 8)
    return bool(message.is_remote_frame or len(message.data) == stated)
