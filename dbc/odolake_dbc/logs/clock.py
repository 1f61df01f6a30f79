"""A log's own times to UTC."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from odolake_dbc.logs.reader import Clock, Reader
from odolake_dbc.logs.times import format_time, possible, utc_readings
from odolake_dbc.logs.wall_clock import WallClock
from odolake_wire.batch import EARLIEST_US, LATEST_US
from odolake_wire.errors import OdolakeError

Times = NDArray[np.int64]
Conversion = Callable[[Times], Times]
_RESTART_US = 60_000_000  # a smaller step back is buses whose frames are written in turns
_START = "--start, the time of its first frame, such as --start 2024-05-17T14:30:00Z"


@dataclass(frozen=True)
class Dating:
    """How one log gets its times. `begin` gives the conversion for one pass, in file order."""

    begin: Callable[[], Conversion]
    note: str | None = None


def dating_by_start(
    path: Path, reader: Reader, first_us: int, start_us: int, zone: ZoneInfo | None
) -> Dating:
    if not possible(start_us):
        raise OdolakeError("--start must be a time between 1990 and 2100.")
    if first_us < EARLIEST_US:
        return Dating(partial(_Elapsed, path, start_us - first_us, first_us))
    if reader.clock is Clock.LOCAL and reader.started_us is None and zone:
        readings_us = utc_readings(min(first_us, LATEST_US), zone)
        utc_us = min(readings_us, key=lambda each: abs(each - start_us))
        return Dating(partial(_local, path, zone, utc_us, start_us - utc_us))
    return _shifted(path, start_us - first_us)


def own_dating(
    path: Path, reader: Reader, first_us: int, zone: ZoneInfo | None, keep_relative: bool
) -> Dating:
    def unsettled(problem: str, remedy: str, meanwhile: str) -> Dating:
        if not keep_relative:
            raise OdolakeError(f"{path} {problem}. {remedy}.")
        return Dating(lambda: np.asarray, f"The log {problem}, so {meanwhile}. {remedy}.")

    if reader.clock is Clock.NONE:
        remedy = "Record with `candump -l` or `candump -ta`"
        return unsettled("holds no times", remedy, "its frames are numbered in microseconds")
    if not possible(first_us):
        problem = f"has relative times or an unset clock (it begins at {first_us / 1e6:.3f} s)"
        return unsettled(problem, f"Give {_START}", "times are as in the file")
    if reader.clock is Clock.UTC:
        return Dating(lambda: np.asarray) if keep_relative else _shifted(path, 0)
    local_us = first_us if reader.started_us is None else reader.started_us
    if zone is None:
        problem = f"has local times and no zone (it begins at {format_time(local_us)})"
        remedy = "Give --timezone, such as --timezone Europe/Berlin"
        return unsettled(problem, remedy, "they are taken as UTC")
    utc_us, other_us = utc_readings(local_us, zone)
    if utc_us != other_us:
        raise OdolakeError(
            f"{path} begins at {format_time(local_us)}, while the clocks of {zone} were changing. "
            f"Give it alone, with {_START}."
        )
    if reader.started_us is None:
        return Dating(partial(_local, path, zone, utc_us, 0))
    return _shifted(path, utc_us - local_us)


def _shifted(path: Path, offset_us: int) -> Dating:
    return Dating(lambda: lambda times: _checked(path, times + offset_us))


def _local(path: Path, zone: ZoneInfo, first_us: int, offset_us: int) -> Conversion:
    """Every frame has a local time, so the offset from UTC can change within the file."""
    clock = WallClock(zone, first_us)
    return lambda times: _checked(path, clock.utc_us(_checked(path, times)) + offset_us)


@dataclass
class _Elapsed:
    """A logger that learns the time while it records has true times from there on."""

    path: Path
    offset_us: int
    last_us: int

    def __call__(self, times: Times) -> Times:
        relative = times < EARLIEST_US
        restarts = relative & (np.diff(times, prepend=self.last_us) < -_RESTART_US)
        if restarts.any():
            raise OdolakeError(
                f"The clock in {self.path} starts again at {times[restarts][0] / 1e6:.6f} s, so "
                "one --start cannot date it. Split the file there, and give each part its own."
            )
        self.last_us = int(times[-1])
        return _checked(self.path, np.where(relative, times + self.offset_us, times))


def _checked(path: Path, times: Times) -> Times:
    for time_us in (int(times.min()), int(times.max())):
        if not possible(time_us):
            raise OdolakeError(
                f"The clock in {path} jumps to {time_us / 1e6:.6f} s, which is no real date. "
                f"Split the file there, and give that part {_START}."
            )
    return times
