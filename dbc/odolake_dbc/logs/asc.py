"""Vector's text log. python-can parses the frames; the times and the header are read here."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from odolake_dbc.logs.messages import LineParser, checked, frame_of, pieces_of, text_lines
from odolake_dbc.logs.reader import CUT_LINE, Clock, Pieces, Reader, Reading
from odolake_dbc.logs.times import microseconds
from odolake_wire.frames import Frame

_BASE = re.compile(r"base\s+(hex|dec)\b(?:\s+timestamps\s+(absolute|relative))?", re.I)
_DATE = re.compile(
    r"(?:date|begin\s+triggerblock)\s+\S+\s+(?P<month>\S+)\s+(?P<day>\d\d?)\s+"
    r"(?P<clock>(?P<hour>\d\d?):\d\d:\d\d)(?P<fraction>\.\d+)?\s+(?:(?P<half>[ap]m)\s+)?(?P<year>\d{4})",
    re.I,
)
_EVENT = re.compile(r"(\d{1,12}\.\d+)\s+(.*)")
_CLASSIC = re.compile(r"\d+\s+\S+\s+[RT]x\s+[dr]\b", re.I)
_FD = re.compile(r"CANFD\s+\d+\s+[RT]x\s", re.I)
_ERROR = re.compile(r"(?:CANFD\s+)?\d+\s+(?:[RT]x\s+)?ErrorFrame", re.I)
_START = re.compile(r"0\.0+\s+Start (of measurement|der Messung)", re.I)
# English and German, with whatever became of the umlaut.
_NAMES = "jan feb mar|mr|mrz|mae apr may|mai jun jul aug sep oct|okt nov dec|dez"
_MONTHS = {name: n for n, names in enumerate(_NAMES.split(), 1) for name in names.split("|")}
_EDL = 0x1000


@dataclass(frozen=True)
class _Header:
    base: str
    gaps: bool  # each time counts from the event before
    started_us: int | None


def probe(lines: list[bytes]) -> Reader | None:
    text = [line.decode("ascii", "ignore").strip() for line in lines]
    base = next(filter(None, map(_BASE.match, text)), None)
    events = (match[2] for line in text if (match := _EVENT.match(line)))
    if not base and not any(_CLASSIC.match(event) or _FD.match(event) for event in events):
        return None
    dated = [index for index, line in enumerate(text) if _DATE.match(line)]
    # The first date is that of the file, which some tools write later than they measured.
    starts = [index for index in dated if _START.match("".join(text[index + 1 : index + 2]))]
    started_us = _date_us(text[(starts or dated)[0]]) if dated else None
    gaps = bool(base and (base[2] or "").lower() == "relative")
    header = _Header(base[1].lower() if base else "hex", gaps, started_us)
    return Reader("Vector ASC", partial(_read, header=header), Clock.LOCAL, started_us or 0)


def _date_us(line: str) -> int | None:
    match = _DATE.match(line)
    assert match
    month = _MONTHS.get(match["month"].lower()[:3])
    # Some tools add am or pm to a clock of 24 hours.
    half = match["half"] if match["half"] and 0 < int(match["hour"]) <= 12 else ""
    try:
        moment = datetime.strptime(  # noqa: DTZ007
            f"{match['year']}-{month}-{match['day']} {match['clock']}{half}",
            "%Y-%m-%d %I:%M:%S%p" if half else "%Y-%m-%d %H:%M:%S",
        )
    except ValueError:
        return None
    return microseconds(moment) + round(float(match["fraction"] or 0) * 1e6)


def _read(reading: Reading, header: _Header) -> Pieces:
    return pieces_of(_frames(reading, header), reading)


def _frames(reading: Reading, header: _Header) -> Iterator[Frame]:
    from can import ASCReader

    parser = LineParser(ASCReader, [f"base {header.base}", "no internal events logged"])
    started_us, elapsed_ns, dated_us = header.started_us or 0, 0, None
    for line, ended in text_lines(reading):
        event = _EVENT.match(line)
        if dated_us is not None and header.started_us is not None and _START.match(line):
            started_us, elapsed_ns = dated_us, 0  # another measurement in the same file
        dated_us = _date_us(line) if not event and _DATE.match(line) else None
        if not event:
            reading.skip(CUT_LINE, not ended and line[0].isdigit())
            continue
        elapsed_ns = round(float(event[1]) * 1e9) + (elapsed_ns if header.gaps else 0)
        error = bool(_ERROR.match(event[2]))
        fd = _FD.match(event[2])
        if not (error or fd or _CLASSIC.match(event[2])):
            reading.skip(CUT_LINE, not ended and not _START.match(line))
            continue
        # python-can knows CANFD in capitals only, and wants a word after a length of zero.
        message = None if error else parser.parse(f"{line.upper()} -" if fd else line)
        frame = None
        if message is not None and _whole(message, event[2].split()):
            frame = frame_of(message, started_us + (elapsed_ns + 500) // 1000, message.channel + 1)
        yield from checked(reading, frame, error, line, ended)


def _whole(message: Any, words: list[str]) -> bool:
    """Also mends what python-can assumes of a CANFD line, which may hold a classic frame."""
    if not message.is_fd:
        return bool(message.is_remote_frame or len(message.data) == min(message.dlc, 8))
    named = not words[4].isdigit()
    flags = words[8 + named + len(message.data) + 2 :][:1]
    if flags and re.fullmatch(r"[0-9a-fA-F]+", flags[0]) and not message.bitrate_switch:
        message.is_fd = bool(int(flags[0], 16) & _EDL)
    if message.is_remote_frame:  # as python-can calls every frame without data
        message.is_remote_frame = message.dlc > 0
        return True
    return bool(len(message.data) == message.dlc)
