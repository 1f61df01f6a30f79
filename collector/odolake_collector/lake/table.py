"""One Delta table. pyarrow writes its files; deltalake only commits them."""

import contextlib
import datetime as dt
import json
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import CommitProperties, DeltaTable, PostCommitHookProperties, Transaction
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction

from odolake_collector.lake.log import CHECKPOINT_COMMITS, Log
from odolake_collector.storage import StorageError, Store

TIME = pa.timestamp("us", "UTC")
DAY_US = 86_400_000_000
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_COMPACTED = ".compact.parquet"
_PROPERTIES = {
    # Under an hour, a slow writer can commit into a gap in the log, and its commit vanishes.
    # Much over it, commits to a folder grow slow, since each one lists the log.
    "delta.logRetentionDuration": "interval 1 hours",
    "delta.deletedFileRetentionDuration": "interval 0 seconds",  # the sweep needs no tombstones
    "delta.checkpointInterval": str(CHECKPOINT_COMMITS),
}


class ConflictError(StorageError):
    """Another writer came first. Start again from a new snapshot, with new file names."""


@dataclass(frozen=True)
class TableSpec:
    name: str
    schema: Any  # pyarrow's. A column named `date` partitions the table and is not in its files.
    time_column: str | None = None  # its range goes in the log; nothing personal may
    parquet: Mapping[str, Any] = field(default_factory=dict)  # options of pyarrow's writer

    @property
    def partitions(self) -> list[str]:
        return ["date"] if "date" in self.schema.names else []


@dataclass(frozen=True)
class DataFile:
    path: str  # inside the table
    size: int
    rows: int
    date: dt.date | None = None
    first_us: int | None = None  # bounds of the time column, widened to whole milliseconds
    last_us: int | None = None

    @property
    def compacted(self) -> bool:
        return self.path.endswith(_COMPACTED)


class Table:
    def __init__(self, store: Store, spec: TableSpec) -> None:
        self.store, self.spec = store, spec
        self.log = Log(store)
        self.last_shards: dict[int, tuple[int, Any]] = {}  # the ledger's, each with its number

    def find_snapshot(self) -> "Snapshot | None":
        """Read anew from storage each time; None if the table does not exist."""
        with contextlib.suppress(TableNotFoundError), _explained(self.store):
            options = self.store.delta_options()
            return Snapshot(self, DeltaTable(self.store.url, storage_options=options))
        return None

    def snapshot(self) -> "Snapshot":
        """Creates the table if it does not exist."""
        if snapshot := self.find_snapshot():
            return snapshot
        with contextlib.suppress(ConflictError), _explained(self.store):
            DeltaTable.create(
                self.store.url,
                self.spec.schema,
                mode="ignore",
                partition_by=self.spec.partitions,
                configuration=_PROPERTIES,
                storage_options=self.store.delta_options(),
                commit_properties=CommitProperties(max_commit_retries=0),
            )
        if snapshot := self.find_snapshot():
            return snapshot
        raise StorageError(f"cannot create a table at {self.store.url}")

    def upload(self, rows: Any, date: dt.date | None = None, **parquet: Any) -> DataFile:
        """Stores an Arrow table as a file that no reader sees until it is committed."""
        return self.upload_parts([rows], date, **parquet)

    def upload_parts(
        self, parts: Iterable[Any], date: dt.date | None, compacted: bool = False, **parquet: Any
    ) -> DataFile:
        """The same for one or more tables, each of which starts a row group."""
        options = {"compression": "zstd", "store_schema": False, **self.spec.parquet, **parquet}
        group_rows = options.pop("row_group_size", None)
        sink, writer, count = pa.BufferOutputStream(), None, 0
        bounds: list[int] = []
        for part in parts:
            rows = part.drop_columns("date") if "date" in part.column_names else part
            writer = writer or pq.ParquetWriter(sink, rows.schema, **options)
            writer.write_table(rows, group_rows)
            count += rows.num_rows
            for chunk in rows[self.spec.time_column].chunks if self.spec.time_column else ():
                if len(times := chunk.view(pa.int64()).to_numpy()):
                    bounds += int(times.min()) // 1000 * 1000, -(-int(times.max()) // 1000) * 1000
        assert writer, "a file needs at least one part"
        writer.close()
        content = sink.getvalue()
        name = secrets.token_hex(12) + (_COMPACTED if compacted else ".parquet")
        path = f"date={date}/{name}" if date else name
        self.store.put(path, memoryview(content))
        first_us, last_us = min(bounds, default=None), max(bounds, default=None)
        return DataFile(path, content.size, count, date, first_us, last_us)

    def open(self, file: DataFile, **options: Any) -> Any:
        """The file as a pyarrow ParquetFile. FileNotFoundError means that the snapshot is old."""
        file_system, root = self.store.arrow()
        return pq.ParquetFile(file_system.open_input_file(f"{root}/{file.path}"), **options)


