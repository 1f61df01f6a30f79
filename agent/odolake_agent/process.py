"""What the agent arranges for its own process, which an embedding program would not want."""

import ctypes
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType, SimpleNamespace
from typing import Any

# sqlite-utils and python-can import these if they happen to be installed, for features that the
# agent does not use: 150 MB and a second or two.
_UNWANTED = ("pandas", "asammdf")

# Libraries import these for features that recording never reaches: log files, archives, proxies,
# plug-ins. Together they are a tenth of the agent's memory.
_OPTIONAL_LIVE = ("bz2", "lzma", "socks", "wrapt")
_UNUSED_LIVE = (
    *("asyncio", "urllib.request", "zipfile", "odolake_dbc.logs.files"),
    *("can.io", "can.notifier", "can.listener", "can.thread_safe_bus"),
    *("sqlite_utils.recipes", "sqlite_utils.plugins", "sqlite_utils.hookspecs"),
    *("sqlite_utils.migrations", "sqlite_utils.create_table_parser"),
)
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8


class _Unused(ModuleType):
    """Stands for a module whose names are mentioned and never used; using one raises."""

    def __getattr__(self, name: str) -> type:
        if name.startswith("__"):
            raise AttributeError(name)

        def refuse(*_: object) -> None:
            raise ImportError(f"the agent runs without {self.__name__}.{name}")

        return type(name, (), {"__new__": refuse})


def lean_for_life() -> None:
    """Inside `lean_imports`, for a process that records until it ends: it can read no log."""
    modules: dict[str, Any] = sys.modules
    for name in (*_OPTIONAL_LIVE, *_UNUSED_LIVE):
        modules.setdefault(name, None if name in _OPTIONAL_LIVE else _Unused(name))
    import numpy as np

    # np.unique would import all of numpy.ma to ask this, though no masked array can exist.
    vars(np).setdefault("ma", SimpleNamespace(is_masked=lambda _: False))
    # glibc would give each thread a heap of its own, and each would stay as large as it ever was.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 256 * 1024)


@contextmanager
def lean_imports() -> Iterator[None]:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # else numpy starts a thread for each core
    modules: dict[str, Any] = sys.modules
    hidden = [name for name in _UNWANTED if name not in modules]
    modules.update(dict.fromkeys(hidden))
    try:
        yield
    finally:
        for name in hidden:
            del modules[name]


def stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # From another thread, because the interrupted one may hold the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop


def log_to_stderr(level: int) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(levelname)s %(message)s"))
    logging.getLogger().addHandler(logging.NullHandler())  # libraries' failures reach us as errors
    logger = logging.getLogger("odolake_agent")
    logger.addHandler(handler)
    logger.setLevel(level)
