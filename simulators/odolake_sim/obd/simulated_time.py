"""The agent's real OBD-II client against a simulated adapter, with no waiting."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from odolake_agent.obd.clock import StoppedError
from odolake_agent.obd.elm_console import Console
from odolake_agent.obd.elm_link import ElmLink
from odolake_agent.sources.obd import ObdSource
from odolake_sim.obd.elm import BANNER, Elm327
from odolake_wire.frames import Frames
from odolake_wire.obd_config import Obd
from odolake_wire.samples import Samples


@dataclass
class SimulatedClock:
    """`time_s` is the simulation's own time, which is 0 at `start_us`."""

    start_us: int = 0
    end_s: float = math.inf
    time_s: float = 0.0

    def now_us(self) -> int:
        return self.start_us + round(self.time_s * 1e6)

    def pause(self, seconds: float) -> None:
        if seconds > 0:
            self.time_s += max(seconds, 1e-6)
        if self.time_s >= self.end_s:
            raise StoppedError


@dataclass(frozen=True)
class SimulatedPort:
    elm: Elm327
    clock: SimulatedClock

    def write(self, data: bytes) -> None:
        self.elm.write(data, self.clock.time_s)

    def read(self, timeout_s: float) -> bytes:
        elm, clock = self.elm, self.clock
        until_s = clock.time_s + (max(timeout_s, 1e-6) if timeout_s else 0)
        while not (data := elm.read(clock.time_s)) and clock.time_s < until_s:
            clock.time_s = min(elm.next_event_s(), until_s)
        return data

    def close(self) -> None:
        """There is nothing to release."""


@dataclass
class Recording:
    """A sink that keeps all that it is given."""

    now_us: Callable[[], int]
    last_activity_us: Callable[[], int | None] = lambda: None
    last_motion_us: Callable[[], int | None] = lambda: None
    parts: list[Frames] = field(default_factory=list)
    samples: list[Samples] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    vins: list[tuple[int, str]] = field(default_factory=list)  # each with the time of the call
    parked: list[tuple[int, bool]] = field(default_factory=list)

    @property
    def frames(self) -> Frames:
        return Frames.concat(self.parts)

    def add_frames(self, frames: Frames) -> None:
        self.parts.append(frames)

    def add_samples(self, samples: Samples) -> None:
        self.samples.append(samples)

    def count(self, counter: str, amount: int = 1) -> None:
        self.counts[counter] += amount

    def set_vin(self, vin: str) -> None:
        self.vins.append((self.now_us(), vin))

    def set_parked(self, parked: bool) -> None:
        self.parked.append((self.now_us(), parked))

    def offer_time(self, utc_us: int, boot_us: int) -> None:
        """A recording has the times of its clock."""

    def note_activity(self) -> None:
        """Only `last_activity_us` says what other sources have seen."""

    def note_motion(self) -> None:
        """Only `last_motion_us` says what other sources have seen."""


def simulated_link(elm: Elm327, clock: SimulatedClock, protocol: int | None = None) -> ElmLink:
    console = Console(SimulatedPort(elm, clock), clock)
    return ElmLink(console, BANNER, protocol, sure=protocol is not None)


def record(
    elm: Elm327, duration_s: float, settings: Obd | None = None, start_us: int = 0
) -> Recording:
    """What the agent makes of the first `duration_s` of a vehicle, dated from `start_us`."""
    settings = settings or Obd()
    clock = SimulatedClock(start_us, duration_s)
    recording = Recording(clock.now_us)
    ObdSource(settings).read(simulated_link(elm, clock, settings.protocol), recording, clock)
    return recording
