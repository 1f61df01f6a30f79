"""Runs each source in its thread, and again after a pause whenever it ends."""

import logging
import threading
import time
from collections.abc import Sequence

from odolake_agent.backoff import pause_s
from odolake_agent.capture import Capture
from odolake_agent.notify import Pulse
from odolake_agent.sources import Source
from odolake_wire.errors import OdolakeError
from odolake_wire.names import OBD_BUS

log = logging.getLogger(__name__)

FIRST_PAUSE_S = 0.2
LONGEST_PAUSE_S = 5.0  # what a source misses after it is plugged in again
_STEADY_S = 30.0
_HANDOVER_S = 5.0


class Supervisor:
    def __init__(self, sources: Sequence[Source], capture: Capture) -> None:
        self._capture = capture
        self._stop = Pulse()
        self._names = [source.name for source in sources]
        self._failed: dict[str, tuple[str, float]] = {}  # why, and when
        self._threads = [
            threading.Thread(target=self._keep, args=(source,), name=source.name, daemon=True)
            for source in sources
        ]

    def __enter__(self) -> None:
        for thread in self._threads:
            thread.start()

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        deadline_s = time.monotonic() + _HANDOVER_S
        for thread in self._threads:
            thread.join(max(deadline_s - time.monotonic(), 0))

    def states(self) -> dict[str, str]:
        return {name: self._recent_failure(name) or "running" for name in self._names}

    def stuck(self, for_s: float) -> list[str]:
        return [thread.name for thread in self._threads if self._stop.stuck(thread, for_s)]

    def _recent_failure(self, name: str) -> str | None:
        why, when_s = self._failed.get(name, (None, 0.0))
        return why if time.monotonic() - when_s < _STEADY_S else None

    def _keep(self, source: Source) -> None:
        failures, logged = 0, None
        while not self._stop.is_set():
            started_s = time.monotonic()
            try:
                source.run(self._capture, self._stop)
            except Exception as error:  # a driver may raise anything, and the others carry on
                why = str(error) or type(error).__name__
                if time.monotonic() - started_s > _STEADY_S and not self._recent_failure(
                    source.name
                ):
                    failures = 0
                if why != logged or not self._recent_failure(source.name):
                    foreseen = isinstance(error, OSError | OdolakeError)
                    log.warning("%s: %s; trying again", source.name, why, exc_info=not foreseen)
                self._failed[source.name], logged = (why, time.monotonic()), why
                self._capture.count("source_errors")
                if source.name == OBD_BUS:
                    self._capture.forget_vin()
            self._stop.wait(pause_s(failures, FIRST_PAUSE_S, LONGEST_PAUSE_S))
            failures += 1
