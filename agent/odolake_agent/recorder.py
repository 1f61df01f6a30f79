"""Closes batches on time and spools them, with the agent's health among their samples."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from odolake_agent.capture import Capture
from odolake_agent.clock import Clock
from odolake_agent.counters import Counters
from odolake_agent.dating import Dater
from odolake_agent.spool.spool import Spool
from odolake_agent.vehicle import Vehicle
from odolake_wire.agent_config import AgentConfig
from odolake_wire.batch import BATCH_SPAN_US
from odolake_wire.names import AGENT_SOURCE, HEALTH
from odolake_wire.samples import Name, Sample, Samples

HEALTH_US = 60_000_000
_NTP_US = 5_000_000
# Losses go out with the next batch, since counts that wait in memory die with the process.
_LOSSES = ("_evicted", "_damaged", "_overflowed", "_dropped")


class Recorder:
    def __init__(
        self,
        config: AgentConfig,
        clock: Clock,
        spool: Spool,
        counters: Counters,
        state: Callable[[], dict[str, Any]] = dict,
    ) -> None:
        self.capture = Capture(config, clock, counters)
        self._clock, self._spool, self._counters, self._state = clock, spool, counters, state
        self._dater = Dater(clock, spool)
        self._vehicle = Vehicle(spool, reads_vin=bool(config.obd and config.obd.mode == "poll"))
        self._heartbeat_us = round(config.parked.heartbeat_minutes * 60e6)
        self._totals: Counter[str] = Counter(spool.note("totals") or {})
        self._stepped_us = self._ntp_us = self._noted_us = clock.now_us()
        self._reported_us: int | None = None
        self._started_us = clock.now_us()
        counters.add("starts")

    def step(self, flush: bool = False) -> None:
        """Call it several times a second. With `flush`, all that is open is spooled now."""
        now_us, capture = self._clock.now_us(), self.capture
        if now_us >= self._ntp_us:
            self._clock.check_ntp()
            self._ntp_us = now_us + _NTP_US
        self._dater.catch_up()
        vin = capture.vin
        if vin is None and self._vehicle.confirmed:  # what is open is still that vehicle's
            self._close_batch(now_us, health_due=False)
        self._vehicle.follow(vin, 0 if capture.asleep else now_us - self._stepped_us)
        self._stepped_us = now_us
        health_due = flush or self._health_due(now_us)
        if health_due or capture.due_in_us <= 0:
            self._close_batch(now_us, health_due)
        elif now_us - self._noted_us > 1_000_000 and self._news():
            self._spool.add([], self._notes())
            self._noted_us = now_us

    def _health_due(self, now_us: int) -> bool:
        if self._reported_us is None:  # so that a new gateway shows up before any source does
            return now_us - self._started_us >= BATCH_SPAN_US
        every_us = self._heartbeat_us if self.capture.parked else HEALTH_US
        return now_us - self._reported_us >= every_us

    def _close_batch(self, now_us: int, health_due: bool) -> None:
        batch = self.capture.take()
        of_gateway, counts = not len(batch), {}
        if health_due:
            self._counters.add("heartbeats")
            self._reported_us = now_us
        if health_due or any(name.endswith(_LOSSES) for name in self._counters.peek()):
            counts = self._counters.take()
            health = Samples.of(
                Sample(now_us, Name(AGENT_SOURCE, HEALTH, name), count)
                for name, count in sorted(counts.items())
            )
            batch = replace(batch, samples=Samples.concat([batch.samples, health]))
        entries = [self._dater.dated(each) for each in self._vehicle.entries(batch, of_gateway)]
        if counts:  # they are its last rows, and not the vehicle's
            last = entries.pop()
            entries.append(replace(last, counts=counts, rows=max(last.rows - len(counts), 0)))
        self._totals += Counter(counts)
        self._spool.add(entries, self._notes())

    def _notes(self) -> dict[str, Any]:
        totals = self._totals + Counter(self._counters.peek())
        return {"clock": self._dater.note(), "totals": dict(totals), "state": self._full_state()}

    def _full_state(self) -> dict[str, Any]:
        return {**self._state(), "parked": self.capture.parked}

    def _news(self) -> bool:
        """For `odolake-agent status`, and so that a restart in this boot knows the time."""
        noted = self._spool.note("clock") or {}
        trusted = self._clock.trusted
        changed = trusted is not None and noted.get("offset_us") != trusted.offset_us
        return changed or self._spool.note("state") != self._full_state()
