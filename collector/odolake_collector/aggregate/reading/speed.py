"""One speed for a vehicle, from the best source there is at each moment, and its distance."""

from collections.abc import Sequence

import numpy as np

from odolake_collector.aggregate.days import HOUR_US, MINUTE_US, SECOND_US
from odolake_collector.aggregate.reading.fixes import Fixes
from odolake_collector.aggregate.reading.streams import (
    EMPTY,
    SILENCE_US,
    Stream,
    Times,
    Total,
    blend,
    firsts,
    hourly_steps,
)
from odolake_collector.geo import nearest

FASTEST_KMH = 350
STANDING_KMH = 1.0  # a receiver at rest reports up to this
LONGEST_PAUSE_US = 15 * MINUTE_US  # no trip goes on across a longer outage or idle
_SPIKE_KMH, _SPIKE_KMH_PER_S = 30, 50
_GUESSED_US = 5 * MINUTE_US  # up to here, the speeds at an outage's ends stand for all of it
_CHORD_US = 4 * SECOND_US  # to either side; over less, a receiver's noise passes for speed
_EDGE_US = 30 * SECOND_US


def believable(ranked: Sequence[Stream]) -> tuple[Stream, Times]:
    """The blend of the sources, and the times of samples that no vehicle can have made."""
    kept, rejected = [], [EMPTY.time_us]
    for stream in filter(None, ranked):
        speed = np.abs(stream.value)  # some buses count reversing as negative
        wrong, change = speed > FASTEST_KMH, np.diff(speed)
        if (abrupt := np.abs(change) > _SPIKE_KMH).any():
            abrupt &= np.abs(change) > _SPIKE_KMH_PER_S * stream.steps_us / SECOND_US
            wrong[1:-1] |= abrupt[1:] & abrupt[:-1] & (change[1:] * change[:-1] < 0)
        speed[speed < STANDING_KMH] = 0
        cleaned = Stream(stream.time_us, speed)
        kept.append(cleaned.take(~wrong) if wrong.any() else cleaned)
        rejected.append(stream.time_us[wrong])
    return blend(kept), np.sort(np.concatenate(rejected))


def from_fixes(fixes: Fixes) -> Stream:
    """Only exact positions will do: steps between the centres of cells overstate distance."""
    times, rows = fixes.time_us, np.arange(len(fixes))
    steps_us = np.diff(times, prepend=times[:1], append=times[-1:])
    joined = (steps_us > 0) & (steps_us <= _GUESSED_US)
    before = np.minimum(times.searchsorted(times - _CHORD_US), rows - joined[:-1])
    after = np.maximum(times.searchsorted(times + _CHORD_US, "right") - 1, rows + joined[1:])
    known = after > before
    before, after = before[known], after[known]
    return Stream(times[known], fixes.km(before, after) * HOUR_US / (times[after] - times[before]))


def from_odometer(odometer: Stream) -> Stream:
    """The mean speed between the moments when it changed."""
    changes = odometer.take(firsts(odometer.value)[1:])
    if len(changes) < 2:
        return EMPTY
    steps_km, steps_us = np.diff(changes.value), changes.steps_us
    speed = steps_km * HOUR_US / steps_us
    speed[(steps_km < 0) | (steps_us > _GUESSED_US) | (speed > FASTEST_KMH)] = 0
    step = changes.time_us.searchsorted(odometer.time_us, "right")
    return Stream(odometer.time_us, np.r_[0, speed, 0][step])


def distance_of(speed: Stream, odometer: Stream, fixes: Fixes, exact: bool) -> Total:
    """The integral of speed. Across an outage: the odometer's step, else the straight line."""
    steps_km, steps_us = hourly_steps(speed), speed.steps_us
    if not len(gaps := np.flatnonzero(steps_us > SILENCE_US)):
        return Total.of(speed.time_us, steps_km)
    ends_us, lasted_us = np.r_[speed.time_us[gaps], speed.time_us[gaps + 1]], steps_us[gaps]
    under_way = (speed.value[gaps] > 0) & (speed.value[gaps + 1] > 0)
    km = steps_km[gaps] * (under_way & (lasted_us <= _GUESSED_US))
    furthest_km = FASTEST_KMH * lasted_us / HOUR_US
    if fixes:
        rows, found = (each.reshape(2, -1) for each in nearest(ends_us, fixes.time_us, _EDGE_US))
        line_km = fixes.km(rows[0], rows[1])
        beyond_noise = line_km > (0.1 if exact else 2.0)
        km = np.where(
            found.all(0) & beyond_noise & (line_km < furthest_km), np.maximum(km, line_km), km
        )
    if odometer:
        rows, found = (each.reshape(2, -1) for each in nearest(ends_us, odometer.time_us, _EDGE_US))
        step_km = odometer.value[rows[1]] - odometer.value[rows[0]]
        km = np.where(found.all(0) & (step_km > 0) & (step_km < furthest_km), step_km, km)
    steps_km[gaps] = km * (lasted_us <= LONGEST_PAUSE_US)
    return Total.of(speed.time_us, steps_km)
