"""OBD-II as a source: replies go to the sink as raw frames, and the VIN apart from them."""

import logging
import threading
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path

from msgspec.structs import replace

from odolake_agent.obd.clock import Clock, RealClock, StoppedError
from odolake_agent.obd.elm_link import ElmLink
from odolake_agent.obd.exchange import Link
from odolake_agent.obd.monitor import Monitor
from odolake_agent.obd.poller import Poller
from odolake_agent.obd.ports import is_can, open_link, serial_ports
from odolake_agent.sources import Sink, Source
from odolake_wire.agent_config import AgentConfig, CanBus
from odolake_wire.errors import OdolakeError
from odolake_wire.names import OBD_BUS
from odolake_wire.obd_config import Obd
from odolake_wire.profile import Profile

log = logging.getLogger(__name__)


class ObdSource:
    name = "obd"

    def __init__(
        self,
        settings: Obd,
        captured: Iterable[CanBus] = (),
        candidates: Callable[[], Iterable[str]] = serial_ports,
    ) -> None:
        """`captured` are the buses that other sources record raw."""
        interfaces = {each.channel: each.interface for each in captured}
        bus: str | None = settings.port if is_can(settings) else OBD_BUS
        if settings.port in interfaces:  # its capture has the replies, and they must not double
            settings = replace(settings, interface=settings.interface or interfaces[settings.port])
            bus = None
        if settings.mode == "monitor" and is_can(settings):
            raise OdolakeError(
                f'[obd] `mode = "monitor"` is for an ELM327; list {settings.port} under [[can]]'
            )
        self._settings, self._candidates = settings, candidates
        self._bus = bus
        self._poller: Poller | None = None
        self._protocol: int | None = None
        self._chosen = settings

    def follow(self, profile: Profile) -> None:
        """Only the PIDs of service 01 and their rates are a profile's to choose."""
        own, choice = self._settings, profile.obd
        self._chosen = replace(own, pids=choice.pids, every_s=choice.every_s) if choice else own

    def run(self, sink: Sink, stop: threading.Event) -> None:
        clock = RealClock(sink.now_us, stop)
        with suppress(StoppedError):
            self.read(
                open_link(self._settings, clock, self._protocol, self._candidates), sink, clock
            )

    def read(self, link: Link, sink: Sink, clock: Clock) -> None:
        """Uses `link` until the clock stops, and closes it."""
        with closing(link), suppress(StoppedError):
            if self._settings.mode == "monitor" and isinstance(link, ElmLink):
                Monitor(link, self._settings, sink).run()
                sink.count("obd_monitor_unsupported")
                log.warning("OBD-II: %s cannot monitor the bus; polling instead", link.adapter)
            self._poller = self._poller or Poller(lambda: self._chosen, sink, self._bus)
            try:
                self._poller.run(link, clock)
            finally:
                self._protocol = link.protocol


def free_ports(config: AgentConfig) -> list[str]:
    others = [bus.channel for bus in config.can] + ([config.gnss.port] if config.gnss else [])
    taken = {Path(port).resolve() for port in others}
    return [port for port in serial_ports() if Path(port).resolve() not in taken]


def obd_source(config: AgentConfig) -> Source:
    return ObdSource(config.obd or Obd(), config.can, lambda: free_ports(config))
