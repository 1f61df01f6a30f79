"""Objects under a folder or an S3 prefix: what the lake, the vault and the archive stand on."""

import datetime as dt
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from odolake_collector.storage.store import Entry, StorageError, Store
from odolake_wire.errors import OdolakeError

__all__ = ["Entry", "StorageError", "Store", "delete_days", "open_store", "overlapped"]

T = TypeVar("T")
R = TypeVar("R")


def open_store(url: str, private: bool = False) -> Store:
    """`private` keeps a folder's files from the machine's other users."""
    if url.startswith("s3://"):
        from odolake_collector.storage.s3 import S3Store

        return S3Store(url)
    if "://" in url:
        raise OdolakeError(f"cannot keep data at {url}; give a folder or s3://BUCKET/PREFIX")
    from odolake_collector.storage.folder import FolderStore

    root = Path(url).absolute()
    return FolderStore(root, root if private else None)


def overlapped(
    store: Store, work: Callable[[T], R], items: Iterable[T], at_once: int = 16
) -> Iterator[R]:
    """`map`, for work that waits on the store. On S3 it runs `at_once` items ahead."""
    if not store.remote:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(at_once) as pool:
        ahead: deque[Future[R]] = deque()
        for item in items:
            ahead.append(pool.submit(work, item))
            if len(ahead) > at_once:
                yield ahead.popleft().result()
        yield from (each.result() for each in ahead)


def delete_days(store: Store, before: dt.date) -> None:
    """Of a store whose folders are named for dates."""
    for day in store.folders():
        if day < before.isoformat():
            store.delete(entry.key for entry in store.entries(day))
