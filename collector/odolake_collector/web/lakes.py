"""Reading a tenant's tables for a request: always at their newest version, and cheaply."""

import datetime as dt
import threading
import time
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from odolake_collector.home import Home
from odolake_collector.lake.signals import SIGNALS
from odolake_collector.lake.table import DataFile, Table, TableSpec, date_of
from odolake_collector.vault import Tenant
from odolake_collector.web.cache import Cache
from odolake_collector.web.failures import UNREADABLE
from odolake_collector.web.period import Period
from odolake_collector.web.refusals import too_large

T = TypeVar("T")
Where = Mapping[str, Collection[Any]]  # for some columns, the values that a row may have
Days = dict[dt.date | None, list[DataFile]]

MOST_FILES = 20_000
_TRUSTED_S = 600  # far below the log's retention, so a newer commit cannot have expired unseen
_POOL = ThreadPoolExecutor(8, "odolake-read")


@dataclass(frozen=True)
class _Version:
    table: Table
    number: int
    commit: object  # tells this table from one that was made anew in its place
    read_s: float
    days: Days

    @property
    def current(self) -> bool:
        """Two small reads, where opening the table would replay its log."""
        log = self.table.log
        return (
            time.monotonic() - self.read_s < _TRUSTED_S
            and log.actions(self.number + 1) is None
            and log.actions(self.number) == self.commit
        )


@dataclass
class Lakes:
    """One for the whole server."""

    cache: Cache = field(default_factory=Cache)
    _versions: dict[str, _Version] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def days(self, table: Table) -> Days:
        """The files of each date, in order."""
        url = table.store.url
        if (known := self._versions.get(url)) and known.current:
            return known.days
        snapshot = table.find_snapshot()
        files = snapshot.files() if snapshot else []
        days: Days = {}
        for file in files:
            days.setdefault(file.date, []).append(file)
        number = snapshot.version if snapshot else -1
        version = _Version(table, number, table.log.actions(number), time.monotonic(), days)
        with self._lock:
            self._versions[url] = version
        self.cache.keep_only(url, files)
        return days

    def forget_outdated(self) -> None:
        """So that erased rows leave memory too, even if nobody asks again."""
        with self._lock:
            known = list(self._versions.items())
        for url, version in known:
            try:
                days = self.days(version.table)
            except UNREADABLE:  # it may have been erased from, for all that we can tell
                days = {}
            self.cache.keep_only(url, [file for files in days.values() for file in files])


@dataclass(frozen=True)
class Lake:
    home: Home
    tenant: Tenant
    lakes: Lakes

    def table(self, spec: TableSpec) -> Table:
        return self.home.table(self.tenant, spec)

    def days(self, spec: TableSpec, period: Period | None = None) -> Days:
        days = self.lakes.days(self.table(spec))
        if period is None:
            return days
        first, last = period.first, period.last
        if spec is SIGNALS:
            first, last = date_of(period.start_us), date_of(period.end_us - 1)
        days = {d: files for d, files in days.items() if d is None or first <= d <= last}
        if (count := sum(map(len, days.values()))) > MOST_FILES:
            raise too_large(f"it spans {count:,} files", "shorten it with `from` and `to`")
        return days

    def newest(self, spec: TableSpec) -> dt.date | None:
        return max(filter(None, self.days(spec)), default=None)

    def cached(
        self, spec: TableSpec, files: Sequence[DataFile], what: Hashable, make: Callable[[], Any]
    ) -> Any:
        return self.lakes.cache.get(self.table(spec).store.url, files, what, make)

    def rows(
        self,
        spec: TableSpec,
        period: Period | None = None,
        where: Where | None = None,
        columns: Sequence[str] | None = None,
    ) -> Any:
        """Of a table that is small enough to keep in memory, on the period's days."""
        table = self.table(spec)
        url, names = table.store.url, tuple(columns or spec.schema.names)

        def one(file: DataFile) -> Any:
            def read() -> Any:
                return joined(spec, scan(table, file, {}, names), names)

            return self.lakes.cache.get(url, [file], names, read)

        files = [file for files in self.days(spec, period).values() for file in files]
        return matching(joined(spec, each(one, files), names), where or {})

    def scanned(
        self, spec: TableSpec, period: Period, where: Where, columns: Sequence[str] | None = None
    ) -> Any:
        """The same of a table that is too large for that."""
        table, names = self.table(spec), columns or spec.schema.names
        files = [file for files in self.days(spec, period).values() for file in files]
        parts = each(lambda file: list(scan(table, file, where, names)), files)
        return joined(spec, (part for some in parts for part in some), names)

    def candidates(self, spec: TableSpec, files: Sequence[DataFile], where: Where) -> list[int]:
        """How many rows a scan would read of each file."""

        def count(file: DataFile) -> int:
            with self.table(spec).open(file) as parquet:
                groups = map(parquet.metadata.row_group, row_groups(parquet, where))
                return sum(group.num_rows for group in groups)

        return list(each(count, files)) if where else [file.rows for file in files]


def scan(table: Table, file: DataFile, where: Where, columns: Sequence[str]) -> Iterator[Any]:
    """The matching rows of each row group, reading only those that can hold one."""
    schema = pa.schema([table.spec.schema.field(name) for name in columns if name != "date"])
    with table.open(file) as parquet:
        for index in row_groups(parquet, where):
            rows = parquet.read_row_group(index, schema.names, use_threads=False)
            rows = matching(pa.Table.from_arrays(rows.columns, schema=schema), where)
            yield dated(rows, file.date).select(columns) if "date" in columns else rows


def row_groups(parquet: Any, where: Where) -> Iterator[int]:
    positions = {name: parquet.schema_arrow.get_field_index(name) for name in where}
    for index in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(index)
        bounds = {name: group.column(at).statistics for name, at in positions.items()}
        if group.num_rows and all(
            any(known.min <= value <= known.max for value in where[name])
            for name, known in bounds.items()
            if known and known.has_min_max
        ):
            yield index


def matching(rows: Any, where: Where) -> Any:
    for name, values in where.items():
        rows = rows.filter(pc.is_in(rows[name], pa.array(list(values), _plain(rows[name].type))))
    return rows


def _plain(kind: Any) -> Any:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def dated(rows: Any, date: dt.date | None) -> Any:
    return rows.append_column("date", pa.repeat(pa.scalar(date, pa.date32()), rows.num_rows))


def joined(spec: TableSpec, parts: Iterable[Any], columns: Sequence[str] | None = None) -> Any:
    found = list(parts)
    empty = spec.schema.empty_table
    return pa.concat_tables(found) if found else empty().select(columns or spec.schema.names)


def each(work: Callable[[T], Any], items: Iterable[T]) -> list[Any]:
    """Side by side, since pyarrow and S3 both let go of the GIL. `work` must not call this."""
    return list(_POOL.map(work, items))
