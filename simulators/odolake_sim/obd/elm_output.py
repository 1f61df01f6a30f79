"""The serial line from a simulated adapter: text arrives no faster than the baud rate allows."""

import math
from collections import deque


class Output:
    def __init__(self, baud: int) -> None:
        self.byte_s = 10 / baud  # a start bit, eight of data and a stop bit
        self._free_s = 0.0
        self._queue: deque[tuple[float, float, bytes]] = deque()  # made at, arrived at, text

    def put(self, time_s: float, text: str) -> None:
        self._free_s = max(self._free_s, time_s) + len(text) * self.byte_s
        self._queue.append((time_s, self._free_s, text.encode("latin-1")))

    def cancel_after(self, time_s: float) -> None:
        """Takes back what would only have been made later."""
        while self._queue and self._queue[-1][0] > time_s:
            self._queue.pop()
        self._free_s = self._queue[-1][1] if self._queue else time_s

    def backlog_bytes(self, time_s: float) -> float:
        return (self._free_s - time_s) / self.byte_s

    def next_s(self) -> float:
        return self._queue[0][1] if self._queue else math.inf

    def take(self, time_s: float) -> bytes:
        arrived = b""
        while self._queue and self._queue[0][1] <= time_s:
            arrived += self._queue.popleft()[2]
        return arrived
