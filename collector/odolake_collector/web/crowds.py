"""The cells that a partner may see.

Hiding only the rows with few vehicles would not do: a wide cell less the narrow ones inside it, or
two days less one, would give the rest away. So each day's driving is cut, once and whatever the
request, into crowds that share no driving and that each hold ten vehicles or more. Every figure
is a sum of whole crowds, and so is any difference between figures.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from odolake_collector.aggregate.driving.cells import cell_texts, parents
from odolake_collector.aggregate.reading.streams import firsts
from odolake_collector.aggregate.tables import CELLS, file_schema
from odolake_collector.vault.records import COARSE_RESOLUTION
from odolake_collector.web.lakes import matching

FEWEST_VEHICLES = 10
WIDEST_RESOLUTION = 4
# Finer cells are found from the positions, and so lie across the borders of these.
_RESOLUTIONS = range(COARSE_RESOLUTION, WIDEST_RESOLUTION - 1, -1)
_LABELS = ("cell", "vehicle", "trip_id")
_AMOUNTS = ("distance_km", "dwell_s", "harsh_events")


def crowded_cells(passages: Any) -> Any:
    """Rows of `cells` from one day's passages. Driving that is too sparse for its own cell is
    pooled in the next wider one, and is left out of every cell until it is part of a crowd."""
    passages = matching(passages, {"resolution": [COARSE_RESOLUTION]})
    parts = [file_schema(CELLS).empty_table()]
    if not passages.num_rows:
        return parts[0]
    coded = {n: passages[n].combine_chunks().dictionary_encode() for n in _LABELS}
    own, vehicle, trip = (coded[name].indices.to_numpy() for name in _LABELS)
    narrow = np.array([int(text, 16) for text in coded["cell"].dictionary.to_pylist()], np.uint64)
    # In whole millionths, as in `cells`, so that a cell that is one crowd has the very same sums.
    amounts = [np.rint(passages[name].to_numpy() * 1e6) for name in _AMOUNTS]
    in_crowd = np.zeros(len(own), np.bool_)
    for resolution in _RESOLUTIONS:
        cells, wider = np.unique(parents(narrow, resolution), return_inverse=True)
        cell = wider[own]
        in_crowd |= _distinct(cell, vehicle, ~in_crowd, len(cells))[cell] >= FEWEST_VEHICLES
        vehicles, trips = (_distinct(cell, each, in_crowd, len(cells)) for each in (vehicle, trip))
        distance_km, dwell_s, harsh = (np.bincount(cell, each * in_crowd) / 1e6 for each in amounts)
        columns = {
            "cell": cell_texts(cells),
            "resolution": np.full(len(cells), resolution),
            # Distinct counts do not add up, so two exact ones could tell of the few in between.
            "vehicles": vehicles - vehicles % FEWEST_VEHICLES,
            "trips": trips - trips % FEWEST_VEHICLES,
            "distance_km": distance_km,
            "avg_speed_kmh": distance_km * 3600 / np.maximum(dwell_s, 1e-6),
            "dwell_s": dwell_s,
            "harsh_events": harsh.astype(np.int64),
        }
        parts.append(pa.table(columns, schema=parts[0].schema).filter(pa.array(vehicles > 0)))
    return pa.concat_tables(parts).combine_chunks()


def _distinct(cell: Any, code: Any, chosen: Any, cell_count: int) -> Any:
    """How many different codes each cell has among the chosen rows."""
    pairs = np.sort((cell << 32 | code)[chosen])
    return np.bincount(pairs[firsts(pairs)] >> 32, minlength=cell_count)
