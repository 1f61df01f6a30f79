"""One vehicle's row of `daily`."""

from typing import Any

import numpy as np

from odolake_collector.aggregate.days import HOUR_US, Day
from odolake_collector.aggregate.driving.consumption import fuel_rate_lh
from odolake_collector.aggregate.reading.motion import Motion
from odolake_collector.aggregate.reading.streams import EMPTY, Total, count_between
from odolake_wire.names import AGENT_SOURCE, HEALTH

BYTES_SENT = (HEALTH, "bytes_sent")
_VALUE_BYTES = 16  # a time and a double; what compression makes of them changes with compaction


def daily_row(vehicle: str, motion: Motion, day: Day, values: int) -> dict[str, Any]:
    """Distance and hours are split at midnight."""
    whole = day.start_us, day.end_us
    parts = np.clip(np.array(motion.trips, np.int64).reshape(-1, 2), *whole)
    fuel = fuel_rate_lh(motion)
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
        "rejected_speeds": count_between(motion.rejected_us, *whole),
        "rejected_fixes": count_between(motion.jumps_us, *whole),
    }
