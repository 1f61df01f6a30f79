"""A store in a local folder."""

import contextlib
import fcntl
import os
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from odolake_collector.storage.store import Change, Entry


@dataclass(frozen=True)
class FolderStore:
    root: Path
    private: Path | None = None  # this folder and all under it are for their owner alone
    remote = False

    @property
    def url(self) -> str:
        return str(self.root)

    def child(self, prefix: str) -> "FolderStore":
        return replace(self, root=self.root / prefix)

    def get(self, key: str) -> bytes | None:
        try:
            return (self.root / key).read_bytes()
        except FileNotFoundError:
            return None

    def put(self, key: str, content: bytes | memoryview) -> None:
        self._put(self.root / key, secrets.token_hex(8), content)

    def _put(self, path: Path, draft_name: str, content: bytes | memoryview) -> None:
        self._make_folder(path.parent)
        draft = path.with_name(f".{draft_name}.draft")
        try:
            mode = 0o600 if self.private else 0o666
            with os.fdopen(
                os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb"
            ) as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise
        _sync(path.parent)

    def update(self, key: str, change: Change) -> bytes:
        folder = (self.root / key).parent
        self._make_folder(folder)
        with _opened(folder) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            current = self.get(key)
            content = change(current)
            if content != current:
                # One draft name under the lock, so a crash leaves no copy that outlives the next.
                self._put(self.root / key, "update", content)
        return content

    def entries(self, prefix: str = "") -> list[Entry]:
        found = []
        for folder, _, names in os.walk(self.root / prefix):
            inside = Path(folder).relative_to(self.root).as_posix() + "/"
            for name in names:
                with contextlib.suppress(FileNotFoundError):
                    stat = os.stat(f"{folder}/{name}")  # noqa: PTH116 (a Path each is 3x the cost)
                    key = inside.removeprefix("./") + name
                    tag = f"{stat.st_ino}-{stat.st_mtime_ns}"
                    found.append(Entry(key, stat.st_size, stat.st_mtime, tag))
        return sorted(found, key=lambda entry: entry.key)

    def folders(self, prefix: str = "") -> list[str]:
        return sorted(next(os.walk(self.root / prefix), ("", [], []))[1])

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            (self.root / key).unlink(missing_ok=True)

    def forget_versions(self) -> None:
        """A folder keeps none."""

    def sync(self, key: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            _sync(self.root / key)
            _sync((self.root / key).parent)

    def arrow(self) -> tuple[Any, str]:
        from pyarrow.fs import LocalFileSystem

        return LocalFileSystem(), self.url

    def delta_options(self) -> dict[str, str]:
        return {}

    def _make_folder(self, folder: Path) -> None:
        if not folder.is_dir():
            self._make_folder(folder.parent)
            private = self.private and folder.is_relative_to(self.private)
            folder.mkdir(0o700 if private else 0o777, exist_ok=True)
            _sync(folder.parent)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _sync(path: Path) -> None:
    with _opened(path) as descriptor:
        os.fsync(descriptor)
