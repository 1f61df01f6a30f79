"""Keeps out of a recording agent's memory what its libraries load and it never uses."""

import ctypes
import sys
from collections.abc import Collection
from types import ModuleType, SimpleNamespace
from typing import Any

# Libraries do without the first, and only name the second, for features that recording never
# reaches: log files, archives, proxies and plug-ins.
_OPTIONAL = ("bz2", "lzma", "socks", "wrapt")
_UNUSED = (
    *("asyncio", "concurrent.futures.thread", "urllib.request", "zipfile"),
    *("can.io", "can.notifier", "can.listener", "can.thread_safe_bus"),
    *("sqlite_utils.recipes", "sqlite_utils.plugins", "sqlite_utils.hookspecs"),
    *("sqlite_utils.migrations", "sqlite_utils.create_table_parser", "odolake_dbc.logs.files"),
)
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8


def lean_for_life(drivers: Collection[str] = ()) -> None:
    """Inside `lean_imports`, for a process that records until it ends: it can read no log.

    `drivers` are python-can's. Any but SocketCAN may use any module, so then all are left alone.
    """
    if set(drivers) <= {"socketcan"}:
        modules: dict[str, Any] = sys.modules
        for name in (*_OPTIONAL, *_UNUSED):
            modules.setdefault(name, None if name in _OPTIONAL else _Unused(name))
    # glibc would give each thread a heap of its own, and each would stay as large as it ever was.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 256 * 1024)


def without_plugins() -> None:
    """Imports python-can without its search for other packages' drivers."""
    nothing = SimpleNamespace(
        entry_points=lambda group: [], version=lambda name: "", PackageNotFoundError=LookupError
    )
    modules: dict[str, Any] = sys.modules
    if modules.setdefault("importlib.metadata", nothing) is nothing:
        import can  # noqa: F401

        del modules["importlib.metadata"]


class _Unused(ModuleType):
    """Stands for a module whose names are mentioned and never used; using one raises."""

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return []
        if name.startswith("__"):
            raise AttributeError(name)

        def refuse(*_: object) -> None:
            raise ImportError(f"the agent runs without {self.__name__}.{name}")

        return type(name, (), {"__new__": refuse})
