"""What the server counts for Prometheus. No label holds anything that a client chose."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 60)
_ROWS = tuple(4**power for power in range(7))


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "kmatch_requests", "Finished requests.", ["route", "status"], registry=registry
        )
        self.request_seconds = Histogram(
            "kmatch_request_seconds",
            "The time that successful requests took.",
            ["route"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.batch_rows = Histogram(
            "kmatch_batch_rows", "The rows of each batch.", buckets=_ROWS, registry=registry
        )
        self.queued_texts = Gauge(
            "kmatch_queued_texts", "The texts of unfinished requests.", registry=registry
        )
        self.live_version = Gauge(
            "kmatch_live_version", "The version that is served.", ["model"], registry=registry
        )
        self.damaged_versions = Gauge(
            "kmatch_damaged_versions",
            "The versions on disk that failed to load.",
            ["model"],
            registry=registry,
        )
