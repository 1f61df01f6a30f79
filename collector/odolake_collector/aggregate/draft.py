"""The next version of a derived table: uploaded piece by piece, then committed at once."""

import datetime as dt
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from odolake_collector.aggregate.tables import file_schema, vehicle_column
from odolake_collector.lake.ledger import REWRITE
from odolake_collector.lake.table import DataFile, Snapshot

SIGNALS_READ = "signals"  # how many commits of `signals` the rows reflect
SETTINGS = "settings"  # a digest of all else that they depend on
ROLES = "roles"
_FILE_ROWS = 250_000


class Draft:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.table = snapshot, snapshot.table
        self.schema = file_schema(self.table.spec)
        self.rows_written = 0

    @cached_property
    def marks(self) -> dict[str, int]:
        # The last commit is usually a run's and has them all, which spares replaying the log.
        actions = self.table.log.actions(self.snapshot.version) or ()
        last = {each["txn"]["appId"]: each["txn"]["version"] for each in actions if "txn" in each}
        missing = {REWRITE, SIGNALS_READ, SETTINGS, ROLES} - last.keys()
        return last | self.snapshot.transactions(missing)

    @cached_property
    def files(self) -> dict[dt.date | None, list[DataFile]]:
        by_date = defaultdict(list)
        for file in self._committed:
            by_date[file.date].append(file)
        return by_date

    @property
    def dates(self) -> list[dt.date]:
        return sorted(date for date, files in self.files.items() if date and files)

    def read(self, date: dt.date | None = None) -> Any:
        return pa.concat_tables([self.schema.empty_table(), *map(self._read, self.files[date])])

    def read_each(self, dates: Iterable[dt.date], change: Callable[[Any], Any]) -> Iterator[Any]:
        """`change` of each date's rows."""
        with ThreadPoolExecutor(8) as pool:
            yield from pool.map(lambda date: change(self.read(date)), list(dates))

    def clear(self, date: dt.date | None) -> None:
        self.files[date] = []

    def replace(self, date: dt.date | None, vehicles: Collection[str], rows: Any) -> None:
        """Puts `rows` in the place of these vehicles' rows."""
        column = vehicle_column(self.table.spec)
        # Large files of other vehicles are passed over after a look at this one column.
        apart = [
            file
            for file in self.files[date]
            if file.rows >= _FILE_ROWS // 2 and not self._holds(file, vehicles)
        ]
        self.files[date] = [file for file in self.files[date] if file not in apart]
        self.rewrite(date, lambda old: among(old[column], vehicles), rows)
        self.files[date] += apart

    def rewrite(
        self,
        date: dt.date | None,
        outdated: Callable[[Any], Any],
        rows: Any,
        file_rows: int | None = None,
    ) -> None:
        """Adds `rows`, and drops those that `outdated` marks. Small files are merged on the way."""
        file_rows = file_rows or _FILE_ROWS
        self.rows_written += rows.num_rows
        files, waiting = [], self.schema.empty_table()
        for file in self.files[date]:
            old = self._read(file)
            dropped = outdated(old)
            if dropped.sum() == rows.num_rows and old.filter(pa.array(dropped)).equals(rows):
                files.append(file)
                rows = rows.slice(0, 0)
            elif dropped.any() or (rows.num_rows and file.rows < file_rows // 2):
                waiting = pa.concat_tables([waiting, old.filter(pa.array(~dropped))])
            else:
                files.append(file)
            if waiting.num_rows >= file_rows:
                files.append(self.table.upload(waiting, date))
                waiting = self.schema.empty_table()
        waiting = pa.concat_tables([waiting, rows])
        for start in range(0, waiting.num_rows, file_rows):
            files.append(self.table.upload(waiting.slice(start, file_rows), date))
        self.files[date] = files

    def append(self, date: dt.date | None, rows: Any, file_rows: int | None = None) -> None:
        self.rewrite(date, lambda old: np.zeros(old.num_rows, np.bool_), rows, file_rows)

    def drop(self, date: dt.date | None, outdated: Callable[[Any], Any]) -> None:
        self.rewrite(date, outdated, self.schema.empty_table())

    def changed(self, date: dt.date | None) -> bool:
        return set(self.files[date]) != {file for file in self._committed if file.date == date}

    def commit_if_changed(self) -> None:
        """For a change that is no run's: the record of what the rows were made from stays."""
        if set(self._committed) != {file for files in self.files.values() for file in files}:
            self.commit({})

    def commit(self, marks: Mapping[str, int]) -> None:
        """Raises ConflictError if another run, or the sweep, has committed since the snapshot."""
        before = set(self._committed)
        after = {file for files in self.files.values() for file in files}
        transactions = {REWRITE: self.marks[REWRITE], **marks}
        self.snapshot.commit(list(after - before), list(before - after), transactions)
        # A later table's commit must not outlive this one in a power cut.
        self.table.log.sync(self.snapshot.version, self.snapshot.version + 1)

    @cached_property
    def _committed(self) -> list[DataFile]:
        return self.snapshot.files()

    def _holds(self, file: DataFile, vehicles: Collection[str]) -> bool:
        column = vehicle_column(self.table.spec)
        with self.table.open(file, read_dictionary=[column]) as parquet:
            return bool(among(parquet.read([column], use_threads=False)[column], vehicles).any())

    def _read(self, file: DataFile) -> Any:
        with self.table.open(file) as parquet:
            rows = parquet.read(self.schema.names, use_threads=False)
        return pa.Table.from_arrays(rows.columns, schema=self.schema)


def among(column: Any, texts: Collection[str]) -> Any:
    """Whether each row's text is one of `texts`."""
    coded, wanted = column.combine_chunks().dictionary_encode(), set(texts)
    found = np.array([text in wanted for text in coded.dictionary.to_pylist()], np.bool_)
    return found[coded.indices.to_numpy()]
