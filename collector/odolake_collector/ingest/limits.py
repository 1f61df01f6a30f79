"""Each tenant's share of one collector. A batch over the limit is told to come later."""

import threading

from odolake_collector.vault import Tenant

_BURST_S = 10
_DAY_S = 86_400


class Limits:
    """Token buckets. One may go below zero once, so a batch larger than its bucket still passes."""

    def __init__(self) -> None:
        self._used: dict[tuple[str, str], tuple[float, float]] = {}
        self._lock = threading.Lock()

    def allow(self, tenant: Tenant, size: int, now_s: float) -> bool:
        buckets = []
        if tenant.max_batches_per_s:
            buckets.append(("batches", tenant.max_batches_per_s, _BURST_S, 1))
        if tenant.max_mb_per_day:
            buckets.append(("bytes", tenant.max_mb_per_day * 1e6 / _DAY_S, _DAY_S, size))
        with self._lock:
            after = {}
            for name, per_s, span_s, cost in buckets:
                used, then_s = self._used.get((tenant.name, name), (0.0, now_s))
                used = max(used - (now_s - then_s) * per_s, 0)
                if used >= per_s * span_s:
                    return False
                after[tenant.name, name] = used + cost, now_s
            self._used |= after
        return True
