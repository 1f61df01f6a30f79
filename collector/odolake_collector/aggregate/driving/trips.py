"""One vehicle's rows of `trips` for one day."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from odolake_collector.aggregate.days import SECOND_US, moment
from odolake_collector.aggregate.driving.consumption import consumed, fuel_rate_lh, power_kw
from odolake_collector.aggregate.reading.motion import Motion, Span
from odolake_collector.aggregate.reading.streams import Total, count_between


def trip_id(vehicle: str, start_us: int) -> str:
    return f"{vehicle}-{moment(start_us):%Y%m%dT%H%M%S}"


def trip_rows(vehicle: str, motion: Motion, trips: list[Span]) -> Iterator[dict[str, Any]]:
    if not trips:
        return
    starts_us, ends_us = np.array(trips).T
    distance_km, moving_s, idle_s, observed_s = (
        total.between(starts_us, ends_us)
        for total in (
            motion.distance_km,
            motion.moving_s,
            motion.idle_s,
            Total.of_seconds(motion.speed),
        )
    )
    fuel_l = consumed(fuel_rate_lh(motion), starts_us, ends_us, observed_s)
    energy_kwh = consumed(power_kw(motion), starts_us, ends_us, observed_s)
    metered, charge = motion.signal("fuel_rate"), motion.signal("state_of_charge")
    for index, (start_us, end_us) in enumerate(trips):
        through, duration_s = (start_us, end_us + 1), (end_us - start_us) / SECOND_US
        fixes = motion.fixes.between(*through)
        cells = [f"{cell:x}" for cell in fixes.take([0, -1]).cells()] if fixes else [None, None]
        litres, energy = fuel_l[index], energy_kwh[index]
        start_pct, end_pct = charge.near(start_us), charge.near(end_us)
        # Makers differ on the sign of the current, so the charge tells which way energy went.
        gained = start_pct is not None and end_pct is not None and end_pct > start_pct
        yield {
            "trip_id": trip_id(vehicle, start_us),
            "vehicle": vehicle,
            "start_time": start_us,
            "end_time": end_us,
            "distance_km": distance_km[index],
            "max_speed_kmh": motion.speed.between(*through).value.max(),
            "start_cell": cells[0],
            "end_cell": cells[1],
            "avg_speed_kmh": distance_km[index] / duration_s * 3600,
            "duration_s": duration_s,
            "moving_s": moving_s[index],
            "idle_s": idle_s[index],
            "unobserved_s": round(duration_s - observed_s[index], 6),
            "harsh_brakes": count_between(motion.harsh_us[0], *through),
            "harsh_accelerations": count_between(motion.harsh_us[1], *through),
            "fuel_l": litres,
            "fuel_estimated": None if litres is None else not metered.between(start_us, end_us),
            "energy_kwh": None if energy is None else abs(energy) * (-1 if gained else 1),
            "start_charge_pct": start_pct,
            "end_charge_pct": end_pct,
            "end_odometer_km": motion.odometer.near(end_us),
        }
