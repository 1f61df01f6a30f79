"""Batches that wait for a commit. It is bounded: what does not fit stays in the vehicles."""

import threading
import time
from dataclasses import dataclass, field

from odolake_collector.ingest.gate import Arrival
from odolake_collector.lake.ledger import StreamKey
from odolake_wire.codec import unpacked_size

LINGER_S = 0.5  # the wait for more batches to share a commit
_TENANT_BYTES = 48_000_000
_TOTAL_BYTES = 192_000_000
_WORTH_A_COMMIT_BYTES = 4_000_000  # unpacked; so much does not wait for more
_OVERHEAD_BYTES = 1000  # of the objects around a batch


@dataclass
class _Queue:
    arrivals: dict[tuple[StreamKey, int], Arrival] = field(default_factory=dict)
    size: int = 0
    work: int = 0  # its size once unpacked
    due_s: float = 0.0
    paused_until_s: float = 0.0
    taken_size: int | None = None  # set while a worker commits for this tenant


class Inbox:
    """A queue for each tenant, served by one worker at a time, the longest waiting first."""

    def __init__(self) -> None:
        self._queues: dict[str, _Queue] = {}
        self._size = 0
        self._closed = False
        self._changed = threading.Condition()

    @property
    def size(self) -> int:
        return self._size

    def put(self, arrival: Arrival) -> bool:
        size = len(arrival.delivery.packed) + _OVERHEAD_BYTES
        work = unpacked_size(arrival.delivery.packed) + _OVERHEAD_BYTES
        key = arrival.key, arrival.delivery.sequence
        with self._changed:
            queue = self._queues.setdefault(arrival.address.tenant, _Queue())
            twin = queue.arrivals.get(key)
            if twin is None or len(twin.delivery.packed) < len(arrival.delivery.packed):
                full = queue.size + size > _TENANT_BYTES or self._size + size > _TOTAL_BYTES
                if full or self._closed or time.monotonic() < queue.paused_until_s:
                    return False
                if not queue.arrivals:
                    queue.due_s = time.monotonic() + LINGER_S
                    self._changed.notify()
                if queue.work < _WORTH_A_COMMIT_BYTES <= queue.work + work:
                    queue.due_s -= LINGER_S
                    self._changed.notify()
                queue.size += size
                queue.work += work
                self._size += size
            queue.arrivals[key] = arrival  # a receipt must echo the latest attempt
            return True

    def take(self) -> tuple[str, list[Arrival]] | None:
        """Waits for a tenant's turn; call `done` after it. None once closed and drained."""
        with self._changed:
            while True:
                free = [
                    (queue.due_s, tenant)
                    for tenant, queue in self._queues.items()
                    if queue.arrivals and queue.taken_size is None
                ]
                if not free and self._closed:
                    return None
                wait_s = min(free)[0] - time.monotonic() if free else None
                if wait_s is not None and (wait_s <= 0 or self._closed):
                    tenant = min(free)[1]
                    queue = self._queues[tenant]
                    arrivals, queue.arrivals = list(queue.arrivals.values()), {}
                    queue.taken_size, queue.size, queue.work = queue.size, 0, 0
                    self._changed.notify()
                    return tenant, arrivals
                self._changed.wait(wait_s)

    def done(self, tenant: str, pause_s: float = 0.0) -> None:
        """For `pause_s` the tenant's batches are turned away."""
        with self._changed:
            queue = self._queues[tenant]
            self._size -= queue.taken_size or 0
            queue.taken_size, queue.paused_until_s = None, time.monotonic() + pause_s
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
