"""From what a clock showed to UTC, by the offset or the abbreviation written beside it."""

import re
import zoneinfo
from datetime import datetime, timedelta, tzinfo
from functools import cache

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from odolake_collector.importers.exports.stamps import HOUR_US, MINUTE_US, Stamps
from odolake_dbc.logs.times import format_time, possible, zone_of
from odolake_dbc.logs.wall_clock import WallClock
from odolake_wire.errors import OdolakeError

_MICROSECOND = timedelta(microseconds=1)
_OFFSET = re.compile(r"(?:gmt|utc)?([+-])(\d\d?):?(\d\d)?")
_WIDEST_OFFSET_US = 14 * HOUR_US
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
        self._clock = WallClock(zone_of(zone)) if zone else None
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
        if self._clock is None:
            raise OdolakeError(
                f"its times ({format_time(int(wall_us[0]))}) name no time zone; "
                f"say which one the clock was set to, {_EXAMPLE}"
            )
        return self._clock.utc_us(wall_us)

    def _stated_us(self, label: str, year: int) -> int | None:
        """The offset that a label stands for, or None if the user's zone has to tell."""
        if not label:
            return None
        if label in ("z", "utc", "gmt"):
            return 0
        if match := _OFFSET.fullmatch(label):
            size_us = int(match[2]) * HOUR_US + int(match[3] or 0) * MINUTE_US
            if size_us > _WIDEST_OFFSET_US:
                raise OdolakeError(f"a time has the offset {label.upper()}, which no zone has")
            return -size_us if match[1] == "-" else size_us
        meanings = _meanings_us(label, year, [self._clock.zone]) if self._clock else set()
        meanings = meanings or _world_meanings_us(label, year)
        if self.longitude_deg is not None and len(meanings) > 1:
            # This tells California's PST from Manila's, and is too coarse to tell neighbours.
            solar_us = self.longitude_deg / 15 * HOUR_US
            near = {offset for offset in meanings if abs(offset - solar_us) < 6 * HOUR_US}
            if any(abs(offset - solar_us) < 3 * HOUR_US for offset in near):
                meanings = near
        if len(meanings) == 1:
            return next(iter(meanings))
        if self._clock is None:
            fault = "stands for several offsets" if meanings else "is not a known time zone"
            raise OdolakeError(f"{label.upper()} {fault}; name the zone, {_EXAMPLE}")
        return None
