"""Making the next item on another core while the caller uses this one."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")


def ahead(items: Iterable[Item]) -> Iterator[Item]:
    """The same items, and the same error in its place. It pays where making one is mostly the work
    of numpy or Arrow, which release the GIL."""
    wrapped = ((item,) for item in items)
    with ThreadPoolExecutor(1, "ahead") as thread:
        coming = thread.submit(next, wrapped, None)
        while made := coming.result():
            coming = thread.submit(next, wrapped, None)
            yield made[0]
