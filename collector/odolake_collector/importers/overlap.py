"""Values that another file has brought already, as a file that joins two logs has theirs."""

from collections import defaultdict
from collections.abc import Iterator, Set
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from odolake_collector.importers.owners import Marks, owners_of
from odolake_collector.lake.retry import raced
from odolake_collector.lake.rewrite import StaleError, overlapping
from odolake_collector.lake.row_group import RowGroup
from odolake_collector.lake.signals import TEXT_COLUMNS
from odolake_collector.lake.table import DataFile, Table
from odolake_dbc.series import Series

Points = NDArray[np.complex128]  # time and value, which sort and compare as one
Name = tuple[str, ...]  # source, message and signal
_LABELS = "stream", "source", "message", "signal"


class _Stored(NamedTuple):
    file: DataFile
    owners: int
    rows: NDArray[np.intp]
    points: Points


class Overlap:
    """One file's. Each stored row stands for at most one of its values, since a log with coarse
    times can say the same thing twice."""

    def __init__(self, table: Table) -> None:
        self.streams: set[str] = set()  # those that may have its values
        self.shared: dict[DataFile, Marks] = {}  # the rows that do
        self._table = table

    def without_copies(self, series: list[Series], files: list[DataFile]) -> list[Series]:
        """Raises StaleError."""
        first_us = min(int(each.time_us.min()) for each in series)
        last_us = max(int(each.time_us.max()) for each in series)
        names = set(map(_name, series))
        stored: dict[Name, list[_Stored]] = defaultdict(list)
        try:
            for file in overlapping(files, first_us, last_us):
                for key, rows, points in self._runs(file, names):
                    inside = (points.real >= first_us) & (points.real <= last_us)
                    owners = len(owners_of(key[0]))
                    stored[key[1:]].append(_Stored(file, owners, rows[inside], points[inside]))
        except OSError as error:
            raise StaleError if raced(error) else error from None
        return list(filter(len, (self._new(each, stored[_name(each)]) for each in series)))

    def _runs(
        self, file: DataFile, names: Set[Name]
    ) -> Iterator[tuple[Name, NDArray[np.intp], Points]]:
        def theirs(label: str) -> bool:
            return not self.streams.isdisjoint(owners_of(label))

        with self._table.open(file, read_dictionary=TEXT_COLUMNS) as parquet:
            end = 0
            for index in range(parquet.num_row_groups):
                start, end = end, end + parquet.metadata.row_group(index).num_rows
                group = RowGroup(parquet, index)
                if not any(map(theirs, group.labels("stream")[1])):
                    continue
                for key, (time_us, value, rows) in group.pieces(
                    _LABELS, lambda key: key[1:] in names and theirs(key[0]), np.arange(start, end)
                ):
                    yield key, rows, time_us + 1j * value

    def _new(self, series: Series, stored: list[_Stored]) -> Series:
        if not stored:
            return series
        # Of equal rows, every file takes the same one first, or they would part as owners leave.
        free = [self._free(each) for each in sorted(stored, key=lambda each: -each.owners)]
        theirs = np.concatenate([each.points for each in free])
        copied, used = _paired(series.time_us + 1j * series.value, theirs)
        ends = np.cumsum([len(each.rows) for each in free])
        for (file, _, rows, _), marks in zip(free, np.split(used, ends[:-1]), strict=True):
            if marks.any():
                if file not in self.shared:
                    self.shared[file] = np.zeros(file.rows, np.bool_)
                self.shared[file][rows[marks]] = True
        return series.take(~copied)

    def _free(self, stored: _Stored) -> _Stored:
        if stored.file not in self.shared:
            return stored
        free = ~self.shared[stored.file][stored.rows]
        return stored._replace(rows=stored.rows[free], points=stored.points[free])


def _name(series: Series) -> Name:
    return series.source, series.message, series.signal


def _paired(ours: Points, theirs: Points) -> tuple[Marks, Marks]:
    """Which of each have an equal among the other, one for one."""
    our_order, their_order = ours.argsort(kind="stable"), theirs.argsort(kind="stable")
    ours, theirs = ours[our_order], theirs[their_order]
    place = theirs.searchsorted(ours) + np.arange(len(ours)) - ours.searchsorted(ours)
    found = place < theirs.searchsorted(ours, "right")
    copied, used = np.zeros(len(ours), np.bool_), np.zeros(len(theirs), np.bool_)
    copied[our_order[found]] = used[their_order[place[found]]] = True
    return copied, used
