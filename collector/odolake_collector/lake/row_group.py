"""One row group of `signals`, as runs of rows that share their labels."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from odolake_dbc.series import groups

_SHORT_RUN = 64  # where runs of one signal are shorter, sorting beats a Python step for each


@dataclass(frozen=True)
class Runs:
    """A key may come more than once."""

    keys: list[tuple[str, ...]]
    lengths: NDArray[np.intp]
    order: NDArray[np.intp] | None  # the rows, run after run; None if they lie so already

    def gathered(self, column: NDArray[Any], chosen: NDArray[np.bool_]) -> NDArray[Any]:
        """The chosen runs' values, run after run."""
        if chosen.all():
            return column if self.order is None else column[self.order]
        rows = chosen.repeat(self.lengths)
        return column[rows] if self.order is None else column[self.order[rows]]


class RowGroup:
    """Reads each column when it is first asked for."""

    def __init__(self, parquet: Any, index: int) -> None:
        self._parquet, self._index = parquet, index
        self._metadata = parquet.metadata.row_group(index)
        self._columns: dict[str, Any] = {}

    def may_hold(self, vehicles: Sequence[str]) -> bool:
        if not (bounds := self._bounds("vehicle")):
            return True
        first = bisect_left(vehicles, bounds[0])
        return first < len(vehicles) and vehicles[first] <= bounds[1]

    def labels(self, name: str) -> tuple[NDArray[Any] | None, list[str]]:
        """Each row's index into the texts, or None if there is only one."""
        if (bounds := self._bounds(name)) and bounds[0] == bounds[1]:
            return None, [bounds[0]]
        column = self._column(name)
        texts = column.dictionary.to_pylist()
        return (column.indices.to_numpy() if len(texts) > 1 else None), texts

    def numbers(self, name: str) -> NDArray[Any]:
        values: NDArray[Any] = self._column(name).to_numpy()
        return values.view(np.int64) if name == "time" else values

    def runs(self, names: Sequence[str]) -> Runs:
        labels, count = [self.labels(name) for name in names], self._metadata.num_rows
        varying = [(codes, len(texts)) for codes, texts in labels if codes is not None]
        differs = np.zeros(count, np.bool_)
        differs[0] = True
        for codes, _ in varying:
            differs[1:] |= codes[1:] != codes[:-1]
        order, starts = None, np.flatnonzero(differs)
        first_rows = starts
        if len(starts) > 1 and len(starts) * _SHORT_RUN >= count:
            order, parts = groups(np.asarray(np.ravel_multi_index(*zip(*varying, strict=True))))
            starts = np.array([part.start for part in parts])
            first_rows = order[starts]
        columns = [
            texts * len(starts) if codes is None else [texts[c] for c in codes[first_rows].tolist()]
            for codes, texts in labels
        ]
        return Runs(list(zip(*columns, strict=True)), np.diff(starts, append=count), order)

    def pieces(
        self, names: Sequence[str], wanted: Callable[[tuple[str, ...]], bool], *more: NDArray[Any]
    ) -> Iterator[tuple[tuple[str, ...], list[NDArray[Any]]]]:
        """The labels of each wanted run, and its part of the times, the values and `more`."""
        runs = self.runs(names)
        chosen = np.array(list(map(wanted, runs.keys)))
        if chosen.any():
            whole = self.numbers("time"), self.numbers("value"), *more
            columns = [runs.gathered(column, chosen) for column in whole]
            edges = pairwise([0, *runs.lengths[chosen].cumsum().tolist()])
            for key, (start, end) in zip(compress(runs.keys, chosen), edges, strict=True):
                yield key, [column[start:end] for column in columns]

    def _bounds(self, name: str) -> tuple[str, str] | None:
        position = self._parquet.schema.names.index(name)
        statistics = self._metadata.column(position).statistics
        return (statistics.min, statistics.max) if statistics and statistics.has_min_max else None

    def _column(self, name: str) -> Any:
        if name not in self._columns:
            column = self._parquet.read_row_group(self._index, [name], use_threads=False)[name]
            self._columns[name] = (
                column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
            )
        return self._columns[name]
