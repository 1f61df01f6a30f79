"""NMEA 0183 bytes to fixes, for receivers and files alike. No I/O."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from typing import cast

import pynmea2

from odolake_wire.names import ALTITUDE, HDOP, HEADING, LATITUDE, LONGITUDE, SATELLITES, SPEED

KMH_PER_KNOT = 1.852
_DAY_US = 86_400_000_000
_ROLLOVER_US = 1024 * 7 * _DAY_US  # GPS counts weeks in ten bits
_YEAR_2000_US = 946_684_800_000_000
_LONGEST = 200  # the standard allows 82 characters, and precise receivers overstep it

# Found anywhere in the stream, since binary messages and lost line ends come between sentences.
_SENTENCE = re.compile(rb"\$([A-Z]{5}),[ -#%-)+-~]{0,180}\*[0-9A-Fa-f]{2}")
_READ = (b"RMC", b"GGA", b"GNS", b"GLL", b"VTG", b"ZDA")
_TIME = re.compile(r"([01]\d|2[0-3])([0-5]\d)((?:[0-5]\d|60)(?:\.\d*)?)")
_ANGLE = re.compile(r"(\d{0,3})([0-5]\d(?:\.\d*)?)")
_NOT_MEASURED = "NMS"  # modes: no fix, entered by hand, simulated

# Each value's fields, best first, with their factors.
_FIELDS = {
    SPEED: (("spd_over_grnd", KMH_PER_KNOT), ("spd_over_grnd_kmph", 1.0)),
    HEADING: (("true_course", 1.0), ("true_track", 1.0)),
    ALTITUDE: (("altitude", 1.0),),
    SATELLITES: (("num_sats", 1.0),),
    HDOP: (("horizontal_dil", 1.0), ("hdop", 1.0)),
}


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
        for match in _SENTENCE.finditer(buffer):
            end = match.end()
            if match[1][2:] not in _READ or match[1].startswith(b"P"):
                continue
            try:
                sentence = pynmea2.parse(match[0].decode(), check=True)
            except pynmea2.ParseError:
                self.bad_checksums += 1
                continue
            self.sentences += 1
            pairs = zip(sentence.fields, sentence.data, strict=False)
            fields = {about[1]: text.strip() for about, text in pairs if text.strip()}
            fixes += self._take(sentence.talker, sentence.sentence_type, fields, arrived_us)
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
            time = _TIME.fullmatch(fields.get("timestamp", ""))
            if not time:
                return []
            time_us = round((int(time[1]) * 3600 + int(time[2]) * 60 + float(time[3])) * 1e6)
            if not self._epoch or self._epoch.time_of_day_us != time_us:
                fixes = self.finish()
                self._epoch = _Epoch(time_us, arrived_us)
        if self._epoch and not _is_void(fields):
            self._epoch.talkers[talker] = fields | self._epoch.talkers.get(talker, {})
        elif self._epoch and kind != "VTG":
            self._epoch.void.add(talker)
        return fixes

    def _utc_us(self, time_of_day_us: int, fields: dict[str, str]) -> int | None:
        if day := _date(fields):
            utc_us = (day - date(1970, 1, 1)).days * _DAY_US + time_of_day_us
            utc_us += max(0, -((utc_us - self._not_before_us) // _ROLLOVER_US)) * _ROLLOVER_US
        elif self._last_us is not None:  # the day that puts it nearest the fix before
            days = round((self._last_us - time_of_day_us) / _DAY_US)
            utc_us = days * _DAY_US + time_of_day_us
        else:
            return None
        self._last_us = utc_us
        return utc_us


def _is_void(fields: dict[str, str]) -> bool:
    mode = fields.get("mode_indicator") or fields.get("faa_mode") or "A"  # a letter for each system
    return (
        fields.get("status", "A") != "A"
        or fields.get("gps_qual", "1").lstrip("0") in ("", "7", "8")
        or not mode.strip(_NOT_MEASURED)
    )


def _position(fields: dict[str, str]) -> dict[str, float] | None:
    position = {}
    for name, key, signs, limit in (
        (LATITUDE, "lat", {"N": 1, "S": -1}, 90),
        (LONGITUDE, "lon", {"E": 1, "W": -1}, 180),
    ):
        angle, sign = _ANGLE.fullmatch(fields.get(key, "")), signs.get(fields.get(f"{key}_dir", ""))
        if not angle or not sign or (degrees := int(angle[1] or 0) + float(angle[2]) / 60) > limit:
            return None
        position[name] = sign * degrees
    return position if any(position.values()) else None  # zeros are how some say "no fix"


def _measurements(fields: dict[str, str]) -> dict[str, float]:
    values: dict[str, float] = {}
    for name, choices in _FIELDS.items():
        for key, factor in choices:
            with suppress(KeyError, ValueError):
                value = float(fields[key]) * factor
                if math.isfinite(value) and (value >= 0 or name == ALTITUDE):
                    values.setdefault(name, value)
    return values


def _date(fields: dict[str, str]) -> date | None:
    with suppress(KeyError, ValueError):
        if len(fields["datestamp"]) == 6:
            return cast("date", pynmea2.datestamp(fields["datestamp"]))
    with suppress(KeyError, ValueError, OverflowError):
        if int(fields["year"]) >= 1980:
            return date(int(fields["year"]), int(fields["month"]), int(fields["day"]))
    return None
