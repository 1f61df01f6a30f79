"""Everything is stamped on the boot clock, which never jumps; this finds its offset to UTC."""

import ctypes
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from odolake_agent.spool.entry import UndatedBoot
from odolake_wire.batch import LATEST_US

PLAUSIBLE_US = 1_735_689_600_000_000  # 2025: no gateway recorded anything before
_HOUR_US = 3_600_000_000
_LONGEST_ROUND_TRIP_US = 20_000_000


class Witness(IntEnum):
    """Who told the time. While a higher one is fresh, a lower one is not heard."""

    EARLIER_RUN = 0  # of this same boot
    GNSS = 1  # arrives late by up to a second, and some receivers are wrong about the year
    COLLECTOR = 2
    NTP = 3


@dataclass(frozen=True)
class Trusted:
    offset_us: int
    witness: Witness
    at_us: int


class SystemTime:
    """The operating system's clocks."""

    def boot_id(self) -> str:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()

    def boot_us(self) -> int:
        return time.clock_gettime_ns(time.CLOCK_BOOTTIME) // 1000

    def wall_offset_us(self) -> int:
        """The wall clock less the boot clock."""
        while True:
            before_us, wall_us, after_us = self.boot_us(), time.time_ns() // 1000, self.boot_us()
            if after_us - before_us < 200:  # else the thread was interrupted in between
                return wall_us - (before_us + after_us) // 2

    def synchronized(self) -> bool:
        """Whether an NTP client has told the kernel that the wall clock is right."""
        timex = (ctypes.c_long * 64)()  # `modes` is zero, so the call only reads
        state, max_error_us = ctypes.CDLL(None).adjtimex(timex), timex[3]
        return bool(0 <= state < 5 and max_error_us < 16_000_000)  # 5 is TIME_ERROR


class Clock:
    def __init__(self, system: SystemTime | None = None) -> None:
        self.system = system or SystemTime()
        self.boot = self.system.boot_id()
        self.trusted: Trusted | None = None
        self._lock = threading.Lock()

    def now_us(self) -> int:
        return self.system.boot_us()

    def offer(self, witness: Witness, offset_us: int, within_us: int) -> bool:
        """An offset that agrees with the one in use leaves it alone, so times do not jitter."""
        now_us = self.now_us()
        if not PLAUSIBLE_US <= now_us + offset_us < LATEST_US:
            return False
        with self._lock:
            old = self.trusted
            if old and witness < old.witness and now_us - old.at_us < 2 * _HOUR_US:
                return True
            if old and abs(offset_us - old.offset_us) <= within_us:
                offset_us = old.offset_us
            self.trusted = Trusted(offset_us, witness, now_us)
        return True

    def offer_reply(self, utc_us: int, asked_us: int) -> bool:
        """The collector read its clock between our asking and now."""
        trip_us = self.now_us() - asked_us
        if trip_us > _LONGEST_ROUND_TRIP_US:  # a broker could hold it back to skew the time
            return False
        offset_us = utc_us - asked_us - trip_us // 2
        return self.offer(Witness.COLLECTOR, offset_us, trip_us // 2 + 50_000)

    def check_ntp(self) -> None:
        offset_us = self.system.wall_offset_us()
        # Read twice, lest the step that synchronizes the clock fall between the two questions.
        if self.system.synchronized() and abs(self.system.wall_offset_us() - offset_us) < 1000:
            self.offer(Witness.NTP, offset_us, 20_000)

    def wants_time(self, sending: bool) -> bool:
        """Once trusted, the collector is asked hourly, and only when the link is in use anyway."""
        trusted = self.trusted
        if trusted is None:
            return True
        stale = trusted.witness < Witness.COLLECTOR or self.now_us() - trusted.at_us > _HOUR_US
        return sending and stale


def estimates(boots: Sequence[UndatedBoot], next_boot_us: int) -> Iterator[tuple[str, int]]:
    """Offsets for boots that never learned the time, given oldest first.

    Each one's own guess stands if it is plausible and ends before the next boot began. Otherwise
    it is put as late as it can have been.
    """
    for boot in reversed(boots):
        latest_us = next_boot_us - boot.end_us
        plausible = boot.guess_us + boot.end_us >= PLAUSIBLE_US
        next_boot_us = min(boot.guess_us, latest_us) if plausible else latest_us
        yield boot.boot, next_boot_us
