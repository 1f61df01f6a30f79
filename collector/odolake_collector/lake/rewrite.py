"""Taking rows out of `signals`, and committing slow work beside a busy collector."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from odolake_collector.lake.ledger import REWRITE, new_number
from odolake_collector.lake.retry import retrying
from odolake_collector.lake.signals import COMPACT_PARQUET, TEXT_COLUMNS
from odolake_collector.lake.table import DataFile, Snapshot, Table
from odolake_collector.storage import overlapped
from odolake_wire.errors import OdolakeError

T = TypeVar("T")

SWEEP = "sweep"  # its number is a time in ms: the last sweep deleted no file written after it
_CLOCK_SKEW_MS = 300_000
_MOST_RESTARTS = 20
FILES_AT_ONCE = 4


class StaleError(Exception):
    """What was uploaded may not be committed any more. Do the work again."""


def until_fresh(work: Callable[[], T]) -> T:
    for _ in range(_MOST_RESTARTS):
        with contextlib.suppress(StaleError):
            return work()
    raise OdolakeError("the lake kept changing under this work; try again, with less at a time")


class Staging:
    """Lets uploaded files be committed on a later snapshot, unless a sweep may have taken them.

    Start it before the first upload. A sweep that comes after `check` refuses the commit itself.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._started_ms = int(time.time() * 1000)
        self._sweep = snapshot.transactions([SWEEP])[SWEEP]

    def check(self, snapshot: Snapshot) -> None:
        sweep = snapshot.transactions([SWEEP])[SWEEP]
        if sweep != self._sweep and sweep > self._started_ms - _CLOCK_SKEW_MS:
            raise StaleError


class Rewrite:
    """Copies files without some of their rows. Each file is read once, however often asked for."""

    def __init__(
        self,
        table: Table,
        columns: Sequence[str],
        goes: Callable[[Any], Any],
        instead: Callable[[Any], Any] | None = None,
    ) -> None:
        """`goes` marks rows in an Arrow table that has `columns`. If given, `instead` gets all
        the marked rows of a file and returns those that take their place."""
        self.table, self._columns, self._goes, self._instead = table, list(columns), goes, instead
        self._counts: dict[DataFile, int] = {}
        self._copies: dict[DataFile, DataFile | None] = {}

    def count(self, files: Iterable[DataFile]) -> int:
        """Of the rows that go."""
        return sum(overlapped(self.table.store, self._count, files, FILES_AT_ONCE))

    def apply(self, files: Sequence[DataFile]) -> tuple[list[DataFile], list[DataFile]]:
        """What to add and what to remove."""
        self.count(files)
        changed = [file for file in files if self._count(file)]
        new = [file for file in changed if file not in self._copies]
        copies = overlapped(self.table.store, self._copy, new, FILES_AT_ONCE)
        self._copies |= zip(new, copies, strict=True)
        return [copy for file in changed if (copy := self._copies[file])], changed

    def carry_out(self, choose: Callable[[list[DataFile]], list[DataFile]] = list) -> None:
        """Commits until a new snapshot shows nothing left to do."""
        staging = Staging(self.table.snapshot())

        def finished() -> bool:
            nonlocal staging
            snapshot = self.table.snapshot()
            try:
                staging.check(snapshot)
            except StaleError:
                staging, self._copies = Staging(snapshot), {}
            add, remove = self.apply(choose(snapshot.files()))
            self._counts |= dict.fromkeys(add, 0)
            if remove:
                snapshot.commit(add, remove, {REWRITE: new_number()})
                self.table.log.sync(snapshot.version, self.table.snapshot().version)
            return not remove

        while not retrying(finished):
            pass

    def _count(self, file: DataFile) -> int:
        if file not in self._counts:
            marks = map(self._goes, row_groups(self.table, file, self._columns))
            self._counts[file] = sum(pc.sum(each, min_count=0).as_py() for each in marks)
        return self._counts[file]

    def _copy(self, file: DataFile) -> DataFile | None:
        if self._count(file) == file.rows and not self._instead:
            return None
        return upload_copy(self.table, file, self._parts(file))

    def _parts(self, file: DataFile) -> Iterator[Any]:
        marked = []
        for rows in row_groups(self.table, file):
            goes = self._goes(rows)
            yield rows.filter(pc.invert(goes))
            if self._instead:
                marked.append(rows.filter(goes))
        if self._instead:
            yield self._instead(pa.concat_tables(marked)).cast(marked[0].schema)


def upload_copy(table: Table, file: DataFile, parts: Iterable[Any]) -> DataFile | None:
    """The file that takes this one's place, or None if the parts have no row."""
    parts = filter(len, parts)
    if (first := next(parts, None)) is None:
        return None
    tidied = map(without_unused_texts, itertools.chain([first], parts))
    return table.upload_parts(tidied, file.date, file.compacted, **COMPACT_PARQUET)


def row_groups(table: Table, file: DataFile, columns: list[str] | None = None) -> Iterator[Any]:
    with table.open(file, read_dictionary=TEXT_COLUMNS, pre_buffer=True) as parquet:
        for group in range(parquet.num_row_groups):
            yield parquet.read_row_group(group, columns)


def is_among(column: Any, texts: Iterable[str]) -> Any:
    """For a dictionary column; each distinct text is looked up once."""
    wanted = pa.array(list(texts), pa.string())
    marks = [pc.is_in(chunk.dictionary, wanted).take(chunk.indices) for chunk in column.chunks]
    return pa.chunked_array(marks, pa.bool_())


def is_between(column: Any, from_us: int, to_us: int) -> Any:
    """`to_us` is exclusive."""
    time_us = column.cast(pa.int64())
    return pc.and_(pc.greater_equal(time_us, from_us), pc.less(time_us, to_us))


def without_unused_texts(rows: Any) -> Any:
    """pyarrow writes a whole dictionary, so a removed vehicle's pseudonym would stay."""
    rows = rows.unify_dictionaries().combine_chunks()
    for name in TEXT_COLUMNS:
        index = rows.schema.get_field_index(name)
        field, column = rows.field(index), rows.column(index).chunk(0)
        used = column.indices.dictionary_encode()
        texts = column.dictionary.take(used.dictionary)
        rows = rows.set_column(index, field, pa.DictionaryArray.from_arrays(used.indices, texts))
    return rows


def overlapping(files: Iterable[DataFile], first_us: int, last_us: int) -> list[DataFile]:
    return [
        file
        for file in files
        if (file.first_us or 0) <= last_us and (file.last_us is None or file.last_us >= first_us)
    ]
