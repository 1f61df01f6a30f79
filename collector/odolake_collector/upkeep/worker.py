"""The upkeep process of `odolake collect`. It reads the names of changed tenants from stdin."""

import contextlib
import ctypes
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from odolake_collector.aggregate.run import aggregate
from odolake_collector.home import Home
from odolake_collector.logs import start_logging
from odolake_collector.upkeep.tidy import catch_up, tidy
from odolake_wire.errors import OdolakeError

log = logging.getLogger("odolake_collector.upkeep")

_REST_S = 3
_VISIT_ALL_S = 60  # for other collectors' commits, for imports, and for unfinished erasures
_TIDY_S = 600


def work(home: Home, changed: set[str]) -> None:
    warned: dict[str, list[str]] = {}

    def aggregation(home: Home, tenant: str) -> None:
        warnings = aggregate(home, tenant).warnings
        for warning in warnings if warnings != warned.get(tenant) else ():
            log.warning("%s: %s", tenant, warning)
        warned[tenant] = warnings

    def visit(tenants: Iterable[str], *steps: Callable[[Home, str], object]) -> None:
        for tenant in tenants:
            for step in steps:
                with _logged(f"{tenant}: {step.__name__}"):
                    step(home, tenant)
                _release_memory()

    visit_at_s, tidy_at_s = 0.0, time.monotonic() + _VISIT_ALL_S
    while True:
        if time.monotonic() >= visit_at_s:
            with _logged("reading the vault"):
                everyone = home.vault.tenant_names()
                visit(everyone, aggregation, catch_up)
                if time.monotonic() >= tidy_at_s:
                    visit(everyone, tidy)
                    tidy_at_s = time.monotonic() + _TIDY_S
            visit_at_s = time.monotonic() + _VISIT_ALL_S
        visit([changed.pop() for _ in range(len(changed))], aggregation)
        time.sleep(_REST_S)


def _release_memory() -> None:
    """Or each step's peak adds to the last: they run on different threads, with different heaps."""
    pa.default_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


@contextlib.contextmanager
def _logged(what: str) -> Iterator[None]:
    try:
        yield
    except (OdolakeError, OSError) as error:
        log.error("%s failed: %s", what, error)
    except Exception:
        log.exception("%s failed", what)


def _listen(changed: set[str]) -> None:
    for line in sys.stdin:
        changed.add(line.strip())
    os._exit(0)  # the collector is gone, however it ended


if __name__ == "__main__":
    os.nice(10)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    start_logging()
    hints: set[str] = set()
    threading.Thread(target=_listen, args=(hints,), daemon=True).start()
    work(Home.open(Path(sys.argv[1])), hints)
