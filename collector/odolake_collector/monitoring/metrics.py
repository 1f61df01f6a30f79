"""The collector's Prometheus metrics. A label may name a tenant, and never a device."""

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from odolake_collector.ingest.service import Service
from odolake_collector.ingest.status import Counts
from odolake_collector.monitoring.endpoints import HEALTH, METRICS, READINESS, Page, verdict
from odolake_dbc.series import Tally

_TURN_BUCKETS_S = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics(Counts):
    """Counts for the vault as ever, and for Prometheus too, which goes on if the vault does not."""

    def __init__(self) -> None:
        super().__init__()
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"odolake_{name}", meaning, ("tenant", *labels), registry=registry)

        self._batches = counter("batches", "Batches answered", "verdict")
        self._refused = counter("refused", "Messages and batches refused", "reason")
        self._frames = counter("frames", "CAN frames decoded")
        self._values = counter("values", "Values committed")
        self._failures = counter("store_failures", "Times that the storage failed")
        self._turns = Histogram(
            "odolake_store_seconds",
            "Time to decode, commit and acknowledge what waited",
            ("tenant",),
            buckets=_TURN_BUCKETS_S,
            registry=registry,
        )
        self._stored_at = Gauge(
            "odolake_last_stored_timestamp_seconds",
            "When a batch was last acknowledged as stored",
            ("tenant",),
            registry=registry,
        )

    def pages(self, service: Service) -> dict[str, Page]:
        """Of the service that counts with this."""
        collector = service.collector
        for name, meaning, read in (
            ("shards", "Shards that this replica takes", lambda: len(service.shards)),
            ("ready", "1 if /readyz passes", lambda: not service.unready()),
            ("connections_down", "Connections not subscribed", lambda: service.link.down),
            ("waiting_bytes", "Batches not yet committed", lambda: collector.waiting_bytes),
            ("tenants_unreadable", "In the vault", lambda: len(collector.gate.unreadable)),
        ):
            Gauge(f"odolake_{name}", meaning, registry=self.registry).set_function(read)
        return {
            METRICS: lambda: (200, generate_latest(self.registry)),
            HEALTH: lambda: verdict(service.unhealthy()),
            READINESS: lambda: verdict(service.unready()),
        }

    def refused(self, tenant: str | None, reason: str) -> None:
        super().refused(tenant, reason)
        self._refused.labels(tenant or "", str(reason)).inc()

    def took(self, tenant: str, totals: dict[str, int], tally: Tally) -> None:
        super().took(tenant, totals, tally)
        for name, count in totals.items():
            if name.startswith("batches_"):
                self._batches.labels(tenant, name.removeprefix("batches_")).inc(count)
        self._frames.labels(tenant).inc(totals.get("frames", 0))
        self._values.labels(tenant).inc(totals.get("values", 0))
        if "batches_stored" in totals:
            self._stored_at.labels(tenant).set_to_current_time()

    def turn_ended(self, tenant: str, took_s: float, failed: bool) -> None:
        self._turns.labels(tenant).observe(took_s)
        self._failures.labels(tenant).inc(failed)
