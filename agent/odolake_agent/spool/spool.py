"""The spool: bounded, safe from any thread, and still working when its card is not."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from odolake_agent.counters import Counters
from odolake_agent.spool.card import Card
from odolake_agent.spool.entry import Entry, Key, Priority, UndatedBoot
from odolake_agent.spool.store import READY, Store
from odolake_agent.spool.tally import NOTE, Tally

MEMORY_BYTES = 4_000_000
_ENDS = {False: ("id", 1), True: ("id DESC", -1)}  # memory holds newer batches than the card
_MOST_LENT = 400  # a few windows, since each new connection starts one
T = TypeVar("T")


class Spool:
    """What the card will not take waits in memory, is sent from there, and moves over when it can.

    With `max_bytes` of None nothing is evicted, and the caller keeps it small.
    """

    def __init__(
        self,
        path: Path,
        max_bytes: int | None,
        counters: Counters,
        runtime_folder: Path | None = None,
    ) -> None:
        self.max_bytes, self._counters = max_bytes, counters
        self.tally = Tally(path, runtime_folder, counters)
        self._lock = threading.RLock()
        self._card = Card(path, counters, self.tally)
        self._memory = Store.open(":memory:")
        self._notes: dict[str, Any] = self._card.read(Store.notes, {})
        self._unwritten: dict[str, Any] = {}  # notes that the card has yet to take
        self._undeleted: set[Key] = set()  # settled, but the card would not record that
        self._lent: dict[Key, None] = {}  # sent and not yet answered, oldest first
        self.tally.open(self._notes.pop(NOTE, None))

    def close(self) -> None:
        with self._lock:
            self.delete([])
            self.tally.close()
            self._write([])
            self.tally.save(to_card=True)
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
            self._unwritten.update(notes or {})
            self._write(entries)
            if self.max_bytes is not None:
                self._trim(self.max_bytes)
            self.tally.save(to_card=self._memory.count > 0)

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

    def lend(self, key: Key) -> Entry | None:
        """For sending. The lake may then have it, so it is the last of its class to be evicted."""
        with self._lock:
            self._lent[key] = None
            if len(self._lent) > _MOST_LENT:
                del self._lent[next(iter(self._lent))]
            return self.get(key)

    def delete(self, keys: Sequence[Key]) -> None:
        with self._lock:
            for key in keys:
                self._lent.pop(key, None)
            if self._memory.count:
                self.tally.move(self._not_on_card(self._in_memory(set(keys))), 1)
                self.tally.save(to_card=True)
                self._memory.delete(keys)
            self._undeleted.update(keys)
            if self._card.write(lambda store: store.delete(self._undeleted)):
                self._undeleted.clear()
            else:
                self._undeleted -= {key for key in keys if not self.get(key)}

    def refuse(self, key: Key, reason: str) -> None:
        with self._lock:
            self._lent.pop(key, None)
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

    def _write(self, entries: Sequence[Entry]) -> None:
        self._card.recover()
        if self._memory.count or not self._add_to_card(entries):
            self._memory.add(entries, {})
            while self._memory.count and self._move_to_card():
                pass

    def _add_to_card(self, entries: Sequence[Entry]) -> bool:
        cargoes = self._not_on_card(entries)
        added = self._card.write(
            lambda store: store.add(entries, self._unwritten | self.tally.note_after(cargoes, 1))
        )
        if added:
            self.tally.move(cargoes, 1)
            self._unwritten.clear()
        return added

    def _not_on_card(self, entries: Iterable[Entry]) -> list[dict[str, int]]:
        """Their cargoes. A batch that is packed again for its VIN is safe already."""
        return [entry.cargo for entry in entries if not self._on_card(entry.key)]

    def _in_memory(self, keys: Iterable[Key]) -> list[Entry]:
        return [entry for key in keys if (entry := self._memory.get(key))]

    def _on_card(self, key: Key) -> bool:
        return self._card.read(lambda store: store.has(key), False)

    def _move_to_card(self) -> bool:
        keys = [key for key, _ in self._memory.first(1)]
        moved = self._add_to_card(self._in_memory(keys))
        if moved:
            self._memory.delete(keys)
        return moved

    def _trim(self, max_bytes: int) -> None:
        while self._card.read(Store.used_bytes, 0) > max_bytes and self._evict_from_card():
            pass
        while self._memory.used_bytes() > MEMORY_BYTES:
            # A full card is a lower cap: a batch on it makes room, if it can be deleted.
            no_dearer = self._card.read(Store.cheapest, -1) >= self._memory.cheapest()
            if no_dearer and self._evict_from_card():
                self._move_to_card()
            else:
                entry = self._memory.expendable(self._lent)
                self._memory.delete([entry.key])
                self._count_evicted(entry)

    def _evict_from_card(self) -> bool:
        def evict(store: Store) -> bool:
            if store.count <= 1:  # one batch stays, however small the cap
                return False
            entry = store.expendable(self._lent)
            if entry.key in self._undeleted:
                store.delete([entry.key])
                self._undeleted.remove(entry.key)
            else:
                store.delete([entry.key], self.tally.note_after([entry.cargo], -1))
                self.tally.move([entry.cargo], -1)
                self._count_evicted(entry)
            return True

        return self._card.read(evict, False)

    def _count_evicted(self, entry: Entry) -> None:
        if not (self._memory.has(entry.key) or self._on_card(entry.key)):  # it was the last copy
            self.tally.count_lost(entry.cargo, "evicted")
            self._counters.add("batches_evicted")
