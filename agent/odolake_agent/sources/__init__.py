"""Where the agent's data comes from. Each source runs in a thread of its own."""

import threading
from typing import Protocol, runtime_checkable

from odolake_wire.frames import Frames
from odolake_wire.profile import Profile
from odolake_wire.samples import Samples


class Sink(Protocol):
    """What a source sees of the agent. Safe from any thread; all times are on the boot clock."""

    def now_us(self) -> int: ...

    def add_frames(self, frames: Frames) -> None: ...

    def add_samples(self, samples: Samples) -> None: ...

    def count(self, counter: str, amount: int = 1) -> None:
        """Adds to a health counter, such as `obd_refused`."""

    def set_vin(self, vin: str) -> None: ...

    def offer_time(self, utc_us: int, boot_us: int) -> None:
        """A GNSS receiver with a valid fix said that `boot_us` was `utc_us`."""

    def note_activity(self) -> None:
        """The vehicle's bus talks unasked."""

    def last_activity_us(self) -> int | None: ...

    def note_motion(self) -> None:
        """The vehicle's GNSS position moves."""

    def last_motion_us(self) -> int | None: ...

    def set_parked(self, parked: bool) -> None:
        """The OBD-II poller's finding on whether the vehicle is switched off."""


@runtime_checkable
class Steerable(Protocol):
    """A source that asks for its data, and so follows the profile itself."""

    def follow(self, profile: Profile) -> None: ...


class Source(Protocol):
    @property
    def name(self) -> str: ...

    def run(self, sink: Sink, stop: threading.Event) -> None:
        """Opens the device and reads until `stop` is set, handing over all it has read by then.

        If it raises, the agent counts that and calls it again after a pause.
        """
