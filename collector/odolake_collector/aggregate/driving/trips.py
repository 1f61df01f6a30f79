"""One vehicle's rows of `trips` and `daily` for one day."""

from typing import Any

import numpy as np

from odolake_collector.aggregate.days import HOUR_US, SECOND_US, Day, moment
from odolake_collector.aggregate.reading.motion import Motion, Span
from odolake_collector.aggregate.reading.streams import (
    EMPTY,
    Stream,
    Times,
    Total,
    blend,
    rows_between,
)
from odolake_collector.geo import PAIRED_WITHIN_US, nearest
from odolake_wire.names import AGENT_SOURCE, HEALTH

Row = dict[str, Any]

BYTES_SENT = (HEALTH, "bytes_sent")
_VALUE_BYTES = 16  # a time and a double; what compression makes of them changes with compaction
_PETROL_LH_PER_AIR_GS = 3600 / 14.7 / 745  # air to fuel by mass, and grams a litre
_COVERED = 0.9  # a rate heard for less of a trip would give too small a total


def trip_id(vehicle: str, start_us: int) -> str:
    return f"{vehicle}-{moment(start_us):%Y%m%dT%H%M%S}"


def trip_rows(vehicle: str, motion: Motion, trips: list[Span]) -> list[Row]:
    if not trips:
        return []
    fuel, metered = _fuel_rate(motion), motion.signal("fuel_rate")
    fuel_l, energy_kwh = _Consumption(fuel), _Consumption(_power_kw(motion))
    charge, observed_s = motion.signal("state_of_charge"), Total.of_seconds(motion.speed.time_us)
    rows = []
    for start_us, end_us in trips:
        span, through = (start_us, end_us), (start_us, end_us + 1)
        duration_s, heard_s = (end_us - start_us) / SECOND_US, observed_s.between(*span)
        distance_km = motion.distance_km.between(*span)
        fixes = motion.fixes.take(rows_between(motion.fixes.time_us, *through))
        cells = [f"{cell:x}" for cell in fixes.take([0, -1]).cells()] if fixes else [None, None]
        litres, energy = fuel_l.over(span, heard_s), energy_kwh.over(span, heard_s)
        start_pct, end_pct = charge.near(start_us), charge.near(end_us)
        # Makers differ on the sign of the current, so the charge tells which way energy went.
        gained = start_pct is not None and end_pct is not None and end_pct > start_pct
        rows.append(
            {
                "trip_id": trip_id(vehicle, start_us),
                "vehicle": vehicle,
                "start_time": start_us,
                "end_time": end_us,
                "distance_km": distance_km,
                "max_speed_kmh": motion.speed.between(*through).value.max(),
                "start_cell": cells[0],
                "end_cell": cells[1],
                "avg_speed_kmh": distance_km / duration_s * 3600,
                "duration_s": duration_s,
                "moving_s": motion.moving_s.between(*span),
                "idle_s": motion.idle_s.between(*span),
                "unobserved_s": round(duration_s - heard_s, 6),
                "harsh_brakes": _count(motion.harsh_us[0], *through),
                "harsh_accelerations": _count(motion.harsh_us[1], *through),
                "fuel_l": litres,
                "fuel_estimated": None if litres is None else not metered.between(*span),
                "energy_kwh": None if energy is None else abs(energy) * (-1 if gained else 1),
                "start_charge_pct": start_pct,
                "end_charge_pct": end_pct,
                "end_odometer_km": motion.odometer.near(end_us),
            }
        )
    return rows


def daily_row(vehicle: str, motion: Motion, day: Day, values: int) -> Row:
    """Distance and hours are split at midnight."""
    whole = day.start_us, day.end_us
    parts = np.clip(np.array(motion.trips, np.int64).reshape(-1, 2), *whole)
    fuel = _fuel_rate(motion)
    sent = motion.streams.get((AGENT_SOURCE, *BYTES_SENT), EMPTY).between(*whole)
    return {
        "vehicle": vehicle,
        "distance_km": sum(motion.distance_km.between(parts[:, 0], parts[:, 1]).tolist()),
        "driving_hours": np.diff(parts).sum() / HOUR_US,
        "engine_hours": (
            motion.engine_s.between(*whole) / 3600 if motion.engine.between(*whole) else None
        ),
        "fuel_l": Total.of_rate(fuel).between(*whole) if fuel.between(*whole) else None,
        "bytes_sent": int(sent.value.sum()) if sent else None,
        "values_stored": values,
        "bytes_uncompressed": values * _VALUE_BYTES,
        "rejected_speeds": _count(motion.rejected_us, *whole),
        "rejected_fixes": _count(motion.jumps_us, *whole),
    }


class _Consumption:
    def __init__(self, rate: Stream) -> None:
        self._total, self._heard_s = Total.of_rate(rate), Total.of_seconds(rate.time_us)

    def over(self, span: Span, observed_s: float) -> float | None:
        known = self._heard_s.between(*span) > _COVERED * observed_s
        return float(self._total.between(*span)) if known else None


def _fuel_rate(motion: Motion) -> Stream:
    air = motion.signal("mass_air_flow")
    from_air = Stream(air.time_us, air.value * _PETROL_LH_PER_AIR_GS)
    return blend([motion.signal("fuel_rate"), from_air])


def _power_kw(motion: Motion) -> Stream:
    current, voltage = motion.signal("battery_current"), motion.signal("battery_voltage")
    row, paired = nearest(current.time_us, voltage.time_us, 10 * PAIRED_WITHIN_US)
    return Stream(current.time_us[paired], current.value[paired] * voltage.value[row[paired]] / 1e3)


def _count(time_us: Times, start_us: int, end_us: int) -> int:
    return len(time_us[rows_between(time_us, start_us, end_us)])
