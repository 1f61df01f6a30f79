"""A log's own times to UTC."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from odolake_dbc.logs.reader import Clock, Reader
from odolake_dbc.logs.times import EARLIEST_US, LATEST_US, format_time, utc_readings
from odolake_wire.errors import OdolakeError

Times = NDArray[np.int64]
_QUARTER_HOUR_US = 900_000_000  # every zone changes its clocks on one
_START = "--start, the time of its first frame, such as --start 2024-05-17T14:30:00Z"


@dataclass(frozen=True)
class Dating:
    """How one log gets its times. `begin` gives the conversion for one pass, in file order."""

    begin: Callable[[], Callable[[Times], Times]]
    note: str | None = None


def dating_of(
    path: Path,
    reader: Reader,
    first_us: int,
    start_us: int | None,
    zone: ZoneInfo | None,
    keep_relative: bool,
) -> Dating:
    def shift(offset_us: int) -> Dating:
        return Dating(lambda: lambda times: _checked(path, times + offset_us))

    def unsettled(problem: str, remedy: str, meanwhile: str) -> Dating:
        if not keep_relative:
            raise OdolakeError(f"{path} {problem}. {remedy}.")
        return Dating(lambda: lambda times: times, f"The log {problem}, so {meanwhile}. {remedy}.")

    if reader.clock is Clock.NONE:
        remedy = "Record with `candump -l` or `candump -ta`"
        return unsettled("holds no times", remedy, "its frames are numbered in microseconds")
    if start_us is not None:
        if not EARLIEST_US <= start_us < LATEST_US:
            raise OdolakeError("--start must be a time between 1990 and 2200.")
        if first_us < EARLIEST_US:
            return Dating(lambda: lambda times: _checked(path, _set(times, start_us - first_us)))
        if reader.clock is Clock.LOCAL and reader.started_us is None and zone:
            offset_us = start_us - utc_readings(min(first_us, LATEST_US), zone)[0]
            return Dating(lambda: _WallClock(path, zone, offset_us))
        return shift(start_us - first_us)
    if not EARLIEST_US <= first_us < LATEST_US:
        problem = f"has relative times or an unset clock (it begins at {first_us / 1e6:.3f} s)"
        return unsettled(problem, f"Give {_START}", "times are as in the file")
    if reader.clock is Clock.UTC:
        return Dating(lambda: lambda times: times) if keep_relative else shift(0)
    local_us = first_us if reader.started_us is None else reader.started_us
    if zone is None:
        problem = f"has local times and no zone (it begins at {format_time(local_us)})"
        remedy = "Give --timezone, such as --timezone Europe/Berlin"
        return unsettled(problem, remedy, "they are taken as UTC")
    utc_us, other_us = utc_readings(local_us, zone)
    if utc_us != other_us:
        raise OdolakeError(
            f"{path} begins at {format_time(local_us)}, while the clocks of {zone} were changing. "
            f"Give {_START}."
        )
    if reader.started_us is None:
        return Dating(lambda: _WallClock(path, zone))
    return shift(utc_us - local_us)


def _set(times: Times, offset_us: int) -> Times:
    """A logger that learns the time while it records has true times from there on."""
    return np.where(times < EARLIEST_US, times + offset_us, times)


def _checked(path: Path, times: Times) -> Times:
    for time_us in (int(times.min()), int(times.max())):
        if not EARLIEST_US <= time_us < LATEST_US:
            raise OdolakeError(
                f"The clock in {path} jumps to {time_us / 1e6:.6f} s, which is no real date. "
                f"Split the file there, and give that part {_START}."
            )
    return times


@dataclass
class _WallClock:
    """Every frame has a local time, so the offset from UTC can change within the file."""

    path: Path
    zone: ZoneInfo
    offset_us: int = 0
    _reached_us: int = 0

    def __call__(self, times: Times) -> Times:
        quarters = _checked(self.path, times) // _QUARTER_HOUR_US
        firsts = np.flatnonzero(np.diff(quarters, prepend=-1))
        lasts = np.append(firsts[1:], len(times)) - 1
        offsets = []
        for first_us, last_us in zip(times[firsts].tolist(), times[lasts].tolist(), strict=True):
            early_us, late_us = utc_readings(first_us, self.zone)
            # The repeated hour is in its second run once the first would go back in time.
            utc_us = late_us if early_us < self._reached_us - _QUARTER_HOUR_US else early_us
            offsets.append(utc_us - first_us)
            self._reached_us = last_us + offsets[-1]
        return times + np.repeat(np.array(offsets, np.int64) + self.offset_us, lasts - firsts + 1)
