"""From what a clock showed to UTC: offsets, zone abbreviations and daylight saving."""

import re
import zoneinfo
from datetime import datetime, timedelta, tzinfo
from functools import cache

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from odolake_collector.importers.exports.export import possible
from odolake_collector.importers.exports.stamps import HOUR_US, MINUTE_US, Stamps
from odolake_dbc.logs.times import format_time, utc_readings, zone_of
from odolake_wire.errors import OdolakeError

QUARTER_US = 15 * MINUTE_US  # every offset, and every change of one, is a multiple of this
_UNBROKEN_US = 5 * MINUTE_US  # rows this close belong to one stretch of recording
_MICROSECOND = timedelta(microseconds=1)
_OFFSET = re.compile(r"(?:gmt|utc)?([+-])(\d\d?):?(\d\d)?")
_EXAMPLE = "such as --timezone Europe/Berlin or --timezone UTC"


def _offset_us(moment: datetime) -> int:
    return (moment.utcoffset() or timedelta()) // _MICROSECOND


def _meanings_us(label: str, year: int, zones: list[tzinfo]) -> set[int]:
    moments = [datetime(year, month, 15, tzinfo=zone) for zone in zones for month in (1, 7)]
    return {_offset_us(moment) for moment in moments if moment.tzname() == label.upper()}


@cache
def _world_meanings_us(label: str, year: int) -> set[int]:
    names = zoneinfo.available_timezones()
    return _meanings_us(label, year, [zoneinfo.ZoneInfo(name) for name in names])


class Localizer:
    """Converts one file's times, in the file's order."""

    def __init__(self, zone: str | None) -> None:
        self._zone = zone_of(zone) if zone else None
        self._last_us: int | None = None
        self.longitude_deg: float | None = None

    def utc_us(self, stamps: Stamps) -> NDArray[np.int64]:
        """A zone written beside a time outranks the one that the user gave."""
        utc_us = stamps.wall_us.copy()
        labels = pc.dictionary_encode(stamps.zone)
        for index, label in enumerate(labels.dictionary.to_pylist()):
            rows = stamps.valid & possible(stamps.wall_us) & (np.asarray(labels.indices) == index)
            if rows.any():
                wall_us = stamps.wall_us[rows]
                offset_us = self._stated_us(label, int(format_time(int(wall_us.max()))[:4]))
                utc_us[rows] = self.local(wall_us) if offset_us is None else wall_us - offset_us
        return utc_us

    def local(self, wall_us: NDArray[np.int64]) -> NDArray[np.int64]:
        if self._zone is None:
            raise OdolakeError(
                f"its times ({format_time(int(wall_us[0]))}) name no time zone; "
                f"say which one the clock was set to, {_EXAMPLE}"
            )
        quarters, rows = np.unique(wall_us // QUARTER_US, return_inverse=True)
        readings_us = np.array(
            [utc_readings(q * QUARTER_US, self._zone) for q in quarters.tolist()]
        )
        early, late = readings_us[rows].T + wall_us % QUARTER_US
        if (late < early).any():
            shown = format_time(int(wall_us[(late < early).argmax()]))
            raise OdolakeError(
                f"{shown} is in the hour that daylight "
                f"saving skips in {self._zone}; give the clock's real zone with --timezone"
            )
        utc_us = self._settle(wall_us, early, late) if (late > early).any() else early
        self._last_us = int(utc_us[-1])
        return utc_us

    def _stated_us(self, label: str, year: int) -> int | None:
        """The offset that a label stands for, or None if the user's zone has to tell."""
        if not label:
            return None
        if label in ("z", "utc", "gmt"):
            return 0
        if match := _OFFSET.fullmatch(label):
            size_us = int(match[2]) * HOUR_US + int(match[3] or 0) * MINUTE_US
            return -size_us if match[1] == "-" else size_us
        meanings = _meanings_us(label, year, [self._zone]) if self._zone else set()
        meanings = meanings or _world_meanings_us(label, year)
        if self.longitude_deg is not None and len(meanings) > 1:
            # This tells California's PST from Manila's, and is too coarse to tell neighbours.
            solar_us = self.longitude_deg / 15 * HOUR_US
            near = {offset for offset in meanings if abs(offset - solar_us) < 6 * HOUR_US}
            if any(abs(offset - solar_us) < 3 * HOUR_US for offset in near):
                meanings = near
        if len(meanings) == 1:
            return next(iter(meanings))
        if self._zone is None:
            fault = "stands for several offsets" if meanings else "is not a known time zone"
            raise OdolakeError(f"{label.upper()} {fault}; name the zone, {_EXAMPLE}")
        return None

    def _settle(
        self, wall_us: NDArray[np.int64], early: NDArray[np.int64], late: NDArray[np.int64]
    ) -> NDArray[np.int64]:
        """Places each stretch in the repeated hour by the row just before it or just after it."""
        utc_us, repeated = early.copy(), late > early
        breaks = (np.abs(np.diff(wall_us)) > _UNBROKEN_US) | (repeated[1:] != repeated[:-1])
        edges = np.r_[0, np.flatnonzero(breaks) + 1, len(wall_us)]
        for stretch in np.flatnonzero(repeated[edges[:-1]]):
            start, end = edges[stretch], edges[stretch + 1]
            before = utc_us[start - 1] if start else self._last_us
            for reading in (early, late):
                gaps = [] if before is None else [reading[start] - before]
                if end < len(wall_us):
                    gaps += [early[end] - reading[end - 1], late[end] - reading[end - 1]]
                if any(abs(gap) <= _UNBROKEN_US for gap in gaps):
                    utc_us[start:end] = reading[start:end]
                    break
            else:
                shown = format_time(int(wall_us[start]))
                # The signs of the Etc zones are the reverse of the usual ones.
                first, second = ((r[start] - wall_us[start]) / HOUR_US for r in (early, late))
                raise OdolakeError(
                    f"{shown} is in the hour that daylight saving repeats in "
                    f"{self._zone}; use --timezone Etc/GMT{first:+g} if it was recorded before "
                    f"the clocks went back, or --timezone Etc/GMT{second:+g} if after"
                )
        return utc_us
