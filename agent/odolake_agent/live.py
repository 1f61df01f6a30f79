"""The agent on a vehicle: sources, recorder and uplink, until it is told to stop."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from odolake_agent.clock import Clock
from odolake_agent.counters import Counters
from odolake_agent.notify import Watchdog
from odolake_agent.recorder import Recorder
from odolake_agent.shutdown import Shutdown
from odolake_agent.sources import Source, Steerable
from odolake_agent.sources.supervisor import Supervisor
from odolake_agent.spool.place import locked, runtime_folder, spool_path
from odolake_agent.spool.spool import Spool
from odolake_agent.uplink.uplink import CONNECTED, Uplink
from odolake_wire.agent_config import AgentConfig
from odolake_wire.profile import Profile

log = logging.getLogger(__name__)

_STEP_S = 0.25
_FAREWELL_S = 3.0


def sources_of(config: AgentConfig) -> list[Source]:
    """Each kind is imported only if it is configured, since a small gateway feels every one."""
    sources: list[Source] = []
    if config.can:
        from odolake_agent.sources.can_bus import CanSource

        sources += map(CanSource, config.can)
    if config.obd:
        from odolake_agent.sources.obd import obd_source

        sources.append(obd_source(config))
    if config.gnss:
        from odolake_agent.sources.gnss import GnssSource

        sources.append(GnssSource(config.gnss, config.obd))
    return sources


def run_live(
    config: AgentConfig,
    folder: Path,
    sources: Sequence[Source],
    stop: threading.Event,
    clock: Clock | None = None,
) -> None:
    """`folder` is the configuration file's. All that the sources read is spooled on return."""
    path, counters, clock = spool_path(config, folder), Counters(), clock or Clock()
    watchdog = Watchdog()
    if not sources:
        log.warning("nothing to read: add [[can]], [obd] or [gnss] to the configuration")

    def state() -> dict[str, Any]:
        return {"link": uplink.state, "sources": supervisor.states()}

    def steer(profile: Profile) -> None:
        for source in sources:
            if isinstance(source, Steerable):
                source.follow(profile)

    max_bytes = round(config.spool.max_mb * 1e6)
    with locked(path), closing(Spool(path, max_bytes, counters, runtime_folder())) as spool:
        recorder = Recorder(config, clock, spool, counters, state, steer)
        supervisor = Supervisor(sources, recorder.capture)
        with Uplink(config, folder, spool, counters, clock, recorder.keeper) as uplink:
            shutdown = Shutdown(config.parked, recorder, uplink.sending)
            try:
                with supervisor:
                    log.info("recording as %s; the spool is %s", config.address, path)
                    while not stop.wait(min(recorder.capture.due_in_us / 1e6, _STEP_S)):
                        recorder.step()
                        shutdown.step()
                        watchdog.feed(supervisor.stuck(watchdog.period_s), uplink.state)
            finally:
                recorder.step(flush=True)
            deadline_s = time.monotonic() + _FAREWELL_S
            while uplink.state == CONNECTED and uplink.sending() and time.monotonic() < deadline_s:
                time.sleep(0.02)
