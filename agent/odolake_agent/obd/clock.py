"""Time as the client sees it, so that a night can be simulated in seconds."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol


class StoppedError(Exception):
    """Ends whatever the client is waiting for, because the program is stopping."""


class Clock(Protocol):
    def now_us(self) -> int: ...

    def pause(self, seconds: float) -> None:
        """Raises StoppedError once the program is stopping, even if `seconds` is 0 or less."""


def now_s(clock: Clock) -> float:
    return clock.now_us() / 1e6


@dataclass(frozen=True)
class RealClock:
    read_us: Callable[[], int]
    stop: threading.Event

    def now_us(self) -> int:
        return self.read_us()

    def pause(self, seconds: float) -> None:
        if self.stop.wait(seconds) if seconds > 0 else self.stop.is_set():
            raise StoppedError
