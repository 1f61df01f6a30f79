"""Closes batches on time and spools them, with the agent's health among their samples."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from odolake_agent.capture import Capture
from odolake_agent.clock import Clock
from odolake_agent.counters import Counters
from odolake_agent.dating import Dater
from odolake_agent.profile.keeper import Keeper
from odolake_agent.spool.entry import Priority
from odolake_agent.spool.spool import Spool
from odolake_agent.vehicle import Vehicle
from odolake_wire.agent_config import AgentConfig
from odolake_wire.batch import BATCH_SPAN_US
from odolake_wire.names import AGENT_SOURCE, HEALTH
from odolake_wire.profile import Profile
from odolake_wire.samples import Name, Sample, Samples

HEALTH_US = 60_000_000
_NTP_US = 5_000_000
# Losses go out with the next batch, and do not wait for the minute.
_LOSSES = ("_evicted", "_damaged", "_overflowed", "_dropped", "_unsaved", "unclean_stops")


class Recorder:
    def __init__(
        self,
        config: AgentConfig,
        clock: Clock,
        spool: Spool,
        counters: Counters,
        state: Callable[[], dict[str, Any]] = dict,
        on_profile: Callable[[Profile], None] = lambda _: None,
    ) -> None:
        self.capture = Capture(config, clock, counters, spool.tally.save)
        self._clock, self._spool, self._counters, self._state = clock, spool, counters, state
        self._dater = Dater(clock, spool)
        self._vehicle = Vehicle(spool, reads_vin=bool(config.obd and config.obd.mode == "poll"))
        self._heartbeat_us = round(config.parked.heartbeat_minutes * 60e6)
        self.keeper = Keeper(spool, counters, on_profile, config.positions)
        self._vin: str | None = None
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
        if self._vin is not None and vin != self._vin:
            self.keeper.change_vehicle()
        self._vin = vin
        self._vehicle.follow(vin, 0 if capture.asleep else now_us - self._stepped_us)
        self._stepped_us = now_us
        offered = self.keeper.offered
        if offered:  # what is open was read under the old profile
            self._close_batch(now_us, health_due=False)
            self.keeper.adopt()
        # A heartbeat carries the news of a profile, even from a parked vehicle.
        health_due = flush or offered or self._health_due(now_us)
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
        taken = self.capture.take()
        of_gateway, selection = not len(taken), self.keeper.select(taken, now_us)
        del taken  # packing is the agent's peak of memory
        for name, count in selection.counts.items():
            self._counters.add(name, count)
        (_, urgent), *others = selection.batches
        counts = self._take_counts(now_us, health_due)
        health = Samples.of(
            Sample(now_us, Name(AGENT_SOURCE, HEALTH, name), count)
            for name, count in sorted(counts.items())
        )
        urgent = replace(urgent, samples=Samples.concat([urgent.samples, health]))
        entries = list(self._vehicle.entries(Priority.URGENT, urgent, of_gateway))
        if counts:  # they are its last rows, and not the vehicle's
            last = entries.pop()
            entries.append(replace(last, counts=counts, rows=max(last.rows - len(counts), 0)))
        for priority, batch in others:
            entries += self._vehicle.entries(priority, batch, of_gateway=False)
        self._spool.add(list(map(self._dater.dated, entries)), self._notes())

    def _take_counts(self, now_us: int, health_due: bool) -> dict[str, int]:
        if health_due:
            self._counters.add("heartbeats")
            self._reported_us = now_us
        lost = any(name.endswith(_LOSSES) for name in self._counters.peek())
        return self._counters.take() if health_due or lost else {}

    def _notes(self) -> dict[str, Any]:
        return {"clock": self._dater.note(), "state": self._full_state(), **self.keeper.notes}

    def _full_state(self) -> dict[str, Any]:
        report = self.keeper.report
        profile = {"profile": report.profile, "profile_error": report.profile_error}
        return {**self._state(), "parked": self.capture.parked, **profile}

    def _news(self) -> bool:
        """For `odolake-agent status`, and so that a restart in this boot knows the time."""
        noted = self._spool.note("clock") or {}
        trusted = self._clock.trusted
        changed = trusted is not None and noted.get("offset_us") != trusted.offset_us
        return changed or self._spool.note("state") != self._full_state()
