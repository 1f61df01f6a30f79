"""What single commits of a Delta log did, which is far cheaper to read than a snapshot's state."""

import threading
import time
from collections.abc import Iterable
from typing import Any

import msgspec

from odolake_collector.storage import Store, overlapped

_MOST_COMMITS = 40  # past this, deltalake's replay from a checkpoint is the cheaper way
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
        """deltalake replays the log for each id, so the last answers are carried forward."""
        with self._lock:
            if not self._carry_forward(delta):
                self._numbers = {}
            self._table_id, self._version = delta.metadata().id, delta.version()
            self._read_s = time.time()
            app_ids = list(app_ids)
            for app_id in set(app_ids) - self._numbers.keys():
                self._numbers[app_id] = delta.transaction_version(app_id) or 0
            return {app_id: self._numbers[app_id] for app_id in app_ids}

    def _carry_forward(self, delta: Any) -> bool:
        if (
            delta.metadata().id != self._table_id
            or not 0 <= delta.version() - self._version <= _MOST_COMMITS
            or not 0 <= time.time() - self._read_s < _TRUSTED_S
        ):
            return False
        numbers = dict(self._numbers)
        versions = range(self._version + 1, delta.version() + 1)
        for actions in overlapped(self._store, self.actions, versions):
            if actions is None:
                return False
            numbers |= {a["txn"]["appId"]: a["txn"]["version"] for a in actions if "txn" in a}
        self._numbers = numbers
        return True


def _key(version: int) -> str:
    return f"_delta_log/{version:020}.json"
