"""What the daemon tells Prometheus. No label holds message text, and the series are bounded."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from billhook.core.report.types import Observer, Report

OUTCOMES = (
    "accepted",
    "rejected",
    "skipped",
    "learned",
    "dead",
    "duplicate",
    "kept",
    "matched",
    "unmatched",
    "expired",
    "evicted",
    "corrected",
    "withdrawn",
    "implied",
    "held",
    "discarded",
)
ROUTES = ("learn", "label", "predict", "models", "spamd", "other")
SPAMD_OUTCOMES = (
    "spam",
    "ham",
    "unsure",
    "told",
    "unchanged",
    "ping",
    "skip",
    "refused",
    "dropped",
)
SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)

GAUGES = {
    "ready": "1 while /readyz passes",
    "tenants": "Tenants with a model",
    "quarantined_tenants": "Tenants of this daemon whose model is damaged or fails",
    "loaded_tenants": "Tenants whose model is in memory",
    "loaded_bytes": "Memory that those models take, as max_loaded_mb counts it",
    "owned_shards": "Shards that this daemon is learning",
    "consumer_lag": "Input messages that this daemon has yet to log",
    "backlog_records": "Records that this daemon has logged and that are not yet learned",
    "checkpoint_age_seconds": "How long the oldest change has waited for a checkpoint",
    "dead_letters": "Dead letters kept in this daemon's shards",
}

_Read = Callable[[Report], float | None]
TENANT_GAUGES: dict[str, tuple[str, _Read]] = {
    "error_rate": ("Recent test-then-train error", lambda report: report.error),
    "auc": ("AUC of the last 10,000 scored answers, with two classes", lambda report: report.auc),
    "pr_auc": ("Average precision of the same answers", lambda report: report.pr_auc),
    "pool_members": ("Members in the pool", lambda report: len(report.members)),
    "voters": (
        "Members that vote",
        lambda report: sum(member.state == "voting" for member in report.members),
    ),
    "prune_gap": ("Certified relative gap of the last prune", lambda report: report.gap),
    "false_positive_rate": (
        "Recent share of good records given another label, if a budget is set and it is measurable",
        lambda report: report.budget.rate if report.budget else None,
    ),
    "false_positive_budget": (
        "The setting max_false_positives",
        lambda report: report.budget.max_false_positives if report.budget else None,
    ),
    "good_cutoff": (
        "Probability of being good below which a record may get another label",
        lambda report: report.budget.cutoff if report.budget else None,
    ),
    "specialists": ("GDL specialists", lambda report: len(report.specialists)),
}
TENANT_COUNTERS = {
    "learned": "Labels learned",
    "scored": "Records predicted before they were learned",
    "wrong": "Scored records that were predicted wrongly",
    "drifts": "Rises in error that were detected",
    "prunes": "Full prunes",
    "rows_moved": "Rows that GDL moved",
}
"""Each is the report's field of that name, plus what a tenant carries over from earlier models."""


CHALLENGER_GAUGES = {
    "challenger_scored": ("Records that both the challenger and the champion answered", "scored"),
    "challenger_error_rate": ("The challenger's error on them", "challenger_error"),
    "champion_error_rate": ("The champion's error on them", "champion_error"),
    "challenger_margin": ("Margin of error of the difference between the two", "margin"),
}
FEEDBACK_GAUGES = {
    "kept_records": ("Predicted records that wait for a label", "kept"),
    "kept_bytes": ("Disk that the tenant's kept records take", "kept_bytes"),
    "waiting_labels": ("Labels that wait for their record", "waiting"),
    "held_labels": ("Labels that came during a freeze, and wait for an operator", "held"),
}
FEEDBACK_COUNTERS = {
    "evicted_records": ("Records dropped for room before any label had come", "evicted"),
    "expired_records": ("Records dropped, for room or age, before any label had come", "expired"),
    "unmatched_labels": ("Labels dropped because their record had gone or never came", "unmatched"),
}


class _PruneTimer(Observer):
    def __init__(self, histogram: Histogram) -> None:
        self._histogram = histogram

    def pruning(self) -> AbstractContextManager[object]:
        return self._histogram.time()


class Metrics(Collector):
    """At each scrape, its arguments give the tenants that get series of their own."""

    def __init__(
        self,
        reports: Callable[[], Iterable[tuple[str, Report, Mapping[str, int]]]] = tuple,
        figures: Callable[[], Iterable[tuple[str, Mapping[str, int]]]] = tuple,
        challengers: Callable[[], Iterable[tuple[str, Mapping[str, Any]]]] = tuple,
    ) -> None:
        self.registry = CollectorRegistry()
        self._reports, self._figures, self._challengers = reports, figures, challengers
        records = Counter(
            "billhook_records", "Records by outcome", ["outcome"], registry=self.registry
        )
        self._records = {outcome: records.labels(outcome) for outcome in OUTCOMES}
        requests = self._histogram("request_seconds", "Time to answer a request", "route")
        self.request_seconds = {route: requests.labels(route) for route in ROUTES}
        self.losses = Counter(
            "billhook_losses",
            "Losses of stored data that the daemon went past",
            registry=self.registry,
        )
        text = f"Requests to spamd_port by result: {', '.join(SPAMD_OUTCOMES)}"
        spamd = Counter("billhook_spamd_requests", text, ["result"], registry=self.registry)
        self.spamd_requests = {result: spamd.labels(result) for result in SPAMD_OUTCOMES}
        self.checkpoint_seconds = self._histogram("checkpoint_seconds", "Time to checkpoint")
        self.observer = _PruneTimer(self._histogram("prune_seconds", "Time for a full prune"))
        self.gauges = {
            name: Gauge(f"billhook_{name}", text, registry=self.registry)
            for name, text in GAUGES.items()
        }
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    def _histogram(self, name: str, text: str, *labels: str) -> Histogram:
        return Histogram(f"billhook_{name}", text, labels, buckets=SECONDS, registry=self.registry)

    def count(self, outcome: str, records: int) -> None:
        self._records[outcome].inc(records)

    def count_all(self, counts: Mapping[str, int]) -> None:
        for outcome, records in counts.items():
            if records:
                self.count(outcome, records)

    def collect(self) -> Iterator[Metric]:
        reports = list(self._reports())
        for name, (text, read) in TENANT_GAUGES.items():
            gauge = GaugeMetricFamily(f"billhook_{name}", text, labels=["tenant"])
            for tenant, report, _ in reports:
                if (value := read(report)) is not None:
                    gauge.add_metric([tenant], value)
            yield gauge
        for name, text in TENANT_COUNTERS.items():
            counter = CounterMetricFamily(f"billhook_{name}", text, labels=["tenant"])
            for tenant, report, carried in reports:
                counter.add_metric([tenant], getattr(report, name) + carried.get(name, 0))
            yield counter
        figures = list(self._figures())
        counts = ((GaugeMetricFamily, FEEDBACK_GAUGES), (CounterMetricFamily, FEEDBACK_COUNTERS))
        for kind, named in counts:
            for name, (text, key) in named.items():
                family = kind(f"billhook_{name}", text, labels=["tenant"])
                for tenant, mine in figures:
                    family.add_metric([tenant], mine.get(key, 0))
                yield family
        challengers = list(self._challengers())
        for name, (text, key) in CHALLENGER_GAUGES.items():
            gauge = GaugeMetricFamily(f"billhook_{name}", text, labels=["tenant"])
            for tenant, card in challengers:
                if card[key] is not None:
                    gauge.add_metric([tenant], card[key])
            yield gauge
