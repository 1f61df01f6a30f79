"""Reading `signals`: only the files, row groups and columns that the work needs."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from odolake_collector.aggregate.days import midnight_us
from odolake_collector.aggregate.reading.streams import Stream, Streams, firsts
from odolake_collector.lake.row_group import RowGroup
from odolake_collector.lake.signals import SIGNALS
from odolake_collector.lake.table import DAY_US, DataFile, Table
from odolake_collector.storage import StorageError, Store

_LABELS = ("vehicle", "source", "message", "signal")
_MOST_PIECES, _FEW_VALUES = 6, 256
Piece = list[NDArray[Any]]  # times and values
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
        files = sorted(files, key=span_us)  # so that a signal's pieces mostly come in order
        return cls(store, files, np.array(list(map(span_us, files)), np.int64).reshape(-1, 2))

    def within(self, start_us: int, end_us: int) -> list[DataFile]:
        overlaps = (self.spans_us[:, 0] < end_us) & (self.spans_us[:, 1] >= start_us)
        return [self.files[index] for index in np.flatnonzero(overlaps).tolist()]

    def streams(
        self, vehicles: Sequence[str], wanted: Wanted, start_us: int, end_us: int
    ) -> dict[str, Streams]:
        """Each of the sorted `vehicles`' signals, in time order and each sample once."""
        parts: dict[tuple[str, ...], list[Piece]] = defaultdict(list)
        messages, asked = {message for message, _ in wanted}, set(vehicles)
        for _, group in self._groups(vehicles, start_us, end_us):
            if messages.isdisjoint(group.labels("message")[1]):
                continue
            for key, piece in group.pieces(
                _LABELS, lambda k: k[0] in asked and (k[2:] in wanted or (k[2], None) in wanted)
            ):
                (pieces := parts[key]).append(piece)
                # A large fleet's fresh files have millions of runs, each with its objects.
                if len(pieces) > _MOST_PIECES and len(piece[0]) < _FEW_VALUES:
                    pieces[:] = [_joined(pieces)]
        found: dict[str, Streams] = {vehicle: {} for vehicle in vehicles}
        for key in list(parts):
            vehicle, source, message, signal = key
            if stream := _in_order(Stream(*_joined(parts.pop(key)))).between(start_us, end_us):
                found[vehicle][source, message, signal] = stream
        return found

    def census(self, vehicles: Sequence[str], start_us: int, end_us: int) -> Counter[str]:
        """How many rows each of the sorted `vehicles` has, and perhaps others."""
        counts: Counter[str] = Counter()
        for file, group in self._groups(vehicles, start_us, end_us):
            first_us, last_us = span_us(file)
            runs = group.runs(("vehicle",))
            lengths = runs.lengths
            if first_us < start_us or last_us >= end_us:
                times = runs.gathered(group.numbers("time"), np.ones(len(lengths), np.bool_))
                inside = (times >= start_us) & (times < end_us)
                lengths = np.add.reduceat(inside, lengths.cumsum() - lengths, dtype=np.intp)
            for (vehicle,), count in zip(runs.keys, lengths.tolist(), strict=True):
                counts[vehicle] += count
        return +counts

    def distinct(self, *columns: str) -> Iterator[tuple[str, ...]]:
        """The combinations of these labels, newest first, lazily and with repeats."""
        for file in reversed(self.files):
            for group in self._row_groups(file):
                yield from group.runs(columns).keys

    def _groups(
        self, vehicles: Sequence[str], start_us: int, end_us: int
    ) -> Iterator[tuple[DataFile, RowGroup]]:
        for file in self.within(start_us, end_us):
            yield from ((file, g) for g in self._row_groups(file) if g.may_hold(vehicles))

    def _row_groups(self, file: DataFile) -> Iterator[RowGroup]:
        try:
            parquet = Table(self.store, SIGNALS).open(file, read_dictionary=_LABELS)
        except pa.ArrowInvalid as error:
            raise StorageError(f"{self.store.url}/{file.path} is damaged; restore it") from error
        with parquet:
            for index in range(parquet.num_row_groups):
                if parquet.metadata.row_group(index).num_rows:
                    yield RowGroup(parquet, index)


def _joined(pieces: list[Piece]) -> Piece:
    return list(map(np.concatenate, zip(*pieces, strict=True))) if pieces[1:] else pieces[0]


def _in_order(whole: Stream) -> Stream:
    if (whole.time_us[1:] > whole.time_us[:-1]).all():
        return whole
    whole = whole.take(whole.time_us.argsort(kind="stable"))
    starts = firsts(whole.time_us)
    # Of two values at one time the greater stays, so that the order of arrival never matters.
    return Stream(whole.time_us[starts], np.maximum.reduceat(whole.value, starts))
