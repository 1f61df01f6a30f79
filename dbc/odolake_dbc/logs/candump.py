"""can-utils' candump: its log files (`-l`, `-L`) and what it prints on the screen."""

import re
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import pairwise

import numpy as np

from odolake_dbc.logs.reader import ERROR_FRAME, UNREADABLE_LINE, Clock, Pieces, Reader, Reading
from odolake_dbc.logs.shapes import NOT_DATA, Shape, decimal_places, read_lines
from odolake_dbc.logs.times import microseconds
from odolake_wire.frames import BITRATE_SWITCH, ERROR_PASSIVE, FD, REMOTE

_START = rb"""(?ix) (?>\xef\xbb\xbf|\0|\s)*+
    (?: \( \s* (?: (?P<hour>\d{4}-\d\d-\d\d[ ]\d\d) : (?P<minutes>\d\d) : )?
        (?P<seconds>\d{1,12}) (?: [.,] (?P<fraction>\d{1,9}) )? \) \s* )?
    (?P<bus>[!-'*-~][!-~]*) \s+"""
_LOGGED = re.compile(
    _START
    + rb"""(?P<id>[0-9a-f]{1,8}) \#
    (?: (?P<remote>R[0-8]?)
      | \# (?P<fd>[0-9a-f]) (?P<fd_data>(?:\.?[0-9a-f]{2}){0,64})
      | (?P<data>(?:\.?[0-9a-f]{2}){0,8}) )
    (?:_[9a-f])? (?:\s+[RT])? \s*"""
)
_SHOWN = re.compile(
    _START
    + rb"""(?: [RT]X \s+ (?P<switch>[B-]) \s+ (?P<passive>[E-]) \s+ )?
    (?P<id>[0-9a-f]{3}|[0-9a-f]{8}) \s+ (?: \[ (?P<length>\d\d?) \] | \{ (?P<dlc>[0-9a-f]) \} )
    (?: \s+ (?P<remote>remote[ ]request) | (?P<data>(?:\s+[0-9a-f]{2}){0,64}) )
    (?: \s+ (?P<error>ERRORFRAME) | \s+ '(?P<text>.*)' )? \s*"""
)
_AS_SPACE = re.compile(rb"\x1b\[[\d;]*m|\xc2\xa0")  # colours, and a web page's no-break spaces
_HEX_DIGIT = re.compile(rb"[0-9a-fA-F]")
# Blank lines, comments, and the tabbed lines in which `-e` explains an error frame.
_NOT_DATA = re.compile(rb"\s*(?:#.*)?|\t[a-z-]+(?:\{.*)?\s*", re.DOTALL)


def probe(lines: list[bytes]) -> Reader | None:
    matches = [match for line in lines if (match := _match(line))]
    if not matches:
        return None
    clocks = [_clock(match) for match in matches]
    clock = max(Clock, key=clocks.count)
    shown = matches[0].re is _SHOWN
    gaps = shown and clock is Clock.UTC and _are_gaps(matches)
    name = "candump screen output" if shown else "candump log"
    return Reader(name, partial(_read, clock=clock, gaps=gaps), clock)


def _are_gaps(matches: list[re.Match[bytes]]) -> bool:
    """`-td` prints the time since the frame before, in the very form in which `-tz` prints the time
    since the first. Only gaps fall about as often as they rise."""
    if any(len(match["seconds"] or b"") > 9 for match in matches):
        return False
    stamps = [
        float(b"%s.%s" % (match["seconds"], match["fraction"] or b"0"))
        for match in matches
        if match["seconds"]
    ]
    steps = [later - earlier for earlier, later in pairwise(stamps) if later != earlier]
    if len(stamps) > 2 and stamps[1] and len(set(stamps[1:])) == 1:
        return True
    return 4 * sum(step < 0 for step in steps) > len(steps)


def _read(reading: Reading, clock: Clock, gaps: bool) -> Pieces:
    reached_us = 0
    for frames in read_lines(reading, partial(_shape, clock=clock)):
        if len(frames) and (gaps or clock is Clock.NONE):
            steps_us = frames.time_us if gaps else np.ones_like(frames.time_us)
            frames = replace(frames, time_us=reached_us + steps_us.cumsum())
            reached_us = int(frames.time_us[-1])
        yield frames


def _match(line: bytes) -> re.Match[bytes] | None:
    line = _AS_SPACE.sub(lambda code: b" " * len(code[0]), line)  # keeps every column in its place
    return _LOGGED.fullmatch(line) or _SHOWN.fullmatch(line)


def _clock(match: re.Match[bytes]) -> Clock:
    return Clock.LOCAL if match["hour"] else Clock.UTC if match["seconds"] else Clock.NONE


def _shape(line: bytes, clock: Clock) -> Shape | str:
    match = _match(line)
    if not match or _clock(match) is not clock:
        return NOT_DATA if _NOT_DATA.fullmatch(line) else UNREADABLE_LINE
    field = match.groupdict()

    def columns(name: str) -> range:
        return range(*match.span(name)) if field.get(name) else range(0)

    if field.get("error"):
        return ERROR_FRAME
    span = columns("data") or columns("fd_data")
    data = [digit.start() for digit in _HEX_DIGIT.finditer(match.string, span.start, span.stop)]
    flags = REMOTE if field["remote"] else 0
    if field.get("fd"):
        flags |= FD | _fd_flags(int(field["fd"], 16))
    if match.re is _SHOWN:
        stated = int(field["length"]) if field["length"] else min(int(field["dlc"], 16), 8)
        if not field["remote"] and len(data) != 2 * stated:
            return UNREADABLE_LINE
        if len(columns("length")) == 2:
            flags |= FD | _fd_flags((field["switch"] == b"B") + 2 * (field["passive"] == b"E"))
    try:
        hour = field["hour"] and datetime.fromisoformat(field["hour"].decode())
    except ValueError:
        return UNREADABLE_LINE
    fraction = columns("fraction")[:6]
    return Shape(
        time=decimal_places(columns("minutes"), 60_000_000)
        | decimal_places(columns("seconds"), 1_000_000)
        | decimal_places(fraction, 10 ** (6 - len(fraction))),
        base_us=microseconds(hour) if hour else 0,
        digits=columns("fraction")[6:],
        can_id=columns("id"),
        extended=len(field["id"]) > 3,
        data=data,
        bus=columns("bus"),
        flags=flags,
        free=columns("text"),
    )


def _fd_flags(bits: int) -> int:
    return (BITRATE_SWITCH if bits & 1 else 0) | (ERROR_PASSIVE if bits & 2 else 0)
