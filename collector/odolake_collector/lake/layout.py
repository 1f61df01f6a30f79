"""The order of rows in a compacted file, which decides its size.

The signals of a message share their times, and a row for each value repeats them. So they take
turns, each with the same stretch of time, and zstd finds every repeat close by. Were each signal
laid down whole, its twin would be in another page, and a dense bus would take four times the space.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

# Parquet packs differences in blocks of this many. Equal times give equal bytes only if every
# turn starts at the same place in a block.
_BLOCK_ROWS = 256
_TURN_ROWS = 32 * _BLOCK_ROWS

Rows = NDArray[np.intp]


def compact_order(rows: Any) -> Rows:
    """By vehicle, message and source; then in turns; then by signal and time. `rows` is an Arrow
    table of one chunk, whose texts are dictionaries."""
    key, count = np.zeros(rows.num_rows, np.int64), 0
    for name in ("vehicle", "message", "source", "signal"):
        column = rows[name].chunk(0)
        ranks = np.argsort(np.argsort(column.dictionary.to_pylist()))
        count = len(ranks)
        key *= count
        key += ranks[column.indices.to_numpy()]
    order = _by_key_and_time(key, rows["time"].chunk(0).view(pa.int64()).to_numpy())
    key = key[order]
    starts = np.append(0, np.flatnonzero(key[1:] != key[:-1]) + 1)
    message = key[starts] // count
    del key
    return order[_in_turns(starts, np.diff(starts, append=len(order)), message)]


def _by_key_and_time(key: NDArray[np.int64], time_us: NDArray[np.int64]) -> Rows:
    # Files hold long runs of one key in order of time, which a stable sort merges quickly.
    order = key.argsort(kind="stable")
    ordered_us = time_us[order]
    backwards = np.flatnonzero(ordered_us[1:] < ordered_us[:-1])
    if (key[order[backwards]] != key[order[backwards + 1]]).all():
        return order
    del order, ordered_us
    return np.lexsort((time_us, key))


def _in_turns(starts: Rows, lengths: Rows, message: NDArray[np.int64]) -> Rows:
    """The arguments describe each signal's run of rows. What fills no block is its last turn."""
    in_blocks = lengths - lengths % _BLOCK_ROWS
    turns = -(-in_blocks // _TURN_ROWS) + 1
    run, turn = np.arange(len(starts)).repeat(turns), _ranges(np.zeros_like(turns), turns)
    last = turn == turns[run] - 1
    first = np.minimum(turn * _TURN_ROWS, in_blocks[run])
    end = np.where(last, lengths[run], np.minimum(first + _TURN_ROWS, in_blocks[run]))
    order = np.lexsort((np.where(last, 0, turn), last, message[run]))
    return _ranges((starts[run] + first)[order], (end - first)[order])


def _ranges(starts: Rows, lengths: Rows) -> Rows:
    """Each range, one after another."""
    rows: Rows = (starts - (lengths.cumsum() - lengths)).repeat(lengths)
    rows += np.arange(len(rows))
    return rows
