"""How fast a driver takes a route: limits, curves, red lights and the odd fright."""

from dataclasses import dataclass

import numpy as np

from odolake_sim.vehicle.roads import Floats, Route

HARSH_MS2 = 6.0
_CORNERING_MS2 = 2.2
_RED_LIGHT_CHANCE = 0.25
_FRIGHT_CHANCE = 0.3


@dataclass(frozen=True)
class Driver:
    haste: float = 1.0  # the share of the speed limit that they aim for
    accelerate_ms2: float = 1.4
    brake_ms2: float = 1.6


@dataclass(frozen=True, eq=False)
class Progress:
    """Moments of a drive from rest to rest. Between two of them the acceleration is constant."""

    time_s: Floats
    along_m: Floats
    speed_ms: Floats
    harsh_brakings: int

    def at(self, time_s: Floats) -> tuple[Floats, Floats]:
        """Distance and speed. Before and after the drive, the vehicle stands."""
        time_s = time_s.clip(0, self.time_s[-1])
        last = self.time_s.searchsorted(time_s, "right") - 1
        speed = np.interp(time_s, self.time_s, self.speed_ms)
        since_m = (self.speed_ms[last] + speed) / 2 * (time_s - self.time_s[last])
        return self.along_m[last] + since_m, speed


def drive(route: Route, driver: Driver, random: np.random.Generator) -> Progress:
    along = route.along_m
    mood = wander(along, 250, random) * 0.03  # nobody holds one speed
    wish = route.limit_kmh / 3.6 * (driver.haste + mood)
    # In squares of speed, a constant acceleration is a straight line over distance.
    ceiling = np.minimum(wish**2, _CORNERING_MS2 / _curvature(route))
    lights = route.junctions[random.random(len(route.junctions)) < _RED_LIGHT_CHANCE] - 20
    ceiling[[0, *lights, -1]] = 0
    squared = _reachable(ceiling, along, driver.accelerate_ms2, driver.brake_ms2)
    waits_s = dict(zip(lights.tolist(), random.uniform(5, 40, len(lights)), strict=True))

    # Something steps into the road where the vehicle has been going fast for a while.
    fast = np.flatnonzero((squared[40:] > 11**2) & (squared[:-40] > 11**2)) + 40
    frightened = bool(len(fast)) and random.random() < _FRIGHT_CHANCE
    if frightened:
        fright = int(random.choice(fast))
        squared[fright], waits_s[fright] = 0, 2.0
        squared = _reachable(squared, along, driver.accelerate_ms2, HARSH_MS2)

    speed = np.sqrt(squared)
    steps_s = np.concatenate([[0], 2 * np.diff(along) / (speed[1:] + speed[:-1])])
    stops = np.array(list(waits_s), np.intp)
    return Progress(
        np.insert(steps_s, stops + 1, list(waits_s.values())).cumsum(),
        np.insert(along, stops + 1, along[stops]),
        np.insert(speed, stops + 1, 0),
        int(frightened),
    )


def wander(position: Floats, period: float, random: np.random.Generator) -> Floats:
    """Noise of about unit size that changes slowly, over `period`, along a sorted axis."""
    knots = (position - position[0]) / period
    count = int(knots[-1]) + 2
    return np.asarray(np.interp(knots, np.arange(count), random.normal(size=count)))


def _reachable(ceiling: Floats, along: Floats, accelerate: float, brake: float) -> Floats:
    """The highest squared speed that stays under the ceiling everywhere, ahead and behind."""
    gain, loss = 2 * accelerate * along, 2 * brake * along
    from_behind = np.minimum.accumulate(ceiling - gain) + gain
    from_ahead = np.minimum.accumulate((ceiling + loss)[::-1])[::-1] - loss
    return np.asarray(np.minimum(from_behind, from_ahead).clip(0))


def _curvature(route: Route) -> Floats:
    course = np.unwrap(np.arctan2(np.gradient(route.east_m), np.gradient(route.north_m)))
    return np.asarray(np.abs(np.gradient(course, route.along_m)).clip(1e-6))
