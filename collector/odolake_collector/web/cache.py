"""What was worked out from a table's files, kept for as long as the table names all of them.

Data files never change, and an erasure replaces every file that it touches. So an entry can be
found only by a snapshot that may see all that is in it.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from odolake_collector.lake.table import DataFile

_MOST_BYTES = 400_000_000


class Cache:
    """Holds Arrow tables. The least recently used go first."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: OrderedDict[tuple[str, frozenset[str], Hashable], tuple[Any, int]]
        self._entries = OrderedDict()
        self.bytes = 0

    def get(
        self, table_url: str, files: Sequence[DataFile], what: Hashable, make: Callable[[], Any]
    ) -> Any:
        key = table_url, frozenset(file.path for file in files), what
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                return self._entries[key][0]
        rows = make()
        size = rows.get_total_buffer_size() + 1000
        with self._lock:
            if key not in self._entries:
                self._entries[key] = rows, size
                self.bytes += size
            while self.bytes > _MOST_BYTES:
                self.bytes -= self._entries.popitem(last=False)[1][1]
        return rows

    def keep_only(self, table_url: str, files: Sequence[DataFile]) -> None:
        paths = {file.path for file in files}
        with self._lock:
            for key in [k for k in self._entries if k[0] == table_url and not k[1] <= paths]:
                self.bytes -= self._entries.pop(key)[1]
