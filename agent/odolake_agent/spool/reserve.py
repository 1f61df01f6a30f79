"""Room kept back on the card, without which a full spool could not even delete.

SQLite deletes by writing to its log, and empties that log by growing the database. On a card with
no room for either, it would stay stuck however much had been acknowledged.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from odolake_agent.spool.store import Store

RESERVE_BYTES = 2_000_000  # the log, and what it may add to the database
_SMALL_BYTES = 500_000  # a smaller spool has little to gain by deleting


class Reserve:
    def __init__(self, spool_path: Path) -> None:
        self._spool_path, self._path = spool_path, spool_path.with_suffix(".reserve")
        self._spent = False

    def spend(self, store: Store) -> None:
        """The card is full: from now on the database reuses the room that it has."""
        with suppress(OSError):
            self._path.unlink()
        self._spent = True
        store.set_growing(False)

    def restore(self, store: Store) -> None:
        with suppress(OSError):
            if self._path.exists():
                return
            if free_bytes(self._path.parent) < 2 * RESERVE_BYTES:
                if self._spool_path.stat().st_size > _SMALL_BYTES:
                    self.spend(store)
                return
            if self._spent:
                store.set_growing(True)
                self._spent = False
            if self._spool_path.stat().st_size > _SMALL_BYTES:
                self._path.touch(0o600)
                with self._path.open("wb") as file:
                    os.posix_fallocate(file.fileno(), 0, RESERVE_BYTES)


def free_bytes(folder: Path) -> int:
    return shutil.disk_usage(folder).free
