"""Reading `signals`: only the files, row groups and columns that the work needs."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from odolake_collector.aggregate.days import midnight_us
from odolake_collector.aggregate.reading.streams import Stream, Streams, firsts
from odolake_collector.lake.signals import SIGNALS
from odolake_collector.lake.table import DAY_US, DataFile, Table
from odolake_collector.storage import StorageError, Store
from odolake_dbc.series import groups

_LABELS = ("vehicle", "source", "message", "signal")
_SHORT_RUN = 64  # where runs of one signal are shorter, sorting beats a Python step for each
Wanted = Collection[tuple[str, str | None]]  # a message, and one of its signals or all


def span_us(file: DataFile) -> tuple[int, int]:
    """The first and last time that a file of `signals` can hold."""
    assert file.date
    start_us = midnight_us(file.date, "UTC")
    end_us = start_us + DAY_US - 1
    return file.first_us or start_us, min(file.last_us or end_us, end_us)


@dataclass(frozen=True)
class Reader:
    store: Store
    files: Sequence[DataFile]
    spans_us: NDArray[np.int64]

    @classmethod
    def of(cls, store: Store, files: Sequence[DataFile]) -> "Reader":
        return cls(store, files, np.array(list(map(span_us, files)), np.int64).reshape(-1, 2))

    def within(self, start_us: int, end_us: int) -> list[DataFile]:
        overlaps = (self.spans_us[:, 0] < end_us) & (self.spans_us[:, 1] >= start_us)
        return [self.files[index] for index in np.flatnonzero(overlaps).tolist()]

    def streams(
        self, vehicles: Sequence[str], wanted: Wanted, start_us: int, end_us: int
    ) -> dict[str, Streams]:
        """Each of the sorted `vehicles`' signals, in time order and each sample once."""
        parts: dict[tuple[str, ...], list[Stream]] = defaultdict(list)
        messages, chosen = {message for message, _ in wanted}, set(vehicles)
        for _, group in self._groups(vehicles, start_us, end_us):
            if messages.isdisjoint(group.labels("message")[1]):
                continue
            runs = [
                (key, rows)
                for key, rows in group.runs(_LABELS)
                if key[0] in chosen and (key[2:] in wanted or (key[2], None) in wanted)
            ]
            # A slice keeps its whole row group in memory, which only pays if most is wanted.
            copy = 2 * sum(_count(rows) for _, rows in runs) < group.rows or None
            for key, rows in runs:
                columns = (np.array(group.numbers(c)[rows], copy=copy) for c in ("time", "value"))
                parts[key].append(Stream(*columns))
        found: dict[str, Streams] = {vehicle: {} for vehicle in vehicles}
        for (vehicle, source, message, signal), pieces in parts.items():
            if stream := _joined(pieces).between(start_us, end_us):
                found[vehicle][source, message, signal] = stream
        return found

    def census(self, vehicles: Sequence[str], start_us: int, end_us: int) -> Counter[str]:
        """How many rows each of the sorted `vehicles` has, and perhaps others."""
        counts: Counter[str] = Counter()
        for file, group in self._groups(vehicles, start_us, end_us):
            first_us, last_us = span_us(file)
            for (vehicle,), rows in group.runs(("vehicle",)):
                if start_us <= first_us and last_us < end_us:
                    counts[vehicle] += _count(rows)
                else:
                    times = group.numbers("time")[rows]
                    counts[vehicle] += int(np.count_nonzero((times >= start_us) & (times < end_us)))
        return +counts

    def distinct(self, *columns: str) -> Iterator[tuple[str, ...]]:
        """The combinations of these labels, lazily and with repeats."""
        for file in self.files:
            for group in self._row_groups(file):
                yield from (key for key, _ in group.runs(columns))

    def _groups(
        self, vehicles: Sequence[str], start_us: int, end_us: int
    ) -> Iterator[tuple[DataFile, "_RowGroup"]]:
        for file in self.within(start_us, end_us):
            yield from ((file, g) for g in self._row_groups(file) if g.may_hold(vehicles))

    def _row_groups(self, file: DataFile) -> Iterator["_RowGroup"]:
        try:
            parquet = Table(self.store, SIGNALS).open(file, read_dictionary=_LABELS)
        except pa.ArrowInvalid as error:
            raise StorageError(f"{self.store.url}/{file.path} is damaged; restore it") from error
        with parquet:
            for index in range(parquet.num_row_groups):
                if parquet.metadata.row_group(index).num_rows:
                    yield _RowGroup(parquet, index)


class _RowGroup:
    """Reads each column when it is first asked for."""

    def __init__(self, parquet: Any, index: int) -> None:
        self._parquet, self._index = parquet, index
        self._metadata = parquet.metadata.row_group(index)
        self.rows: int = self._metadata.num_rows
        self._columns: dict[str, Any] = {}
        self._numbers: dict[str, NDArray[Any]] = {}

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
        if name not in self._numbers:
            values = self._column(name).to_numpy()
            self._numbers[name] = values.view(np.int64) if name == "time" else values
        return self._numbers[name]

    def runs(self, names: Sequence[str]) -> Iterator[tuple[tuple[str, ...], Any]]:
        """Rows that share these labels, as a slice or an index. A key may come more than once."""
        labels, count = [self.labels(name) for name in names], self.rows
        varying = [(codes, len(texts)) for codes, texts in labels if codes is not None]
        differs = np.zeros(count, np.bool_)
        differs[0] = True
        for codes, _ in varying:
            differs[1:] |= codes[1:] != codes[:-1]
        starts = np.flatnonzero(differs).tolist()
        parts: list[Any]
        if len(starts) == 1 or len(starts) * _SHORT_RUN < count:
            parts = list(map(slice, starts, [*starts[1:], count]))
        else:
            order, slices = groups(np.asarray(np.ravel_multi_index(*zip(*varying, strict=True))))
            parts = [order[each] for each in slices]
            starts = [rows[0] for rows in parts]
        columns = [
            texts * len(starts) if codes is None else [texts[c] for c in codes[starts].tolist()]
            for codes, texts in labels
        ]
        return zip(zip(*columns, strict=True), parts, strict=True)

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


def _count(rows: Any) -> int:
    return int(rows.stop - rows.start) if isinstance(rows, slice) else len(rows)


def _joined(pieces: list[Stream]) -> Stream:
    whole = pieces[0]
    if len(pieces) > 1:
        pieces.sort(key=lambda piece: piece.time_us[0])
        times = np.concatenate([piece.time_us for piece in pieces])
        whole = Stream(times, np.concatenate([piece.value for piece in pieces]))
    if (whole.time_us[1:] > whole.time_us[:-1]).all():
        return whole
    whole = whole.take(whole.time_us.argsort(kind="stable"))
    starts = firsts(whole.time_us)
    # Of two values at one time the greater stays, so that the order of arrival never matters.
    return Stream(whole.time_us[starts], np.maximum.reduceat(whole.value, starts))
