"""How Torque, Car Scanner and the Vehicle Energy Dataset tell the time."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from odolake_collector.importers.exports.clock import Clock, Surroundings, Times, column_of, scaled
from odolake_collector.importers.exports.numbers import flags
from odolake_collector.importers.exports.stamps import DAY_US, SECOND_US, Stamps, read_stamps
from odolake_dbc.logs.times import possible
from odolake_dbc.logs.wall_clock import QUARTER_US

_VED_DAY_ZERO_US = 1_509_408_000 * SECOND_US  # its day 1 is 2017-11-01
_FRESH_US = 30 * SECOND_US


class TorqueClock(Clock):
    """Device Time has milliseconds and no zone. GPS Time has a zone, but stands still without a
    fix. So rows are dated by the first, at the offset that the second shows while it advances."""

    def __init__(self, headers: list[str], around: Surroundings) -> None:
        super().__init__(headers, around)
        self._skew_us = 0  # Device Time less GPS Time, at the last fresh fix
        self._offset_us: int | None = None  # the same, to a quarter of an hour

    def times(self, table: Any) -> Times:
        gps, device = (read_stamps(column_of(table, h), self._always) for h in self.headers)
        gps = replace(gps, valid=gps.valid & possible(gps.wall_us))
        longitudes = self._counts(table, "Longitude")
        if len(longitudes := longitudes[np.abs(longitudes) > 0]):
            self._localizer.longitude_deg = float(np.median(longitudes))
        if not device.valid.any():  # a language whose months are not known here
            return self._localizer.utc_us(gps), gps.valid
        both = gps.valid & device.valid & flags(pc.not_equal(gps.zone, ""))
        gps_us = self._localizer.utc_us(replace(gps, valid=both))
        steps_us = np.diff(gps_us, prepend=gps_us[0])
        fresh = both & (steps_us > 0) & (steps_us < _FRESH_US)
        if fresh.any():
            return device.wall_us - self._offsets_us(device, gps_us, fresh), device.valid
        if self._offset_us is not None:
            return device.wall_us - self._offset_us, device.valid
        if self._options.zone or not both.any():
            return self._localizer.utc_us(device), device.valid
        return device.wall_us - (gps.wall_us - gps_us)[both][0], device.valid

    def _offsets_us(
        self, device: Stamps, gps_us: NDArray[np.int64], fresh: NDArray[np.bool_]
    ) -> NDArray[np.int64]:
        # Rounding the changes, not each difference, keeps a clock that is some minutes wrong
        # from flipping between two offsets.
        skews_us = (device.wall_us - gps_us)[fresh]
        changes = np.rint(np.diff(skews_us, prepend=self._skew_us) / QUARTER_US).astype(np.int64)
        offsets_us = (self._offset_us or 0) + QUARTER_US * np.cumsum(np.r_[0, changes])
        if self._offset_us is None:
            offsets_us[0] = offsets_us[1]
        self._skew_us, self._offset_us = int(skews_us[-1]), int(offsets_us[-1])
        # A row goes by the last fresh fix, or by the next if the phone's clock has jumped since.
        shown_us = device.wall_us[np.maximum.accumulate(np.arange(len(fresh)) * device.valid)]
        jumps = np.cumsum(np.abs(np.diff(shown_us, prepend=shown_us[0])) > QUARTER_US / 2)
        latest = np.cumsum(fresh)
        latest += jumps > np.r_[0, jumps[fresh]][latest]
        return np.asarray(offsets_us[np.minimum(latest, len(changes))])

    @staticmethod
    def _always(example: str) -> bool:
        """Torque puts the day first in every language."""
        return True


class CarScannerClock(Clock):
    """The date is only in the file's name."""

    def times(self, table: Any) -> Times:
        elapsed = self._past_midnight(*scaled(self._counts(table), SECOND_US))
        return self._anchored(elapsed, by_name=True)


class VedClock(Clock):
    """DayNum is the start of a trip, and Timestamp(ms) the time since."""

    def times(self, table: Any) -> Times:
        start_ms, started = scaled(self._counts(table), DAY_US / 1000)
        elapsed_us, timed = scaled(self._counts(table, self.headers[1]), 1000)
        valid = started & timed
        start_us = start_ms * 1000 + _VED_DAY_ZERO_US
        if self._options.zone:
            start_us, valid = self._local(start_us, valid)
        return start_us + elapsed_us, valid
