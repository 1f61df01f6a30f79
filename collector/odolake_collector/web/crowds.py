"""The cells that a partner may see.

Hiding only the rows with few vehicles would not do: a wide cell less the narrow ones inside it, or
two days less one, would give the rest away. So each day's driving is cut, once and whatever the
request, into crowds that share no driving and that each hold ten vehicles or more. Every figure
is a sum of whole crowds, and so is any difference between figures.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from odolake_collector.aggregate.cells import cell_rows, cell_texts, parents
from odolake_collector.aggregate.streams import firsts
from odolake_collector.vault.records import COARSE_RESOLUTION
from odolake_collector.web.lakes import matching

FEWEST_VEHICLES = 10
WIDEST_RESOLUTION = 4
# Finer cells are found from the positions, and so lie across the borders of these.
_RESOLUTIONS = range(COARSE_RESOLUTION, WIDEST_RESOLUTION - 1, -1)


def crowded_cells(passages: Any) -> Any:
    """Rows of `cells` from one day's passages. Driving that is too sparse for its own cell is
    pooled in the next wider one, and is left out of every cell until it is part of a crowd."""
    passages = matching(passages, {"resolution": [COARSE_RESOLUTION]})
    if not passages.num_rows:
        return cell_rows(passages)
    texts = passages["cell"].combine_chunks().dictionary_encode()
    distinct = np.array([int(text, 16) for text in texts.dictionary.to_pylist()], np.uint64)
    own = texts.indices.to_numpy()
    vehicle = passages["vehicle"].combine_chunks().dictionary_encode().indices.to_numpy()
    in_crowd, parts = np.zeros(len(own), np.bool_), []
    for resolution in _RESOLUTIONS:
        cells, wider = np.unique(parents(distinct, resolution), return_inverse=True)
        cell = wider[own]
        pairs = np.sort((cell << 32 | vehicle)[~in_crowd])
        vehicles = np.bincount(pairs[firsts(pairs)] >> 32, minlength=len(cells))
        in_crowd |= vehicles[cell] >= FEWEST_VEHICLES
        if in_crowd.any():
            parts.append(_summed(passages, in_crowd, cell_texts(cells).take(cell)))
    return pa.concat_tables(parts) if parts else cell_rows(passages.slice(0, 0))


def _summed(passages: Any, in_crowd: Any, cell: Any) -> Any:
    for name, column in (("cell", cell), ("resolution", pa.repeat(0, len(cell)))):
        passages = passages.set_column(passages.column_names.index(name), name, column)
    # Under resolution 0, no wider cells are added to these.
    rows = cell_rows(passages.filter(pa.array(in_crowd)))
    # Distinct counts do not add up, so two exact ones could tell of the few vehicles in between.
    for name in ("vehicles", "trips"):
        tens = pa.array(rows[name].to_numpy() // FEWEST_VEHICLES * FEWEST_VEHICLES)
        rows = rows.set_column(rows.column_names.index(name), name, tens)
    return rows
