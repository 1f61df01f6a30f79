"""The sources' sink: the open batch, and what they have found out about the vehicle."""

import threading
from collections.abc import Callable

from odolake_agent.clock import PLAUSIBLE_US, Clock, Witness
from odolake_agent.counters import Counters
from odolake_agent.withhold import Withholder
from odolake_wire.agent_config import AgentConfig
from odolake_wire.batch import BATCH_SPAN_US, Batch
from odolake_wire.frames import Frames
from odolake_wire.names import GNSS_SOURCE
from odolake_wire.samples import Samples

MAX_OPEN_ROWS = 400_000  # 20 s of two saturated buses, should the card stall that long
QUIET_US = 300_000_000  # with no frame and no motion for this long, a vehicle is parked
_CLOSING_ROWS = 12_000  # a larger batch packs hardly smaller, and takes megabytes more to pack
_STIRRING_US = 30_000_000
_GNSS_AHEAD_US = 8 * 365 * 86_400_000_000  # further ahead of the wall clock is a receiver's fault


class Capture:
    def __init__(
        self,
        config: AgentConfig,
        clock: Clock,
        counters: Counters,
        save_counts: Callable[[], None] = lambda: None,
    ) -> None:
        """`save_counts` is called as rows come in, so that a kill cannot lose them uncounted."""
        self._clock, self._counters, self._save_counts = clock, counters, save_counts
        self._withholder = Withholder(config)
        self._lock = threading.Lock()
        self._frames: list[Frames] = []
        self._samples: list[Samples] = []
        self._rows = 0
        self._opened_us = 0
        self._activity_us: int | None = None
        self._motion_us: int | None = None
        self._awake_us = clock.now_us()
        self._switched_off = False
        self.vin: str | None = None  # as read from the vehicle that is connected now

    def now_us(self) -> int:
        return self._clock.now_us()

    def add_frames(self, frames: Frames) -> None:
        with self._lock:
            kept = self._withholder.frames(frames)
            if self._admit("frames", len(frames), kept):
                self._frames.append(kept)
                if not self._switched_off:  # else they answer the poller's probe
                    self._awake_us = self.now_us()
        self._save_counts()

    def add_samples(self, samples: Samples) -> None:
        fixes = all(name.source == GNSS_SOURCE for name in samples.names)
        if fixes and self.asleep:
            self.count("samples_seen", len(samples))
            self.count("samples_parked", len(samples))
            return
        with self._lock:
            kept = self._withholder.samples(samples)
            if self._admit("samples", len(samples), kept):
                self._samples.append(kept)
        self._save_counts()

    def count(self, counter: str, amount: int = 1) -> None:
        self._counters.add(counter, amount)

    def set_vin(self, vin: str) -> None:
        self.vin = vin

    def forget_vin(self) -> None:
        """What answers next may be another vehicle."""
        self.vin = None

    def offer_time(self, utc_us: int, boot_us: int) -> None:
        wall_us = boot_us + self._clock.system.wall_offset_us()
        if utc_us < max(wall_us, PLAUSIBLE_US) + _GNSS_AHEAD_US:
            self._clock.offer(Witness.GNSS, utc_us - boot_us, 1_000_000)

    def note_activity(self) -> None:
        self._activity_us = self._awake_us = self.now_us()

    def last_activity_us(self) -> int | None:
        return self._activity_us

    def note_motion(self) -> None:
        self._motion_us = self._awake_us = self.now_us()

    def last_motion_us(self) -> int | None:
        return self._motion_us

    def set_parked(self, parked: bool) -> None:
        if self._switched_off and not parked:
            self.forget_vin()  # each drive starts by reading it
        self._switched_off = parked
        if not parked:
            self._awake_us = self.now_us()

    @property
    def idle_us(self) -> int:
        return self.now_us() - self._awake_us

    @property
    def parked(self) -> bool:
        return self._switched_off or self.idle_us > QUIET_US

    @property
    def asleep(self) -> bool:
        """Parked, and neither moving nor talking, as it would be if towed or charging."""
        return self.parked and self.idle_us > _STIRRING_US

    @property
    def due_in_us(self) -> int:
        """How long the open batch may yet stay open."""
        with self._lock:
            if self._rows >= _CLOSING_ROWS:
                return 0
            return BATCH_SPAN_US - (self.now_us() - self._opened_us if self._rows else 0)

    def take(self) -> Batch:
        with self._lock:
            frames, samples = self._frames, self._samples
            self._frames, self._samples, self._rows = [], [], 0
        return Batch(Frames.concat(frames), Samples.concat(samples))

    def _admit(self, kind: str, seen: int, kept: Frames | Samples) -> bool:
        self.count(f"{kind}_seen", seen)
        self.count(f"{kind}_withheld", seen - len(kept))
        if not len(kept):
            return False
        if self._rows >= MAX_OPEN_ROWS:
            self.count(f"{kind}_overflowed", len(kept))
            return False
        if not self._rows:
            self._opened_us = min(self.now_us(), int(kept.time_us[0]))
        self._rows += len(kept)
        return True
