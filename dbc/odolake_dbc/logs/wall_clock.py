"""What a clock in some zone showed, to UTC, through the changes of daylight saving."""

from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from odolake_dbc.logs.times import format_time, utc_readings
from odolake_wire.errors import OdolakeError

_HOUR_US = 3_600_000_000
QUARTER_US = _HOUR_US // 4  # every offset, and every change of one, is a multiple of this
_UNBROKEN_US = _HOUR_US // 12  # rows this close belong to one stretch of recording


class WallClock:
    """Converts one file's times, in the file's order. `last_us` is a time known to lead to them."""

    def __init__(self, zone: ZoneInfo, last_us: int | None = None) -> None:
        self.zone, self._last_us = zone, last_us

    def utc_us(self, wall_us: NDArray[np.int64]) -> NDArray[np.int64]:
        quarters, rows = np.unique(wall_us // QUARTER_US, return_inverse=True)
        readings_us = np.array([utc_readings(q * QUARTER_US, self.zone) for q in quarters.tolist()])
        early, late = readings_us[rows].T + wall_us % QUARTER_US
        if (late < early).any():
            shown = format_time(int(wall_us[(late < early).argmax()]))
            raise OdolakeError(
                f"{shown} is in the hour that daylight "
                f"saving skips in {self.zone}; give the clock's real zone with --timezone"
            )
        utc_us = self._settle(wall_us, early, late) if (late > early).any() else early
        self._last_us = int(utc_us[-1])
        return utc_us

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
                first, second = ((r[start] - wall_us[start]) / _HOUR_US for r in (early, late))
                raise OdolakeError(
                    f"{shown} is in the hour that daylight saving repeats in "
                    f"{self.zone}; use --timezone Etc/GMT{first:+g} if it was recorded before "
                    f"the clocks went back, or --timezone Etc/GMT{second:+g} if after"
                )
        return utc_us
