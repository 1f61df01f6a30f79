"""Vector's text log."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import numpy as np

from odolake_dbc.logs.fields import Fields, Mask, Numbers, rounded_us
from odolake_dbc.logs.reader import CUT_LINE, ERROR_FRAME, Clock, Pieces, Reader, Reading
from odolake_dbc.logs.times import microseconds
from odolake_dbc.logs.words import NEVER_NS, Lines, lines_of
from odolake_wire.frames import BITRATE_SWITCH, ERROR_PASSIVE, FD

_BASE = re.compile(r"base\s+(hex|dec)\b(?:\s+timestamps\s+(absolute|relative))?", re.I)
_DATE = re.compile(
    r"(?:date|begin\s+triggerblock)\s+\S+\s+(?P<month>\S+)\s+(?P<day>\d\d?)\s+"
    r"(?P<clock>(?P<hour>\d\d?):\d\d:\d\d)(?P<fraction>\.\d+)?\s+(?:(?P<half>[ap]m)\s+)?(?P<year>\d{4})",
    re.I,
)
_EVENT = re.compile(r"(\d{1,12}\.\d+)\s+(.*)")
_CLASSIC = re.compile(r"\d+\s+\S+\s+[RT]x\s+[dr]\b", re.I)
_FD = re.compile(r"CANFD\s+\d+\s+[RT]x\s", re.I)
_START = re.compile(r"0\.0+\s+Start (of measurement|der Messung)", re.I)
# English and German, with whatever became of the umlaut.
_NAMES = "jan feb mar|mr|mrz|mae apr may|mai jun jul aug sep oct|okt nov dec|dez"
_MONTHS = {name: n for n, names in enumerate(_NAMES.split(), 1) for name in names.split("|")}
_EDL = 0x1000


@dataclass(frozen=True)
class _Header:
    base: int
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
    header = _Header(10 if base and base[1].lower() == "dec" else 16, gaps, started_us)
    return Reader("Vector ASC", partial(_read, header=header), Clock.LOCAL, started_us or 0)


def _date_us(line: str) -> int | None:
    match = _DATE.match(line)
    if not match:
        return None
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
    timer = _Timer(header, header.started_us or 0)
    for lines in lines_of(reading):
        stamps_ns = lines.word(0).nanoseconds(10**9, needs_point=True)
        event = (stamps_ns >= 0) & (lines.word_count > 1)
        fields, meant, error = _fields(lines, timer.times_us(lines, stamps_ns * event), header.base)
        meant, error = meant & event & ~error, error & event
        reading.skip(ERROR_FRAME, error.sum())
        if not lines.ended and not (meant[-1] or error[-1]):
            last = lines.text(-1)
            reading.skip(CUT_LINE, last[0].isdigit() and not _START.match(last))
        yield lines.frames(fields, meant, reading)


@dataclass
class _Timer:
    """Follows the time through a file, which may hold one measurement after another."""

    header: _Header
    started_us: int
    elapsed_ns: int = 0
    last_line: str = ""

    def times_us(self, lines: Lines, stamps_ns: Numbers) -> Numbers:
        parts, done = [], 0
        for row in np.flatnonzero(lines.word(1).among("START")).tolist():
            dated_us = _date_us(lines.text(row - 1) if row else self.last_line)
            if dated_us and self.header.started_us is not None and _START.match(lines.text(row)):
                parts.append(self._advance(stamps_ns[done:row]))
                self.started_us, self.elapsed_ns, done = dated_us, 0, row
        self.last_line = lines.text(-1)
        return np.concatenate([*parts, self._advance(stamps_ns[done:])])

    def _advance(self, stamps_ns: Numbers) -> Numbers:
        if self.header.gaps and len(stamps_ns):
            # After an absurd gap the sum overflows, and must not come round to a possible time.
            sums_ns = np.maximum.accumulate(self.elapsed_ns + stamps_ns.cumsum())
            stamps_ns = np.minimum(sums_ns, NEVER_NS)
            self.elapsed_ns = int(stamps_ns[-1])
        return self.started_us + rounded_us(stamps_ns)


def _fields(lines: Lines, time_us: Numbers, base: int) -> tuple[Fields, Mask, Mask]:
    """Also which lines are meant as frames, and which as error frames. The two forms are:

    TIME CHANNEL ID Rx d|r DLC DATA...
    TIME CANFD CHANNEL Rx ID [NAME] BRS ESI DLC LENGTH DATA... DURATION BITS FLAGS...
    """
    fd = lines.word(1).among("CANFD")
    channel = lines.word(1 + fd).number()
    after_channel, kind = lines.word(2 + fd), lines.word(4)
    error = after_channel.among("ERRORFRAME")
    error |= after_channel.among("RX", "TX") & lines.word(3 + fd).among("ERRORFRAME")
    meant = lines.word(3).among("RX", "TX") & np.where(fd, kind.size > 0, kind.among("D", "R"))
    extended, can_id = lines.word(2 + 2 * fd).suffixed("X")

    remote, dlc = kind.among("R"), lines.word(5).number(base)
    length = np.minimum(dlc, 8)
    data_at, fd_flags = np.full(len(lines), 6), np.zeros(len(lines), np.int64)
    if fd.any():
        at = 5 + (lines.word(5).number() < 0)
        dlc, fd_length = lines.word(at + 2).number(base), lines.word(at + 3).number()
        switch, passive = lines.word(at).among("1"), lines.word(at + 1).among("1")
        # A CANFD line may hold a classic frame. Flags that are missing are -1, and so say FD.
        is_fd = switch | (lines.word(at + 6 + fd_length).number(16) & _EDL > 0)
        fd_flags = fd * (FD * is_fd | BITRATE_SWITCH * switch | ERROR_PASSIVE * passive)
        remote = np.where(fd, (fd_length == 0) & (dlc > 0), remote)
        length = np.where(fd, np.where(dlc < 0, -1, fd_length), length)
        data_at = np.where(fd, at + 4, data_at)
    length, data = lines.data(data_at, length * (meant & ~remote), base)
    fields = Fields(time_us, channel, can_id.number(base), extended, remote, fd_flags, length, data)
    return fields, meant & (channel >= 0), error & (channel >= 0)
