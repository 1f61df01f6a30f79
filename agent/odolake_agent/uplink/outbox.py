"""What the live agent sends next: the most urgent class first, as far as the budget goes."""

from odolake_agent.clock import Clock
from odolake_agent.spool.entry import Key, Priority
from odolake_agent.spool.spool import Spool
from odolake_agent.uplink.budget import Budget
from odolake_wire import agent_config

# A minute of batches, which holds the last position and the last read of the trouble codes.
NEWEST_BATCHES = 13
_SAVE_BYTES = 100_000  # what a power cut can make the budget forget


class Outbox:
    def __init__(self, settings: agent_config.Budget, spool: Spool, clock: Clock) -> None:
        self._spool, self._clock = spool, clock
        self._budget = Budget(settings, spool.note("budget"))
        self._unsaved = 0
        self.unmetered = False

    def next(self, limit: int) -> list[tuple[Key, int]]:
        """Within a class the newest few go first, and then the backlog from its start."""
        if trusted := self._clock.trusted:
            self._budget.follow(self._clock.now_us() + trusted.offset_us)
        chosen: dict[Key, int] = {}
        for priority in Priority:
            room = float("inf") if self.unmetered else self._budget.allowance(priority)
            if room <= sum(chosen.values()) or len(chosen) >= limit:
                break
            room -= sum(chosen.values())
            rows = self._spool.ready(NEWEST_BATCHES, priority, newest=True)
            if len(rows) == NEWEST_BATCHES:
                rows += self._spool.ready(limit, priority)
            for key, size in dict(rows).items():
                if room > 0:
                    chosen[key] = size
                    room -= size
        return list(chosen.items())[:limit]

    def spend(self, size: int) -> None:
        if not self.unmetered:
            self._budget.spent_bytes += size
            self._unsaved += size
        if self._unsaved >= _SAVE_BYTES:
            self.save()

    def save(self) -> None:
        if self._unsaved:
            self._spool.add([], {"budget": self._budget.note()})
            self._unsaved = 0
