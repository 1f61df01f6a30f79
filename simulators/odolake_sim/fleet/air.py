"""What a mobile network does to messages, and the timetable that carries them. No I/O."""

import heapq
import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Weather:
    """Holds in both directions. Delays differ, so messages overtake each other."""

    drop: float = 0  # the share of messages that is lost
    repeat: float = 0  # and that arrives twice
    delay_s: float = 0  # at most
    outage_at_s: float = 0  # into the run, for all vehicles at once
    outage_s: float = 0


class Air:
    def __init__(self, weather: Weather, seed: int) -> None:
        self.now_s = 0.0
        self._weather, self._chance = weather, random.Random(seed)
        self._due: list[tuple[float, int, Callable[..., object], tuple[Any, ...]]] = []
        self._order = itertools.count()

    @property
    def out(self) -> bool:
        return 0 <= self.now_s - self._weather.outage_at_s < self._weather.outage_s

    def at(self, time_s: float, action: Callable[..., object], *arguments: Any) -> None:
        heapq.heappush(self._due, (time_s, next(self._order), action, arguments))

    def carry(self, arrive: Callable[..., object], *message: Any) -> None:
        weather, chance = self._weather, self._chance.random
        if not self.out and chance() >= weather.drop:
            for _ in range(1 + (chance() < weather.repeat)):
                self.at(self.now_s + chance() * weather.delay_s, arrive, *message)

    def advance(self, now_s: float, most: int) -> bool:
        """Does what is due, up to `most` things. False if more is."""
        self.now_s = now_s
        for _ in range(most):
            if not self._due or self._due[0][0] > now_s:
                return True
            _, _, action, arguments = heapq.heappop(self._due)
            action(*arguments)
        return False
