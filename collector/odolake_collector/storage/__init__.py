"""Objects under a folder or an S3 prefix: what the lake, the vault and the archive stand on."""

import datetime as dt
from pathlib import Path

from odolake_collector.storage.store import Entry, StorageError, Store
from odolake_wire.errors import OdolakeError

__all__ = ["Entry", "StorageError", "Store", "delete_days", "open_store"]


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


def delete_days(store: Store, before: dt.date) -> None:
    """Of a store whose folders are named for dates."""
    for day in store.folders():
        if day < before.isoformat():
            store.delete(entry.key for entry in store.entries(day))
