"""Keeps out of a recording agent's memory what its libraries load and it never uses."""

import ctypes
import inspect
import sys
from importlib import machinery
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any

# Libraries do without the first, and only name the second, for features that recording never
# reaches: log files, archives, proxies, plug-ins, help texts and linear algebra.
_OPTIONAL = ("bz2", "lzma", "socks", "wrapt")
_UNUSED = (
    *("asyncio", "concurrent.futures.thread", "urllib.request", "zipfile"),
    *("can.io", "can.notifier", "can.listener", "can.thread_safe_bus"),
    *("sqlite_utils.recipes", "sqlite_utils.plugins", "sqlite_utils.hookspecs"),
    *("sqlite_utils.migrations", "sqlite_utils.create_table_parser", "odolake_dbc.logs.files"),
    *("numpy._core._add_newdocs", "numpy._core._add_newdocs_scalars", "numpy.linalg"),
    *("numpy.lib._npyio_impl", "numpy.lib._polynomial_impl", "numpy.lib._format_impl"),
)
_WORDY = ("numpy.", "sqlite_utils.", "paho.", "can.")
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
# Before Python 3.14 a function's first constant is its docstring or None; since, a flag says.
_DOCUMENTED = getattr(inspect, "CO_HAS_DOCSTRING", inspect.CO_NEWLOCALS)


def lean_for_life() -> None:
    """Inside `lean_imports`, for a process that records until it ends: it can read no log."""
    modules: dict[str, Any] = sys.modules
    for name in (*_OPTIONAL, *_UNUSED):
        modules.setdefault(name, None if name in _OPTIONAL else _Unused(name))
    hook = machinery.FileFinder.path_hook(
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (_WithoutDocstrings, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )
    sys.path_hooks.insert(0, hook)
    sys.path_importer_cache.clear()
    # glibc would give each thread a heap of its own, and each would stay as large as it ever was.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 256 * 1024)
    import numpy as np

    # np.unique would import all of numpy.ma to ask this, though no masked array can exist.
    vars(np).setdefault("ma", SimpleNamespace(is_masked=lambda _: False))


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


class _WithoutDocstrings(machinery.SourceFileLoader):
    """As `python -OO`, which would compile everything anew at each start on a read-only disk."""

    def get_code(self, fullname: str) -> CodeType | None:
        code = super().get_code(fullname)
        return _undocumented(code) if code and fullname.startswith(_WORDY) else code


def _undocumented(code: CodeType) -> CodeType:
    constants = [_undocumented(c) if isinstance(c, CodeType) else c for c in code.co_consts]
    function = code.co_flags & _DOCUMENTED and code.co_name.isidentifier()
    if function and constants and isinstance(constants[0], str) and len(constants[0]) > 100:
        constants[0] = ""
    return code.replace(co_consts=tuple(constants))
