"""`odolake collect`: the collector on its broker, until it is told to stop."""

import gc
import logging
import threading
import time
from collections.abc import Sequence

from odolake_collector.home import Home
from odolake_collector.ingest.broker import start_embedded
from odolake_collector.ingest.collector import Collector
from odolake_collector.ingest.link import Link
from odolake_collector.ingest.status import Counts
from odolake_collector.upkeep.background import Background
from odolake_wire.errors import OdolakeError

log = logging.getLogger(__name__)

_SAVE_S = 5
_REFRESH_S = 15  # so a revocation is in force within a minute


class Service:
    def __init__(
        self,
        home: Home,
        shards: Sequence[int],
        connections: int,
        stop: threading.Event,
        counts: Counts | None = None,
    ) -> None:
        self._home, self._stop, self.shards = home, stop, shards
        self._background = Background(home)
        self.link = Link(home.broker, home.folder, shards, connections)
        self.collector = Collector(home, self.link.publish, self._background.note_commit, counts)
        self._started = False
        self._has_vault = True

    def unhealthy(self) -> list[str]:
        """Only what a restart would mend: an outage of broker or storage is not that."""
        running = self._started and not self._stop.is_set()
        return ["a worker has ended"] if running and not self.collector.working else []

    def unready(self) -> list[str]:
        problems = {
            "starting": not self._started,
            "stopping": self._stop.is_set(),
            "not subscribed at the broker": self.link.down > 0,
            "cannot reach the vault": not self._has_vault,
        }
        return [*self.unhealthy(), *(problem for problem, holds in problems.items() if holds)]

    def run(self, upkeep: bool) -> None:
        home = self._home
        self.collector.start()
        gc.freeze()  # a large fleet's records stay, and need not be searched for cycles
        if not (home.config.broker or home.authority) and start_embedded(home.broker.port):
            log.info("no broker is configured, so one runs here, for this machine only")
        self._started = True
        self.link.start(self.collector.gate.receive)
        try:
            self._tend(upkeep)
        finally:
            self.collector.stop()
            self.link.stop()
            self._background.stop()
        self._save()

    def _tend(self, upkeep: bool) -> None:
        refreshed_s = time.monotonic()
        while not self._stop.is_set():
            if upkeep:
                self._background.keep_running()
            if self._stop.wait(_SAVE_S):
                return
            self._save()
            if time.monotonic() - refreshed_s >= _REFRESH_S:
                try:
                    self.collector.gate.refresh()
                    self._has_vault, refreshed_s = True, time.monotonic()
                except (OdolakeError, OSError) as error:
                    log.error("cannot reach the vault: %s", error)
                    self._has_vault = False

    def _save(self) -> None:
        for tenant, status in self.collector.counts.save(self._home.vault).items():
            if status.refused:
                reasons = ", ".join(f"{count} {reason}" for reason, count in status.refused.items())
                fields: dict[str, object] = {"tenant": tenant, "refused": status.refused}
                log.warning(
                    "%s: refused %s", tenant or "unknown tenant", reasons, extra={"fields": fields}
                )
            if stored := status.totals.get("batches_stored"):
                values = status.totals.get("values", 0)
                fields = {"tenant": tenant, **status.totals}
                log.info(
                    "%s: %d batches, %d new values",
                    tenant,
                    stored,
                    values,
                    extra={"fields": fields},
                )
