"""The spool: bounded, safe from any thread, and still working when its card is not."""

import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from odolake_agent.counters import Counters
from odolake_agent.spool.card import Card
from odolake_agent.spool.entry import Entry, Key, Priority, UndatedBoot
from odolake_agent.spool.store import READY, Store

MEMORY_BYTES = 4_000_000
_ENDS = {False: ("id", 1), True: ("id DESC", -1)}  # memory holds newer batches than the card
_EXPENDABLE = "priority DESC, id"
T = TypeVar("T")


class Spool:
    """What the card will not take waits in memory, is sent from there, and moves over when it can.

    With `max_bytes` of None nothing is evicted, and the caller keeps it small.
    """

    def __init__(self, path: Path, max_bytes: int | None, counters: Counters) -> None:
        self._max_bytes, self._counters = max_bytes, counters
        self._lock = threading.RLock()
        self._card = Card(path, counters)
        self._memory = Store.open(":memory:")
        self._notes: dict[str, Any] = self._card.read(Store.notes, {})
        self._undeleted: set[Key] = set()  # settled, but the card would not record that

    def close(self) -> None:
        with self._lock:
            self.delete([])
            self._write([], {})
            self._card.close()

    @property
    def count(self) -> int:
        with self._lock:
            return sum(self._both(lambda store: [store.count])) - len(self._undeleted)

    @property
    def problem(self) -> str | None:
        """Why some batches are only in memory."""
        with self._lock:
            return self._card.problem if self._memory.count else None

    def note(self, name: str) -> Any:
        """A small fact that outlives a restart, or None."""
        return self._notes.get(name)

    def add(self, entries: Sequence[Entry], notes: Mapping[str, Any] | None = None) -> None:
        with self._lock:
            self._notes.update(notes or {})
            self._undeleted.difference_update(entry.key for entry in entries)
            self._write(entries, notes or {})
            if self._max_bytes is not None:
                self._trim(self._max_bytes)

    def ready(
        self, limit: int, priority: Priority | None = None, newest: bool = False
    ) -> list[tuple[Key, int]]:
        """The keys and sizes of batches that can be sent, from the oldest or from the newest."""
        where = READY if priority is None else f"{READY} AND priority = {priority:d}"
        return self._first(limit, where, newest)

    def held(self, limit: int) -> list[Key]:
        return [key for key, _ in self._first(limit, "held")]

    def get(self, key: Key) -> Entry | None:
        with self._lock:
            return self._memory.get(key) or self._card.read(lambda store: store.get(key), None)

    def delete(self, keys: Sequence[Key]) -> None:
        with self._lock:
            self._memory.delete(keys)
            self._undeleted.update(keys)
            if self._card.write(lambda store: store.delete(self._undeleted)):
                self._undeleted.clear()
            else:
                self._undeleted -= {key for key in keys if not self.get(key)}

    def refuse(self, key: Key, reason: str) -> None:
        self._change(lambda store: store.refuse(key, reason))

    def undated(self) -> list[UndatedBoot]:
        return self._both(Store.undated)

    def date(self, boot: str, offset_us: int, estimated: bool) -> None:
        """Pins the offset of all that waits for that boot's time."""
        self._change(lambda store: store.date(boot, offset_us, estimated))

    def _first(self, limit: int, where: str, newest: bool = False) -> list[tuple[Key, int]]:
        with self._lock:
            most, order, step = limit + len(self._undeleted), *_ENDS[newest]
            rows = self._both(lambda store: store.first(most, where, order)[::step])[::step]
            return [row for row in rows if row[0] not in self._undeleted][:limit]

    def _both(self, action: Callable[[Store], list[T]]) -> list[T]:
        with self._lock:
            on_card: list[T] = self._card.read(action, [])
            return on_card + action(self._memory)

    def _change(self, action: Callable[[Store], object]) -> None:
        with self._lock:
            action(self._memory)
            self._card.write(action)

    def _write(self, entries: Sequence[Entry], notes: Mapping[str, Any]) -> None:
        self._card.recover()
        if self._memory.count or not self._card.write(lambda store: store.add(entries, notes)):
            self._memory.add(entries, {})
            while self._memory.count and self._move_to_card():
                pass

    def _move_to_card(self) -> bool:
        keys = [key for key, _ in self._memory.first(1)]
        entries = [entry for key in keys if (entry := self._memory.get(key))]
        moved = self._card.write(lambda store: store.add(entries, self._notes))
        if moved:
            self._memory.delete(keys)
        return moved

    def _trim(self, max_bytes: int) -> None:
        while self._card.read(Store.used_bytes, 0) > max_bytes and self._evict_from_card():
            pass
        while self._memory.used_bytes() > MEMORY_BYTES:
            # A full card is a lower cap: a batch on it makes room, if it can be deleted.
            no_dearer = self._card.read(_cheapest, -1) >= _cheapest(self._memory)
            if no_dearer and self._evict_from_card():
                self._move_to_card()
            else:
                self._count_evicted(_evict(self._memory))

    def _evict_from_card(self) -> bool:
        # One batch stays, however small the cap.
        entry = self._card.read(lambda store: _evict(store) if store.count > 1 else None, None)
        self._count_evicted(entry)
        return entry is not None

    def _count_evicted(self, entry: Entry | None) -> None:
        if entry and entry.key in self._undeleted:
            self._undeleted.remove(entry.key)
        elif entry:
            # The counts that it carried are reported anew, so that no loss hides an earlier one.
            self._counters.report_again(entry.counts)
            self._counters.add("batches_evicted")
            self._counters.add("rows_evicted", entry.rows)
            self._counters.add("frames_evicted", entry.frames)


def _cheapest(store: Store) -> int:
    """The class that it would evict from."""
    (priority,) = store.db.execute("SELECT max(priority) FROM batches").fetchone()
    return -1 if priority is None else int(priority)


def _evict(store: Store) -> Entry | None:
    [(key, _)] = store.first(1, order=_EXPENDABLE)
    entry = store.get(key)
    store.delete([key])
    return entry
