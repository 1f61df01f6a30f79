"""A month's mobile data, and what each priority class may still spend. Time is an argument."""

import calendar
import datetime
import math
from typing import Any

from odolake_agent.spool.entry import Priority
from odolake_wire import agent_config

BULK_SHARE = 0.9  # the rest is kept for what cannot wait


class Budget:
    """Bulk gets its share day by day, so that one long drive cannot use up the month."""

    def __init__(self, settings: agent_config.Budget, note: dict[str, Any] | None) -> None:
        self._settings = settings
        self._month: int = note["month"] if note else 0
        self.spent_bytes: int = note["spent_bytes"] if note else 0
        self._begun = 0.0  # the part of the month's days that have begun; none until time is known

    def note(self) -> dict[str, int]:
        return {"month": self._month, "spent_bytes": self.spent_bytes}

    def follow(self, utc_us: int) -> None:
        today = datetime.datetime.fromtimestamp(utc_us // 1_000_000, datetime.UTC).date()
        shifted = today - datetime.timedelta(self._settings.first_day - 1)
        month = shifted.year * 12 + shifted.month
        self._begun = shifted.day / calendar.monthrange(shifted.year, shifted.month)[1]
        if month > self._month > 0:  # a clock that steps back starts no month
            self.spent_bytes = 0
        self._month = month if abs(month - self._month) > 1 else max(month, self._month)

    def allowance(self, priority: Priority) -> float:
        """In bytes, on a metered link."""
        if priority == Priority.URGENT or self._settings.mb_per_month is None:
            return math.inf
        share = BULK_SHARE * self._begun if priority == Priority.BULK else 1
        return self._settings.mb_per_month * 1e6 * share - self.spent_bytes
