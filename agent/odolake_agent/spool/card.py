"""The spool's file, on a card that may be full, read-only or damaged. Nothing here raises."""

import logging
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from odolake_agent.counters import Counters
from odolake_agent.spool.reserve import Reserve
from odolake_agent.spool.salvage import begin_salvage, finish_salvage, is_damage
from odolake_agent.spool.store import Store
from odolake_agent.spool.tally import Tally

log = logging.getLogger(__name__)
T = TypeVar("T")


class Card:
    def __init__(self, path: Path, counters: Counters, tally: Tally) -> None:
        self.path, self._counters, self._tally = path, counters, tally
        self.store: Store | None = None
        self.problem: str | None = None
        self._reserve = Reserve(path)
        self._expected = 0  # batches in a file that is being salvaged
        self.reopen()

    def reopen(self) -> None:
        for _ in range(2):  # the second time, with a damaged file out of the way
            if self.store is not None:
                return
            try:
                self.path.touch(0o600)  # it holds exact positions
                self.store = Store.open(self.path)
                batches, lost = finish_salvage(self.path, self.store, self._expected)
                self._expected = 0
                self._tally.move([lost], -1)
                self._tally.count_lost(lost, "damaged")
                self._counters.add("batches_damaged", batches)
            except (sqlite3.Error, OSError) as error:
                self._failed(error)

    def recover(self) -> None:
        """Before a write: takes up a card that works again, or has room again."""
        self.reopen()
        self.write(self._reserve.restore)

    def read(self, action: Callable[[Store], T], otherwise: T) -> T:
        for _ in range(2):
            if self.store is None:
                break
            try:
                return action(self.store)
            except sqlite3.Error as error:
                self._failed(error)
                self.reopen()
                self._make_room(error)
        return otherwise

    def write(self, action: Callable[[Store], object]) -> bool:
        def done(store: Store) -> bool:
            action(store)
            return True

        return self.read(done, False)

    def close(self) -> None:
        if self.store is not None:
            with suppress(sqlite3.Error):
                self.store.close()
            self.store = None

    def _make_room(self, error: sqlite3.Error) -> None:
        with suppress(sqlite3.Error):
            if self.store is not None:
                if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                    self._reserve.spend(self.store)
                self.store.checkpoint()

    def _failed(self, error: Exception) -> None:
        if is_damage(error):
            log.error("%s is damaged (%s); saving what is readable", self.path, error)
            self._counters.add("spool_damaged")
            self._expected = self.store.count if self.store else self._expected
            self.close()
            with suppress(OSError):
                begin_salvage(self.path)
            return
        self._counters.add("spool_errors")
        if self.problem != str(error):
            log.error("cannot write %s (%s); check its disk and permissions", self.path, error)
        self.problem = str(error)
