"""Saves what is readable of a damaged spool, and sets the damaged file aside."""

import itertools
import json
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from odolake_agent.spool.entry import Entry, cargo
from odolake_agent.spool.store import CLASS_SPAN, Store

_LARGEST_SPAN = 50_000_000  # of ids: more than any spool holds, so a garbled id is not searched for


def is_damage(error: Exception) -> bool:
    """As opposed to a card that is full, read-only or busy, whose file is still sound."""
    code = getattr(error, "sqlite_errorcode", None)
    if code is None:  # raised above SQLite: a wrong checksum, or text that is not text
        return isinstance(error, sqlite3.DataError | sqlite3.OperationalError)
    return code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CONSTRAINT)


def begin_salvage(path: Path) -> None:
    """Moves the file away. Until `finish_salvage` has run, each start takes it up again."""
    _move(path, path.with_suffix(".salvage"))


def finish_salvage(path: Path, store: Store, expected: int) -> tuple[int, Counter[str]]:
    """Copies into `store`. Gives the number of lost batches, and what is known of their cargo."""
    source = path.with_suffix(".salvage")
    if not source.exists():
        return 0, Counter()
    saved, lost = 0, Counter[str]()
    unreadable: list[int] = []
    with closing(Store(source)) as damaged:
        with suppress(sqlite3.Error):
            # Otherwise SQLite refuses the whole of a file that was cut short.
            damaged.db.execute("PRAGMA writable_schema = ON")
        ids = _ids(damaged)
        entries = _entries(damaged, ids, unreadable)
        while some := list(itertools.islice(entries, 32)):
            store.add(some, {})
            saved += len(some)
        for row in unreadable:  # a batch's description lies apart, and often outlives its content
            with suppress(sqlite3.Error, TypeError, ValueError):
                query = "SELECT rows, frames, counts FROM batches WHERE id = ?"
                rows, frames, text = damaged.db.execute(query, (row,)).fetchone()
                counts = {name: int(count) for name, count in dict(json.loads(text)).items()}
                lost.update(cargo(int(rows), int(frames), counts))
        notes = {}
        with suppress(sqlite3.Error):
            notes = damaged.notes()
        store.add([], notes)
    _move(source, path.with_suffix(".damaged"))
    return max(expected, len(ids), saved) - saved, lost


def _ids(damaged: Store) -> set[int]:
    """Each tree is read from both ends, since a scan stops at the first bad page."""
    ids: set[int] = set()
    for query in (
        "SELECT id FROM batches NOT INDEXED ORDER BY id",
        f"SELECT id % {CLASS_SPAN} FROM contents ORDER BY id",
        "SELECT id FROM batches ORDER BY stream {0}, sequence",
    ):
        for direction in ("ASC", "DESC"):
            with suppress(sqlite3.Error):
                for (row,) in damaged.db.execute(f"{query.format(direction)} {direction}"):
                    ids.add(row)
    return {row for row in ids if isinstance(row, int)}


def _entries(damaged: Store, ids: set[int], unreadable: list[int]) -> Iterator[Entry]:
    between = range(min(ids, default=0), max(ids, default=-1) + 1)
    for row in between if between.stop - between.start < _LARGEST_SPAN else sorted(ids):
        try:
            entry = damaged.read("batches.id = ?", (row,))
        except sqlite3.Error:
            unreadable.append(row)
            continue
        if entry:
            yield entry


def _move(source: Path, target: Path) -> None:
    for ending in ("-wal", "-shm", ""):
        Path(f"{target}{ending}").unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            Path(f"{source}{ending}").rename(f"{target}{ending}")
