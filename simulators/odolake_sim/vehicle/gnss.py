"""What a receiver makes of the truth: late first fixes, noise, and drift while parked."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from odolake_sim.vehicle import roads
from odolake_sim.vehicle.driving import wander
from odolake_sim.vehicle.life import TICK_US, Vehicle
from odolake_sim.vehicle.roads import Floats
from odolake_wire import names
from odolake_wire.samples import Name, Samples

_FIRST_FIX_S = 4  # less than any idling before a trip


@dataclass(frozen=True, eq=False)
class Fixes:
    """One a second. A void fix has zeros for all its values."""

    time_us: NDArray[np.int64]
    valid: NDArray[np.bool_]
    values: dict[str, Floats]  # by the names in odolake_wire.names


def fixes(vehicle: Vehicle) -> Fixes:
    random = np.random.default_rng([vehicle.seed, 1])
    truth = vehicle.states.take(np.arange(0, len(vehicle.states.time_us), 1_000_000 // TICK_US))
    count = len(truth.time_us)
    seconds = np.arange(count, dtype=np.float64)
    switched_on = np.diff(truth.time_us, prepend=0) != 1_000_000
    valid = seconds - np.maximum.accumulate(seconds * switched_on) >= _FIRST_FIX_S

    def error_m() -> Floats:
        drift = 6 * wander(seconds, 12, random) * ~truth.running  # reflections off buildings
        return np.asarray(2 * wander(seconds, 30, random) + random.normal(0, 0.2, count) + drift)

    north, east = roads.degrees(error_m(), error_m())
    satellites = (10 + 1.5 * wander(seconds, 60, random)).round().clip(5, 16)
    values = {
        names.LATITUDE: truth.latitude + north - roads.CENTRE_DEG[0],
        names.LONGITUDE: truth.longitude + east - roads.CENTRE_DEG[1],
        names.SPEED: np.abs(truth.speed_kmh + random.normal(0, 0.2, count)),
        names.HEADING: (truth.heading_deg + random.normal(0, 1, count)) % 360,
        names.ALTITUDE: 12 + 3 * wander(seconds, 45, random),
        names.SATELLITES: satellites,
        names.HDOP: (9 / satellites).round(1),
    }
    return Fixes(truth.time_us, valid, {name: value * valid for name, value in values.items()})


def gnss_samples(vehicle: Vehicle) -> Samples:
    """As the agent's own receiver source gives them: a void fix gives none."""
    found = fixes(vehicle)
    time_us = found.time_us[found.valid]
    return Samples(
        names=tuple(Name(names.GNSS_SOURCE, names.GNSS, signal) for signal in found.values),
        time_us=time_us.repeat(len(found.values)),
        name=np.tile(np.arange(len(found.values), dtype=np.int32), len(time_us)),
        value=np.column_stack(list(found.values.values()))[found.valid].ravel(),
    )
