"""Values that another file has brought already, as a file that joins two logs has theirs."""

from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from odolake_collector.importers.owners import Marks, owners_of
from odolake_collector.lake.retry import raced
from odolake_collector.lake.rewrite import StaleError, overlapping
from odolake_collector.lake.row_group import RowGroup
from odolake_collector.lake.signals import TEXT_COLUMNS
from odolake_collector.lake.table import DataFile, Table
from odolake_collector.protect import Guard
from odolake_collector.protect.positions import alike_in_each_fix
from odolake_dbc.series import Series

Points = NDArray[np.complex128]  # time and value, which sort and compare as one
Name = tuple[str, ...]  # source, message and signal
_LABELS = "stream", "source", "message", "signal"


class _Stored(NamedTuple):
    file: DataFile
    label: str
    rows: NDArray[np.intp]
    points: Points


class Overlap:
    """One file's. Each stored row stands for at most one of its values, since a log with coarse
    times can say the same thing twice."""

    def __init__(self, table: Table, stream: str) -> None:
        self.streams: set[str] = set()  # the others that may have its values
        self.shared: dict[DataFile, Marks] = {}  # the rows that do
        self._table, self._stream = table, stream

    def without_copies(
        self, series: list[Series], files: list[DataFile], guard: Guard
    ) -> list[Series]:
        """Raises StaleError."""
        stored, codes = self._stored(series, files), dict[str, int]()
        places, labelled = [], []
        for each in series:
            runs = stored[_name(each)]
            theirs = np.concatenate([[], *(run.points for run in runs)])
            places.append(_places(each.time_us + 1j * each.value, theirs))
            labels = [codes.setdefault(run.label, len(codes)) for run in runs]
            of_row = np.repeat([*labels, -1.0], [*(len(run.rows) for run in runs), 1])
            labelled.append(replace(each, value=of_row[places[-1]]))
        # A tighter policy pairs the halves of a position by their label, so they must keep one.
        whole = alike_in_each_fix(labelled, guard.pairs)
        copies = [alike & (place >= 0) for alike, place in zip(whole, places, strict=True)]
        for each, place, copied in zip(series, places, copies, strict=True):
            self._mark(stored[_name(each)], np.sort(place[copied]))
        return list(filter(len, map(Series.take, series, map(np.invert, copies))))

    def _stored(self, series: list[Series], files: list[DataFile]) -> dict[Name, list[_Stored]]:
        first_us = min(int(each.time_us.min()) for each in series)
        last_us = max(int(each.time_us.max()) for each in series)
        names = set(map(_name, series))
        stored: dict[Name, list[_Stored]] = defaultdict(list)
        try:
            for file in overlapping(files, first_us, last_us):
                for key, (time_us, value, rows) in self._runs(file, names):
                    free = (time_us >= first_us) & (time_us <= last_us)
                    if file in self.shared:
                        free &= ~self.shared[file][rows]
                    points = time_us[free] + 1j * value[free]
                    stored[key[1:]].append(_Stored(file, key[0], rows[free], points))
        except OSError as error:
            raise StaleError if raced(error) else error from None
        # Of equal rows, every file takes the same one first, or they would part as owners leave.
        for runs in stored.values():
            runs.sort(key=lambda run: -len(owners_of(run.label)))
        return stored

    def _runs(
        self, file: DataFile, names: Set[Name]
    ) -> Iterator[tuple[tuple[str, ...], list[NDArray[Any]]]]:
        @cache
        def theirs(label: str) -> bool:
            others = owners_of(label) - {self._stream}
            return bool(others) and others <= self.streams

        with self._table.open(file, read_dictionary=TEXT_COLUMNS) as parquet:
            end = 0
            for index in range(parquet.num_row_groups):
                start, end = end, end + parquet.metadata.row_group(index).num_rows
                group = RowGroup(parquet, index)
                if any(map(theirs, group.labels("stream")[1])):
                    rows = np.arange(start, end)
                    yield from group.pieces(
                        _LABELS, lambda k: k[1:] in names and theirs(k[0]), rows
                    )

    def _mark(self, runs: list[_Stored], places: NDArray[np.intp]) -> None:
        """`places` are sorted, and count through the runs."""
        start = 0
        for file, _, rows, _ in runs:
            low, high = places.searchsorted([start, start + len(rows)])
            if low < high:
                if file not in self.shared:
                    self.shared[file] = np.zeros(file.rows, np.bool_)
                self.shared[file][rows[places[low:high] - start]] = True
            start += len(rows)


def _name(series: Series) -> Name:
    return series.source, series.message, series.signal


def _places(ours: Points, theirs: Points) -> NDArray[np.intp]:
    """Where each of ours has an equal among theirs, one for one; else -1."""
    our_order, their_order = ours.argsort(kind="stable"), theirs.argsort(kind="stable")
    ours, theirs = ours[our_order], theirs[their_order]
    place = theirs.searchsorted(ours) + np.arange(len(ours)) - ours.searchsorted(ours)
    found = place < theirs.searchsorted(ours, "right")
    places = np.full(len(ours), -1)
    places[our_order[found]] = their_order[place[found]]
    return places
