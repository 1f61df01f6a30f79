"""The spool's tables in one SQLite database. It raises sqlite3.Error and takes no lock."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from sqlite_utils import Database

from odolake_agent.spool.entry import Entry, Key, UndatedBoot

READY = "undated_boot IS NULL AND NOT held AND refusal IS NULL"
# Each class has its own range of contents. Were they mixed, evicting the small batches of one class
# would leave every page half full and free none, and so all of that class would go at once.
CLASS_SPAN = 2**40
_CONTENT = f"batches.id + priority * {CLASS_SPAN}"

# Contents have their own table, so that dating a week of batches does not rewrite them.
_SCHEMA = f"""
BEGIN;
CREATE TABLE IF NOT EXISTS batches (
    id INTEGER PRIMARY KEY, stream BLOB, sequence INTEGER, rows INTEGER, end_us INTEGER,
    offset_us INTEGER, estimated INTEGER, undated_boot TEXT, held INTEGER, refusal TEXT,
    priority INTEGER, frames INTEGER, counts TEXT, size INTEGER, checksum INTEGER,
    UNIQUE (stream, sequence)
);
CREATE TABLE IF NOT EXISTS contents (id INTEGER PRIMARY KEY, packed BLOB);
CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS ready ON batches (id) WHERE {READY};
CREATE INDEX IF NOT EXISTS by_priority ON batches (priority, id) WHERE {READY};
CREATE INDEX IF NOT EXISTS expendable ON batches (priority DESC, id);
CREATE INDEX IF NOT EXISTS undated ON batches (undated_boot) WHERE undated_boot IS NOT NULL;
CREATE INDEX IF NOT EXISTS held ON batches (id) WHERE held;
COMMIT;
"""
_COLUMNS = (
    *("stream", "sequence", "rows", "end_us", "offset_us"),
    *("estimated", "undated_boot", "held", "refusal", "priority", "frames"),
)
_BY_KEY = "stream = ? AND sequence = ?"


class Store:
    def __init__(self, target: Path | str) -> None:
        connection = sqlite3.connect(target, check_same_thread=False)
        self.db = Database(connection, execute_plugins=False)
        self.count = 0

    @classmethod
    def open(cls, target: Path | str) -> Self:
        store = cls(target)
        try:
            store.db.enable_wal()
            store.db.executescript(
                "PRAGMA cache_size = -512; PRAGMA wal_autocheckpoint = 256;"
                f" PRAGMA journal_size_limit = 2000000; {_SCHEMA}"
            )
            store.count = store.db["batches"].count
        except BaseException:
            store.close()
            raise
        return store

    def close(self) -> None:
        self.db.close()

    def add(self, entries: Iterable[Entry], notes: Mapping[str, Any]) -> None:
        """Synced to the card before it returns. An entry replaces one with the same key."""
        with self._writing(synced=True):
            for entry in entries:
                self._delete(entry.key)
                values = [getattr(entry, column) for column in _COLUMNS]
                values += [json.dumps(entry.counts), len(entry.packed), entry.checksum]
                row = self.db.execute(
                    f"INSERT INTO batches VALUES (NULL{', ?' * len(values)})", values
                ).lastrowid
                self.db.execute(
                    f"INSERT INTO contents SELECT {_CONTENT}, ? FROM batches WHERE id = ?",
                    (entry.packed, row),
                )
                self.count += 1
            self._note(notes)

    def delete(self, keys: Iterable[Key], notes: Mapping[str, Any] | None = None) -> None:
        # Not synced: if a power cut undoes it, the collector acknowledges the batch once more.
        with self._writing(synced=False):
            for key in keys:
                self._delete(key)
            self._note(notes or {})

    def refuse(self, key: Key, reason: str) -> None:
        with self._writing(synced=False):
            self.db.execute(f"UPDATE batches SET refusal = ? WHERE {_BY_KEY}", (reason, *key))

    def retry_refused(self) -> int:
        with self._writing(synced=True):
            return self.db.execute(
                "UPDATE batches SET refusal = NULL WHERE refusal NOTNULL"
            ).rowcount

    def date(self, boot: str, offset_us: int, estimated: bool) -> None:
        with self._writing(synced=True):
            self.db.execute(
                "UPDATE batches SET offset_us = ?, estimated = ?, undated_boot = NULL"
                " WHERE undated_boot = ?",
                (offset_us, estimated, boot),
            )

    def undated(self) -> list[UndatedBoot]:
        """Oldest first."""
        rows = self.db.execute(
            "SELECT undated_boot, max(offset_us), max(end_us) FROM batches"
            " WHERE undated_boot IS NOT NULL GROUP BY undated_boot ORDER BY max(id)"
        )
        return [UndatedBoot(*row) for row in rows]

    def first(self, limit: int, where: str = "1", order: str = "id") -> list[tuple[Key, int]]:
        """Keys and packed sizes."""
        query = f"SELECT stream, sequence, size FROM batches WHERE {where} ORDER BY {order} LIMIT ?"
        return [(Key(*row[:2]), row[2]) for row in self.db.execute(query, (limit,))]

    def cheapest(self) -> int:
        """The least urgent class that it holds, or -1."""
        (priority,) = self.db.execute("SELECT max(priority) FROM batches").fetchone()
        return -1 if priority is None else int(priority)

    def expendable(self, spared: Collection[Key]) -> Entry:
        """The oldest of the cheapest class, and one of `spared` only if that class has no other."""
        keys = [key for key, _ in self.first(len(spared) + 1, f"priority = {self.cheapest()}")]
        for key in sorted(keys, key=lambda key: key in spared):
            if entry := self.get(key):
                return entry
        raise sqlite3.DataError("an index does not match its batches")

    def has(self, key: Key) -> bool:
        return bool(self.db.execute(f"SELECT 1 FROM batches WHERE {_BY_KEY}", key).fetchall())

    def get(self, key: Key) -> Entry | None:
        return self.read(_BY_KEY, key)

    def read(self, where: str, parameters: tuple[Any, ...]) -> Entry | None:
        """Raises sqlite3.DataError if the entry is not what was written."""
        query = (
            f"SELECT {', '.join(_COLUMNS)}, packed, counts, checksum"
            f" FROM batches LEFT JOIN contents ON contents.id = {_CONTENT} WHERE {where}"
        )
        for row in self.db.query(query, parameters):
            checksum = row.pop("checksum")
            try:
                row.update(counts=json.loads(row["counts"]), estimated=bool(row["estimated"]))
                entry = Entry(**{**row, "held": bool(row["held"])})
                if entry.checksum == checksum:
                    return entry
            except (TypeError, ValueError):
                pass
            raise sqlite3.DataError("a batch does not match its checksum")
        return None

    def notes(self) -> dict[str, Any]:
        try:
            return {row["name"]: json.loads(row["value"]) for row in self.db["notes"].rows}
        except (TypeError, ValueError) as error:
            raise sqlite3.DataError("a note cannot be read") from error

    def used_bytes(self) -> int:
        query = (
            "SELECT (page_count - freelist_count) * page_size"
            " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        return int(self.db.execute(query).fetchone()[0])

    def set_growing(self, growing: bool) -> None:
        # SQLite raises a limit that is too low to the present size.
        self.db.execute(f"PRAGMA max_page_count = {2**31 if growing else 1}")

    def checkpoint(self) -> None:
        """Lets the log start again in the space that it already has."""
        self.db.execute("PRAGMA wal_checkpoint(RESTART)")

    def _note(self, notes: Mapping[str, Any]) -> None:
        for name, value in notes.items():
            self.db.execute("REPLACE INTO notes VALUES (?, ?)", (name, json.dumps(value)))

    def _delete(self, key: Key) -> None:
        query = f"SELECT id, {_CONTENT} FROM batches WHERE {_BY_KEY}"
        for row, content in self.db.execute(query, key).fetchall():
            self.db.execute("DELETE FROM batches WHERE id = ?", (row,))
            self.db.execute("DELETE FROM contents WHERE id = ?", (content,))
            self.count -= 1

    @contextmanager
    def _writing(self, synced: bool) -> Iterator[None]:
        count = self.count
        self.db.execute(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
        try:
            with self.db.atomic():
                yield
        except BaseException:
            self.count = count
            raise
