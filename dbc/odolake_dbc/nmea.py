"""NMEA 0183 bytes to fixes, for receivers and files alike. No I/O."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import lru_cache

import numpy as np

from odolake_wire.names import ALTITUDE, HDOP, HEADING, LATITUDE, LONGITUDE, SATELLITES, SPEED

KMH_PER_KNOT = 1.852
_DAY_US = 86_400_000_000
_ROLLOVER_US = 1024 * 7 * _DAY_US  # GPS counts weeks in ten bits
_YEAR_2000_US = 946_684_800_000_000
_DAY_ZERO = date(1970, 1, 1)
_LONGEST = 200  # the standard allows 82 characters, and precise receivers overstep it

# Found anywhere in the stream, since binary messages and lost line ends come between sentences.
_SENTENCE = re.compile(r"\$([A-Z]{2})([A-Z]{3}),([ -#%-)+-~]{0,180})\*([0-9A-Fa-f]{2})")
_PLACE = "lat lat_dir lon lon_dir"
# The sentences that are read, and their fields as far as the last that matters.
_LAYOUTS = {
    kind: fields.split()
    for kind, fields in {
        "RMC": f"time status {_PLACE} knots course date _ _ mode",
        "GGA": f"time {_PLACE} quality satellites gga_hdop altitude",
        "GNS": f"time {_PLACE} mode satellites gns_hdop altitude",
        "GLL": f"{_PLACE} time status mode",
        "VTG": "track _ _ _ _ _ kmh _ mode",
        "ZDA": "time day month year",
    }.items()
}
_TIME = re.compile(r"([01]\d|2[0-3])([0-5]\d)((?:[0-5]\d|60)(?:\.\d*)?)")
_ANGLE = re.compile(r"(\d{0,3})([0-5]\d(?:\.\d*)?)")
_NOT_MEASURED = "NMS"  # modes: no fix, entered by hand, simulated

# Each value's fields, best first, with their factors.
_FIELDS = (
    (SPEED, "knots", KMH_PER_KNOT),
    (SPEED, "kmh", 1.0),
    (HEADING, "course", 1.0),
    (HEADING, "track", 1.0),
    (ALTITUDE, "altitude", 1.0),
    (SATELLITES, "satellites", 1.0),
    (HDOP, "gga_hdop", 1.0),
    (HDOP, "gns_hdop", 1.0),
)
_AXES = (
    (LATITUDE, "lat", "lat_dir", {"N": 1, "S": -1}, 90),
    (LONGITUDE, "lon", "lon_dir", {"E": 1, "W": -1}, 180),
)


@dataclass(frozen=True)
class Fix:
    utc_us: int | None  # None until some sentence has given a date
    values: Mapping[str, float]  # by the names of odolake_wire.names
    arrived_us: int = 0  # as given to `feed` with the first sentence of its epoch


@dataclass
class _Epoch:
    time_of_day_us: int
    arrived_us: int
    talkers: dict[str, dict[str, str]] = field(default_factory=dict)  # each one's fields
    void: set[str] = field(default_factory=set)  # talkers


class NmeaReader:
    """A date before `not_before_us` is taken for a week rollover, and moved on by 1,024 weeks.

    Fixes before the first date take the day that puts them nearest `near_us`, if it is given.
    """

    def __init__(self, not_before_us: int = _YEAR_2000_US, near_us: int | None = None) -> None:
        self.sentences = 0  # with a right checksum, void or not
        self.bad_checksums = 0
        self._not_before_us = not_before_us
        self._buffer = b""
        self._epoch: _Epoch | None = None
        self._last_us = near_us

    def feed(self, data: bytes, arrived_us: int = 0) -> list[Fix]:
        """The fixes that `data` completes. An epoch ends when the next begins."""
        buffer, end = self._buffer + data.replace(b"\0", b""), 0
        fixes = []
        # Any two of these give the checksum of the bytes between them.
        sums = np.bitwise_xor.accumulate(np.frombuffer(buffer, np.uint8)).tobytes()
        for match in _SENTENCE.finditer(buffer.decode("latin-1")):
            (start, end), (talker, kind, body, checksum) = match.span(), match.groups()
            if kind not in _LAYOUTS or talker[0] == "P":  # which is a maker's own
                continue
            if sums[start] ^ sums[end - 4] != int(checksum, 16):
                self.bad_checksums += 1
                continue
            self.sentences += 1
            pairs = zip(_LAYOUTS[kind], map(str.strip, body.split(",")), strict=False)
            fixes += self._take(talker, kind, {k: text for k, text in pairs if text}, arrived_us)
        self._buffer = buffer[max(end, len(buffer) - _LONGEST) :]
        return fixes

    def finish(self) -> list[Fix]:
        """The fix of the open epoch: at the end of a file, or when a receiver falls silent."""
        epoch, self._epoch = self._epoch, None
        if epoch is None:
            return []
        fields: dict[str, str] = {}
        for talker, own in epoch.talkers.items():
            if talker not in epoch.void:
                fields = own | fields
        position = _position(fields)
        if position is None:
            return []
        values = {**position, **_measurements(fields)}
        return [Fix(self._utc_us(epoch.time_of_day_us, fields), values, epoch.arrived_us)]

    def _take(self, talker: str, kind: str, fields: dict[str, str], arrived_us: int) -> list[Fix]:
        fixes = []
        if kind != "VTG":  # which has no time, and joins the open epoch
            time_us = _time_of_day_us(fields.get("time", ""))
            if time_us is None:
                return []
            if not self._epoch or self._epoch.time_of_day_us != time_us:
                fixes = self.finish()
                self._epoch = _Epoch(time_us, arrived_us)
        if self._epoch and not _is_void(fields):
            self._epoch.talkers[talker] = fields | self._epoch.talkers.get(talker, {})
        elif self._epoch and kind != "VTG":
            self._epoch.void.add(talker)
        return fixes

    def _utc_us(self, time_of_day_us: int, fields: dict[str, str]) -> int | None:
        if day := _date(*map(fields.get, ("date", "year", "month", "day"))):
            utc_us = (day - _DAY_ZERO).days * _DAY_US + time_of_day_us
            utc_us += max(0, -((utc_us - self._not_before_us) // _ROLLOVER_US)) * _ROLLOVER_US
        elif self._last_us is not None:  # the day that puts it nearest the fix before
            days = round((self._last_us - time_of_day_us) / _DAY_US)
            utc_us = days * _DAY_US + time_of_day_us
        else:
            return None
        self._last_us = utc_us
        return utc_us


def _is_void(fields: dict[str, str]) -> bool:
    mode = fields.get("mode", "A")  # a letter for each system
    return (
        fields.get("status", "A") != "A"
        or fields.get("quality", "1").lstrip("0") in ("", "7", "8")
        or not mode.strip(_NOT_MEASURED)
    )


def _position(fields: dict[str, str]) -> dict[str, float] | None:
    position = {}
    for name, key, side, signs, limit in _AXES:
        angle, sign = _ANGLE.fullmatch(fields.get(key, "")), signs.get(fields.get(side, ""))
        if not angle or not sign or (degrees := int(angle[1] or 0) + float(angle[2]) / 60) > limit:
            return None
        position[name] = sign * degrees
    return position if any(position.values()) else None  # zeros are how some say "no fix"


def _measurements(fields: dict[str, str]) -> dict[str, float]:
    values: dict[str, float] = {}
    for name, key, factor in _FIELDS:
        if key in fields and name not in values:
            try:
                value = float(fields[key]) * factor
            except ValueError:
                continue
            if math.isfinite(value) and (value >= 0 or name == ALTITUDE):
                values[name] = value
    return values


@lru_cache(maxsize=1)  # the sentences of an epoch repeat it
def _time_of_day_us(text: str) -> int | None:
    time = _TIME.fullmatch(text)
    return round((int(time[1]) * 3600 + int(time[2]) * 60 + float(time[3])) * 1e6) if time else None


@lru_cache(maxsize=4)
def _date(packed: str | None, year: str | None, month: str | None, day: str | None) -> date | None:
    with suppress(ValueError):
        if packed and len(packed) == 6:
            return datetime.strptime(packed, "%d%m%y").replace(tzinfo=UTC).date()
    with suppress(ValueError, OverflowError):
        if year and month and day and int(year) >= 1980:
            return date(int(year), int(month), int(day))
    return None
