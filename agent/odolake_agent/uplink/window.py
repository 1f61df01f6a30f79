"""Which batches may be sent now. No I/O: time is an argument."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

from odolake_agent.backoff import pause_s
from odolake_agent.spool.entry import Key
from odolake_wire.messages import Receipt, Verdict

MAX_BATCHES = 96  # a round trip takes a second, and AWS IoT Core allows 100 publishes in one
FIRST_BATCHES = 2
MAX_BYTES = 4_000_000
MAX_LEAVING_BYTES = 250_000  # not yet at the broker: more would only queue up on a slow link
FIRST_RESEND_S = 4.0
LONGEST_RESEND_S = 60.0
_WARY_GROWTH = 0.25  # of the window for each batch taken, once the collector has said "later"


@dataclass
class _Flight:
    size: int
    attempt: int = 0
    tries: int = 0
    left_s: float | None = None  # when the broker had it
    due_s: float = math.inf


class Window:
    """The wait for a receipt starts once the broker has the batch, so a slow link repeats nothing.

    While the collector is silent one batch at a time probes for it, which spares mobile data.

    Like TCP's, the window starts small, grows with each batch that is taken and halves at each
    "later". So a fleet that comes back all at once offers about what the collector can store.
    """

    def __init__(self, batches: int = FIRST_BATCHES) -> None:
        self._batches = float(batches)
        self._growth = 1.0
        self._flights: dict[Key, _Flight] = {}
        self._heard_s = -math.inf
        self._round_trip_s = 0.0
        self._probes = 0
        self._probe_s = -math.inf

    @property
    def deserted(self) -> bool:
        """More silence than a lost message or a restart of the collector explains."""
        return self._probes > 3

    def choose(self, ready: Sequence[tuple[Key, int]], now_s: float) -> list[tuple[Key, int]]:
        """Of the spool's next batches and their sizes, the ones to send and an attempt for each."""
        sizes = dict(ready)
        due = sorted(
            (key for key, flight in self._flights.items() if flight.due_s <= now_s),
            key=lambda key: self._flights[key].due_s,
        )
        unheard = any(self._heard_s < (self._flights[key].left_s or 0) for key in due)
        fresh = [key for key in sizes if key not in self._flights]
        if not unheard and not self._probes:
            room = int(self._batches) - (len(self._flights) - len(due))
            return self._launch([*due, *fresh], sizes, max(room, 0))
        if now_s < self._probe_s:
            return []
        # A fresh batch probes first, in case the broker drops just the ones that are overdue.
        chosen = self._launch(fresh[:1], sizes, 1) or self._launch(due, sizes, 1)
        if chosen:
            self._probe_s = now_s + pause_s(self._probes, FIRST_RESEND_S / 2, LONGEST_RESEND_S)
            self._probes += 1
            self._batches = min(self._batches, FIRST_BATCHES)
        return chosen

    def left(self, key: Key, now_s: float) -> None:
        """The broker says that it has the batch, which proves only that the link carried it."""
        if (flight := self._flights.get(key)) and flight.left_s is None:
            flight.left_s = now_s
            first_s = max(FIRST_RESEND_S, 2 * self._round_trip_s)
            flight.due_s = now_s + pause_s(flight.tries - 1, first_s, LONGEST_RESEND_S)

    def receive(self, receipt: Receipt, now_s: float) -> bool:
        """Whether the receipt holds: one that is stale, or replayed by the broker, may not."""
        key = Key(receipt.stream, receipt.sequence)
        final = receipt.verdict in (Verdict.STORED, Verdict.DROPPED)
        flight = self._flights.get(key)
        if flight is None or not (final or receipt.attempt == flight.attempt):
            return final
        self._heard_s, self._probes, self._probe_s = now_s, 0, -math.inf
        if flight.left_s is not None:
            took_s = min(now_s - flight.left_s, 30)
            self._round_trip_s += (took_s - self._round_trip_s) / (4 if self._round_trip_s else 1)
        if receipt.verdict == Verdict.LATER:
            flight.left_s = now_s
            flight.due_s = now_s + pause_s(flight.tries - 1, FIRST_RESEND_S / 2, LONGEST_RESEND_S)
            self._batches, self._growth = max(self._batches / 2, 1), _WARY_GROWTH
        else:
            del self._flights[key]
            self._batches = min(self._batches + self._growth, MAX_BATCHES)
        return True

    def forget(self, key: Key) -> None:
        """The spool no longer has it."""
        self._flights.pop(key, None)

    def _launch(self, keys: list[Key], sizes: dict[Key, int], most: int) -> list[tuple[Key, int]]:
        flights = self._flights
        total = sum(flight.size for flight in flights.values())
        leaving = sum(flight.size for flight in flights.values() if flight.left_s is None)
        chosen = []
        for key in keys[:most]:
            flight = flights.get(key) or _Flight(sizes[key])
            if leaving + flight.size > MAX_LEAVING_BYTES:
                break
            if key not in flights:
                if len(flights) >= MAX_BATCHES or total + flight.size > MAX_BYTES:
                    break
                total += flight.size
            leaving += flight.size
            flights[key] = _Flight(flight.size, random.getrandbits(31) + 1, flight.tries + 1)
            chosen.append((key, flights[key].attempt))
        return chosen
