"""Gives each spooled batch its offset to UTC, once and for all."""

from dataclasses import replace
from typing import Any

from odolake_agent.clock import Clock, Witness, estimates
from odolake_agent.spool.entry import Entry
from odolake_agent.spool.spool import Spool


class Dater:
    def __init__(self, clock: Clock, spool: Spool) -> None:
        self._clock, self._spool = clock, spool
        self._undated = True
        self._began_after_us = 0  # the last UTC that an earlier boot saw
        if saved := spool.note("clock"):
            same_boot = saved["boot"] == clock.boot
            self._began_after_us = saved["began_after_us" if same_boot else "utc_us"]
            if same_boot and saved["offset_us"] is not None:
                clock.offer(Witness.EARLIER_RUN, saved["offset_us"], 0)

    def dated(self, entry: Entry) -> Entry:
        if trusted := self._clock.trusted:
            return replace(entry, offset_us=trusted.offset_us)
        self._undated = True
        return replace(entry, offset_us=self._guess_us(), undated_boot=self._clock.boot)

    def catch_up(self) -> None:
        """The first trusted time dates all of this boot, and bounds the boots that had none."""
        trusted = self._clock.trusted
        if not (trusted and self._undated):
            return
        self._spool.date(self._clock.boot, trusted.offset_us, estimated=False)
        earlier = [boot for boot in self._spool.undated() if boot.boot != self._clock.boot]
        for boot, offset_us in estimates(earlier, trusted.offset_us):
            self._spool.date(boot, offset_us, estimated=True)
        self._undated = bool(self._spool.undated())

    def note(self) -> dict[str, Any]:
        trusted = self._clock.trusted
        return {
            "boot": self._clock.boot,
            "offset_us": trusted and trusted.offset_us,
            "witness": trusted and trusted.witness.name.lower().replace("_", " "),
            "utc_us": self._clock.now_us() + (trusted.offset_us if trusted else self._guess_us()),
            "began_after_us": self._began_after_us,
        }

    def _guess_us(self) -> int:
        return max(self._clock.system.wall_offset_us(), self._began_after_us)
