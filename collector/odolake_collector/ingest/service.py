"""`odolake collect`: the collector on its broker, until it is told to stop."""

import logging
import threading
import time
from collections.abc import Collection

from odolake_collector.home import Home
from odolake_collector.ingest.broker import start_embedded
from odolake_collector.ingest.collector import Collector
from odolake_collector.ingest.link import Link
from odolake_collector.upkeep.background import Background
from odolake_wire.errors import OdolakeError

log = logging.getLogger(__name__)

_SAVE_S = 5
_REFRESH_S = 15  # so a revocation is in force within a minute


def collect(home: Home, shards: Collection[int], upkeep: bool, stop: threading.Event) -> None:
    link = Link(home.broker, home.folder, shards)
    background = Background(home)
    collector = Collector(home, link.publish, background.note_commit)
    collector.start()
    if home.config.broker is None and start_embedded(home.broker.port):
        log.info("no broker is configured, so one runs here, for this machine only")
    link.start(collector.gate.receive)
    refreshed_s = time.monotonic()
    try:
        while not stop.is_set():
            if upkeep:
                background.keep_running()
            stop.wait(_SAVE_S)
            try:
                _save(home, collector)
                if time.monotonic() - refreshed_s >= _REFRESH_S:
                    collector.gate.refresh()
                    refreshed_s = time.monotonic()
            except (OdolakeError, OSError) as error:
                log.error("cannot reach the vault: %s", error)
    finally:
        collector.stop()
        link.stop()
        background.stop()
    _save(home, collector)


def _save(home: Home, collector: Collector) -> None:
    for tenant, status in collector.counts.save(home.vault).items():
        if status.refused:
            reasons = ", ".join(f"{count} {reason}" for reason, count in status.refused.items())
            log.warning("%s: refused %s", tenant or "unknown tenant", reasons)
        if stored := status.totals.get("batches_stored"):
            log.info(
                "%s: %d batches, %d new values", tenant, stored, status.totals.get("values", 0)
            )
