"""Tells Prometheus the health and the refusals of the tenants that this daemon owns."""

import heapq
from collections import Counter
from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from billhook.daemon.refusals import kind_of
from billhook.daemon.shards.shard import Shard
from billhook.daemon.shards.shards import Shards
from billhook.daemon.shards.standing import refusals_in
from billhook.daemon.tenants.health import RANKS, STATES

HEALTH, REFUSED = "billhook_health", "billhook_refused"
LABELS = {HEALTH: ("tenant", "state", "level"), REFUSED: ("tenant", "reason")}


class HealthMetrics(Collector):
    """Of all the tenants, only the `limit` that stand worst get series of their own."""

    def __init__(self, shards: Shards | None = None, limit: int = 0) -> None:
        self._shards, self._limit = shards, limit

    def collect(self) -> Iterator[Metric]:
        mine = self._shards.replayed() if self._shards else []
        standings = list(self._shards.standings(mine)) if self._shards else []
        text = "1 for each state of health that a tenant is in, and else 0"
        health = GaugeMetricFamily(HEALTH, text, labels=LABELS[HEALTH])
        for each in heapq.nsmallest(
            self._limit, standings, key=lambda e: (RANKS[e.checks[0].state], -e.tenant.learned)
        ):
            for check in STATES:
                health.add_metric([each.tenant.name, *check[:2]], check in each.checks)
        text, labels = "Tenants by the worst state that each is in", ["state", "level"]
        tenants = GaugeMetricFamily("billhook_tenants_by_health", text, labels=labels)
        counts = Counter(each.checks[0].state for each in standings)
        for check in STATES:
            tenants.add_metric(check[:2], counts[check.state])
        yield from (health, tenants, self._refusals(mine))

    def _refusals(self, shards: list[Shard]) -> Metric:
        text = "Records refused, by any route. The tenant is empty if a record names none"
        family = CounterMetricFamily(REFUSED, text, labels=LABELS[REFUSED])
        counts = (each for shard in shards for each in refusals_in(shard))
        for each in heapq.nlargest(self._limit, counts, key=lambda each: each.last_ms):
            family.add_metric([each.tenant, kind_of(each.reason)], each.records)
        return family
