"""What a place to keep objects must offer."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol

from odolake_wire.errors import OdolakeError

Change = Callable[[bytes | None], bytes]


class StorageError(OdolakeError):
    """The storage could not be reached, or refused. A write may have happened all the same."""


@dataclass(frozen=True)
class Entry:
    key: str
    size: int
    modified_s: float
    tag: str  # differs whenever the content does


class Store(Protocol):
    """Keys are paths with forward slashes. A write is atomic, and durable once it returns."""

    @property
    def url(self) -> str: ...

    @property
    def remote(self) -> bool: ...

    def __hash__(self) -> int: ...

    def child(self, prefix: str) -> "Store": ...

    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, content: bytes | memoryview) -> None: ...

    def update(self, key: str, change: Change) -> bytes:
        """Stores `change(current)` with no other update in between. `change` may run again."""

    def entries(self, prefix: str = "") -> list[Entry]:
        """Every object under a folder, at any depth, sorted by key."""

    def folders(self, prefix: str = "") -> list[str]:
        """The names of the folders directly under one."""

    def delete(self, keys: Iterable[str]) -> None: ...

    def forget_versions(self) -> None:
        """Deletes what a versioned bucket still holds of replaced and deleted objects."""

    def sync(self, key: str) -> None:
        """Makes durable an object that a library wrote."""

    def arrow(self) -> tuple[Any, str]:
        """A pyarrow file system, and this store's path in it."""

    def delta_options(self) -> dict[str, str]: ...