class Snapshot:
    """The table at one version. Plan from it and commit on it, and never refresh it in between:
    that is what lets a commit be refused when its plan has gone stale."""

    def __init__(self, table: Table, delta: DeltaTable) -> None:
        self.table, self.delta = table, delta
        self.version = delta.version()
        self.taken_s = time.time()

    def files(self) -> list[DataFile]:
        with _explained(self.table.store):
            stream = self.delta.get_add_actions(flatten=True)
            actions = pa.RecordBatchReader.from_stream(stream).read_all()

        def column(name: str, kind: Any = None) -> list[Any]:
            if name not in actions.column_names:
                return [None] * actions.num_rows
            chunks = actions[name].chunks  # a cast would load all of pyarrow.compute
            return [cell for c in chunks for cell in (c.view(kind) if kind else c).to_pylist()]

        time_column = self.table.spec.time_column
        plain = map(column, ("path", "size_bytes", "num_records", "partition.date"))
        bounds = (column(f"{bound}.{time_column}", pa.int64()) for bound in ("min", "max"))
        return sorted(map(DataFile, *plain, *bounds), key=lambda file: file.path)

    def transactions(self, app_ids: Iterable[str]) -> dict[str, int]:
        """The number last committed under each application id, or 0."""
        with _explained(self.table.store):
            return self.table.log.transactions(self.delta, app_ids)

    def commit(
        self,
        add: Sequence[DataFile] = (),
        remove: Sequence[DataFile] = (),
        transactions: Mapping[str, int] | None = None,
        data_change: bool = True,
    ) -> None:
        """Raises ConflictError if one of the application ids was committed since this snapshot.

        A commit can return and be lost, or raise and be stored. So believe only a new snapshot,
        and never delete a commit's files because of an error: the sweep will.
        """
        now_ms = int(time.time() * 1000)
        actions: list[AddAction | RemoveAction] = [
            AddAction(f.path, f.size, {**_partition(f)}, now_ms, data_change, self._statistics(f))
            for f in add
        ]
        actions += [
            RemoveAction(f.path, data_change, now_ms, f.size, _partition(f)) for f in remove
        ]
        numbers = [Transaction(app_id, number) for app_id, number in (transactions or {}).items()]
        with _explained(self.table.store):
            self.delta.create_write_transaction(
                actions,
                "append",
                self.table.spec.schema,
                self.table.spec.partitions,
                commit_properties=CommitProperties(app_transactions=numbers),
                post_commithook_properties=PostCommitHookProperties(cleanup_expired_logs=False),
            )

    def trim_log(self) -> None:
        """Deletes the entries that are past the log's retention and that a checkpoint covers."""
        with _explained(self.table.store):
            self.delta.cleanup_metadata()

    def _statistics(self, file: DataFile) -> str:
        statistics: dict[str, Any] = {"numRecords": file.rows}
        column = self.table.spec.time_column
        if file.first_us is not None and file.last_us is not None:
            statistics["minValues"] = {column: _instant(file.first_us)}
            statistics["maxValues"] = {column: _instant(file.last_us)}
            statistics["nullCount"] = {column: 0}
        return json.dumps(statistics)


def date_of(time_us: int) -> dt.date:
    """The UTC date."""
    return _EPOCH.date() + dt.timedelta(days=time_us // DAY_US)


def _instant(time_us: int) -> str:
    moment = _EPOCH + dt.timedelta(microseconds=time_us)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _partition(file: DataFile) -> dict[str, str | None]:
    return {"date": file.date.isoformat()} if file.date else {}


@contextlib.contextmanager
def _explained(store: Store) -> Iterator[None]:
    try:
        yield
    except TableNotFoundError:
        raise
    except CommitFailedError as error:
        raise ConflictError(f"{store.url}: {error}") from error
    except (DeltaError, OSError) as error:
        raise StorageError(f"{store.url}: {' '.join(str(error).split())}") from error
