"""What single commits of a Delta log did, which is far cheaper to read than a snapshot's state."""

import threading
import time
from collections.abc import Iterable
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from odolake_collector.storage import Store, overlapped

CHECKPOINT_COMMITS = 20
_MOST_COMMITS = 2 * CHECKPOINT_COMMITS  # past this, a checkpoint is the cheaper way
_TRUSTED_S = 600  # far below the log's retention, so no entry that we read can be a reused version


class Log:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._table_id: object = None
        self._version, self._read_s = -1, 0.0
        self._numbers: dict[str, int] = {}

    def actions(self, version: int) -> list[dict[str, Any]] | None:
        """The actions of one commit; None once it has expired."""
        content = self._store.get(_key(version))
        return None if content is None else msgspec.json.Decoder().decode_lines(content)

    def sync(self, after: int, until: int) -> None:
        """deltalake does not flush a local commit to the disk."""
        for version in range(max(after + 1, until - _MOST_COMMITS), until + 1):
            self._store.sync(_key(version))

    def transactions(self, delta: Any, app_ids: Iterable[str]) -> dict[str, int]:
        """deltalake replays the log for each id. This reads it once, and then only what is new."""
        with self._lock:
            table_id, version = delta.metadata().id, delta.version()
            if (
                table_id != self._table_id
                or not 0 <= version - self._version <= _MOST_COMMITS
                or not 0 <= time.time() - self._read_s < _TRUSTED_S
            ):
                self._table_id, (self._version, self._numbers) = table_id, self._checkpoint(version)
            versions = range(self._version + 1, version + 1)
            later = list(overlapped(self._store, self.actions, versions[:_MOST_COMMITS]))
            if None in later or len(later) < len(versions):  # another program's checkpoints
                self._table_id = None
                return {app_id: delta.transaction_version(app_id) or 0 for app_id in app_ids}
            self._numbers |= _numbers(action for commit in later for action in commit or ())
            self._version, self._read_s = version, time.time()
            return {app_id: self._numbers.get(app_id, 0) for app_id in app_ids}

    def _checkpoint(self, until: int) -> tuple[int, dict[str, int]]:
        """The version and the transactions of the last one up to then, or of an empty table."""
        newest = (until + 1) // CHECKPOINT_COMMITS * CHECKPOINT_COMMITS - 1
        for version in range(newest, 0, -CHECKPOINT_COMMITS)[:2]:
            if content := self._store.get(f"_delta_log/{version:020}.checkpoint.parquet"):
                rows = pq.ParquetFile(pa.BufferReader(content)).read(["txn"])
                return version, _numbers(rows.drop_null().to_pylist())
        return -1, {}


def _numbers(actions: Iterable[dict[str, Any]]) -> dict[str, int]:
    return {each["txn"]["appId"]: each["txn"]["version"] for each in actions if "txn" in each}


def _key(version: int) -> str:
    return f"_delta_log/{version:020}.json"
