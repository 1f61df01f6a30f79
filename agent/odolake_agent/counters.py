"""Health counters, which reach the lake as rows that each count since the one before."""

import threading
from collections import Counter
from collections.abc import Mapping


class Counters:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._totals: Counter[str] = Counter()

    def add(self, counter: str, amount: int = 1) -> None:
        if amount:
            with self._lock:
                self._counts[counter] += amount
                self._totals[counter] += amount

    def report_again(self, counts: Mapping[str, int]) -> None:
        """For counts that were made before, and have not reached the lake."""
        with self._lock:
            self._counts.update(counts)

    def totals(self) -> Counter[str]:
        """Since the start."""
        with self._lock:
            return self._totals.copy()

    def peek(self) -> dict[str, int]:
        with self._lock:
            return {name: count for name, count in self._counts.items() if count}

    def take(self) -> dict[str, int]:
        with self._lock:
            counts, self._counts = self._counts, Counter()
        return {name: count for name, count in counts.items() if count}
