"""A vehicle's days: where it goes and when, and its true state ten times a second."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from odolake_sim.vehicle import roads
from odolake_sim.vehicle.driving import Driver, drive, wander
from odolake_sim.vehicle.roads import Floats, Junction

TICK_US = 100_000
DAY_US = 86_400_000_000
MOST_TRIPS_A_DAY = 12
_FIRST_HOUR, _HOURS = 6.5, 13  # of the day, in which trips start
_GEAR_FROM_KMH = np.array([18, 34, 52, 72])
_RPM_PER_KMH = np.array([120, 68, 46, 35, 28])
_VIN_LETTERS = list("0123456789ABCDEFGHJKLMNPRSTUVWXYZ")


@dataclass(frozen=True)
class Trip:
    """From the first movement to the last."""

    start_us: int
    end_us: int
    distance_km: float
    top_speed_kmh: float
    harsh_brakings: int


@dataclass(frozen=True, eq=False)
class States:
    """One row a tick, while the logger is on: from ignition until a while after parking."""

    time_us: NDArray[np.int64]
    running: NDArray[np.bool_]
    speed_kmh: Floats
    acceleration_ms2: Floats
    odometer_km: Floats
    latitude: Floats
    longitude: Floats
    heading_deg: Floats
    yaw_rate_dps: Floats
    gear: Floats
    engine_rpm: Floats
    throttle_pct: Floats
    fuel_rate_lph: Floats
    coolant_c: Floats

    @classmethod
    def concat(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def take(self, rows: NDArray[Any]) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def engine_runs(self) -> list[Self]:
        """From each start of the engine to its stop."""
        rows = np.flatnonzero(self.running)
        starts = np.flatnonzero(np.diff(self.time_us[rows]) > TICK_US) + 1
        return [self.take(run) for run in np.split(rows, starts)]


@dataclass(frozen=True, eq=False)
class Vehicle:
    seed: int
    vin: str
    trips: tuple[Trip, ...]
    states: States


def simulate(
    seed: int, start_us: int, days: int = 1, trips_a_day: int = 2, parked_s: float = 60
) -> Vehicle:
    """Trips start from 6.5 to 19.5 hours into each day, and the first of a day goes to the town's
    centre. After each the logger stays on for `parked_s`, with the engine off."""
    if seed < 0 or days < 1 or not 1 <= trips_a_day <= MOST_TRIPS_A_DAY or not 0 <= parked_s <= 600:
        raise ValueError(
            f"give a seed from 0, a day or more, 1 to {MOST_TRIPS_A_DAY} trips a day,"
            " and 0 to 600 s parked"
        )
    random = np.random.default_rng(seed)
    vin = "SMLTD" + "".join(random.choice(_VIN_LETTERS, 12))
    driver = Driver(random.uniform(0.9, 1.08), random.uniform(1.1, 1.8), random.uniform(1.3, 2))
    odometer_km = round(random.uniform(8_000, 160_000))
    here = home = _away_from([roads.CENTRE], random)
    trips: list[Trip] = []
    parts = []
    for day, turn in np.ndindex(days, trips_a_day):
        if turn == 0 and here != roads.CENTRE:
            goal = roads.CENTRE
        elif turn == trips_a_day - 1:
            goal = home
        else:
            goal = _away_from([here, home, roads.CENTRE], random)
        hour = _FIRST_HOUR + (turn + random.uniform(0, 0.4)) * _HOURS / trips_a_day
        on_us = start_us + day * DAY_US + round(hour * 3600) * 1_000_000
        so_far_km = odometer_km + sum(trip.distance_km for trip in trips)
        trip, states = _outing(roads.route(here, goal), driver, on_us, so_far_km, parked_s, random)
        trips.append(trip)
        parts.append(states)
        here = goal
    return Vehicle(seed, vin, tuple(trips), States.concat(parts))


def _away_from(places: list[Junction], random: np.random.Generator) -> Junction:
    while True:
        column, row = random.integers(-roads.REACH, roads.REACH + 1, 2).tolist()
        if all(abs(column - c) + abs(row - r) >= 3 for c, r in places):
            return column, row


def _outing(
    route: roads.Route,
    driver: Driver,
    on_us: int,
    odometer_km: float,
    parked_s: float,
    random: np.random.Generator,
) -> tuple[Trip, States]:
    progress = drive(route, driver, random)
    before_s, after_s = random.uniform(8, 25), random.uniform(3, 12)  # idling
    off_s = before_s + progress.time_s[-1] + after_s
    tick_s = TICK_US / 1e6
    ticks = np.arange(int(np.ceil(off_s + parked_s)) * 1_000_000 // TICK_US)  # whole seconds
    time_s = ticks.astype(np.float64) * tick_s
    running = time_s < off_s
    along_m, speed_ms = progress.at(time_s - before_s)
    speed_kmh, acceleration = speed_ms * 3.6, np.gradient(speed_ms, tick_s)

    def here(by_point: Floats) -> Floats:
        return np.interp(along_m, route.along_m, by_point)

    course = np.unwrap(np.arctan2(np.gradient(route.east_m), np.gradient(route.north_m)))
    heading_deg = np.degrees(here(course))
    gear = _GEAR_FROM_KMH.searchsorted(speed_kmh)
    idle_rpm = 800 + 8 * wander(time_s, 1, random)
    power_kw = (speed_ms * (1450 * acceleration + 170 + 0.4 * speed_ms**2) / 1000).clip(0)
    states = States(
        on_us + ticks * TICK_US,
        running,
        speed_kmh,
        acceleration,
        odometer_km + along_m / 1000,
        *roads.degrees(here(route.east_m), here(route.north_m)),
        heading_deg % 360,
        np.gradient(heading_deg, tick_s),
        gear=(gear + 1.0) * (speed_kmh > 0),
        engine_rpm=np.maximum(idle_rpm, speed_kmh * _RPM_PER_KMH[gear]) * running,
        throttle_pct=(power_kw / 0.8).clip(0, 100),
        fuel_rate_lph=(0.8 + 0.33 * power_kw) * running,
        coolant_c=90 - 70 * np.exp(-time_s / 150),
    )
    start_us, end_us = (on_us + round(s * 1e6) for s in (before_s, off_s - after_s))
    distance_km, top_kmh = float(route.along_m[-1]) / 1000, float(speed_kmh.max())
    return Trip(start_us, end_us, distance_km, top_kmh, progress.harsh_brakings), states
