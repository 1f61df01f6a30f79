"""The upkeep process of `odolake collect`. It reads the names of changed tenants from stdin."""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from odolake_collector.home import Home
from odolake_collector.logs import start_logging
from odolake_wire.errors import OdolakeError

log = logging.getLogger("odolake_collector.upkeep")

_REST_S = 3
_VISIT_ALL_S = 60  # for other collectors' commits, imports, and trips that end in silence
_TIDY_S = 600


def work(home: Home, changed: set[str]) -> None:
    from odolake_collector.aggregate.run import aggregate
    from odolake_collector.upkeep.tidy import tidy

    def visit(step: Callable[[Home, str], object], tenants: Callable[[], list[str]]) -> None:
        names: list[str] = []
        _logged("reading the vault", lambda: names.extend(tenants()))
        for name in names:
            _logged(f"{name}: {step.__name__}", lambda name=name: step(home, name))  # type: ignore[misc]

    def everyone() -> list[str]:
        return [tenant.name for tenant in home.vault.tenants()]

    visit_at_s, tidy_at_s = 0.0, time.monotonic() + _VISIT_ALL_S
    while True:
        if time.monotonic() >= visit_at_s:
            visit(aggregate, everyone)
            visit_at_s = time.monotonic() + _VISIT_ALL_S
        visit(aggregate, lambda: [changed.pop() for _ in range(len(changed))])
        if time.monotonic() >= tidy_at_s:
            visit(tidy, everyone)
            tidy_at_s = time.monotonic() + _TIDY_S
        time.sleep(_REST_S)


def _logged(what: str, step: Callable[[], object]) -> None:
    try:
        step()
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
