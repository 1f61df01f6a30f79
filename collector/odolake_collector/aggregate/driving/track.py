"""One vehicle's rows of `track` and `passages` for one day."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from odolake_collector.aggregate.days import SECOND_US, Day
from odolake_collector.aggregate.driving.cells import cell_texts
from odolake_collector.aggregate.driving.trips import trip_id
from odolake_collector.aggregate.reading.motion import Motion
from odolake_collector.aggregate.reading.streams import rows_between
from odolake_collector.aggregate.tables import PASSAGES, TRACK, file_schema
from odolake_collector.lake.table import TableSpec
from odolake_collector.vault.records import COARSE_RESOLUTION

_EXACT_RESOLUTIONS = (COARSE_RESOLUTION, 9, 10)
_HOLDS_US = 30 * SECOND_US  # further from any fix, the vehicle's cell is not known


def track_rows(vehicle: str, motion: Motion, day: Day) -> Iterator[tuple[str, Any]]:
    """Arrow rows, each lot with its table's name. A fix stands for the time that is nearer to it
    than to another, so the cells share out the trip's own distance."""
    for start_us, end_us in motion.trips:
        labels = {"vehicle": vehicle, "trip_id": trip_id(vehicle, start_us)}
        start_us = max(start_us, int(motion.speed.time_us[0]))  # later, after retention
        fixes = motion.fixes.take(rows_between(motion.fixes.time_us, start_us, end_us + 1))
        halfway_us = np.r_[start_us, (fixes.time_us[1:] + fixes.time_us[:-1]) // 2, end_us]
        today = rows_between(fixes.time_us, day.start_us, day.end_us)
        if not (fixes := fixes.take(today)):
            continue
        from_us = np.maximum(halfway_us[:-1][today], fixes.time_us - _HOLDS_US)
        to_us = np.minimum(halfway_us[1:][today], fixes.time_us + _HOLDS_US)
        brakes, starts = (h.searchsorted(to_us) - h.searchsorted(from_us) for h in motion.harsh_us)
        distance_km = motion.distance_km.between(from_us, to_us)
        for resolution in _EXACT_RESOLUTIONS if motion.exact else (COARSE_RESOLUTION,):
            cells, which = np.unique(fixes.cells(resolution), return_inverse=True)
            texts = cell_texts(cells)
            yield _rows(
                PASSAGES,
                labels,
                cell=texts,
                resolution=np.full(len(cells), resolution),
                distance_km=np.bincount(which, distance_km),
                dwell_s=np.bincount(which, to_us - from_us) / SECOND_US,
                harsh_events=np.bincount(which, brakes + starts).astype(np.int64),
            )
            if resolution == COARSE_RESOLUTION:
                yield _rows(
                    TRACK,
                    labels,
                    cell=texts.take(which),
                    time=fixes.time_us,
                    latitude=fixes.latitude,
                    longitude=fixes.longitude,
                    speed_kmh=motion.speed.at(fixes.time_us),
                    harsh_brakes=brakes,
                    harsh_accelerations=starts,
                )


def _rows(spec: TableSpec, labels: dict[str, str], **columns: Any) -> tuple[str, Any]:
    columns |= {name: pa.repeat(text, len(columns["cell"])) for name, text in labels.items()}
    return spec.name, pa.table(columns, schema=file_schema(spec))
