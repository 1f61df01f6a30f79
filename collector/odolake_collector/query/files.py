"""The only files that DuckDB can see: those of one query's snapshots, for reading."""

import datetime as dt
import threading
from typing import Any

from fsspec import AbstractFileSystem  # type: ignore[import-untyped, unused-ignore]

from odolake_collector.lake.retry import raced
from odolake_collector.lake.table import DataFile, Table
from odolake_collector.storage import StorageError

PROTOCOL = "lake"
_WRITTEN = dt.datetime(2000, 1, 1, tzinfo=dt.UTC)  # any time will do: a data file never changes


class SweptError(StorageError):
    """A file of the snapshot is gone. A newer snapshot names the one that replaced it."""


class SnapshotFiles(AbstractFileSystem):  # type: ignore[misc]
    """Serves a folder and S3 alike, with sizes from the log, so nothing is listed or probed."""

    protocol = PROTOCOL
    cachable = False

    def __init__(self) -> None:
        super().__init__()
        self._files: dict[str, tuple[Any, str, int]] = {}
        self.failure: StorageError | None = None  # DuckDB hands back only an exception's text

    def add(self, table: Table, files: list[DataFile]) -> list[str]:
        """The URLs by which DuckDB can read the files."""
        file_system, root = table.store.arrow()
        added = {
            f"{table.spec.name}/{file.path}": (file_system, f"{root}/{file.path}", file.size)
            for file in files
        }
        self._files |= added
        return [f"{PROTOCOL}://{name}" for name in added]

    def glob(self, path: str, **_: Any) -> list[str]:
        return [path] if _name(path) in self._files else []

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        if _name(path) not in self._files:
            raise FileNotFoundError(path)
        return {"name": path, "type": "file", "size": self._files[_name(path)][2]}

    def modified(self, path: str) -> dt.datetime:
        return _WRITTEN

    def open(self, path: str, mode: str = "rb", **_: Any) -> "_Reader":
        if mode != "rb" or _name(path) not in self._files:
            raise PermissionError("a query can only read its tenant's tables")
        file_system, place, _size = self._files[_name(path)]
        return _Reader(self, file_system, place)


class _Reader:
    """Opens at the first read, since DuckDB opens some files only to ask for their size."""

    def __init__(self, owner: SnapshotFiles, file_system: Any, place: str) -> None:
        self._owner, self._file_system, self._place = owner, file_system, place
        self._file: Any = None
        self._opening = threading.Lock()
        # DuckDB's threads share a handle, and each seeks and then reads with no lock.
        self._offsets: dict[int, int] = {}

    def seek(self, offset: int) -> None:
        self._offsets[threading.get_ident()] = offset

    def tell(self) -> int:
        return self._offsets.get(threading.get_ident(), 0)

    def read(self, size: int) -> bytes:
        try:
            with self._opening:
                if self._file is None:
                    self._file = self._file_system.open_input_file(self._place)
            content: bytes = self._file.read_at(size, self.tell())
        except OSError as error:
            # S3 reports a file that goes between two reads by its error code alone.
            if raced(error):
                self._owner.failure = SweptError(
                    f"{self._place} was deleted while the query ran; run it again"
                )
            else:
                self._owner.failure = StorageError(f"cannot read {self._place}: {error}")
            raise
        self.seek(self.tell() + len(content))
        return content

    def close(self) -> None:
        if self._file is not None:
            self._file.close()


def _name(path: str) -> str:
    return path.removeprefix(f"{PROTOCOL}://")
