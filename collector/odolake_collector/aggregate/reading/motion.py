"""When a vehicle drove. What is found for a moment depends only on data within `REACH_US`."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from odolake_collector.aggregate.days import MINUTE_US, SECOND_US
from odolake_collector.aggregate.reading import speed as speeds
from odolake_collector.aggregate.reading.fixes import find_fixes
from odolake_collector.aggregate.reading.streams import (
    EMPTY,
    Stream,
    Streams,
    Times,
    Total,
    blend,
    candidates,
    firsts,
)
from odolake_collector.geo import Floats, nearest
from odolake_dbc.role import Role
from odolake_wire.names import DERIVED

Span = tuple[int, int]  # first and last microsecond

REACH_US = 45 * MINUTE_US
STOP_US = 5 * MINUTE_US  # a longer stop ends a trip, unless the engine runs on
SHORTEST_KM = 0.2
_SUSTAINED_US, _SUSTAINED_KM = 15 * SECOND_US, 0.05  # 6 km/h for half a minute: more than drift
_DERIVED_TRUST = 0.4  # so a derived speed must reach 15 km/h
_CRAWL_US = 3 * MINUTE_US  # this near to sustained motion, half as much is a queue or a car park
_CREEP_US = 30 * SECOND_US  # pulling away and parking belong to the trip
_CUT_OFF_KMH = 15  # data that stops at this speed is an outage, not the end of a drive
_RUNNING_RPM = 200
_HARSH_BRAKE_MS2, _HARSH_ACCELERATION_MS2 = 3.5, 3.0


class Motion:
    """What one vehicle's signals say, each part worked out when it is first needed."""

    def __init__(self, streams: Streams, roles: Sequence[Role], location: str) -> None:
        self.streams, self.exact = streams, location == "exact"
        heard = {key[1:] for key in streams}  # of a device's many roles, few have any data
        self.roles = [role for role in roles if (role.message, role.signal) in heard]
        self.fixes, self.jumps_us = find_fixes(streams, roles, location)
        self.odometer = self.signal("odometer")
        measuring = [role for role in self.roles if role.message != DERIVED]
        self.measured, self.rejected_us = speeds.believable(candidates(streams, measuring, "speed"))

    def signal(self, role: str) -> Stream:
        return blend(candidates(self.streams, self.roles, role))

    @cached_property
    def speed(self) -> Stream:
        derived = candidates(self.streams, [r for r in self.roles if r.message == DERIVED], "speed")
        derived.append(speeds.from_fixes(self.fixes) if self.exact else EMPTY)
        derived.append(speeds.from_odometer(self.odometer))
        return blend([self.measured, speeds.believable(derived)[0]])

    @cached_property
    def ticks(self) -> Stream:
        """The speed, once a second."""
        return self.speed.take(firsts(self.speed.time_us // SECOND_US))

    @cached_property
    def distance_km(self) -> Total:
        return speeds.distance_of(self.speed, self.odometer, self.fixes, self.exact)

    @cached_property
    def engine(self) -> Stream:
        return self.signal("engine_speed")

    @cached_property
    def engine_s(self) -> Total:
        return Total.of_seconds(self.engine, self.engine.value[:-1] >= _RUNNING_RPM)

    @cached_property
    def moving_s(self) -> Total:
        return Total.of_seconds(self.ticks, self.ticks.value[:-1] > 0)

    @cached_property
    def idle_s(self) -> Total:
        """Standing, unless the engine is known to be off."""
        times, idle = self.ticks.time_us, self.ticks.value == 0
        if self.engine:
            row, known = nearest(times, self.engine.time_us, _CREEP_US)
            idle &= ~known | (self.engine.value[row] >= _RUNNING_RPM)
        return Total.of_seconds(self.ticks, idle[:-1])

    @cached_property
    def harsh_us(self) -> tuple[Times, Times]:
        """When each harsh braking began, and each harsh acceleration. Speed derived from
        positions is too noisy to tell."""
        speed = self.measured
        if not speed:
            return speed.time_us, speed.time_us
        times = speed.time_us[firsts(speed.time_us // SECOND_US)]
        change_ms2 = (speed.at(times + SECOND_US) - speed.at(times - SECOND_US)) / 2 / 3.6
        brakes, starts = change_ms2 <= -_HARSH_BRAKE_MS2, change_ms2 >= _HARSH_ACCELERATION_MS2
        return _onsets(times[brakes]), _onsets(times[starts])

    @cached_property
    def runs(self) -> list[Span]:
        """Stretches of motion, those too short for a trip among them."""
        times, speed = self.ticks.time_us, self.ticks.value
        measured = nearest(times, self.measured.time_us, _SUSTAINED_US)[1]
        progress_km = self._progress_km(times, np.flatnonzero(~measured)) * (speed > 0)
        sustained = progress_km >= _SUSTAINED_KM
        crawling = measured & (progress_km >= _SUSTAINED_KM / 2) & ~sustained
        crawling[crawling] = nearest(times[crawling], times[sustained], _CRAWL_US)[1]
        if not len(driving := np.flatnonzero(sustained | crawling)):
            return []
        if not len(pauses := np.flatnonzero(np.diff(times[driving]) > STOP_US)):
            return [self._to_rest(int(times[driving[0]]), int(times[driving[-1]]))]
        before, after = driving[pauses], driving[pauses + 1]
        pause_us = times[after] - times[before]
        idled = self.engine_s.between(times[before], times[after]) * SECOND_US > 0.95 * pause_us
        cut_off = (after == before + 1) & (speed[before] >= _CUT_OFF_KMH)
        ends = ~(idled | cut_off) | (pause_us > speeds.LONGEST_PAUSE_US)
        rows = zip([driving[0], *after[ends]], [*before[ends], driving[-1]], strict=True)
        return [self._to_rest(int(times[first]), int(times[last])) for first, last in rows]

    @cached_property
    def trips(self) -> list[Span]:
        return [run for run in self.runs if self._went_somewhere(*run)]

    def _progress_km(self, time_us: Times, derived: NDArray[np.intp]) -> Floats:
        """How far the vehicle got around each time. A drifting receiver gives a derived speed as
        well, so that counts only as far as exact positions bear it out, or else at a discount."""
        from_us, to_us = time_us - _SUSTAINED_US, time_us + _SUSTAINED_US
        covered_km: Floats = self.distance_km.between(from_us, to_us)
        if not self.exact:
            covered_km[derived] *= _DERIVED_TRUST
        elif self.fixes and len(derived):
            times = self.fixes.time_us
            before = np.maximum(times.searchsorted(from_us[derived], "right") - 1, 0)
            after = np.minimum(times.searchsorted(to_us[derived]), len(times) - 1)
            known = nearest(time_us[derived], times, STOP_US)[1]
            # A fix from beyond a long silence says nothing of this moment.
            before += times[before] < from_us[derived] - STOP_US
            after -= times[after] > to_us[derived] + STOP_US
            line_km = self.fixes.km(before[known], after[known])
            covered_km[derived[known]] = np.minimum(covered_km[derived[known]], line_km)
        return covered_km

    def _to_rest(self, first_us: int, last_us: int) -> Span:
        lead = self.speed.between(first_us - _CREEP_US, first_us + 1)
        tail = self.speed.between(last_us, last_us + _CREEP_US)
        start_us = lead.time_us[lead.value == 0].max(initial=lead.time_us[0])
        return int(start_us), int(tail.time_us[tail.value == 0].min(initial=tail.time_us[-1]))

    def _went_somewhere(self, start_us: int, end_us: int) -> bool:
        if self.distance_km.between(start_us, end_us) < SHORTEST_KM:
            return False
        if not self.exact or self.measured.between(start_us, end_us):
            return True
        fixes = self.fixes.between(start_us, end_us + 1)
        return not fixes or bool(fixes.km(slice(1), slice(None)).max() >= SHORTEST_KM / 2)


def _onsets(time_us: Times) -> Times:
    return time_us[np.diff(time_us, prepend=0) > 3 * SECOND_US] if len(time_us) else time_us
