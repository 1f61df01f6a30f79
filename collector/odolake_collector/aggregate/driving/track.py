"""One vehicle's rows of `track` and `passages` for one day."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from odolake_collector.aggregate.days import SECOND_US, Day
from odolake_collector.aggregate.driving.cells import cell_texts
from odolake_collector.aggregate.driving.trips import trip_id
from odolake_collector.aggregate.reading.motion import Motion
from odolake_collector.aggregate.reading.streams import firsts, rows_between
from odolake_collector.aggregate.tables import PASSAGES, TRACK
from odolake_collector.geo import Cells
from odolake_collector.vault.records import COARSE_RESOLUTION

_EXACT_RESOLUTIONS = (COARSE_RESOLUTION, 9, 10)
_HOLDS_US = 30 * SECOND_US  # further from any fix, the vehicle's cell is not known


@dataclass(frozen=True)
class Piece:
    """One trip's rows of a table. Arrow costs much for each call, so it gets all trips at once."""

    table: str
    vehicle: str
    trip_id: str
    cells: Cells
    columns: dict[str, NDArray[Any]]  # all the others


def track_pieces(vehicle: str, motion: Motion, day: Day) -> Iterator[Piece]:
    """A fix stands for the time that is nearer to it than to another, so the cells share out the
    trip's own distance."""
    for start_us, end_us in motion.trips:
        labels = vehicle, trip_id(vehicle, start_us)
        start_us = max(start_us, int(motion.speed.time_us[0]))  # later, after retention
        fixes = motion.fixes.between(start_us, end_us + 1)
        halfway_us = (fixes.time_us[1:] + fixes.time_us[:-1]) // 2
        edges_us = np.concatenate([[start_us], halfway_us, [end_us]])
        today = rows_between(fixes.time_us, day.start_us, day.end_us)
        if not (fixes := fixes.take(today)):
            continue
        from_us = np.maximum(edges_us[:-1][today], fixes.time_us - _HOLDS_US)
        to_us = np.minimum(edges_us[1:][today], fixes.time_us + _HOLDS_US)
        brakes, starts = (h.searchsorted(to_us) - h.searchsorted(from_us) for h in motion.harsh_us)
        distance_km = motion.distance_km.between(from_us, to_us)
        points = {
            "time": fixes.time_us,
            "latitude": fixes.latitude,
            "longitude": fixes.longitude,
            "speed_kmh": motion.speed.at(fixes.time_us),
            "harsh_brakes": brakes,
            "harsh_accelerations": starts,
        }
        for resolution in _EXACT_RESOLUTIONS if motion.exact else (COARSE_RESOLUTION,):
            cells = fixes.cells(resolution)
            if resolution == COARSE_RESOLUTION:
                yield Piece(TRACK.name, *labels, cells, points)
            cells, which = np.unique(cells, return_inverse=True)
            sums = {
                "resolution": np.full(len(cells), resolution),
                "distance_km": np.bincount(which, distance_km),
                "dwell_s": np.bincount(which, to_us - from_us) / SECOND_US,
                "harsh_events": np.bincount(which, brakes + starts).astype(np.int64),
            }
            yield Piece(PASSAGES.name, *labels, cells, sums)


def joined_pieces(pieces: Sequence[Piece], schema: Any) -> Any:
    """One or more pieces of one table, as Arrow."""
    columns = {n: np.concatenate([piece.columns[n] for piece in pieces]) for n in pieces[0].columns}
    owner = np.arange(len(pieces)).repeat([len(piece.cells) for piece in pieces])
    cells = np.concatenate([piece.cells for piece in pieces])
    entered = firsts(cells)  # a track stays in one cell for many rows
    stay = np.arange(len(entered)).repeat(np.diff(entered, append=len(cells)))
    texts = {
        "vehicle": pa.array([piece.vehicle for piece in pieces]).take(owner),
        "trip_id": pa.array([piece.trip_id for piece in pieces]).take(owner),
        "cell": cell_texts(cells[entered]).take(stay),
    }
    return pa.table(columns | texts, schema=schema)
