"""The J1939 truck, driven along a simulated vehicle's routes."""

import numpy as np

from odolake_sim.truck import TruckState, truck_frames
from odolake_sim.vehicle.life import TICK_US, Vehicle
from odolake_wire.frames import Frames

_TICKS = 5  # for which one state holds
_DM1 = 65226
# The values in each group that the truck fills. A DM1 has four lamps and its number of faults.
_VALUES = {61444: 1, 65265: 1, 65266: 1, 65262: 1, 65217: 1, 65276: 1, 65267: 2, 65256: 2, _DM1: 5}


def j1939_frames(vehicle: Vehicle, fault: tuple[int, int]) -> Frames:
    """The fault comes on halfway through the last trip."""
    last = vehicle.trips[-1]
    fault_from_us = (last.start_us + last.end_us) // 2_000_000 * 1_000_000
    parts = []
    for run in vehicle.states.engine_runs():
        for tick in range(0, len(run.time_us), _TICKS):
            time_us = int(run.time_us[tick])
            state = TruckState(
                speed_kmh=float(run.speed_kmh[tick]),
                engine_speed_rpm=float(run.engine_rpm[tick]) * 0.7,
                odometer_km=float(run.odometer_km[tick]),
                fuel_rate_lph=float(run.fuel_rate_lph[tick]) * 4,
                coolant_celsius=float(run.coolant_c[tick]),
                latitude=float(run.latitude[tick]),
                longitude=float(run.longitude[tick]),
                heading_deg=float(run.heading_deg[tick]),
                altitude_m=12,
                faults=(fault,) if time_us >= fault_from_us else (),
                vin=vehicle.vin,
            )
            parts.append(truck_frames(state, time_us, time_us + _TICKS * TICK_US))
    return Frames.concat(parts)


def j1939_value_count(frames: Frames) -> int:
    """Counted from the bytes, without the decoder, for a tenant that keeps exact positions."""
    pgn = frames.can_id >> 8 & 0x3FFFF
    faults = np.count_nonzero(frames.data[pgn == _DM1, 2:5].any(axis=1))
    return int(faults + sum(count * (pgn == group).sum() for group, count in _VALUES.items()))
