"""Taking rows out of `signals`, and committing slow work beside a busy collector."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from odolake_collector.lake.signals import TEXT_COLUMNS
from odolake_collector.lake.table import DataFile, Snapshot, Table

SWEEP = "sweep"  # its number is a time in ms: the last sweep deleted no file written after it
_CLOCK_SKEW_MS = 300_000


class StaleError(Exception):
    """What was uploaded may not be committed any more. Do the work again."""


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


class Removal:
    """Copies files without some of their rows. Each file is read once, however often asked for."""

    def __init__(self, table: Table, columns: Sequence[str], goes: Callable[[Any], Any]) -> None:
        """`goes` marks the rows to remove in an Arrow table that has `columns`."""
        self._table, self._columns, self._goes = table, list(columns), goes
        self._copies: dict[DataFile, DataFile | None] = {}

    def count(self, files: Iterable[DataFile]) -> int:
        return sum(self._count(file) for file in files)

    def apply(self, files: Iterable[DataFile]) -> tuple[list[DataFile], list[DataFile]]:
        """What to add and what to remove."""
        files = list(files)
        for file in files:
            if file not in self._copies:
                self._copies[file] = self._copy(file)
        changed = [file for file in files if self._copies[file] != file]
        return [copy for file in changed if (copy := self._copies[file])], changed

    def _count(self, file: DataFile) -> int:
        groups = row_groups(self._table, file, self._columns)
        return sum(pc.sum(self._goes(rows), min_count=0).as_py() for rows in groups)

    def _copy(self, file: DataFile) -> DataFile | None:
        going = self._count(file)
        if going in (0, file.rows):
            return None if going else file
        kept = (rows.filter(pc.invert(self._goes(rows))) for rows in row_groups(self._table, file))
        return self._table.upload_parts(map(without_unused_texts, filter(len, kept)), file.date)


def row_groups(table: Table, file: DataFile, columns: list[str] | None = None) -> Iterator[Any]:
    with table.open(file, read_dictionary=TEXT_COLUMNS, pre_buffer=True) as parquet:
        for group in range(parquet.num_row_groups):
            yield parquet.read_row_group(group, columns)


def is_among(column: Any, texts: Iterable[str]) -> Any:
    """For a dictionary column; each distinct text is looked up once."""
    wanted = pa.array(list(texts), pa.string())
    marks = [pc.is_in(chunk.dictionary, wanted).take(chunk.indices) for chunk in column.chunks]
    return pa.chunked_array(marks, pa.bool_())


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
