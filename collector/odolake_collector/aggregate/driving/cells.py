"""`cells`: a day's passages of all vehicles, summed for each H3 cell."""

from typing import Any

import numpy as np
import pyarrow as pa

from odolake_collector.aggregate.reading.streams import firsts
from odolake_collector.aggregate.tables import CELLS, file_schema
from odolake_collector.geo import Cells
from odolake_collector.vault.records import COARSE_RESOLUTION

_WIDER_RESOLUTIONS = (4, 5, 6, 7)  # each is the parent of a coarse cell, under either policy


def cell_texts(cells: Cells) -> Any:
    return pa.array([f"{cell:x}" for cell in cells.tolist()], pa.string())


def parents(cells: Cells, resolution: int) -> Cells:
    """An H3 index has its resolution in bits 52 to 55, and 7 in each 3-bit digit past that."""
    unused_digits = (1 << 3 * (15 - resolution)) - 1
    return cells & ~np.uint64(0xF << 52) | np.uint64(resolution << 52 | unused_digits)


def cell_rows(passages: Any) -> Any:
    if not passages.num_rows:
        return file_schema(CELLS).empty_table()
    texts = passages["cell"].combine_chunks().dictionary_encode()
    cells = np.array([int(text, 16) for text in texts.dictionary.to_pylist()], np.uint64)
    cells = cells[texts.indices.to_numpy()]
    coarse = np.flatnonzero(passages["resolution"].to_numpy() == COARSE_RESOLUTION)
    rows = np.concatenate([np.arange(len(cells)), np.tile(coarse, len(_WIDER_RESOLUTIONS))])
    cells = np.concatenate([cells, *(parents(cells[coarse], r) for r in _WIDER_RESOLUTIONS)])
    cells, which = np.unique(cells, return_inverse=True)

    def total(name: str) -> Any:
        # In whole millionths, so that the order of the rows cannot change the sum.
        return np.bincount(which, np.rint(passages[name].to_numpy()[rows] * 1e6)) / 1e6

    def distinct(name: str) -> Any:
        codes = passages[name].combine_chunks().dictionary_encode().indices.to_numpy()
        pairs = np.sort(which << 32 | codes[rows])
        return np.bincount(pairs[firsts(pairs)] >> 32)

    distance_km, dwell_s = total("distance_km"), total("dwell_s")
    columns = {
        "cell": cell_texts(cells),
        "resolution": (cells >> 52 & 0xF).astype(np.int64),
        "vehicles": distinct("vehicle"),
        "distance_km": distance_km,
        "avg_speed_kmh": distance_km * 3600 / np.maximum(dwell_s, 1e-6),
        "trips": distinct("trip_id"),
        "dwell_s": dwell_s,
        "harsh_events": total("harsh_events").astype(np.int64),
    }
    return pa.table(columns, schema=file_schema(CELLS))
