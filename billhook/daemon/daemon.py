"""The daemon without its HTTP face: sources, the log, learners and what they serve."""

import heapq
import logging
import math
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from joblib import cpu_count
from threadpoolctl import threadpool_limits

from billhook.connectors.formats.decoder import Decoded, Decoder
from billhook.connectors.formats.parts import array_elements
from billhook.connectors.kafka.batches import compile_scan
from billhook.connectors.kafka.cluster import Cluster
from billhook.connectors.records import Record
from billhook.connectors.state.kafka.assignor import Introduction
from billhook.connectors.state.kafka.state import GroupSettings, KafkaState
from billhook.connectors.state.protocols import State
from billhook.connectors.state.sqlite import SqliteState
from billhook.connectors.worker import Worker
from billhook.core.report.types import Report
from billhook.core.warmup import compile_kernels
from billhook.daemon.context import Context
from billhook.daemon.ingest.consumer import InputConsumer
from billhook.daemon.ingest.forwarder import Forwarder
from billhook.daemon.ingest.intake import STREAM_SHARE, Delivery, Full, Intake
from billhook.daemon.ingest.uploads import Uploads
from billhook.daemon.losses import SPENT, Losses
from billhook.daemon.lru import ModelCache
from billhook.daemon.metrics import Metrics
from billhook.daemon.settings import Settings
from billhook.daemon.shards.health_metrics import HealthMetrics
from billhook.daemon.shards.shards import Shards
from billhook.daemon.suspects import Suspects
from billhook.errors import BillhookError, Unavailable

STOP_S = 8.0
"""How long each stage of shutting down may take. Past it, the log still has everything."""
MAX_TRAINERS = 4
"""More threads would only queue for the interpreter, and predictions behind them."""

log = logging.getLogger("billhook")


class Daemon:
    """Opens its state at once, and runs from `start` to `stop`, or inside a `with`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.metrics = Metrics(self._reports, self._figures, self._challengers)
        self.decoder = Decoder(settings.layout)
        self.stopping = threading.Event()
        self.compiled = threading.Event()
        self.on_compiled: Callable[[], None] = lambda: None
        self._cluster = Cluster(settings.access)
        self.losses = Losses(settings.accept_loss, self.metrics, self._has_accepted_losses)
        self.state = _open_state(settings, self._cluster, self.losses)
        # Unlike the standard library's, this count heeds both affinity and a container's quota.
        self._trainers = ThreadPoolExecutor(min(cpu_count(), MAX_TRAINERS), "trainer")
        self._cache = ModelCache(
            settings.max_loaded_tenants, settings.max_loaded_mb * 2**20, settings.idle_s
        )
        context = Context(
            settings, self.metrics, self._trainers, self._cache, self.losses, Suspects()
        )
        self.shards = Shards(self.state, context)
        self.intake = Intake(settings, self.state, self.shards, self.metrics)
        self.uploads = Uploads(self.intake, self.decoder, self.state.receipts, self.metrics)
        self._consumer = InputConsumer(
            settings, self._cluster, self.state, self.intake, self.decoder, self.shards, self.losses
        )
        forwarder = Forwarder(self._cluster, settings.dead_letter_topic, self.shards)
        wanted = {
            self._consumer.worker: settings.topics,
            self._consumer.lag.worker: settings.topics,
            forwarder.worker: settings.dead_letter_topic,
            self.intake.refusals.worker: True,
        }
        self._workers = [each for each in wanted if wanted[each] and not settings.serve_only]
        self._starter = Worker("kernels", self._warm_up)
        self._register_gauges()
        self.metrics.registry.register(HealthMetrics(self.shards, settings.metric_tenants))
        try:
            self.shards.preload()
        except BaseException:
            self.state.close()
            raise

    def start(self) -> Self:
        """Return at once; `problems` is empty when the daemon is ready."""
        self._starter.start()
        return self

    def _warm_up(self) -> None:
        self._starter.problem = "loading kernels; a first run compiles them, for about a minute"
        array_elements(b"[]")  # First, as labels are taken while the others compile.
        compile_kernels()
        if self.settings.topics:
            compile_scan()
        threadpool_limits(1)  # After compiling, which may load another BLAS.
        self.on_compiled()
        self.compiled.set()
        if not self.stopping.is_set():
            # Joining the group any sooner would take tenants from daemons that can learn them.
            self.state.start()
            self.shards.start()
            for worker in self._workers:
                worker.start()
        self._starter.report(None)
        while self.problems() or not self.shards.have_replayed():
            if self.stopping.wait(0.02):
                return self._starter.stopping.set()
        self.losses.is_starting = False
        self._starter.stopping.set()

    def _has_accepted_losses(self) -> bool:
        return any(self.state.blobs(at).names(SPENT) for at in range(self.state.shard_count()))

    def stop(self) -> None:
        """Stop reading, checkpoint, and let go of the state."""
        if self.stopping.is_set():
            return
        self.stopping.set()
        self._starter.stop(STOP_S if self.compiled.is_set() else 0)
        for worker in self._workers:
            worker.stop(1 if worker.failed else STOP_S)  # It may be waiting for an absent broker.
        if not self.shards.stop(4 * STOP_S):
            log.warning("stopping without a checkpoint; the next start replays the log")
        self.state.close()
        self._cluster.close()
        self._trainers.shutdown(wait=False, cancel_futures=True)

    __enter__ = start

    def __exit__(self, *error: object) -> None:
        self.stop()

    def require_kernels(self) -> None:
        if not self.compiled.is_set():
            raise Unavailable("the daemon is starting")

    def problems(self) -> list[str]:
        """Why the daemon is not ready. Empty when it is."""
        if self.stopping.is_set():
            return ["stopping"]
        if self._starter.problem:
            return [self._starter.problem]
        workers = [worker.problem for worker in self._workers if worker.problem]
        return self.state.problems() + self.shards.problems() + workers

    def submit(self, records: Iterable[Record]) -> Delivery:
        """Log records from this process, waiting for room. Raises `Unavailable` once stopped."""
        delivery = Delivery()
        self.intake.collect(delivery, Decoded(list(enumerate(records))), "process", None)
        while not self.stopping.is_set():
            if self.intake.has_room(len(delivery.rows), STREAM_SHARE):
                with suppress(Full):
                    self.intake.commit(delivery)
                    return delivery
            self.stopping.wait(0.02)
        raise Unavailable("the daemon has stopped")

    def models(self, digest: bool = True) -> list[dict[str, Any]]:
        # The tenants are listed once, since the learner may add one at any moment.
        standings = sorted(self.shards.standings(), key=lambda each: each.tenant.name)
        return [e.to_json() | (e.tenant.summary()._asdict() if digest else {}) for e in standings]

    def lag(self) -> int | None:
        """Return how many input messages are yet to be logged, or None if that is not known."""
        return self._consumer.lag.if_fresh() if self.settings.topics else 0

    def _reports(self) -> Iterator[tuple[str, Report, Mapping[str, int]]]:
        """The owned tenants that have learned most."""
        mine = [each for shard in self.shards.replayed() for each in shard.tenants.copy().items()]
        limit = self.settings.metric_tenants
        for name, tenant in heapq.nlargest(limit, mine, key=lambda each: each[1].learned):
            with suppress(BillhookError):  # One unreadable model must not cost the whole scrape.
                carried, report = tenant.carried, tenant.report()[1]
                if carried is tenant.carried:  # Or the model was replaced in between.
                    yield name, report, carried

    def _figures(self) -> list[tuple[str, Mapping[str, int]]]:
        """The owned tenants that hold labels or have lost most, and then those that keep most."""
        mine = [each for shard in self.shards.replayed() for each in shard.figures().items()]
        ranks = ("held", "evicted", "unmatched", "kept_bytes")
        limit = self.settings.metric_tenants
        return heapq.nlargest(
            limit, mine, key=lambda each: [each[1].get(name, 0) for name in ranks]
        )

    def _challengers(self) -> list[tuple[str, dict[str, Any]]]:
        mine = (each for shard in self.shards.replayed() for each in shard.tenants.copy().items())
        found = [(name, vars(each)) for name, tenant in mine if (each := tenant.scorecard())]
        return found[: self.settings.metric_tenants]

    def _register_gauges(self) -> None:
        def checkpoint_age_s() -> float:
            now = time.monotonic()
            waits = [now - (each.unsaved_since or now) for each in self.shards.learners()]
            return max(waits, default=0)

        def owned() -> list[Any]:
            return [shard for shard in self.shards.all() if self.shards.owns(shard.index)]

        def dead_letters() -> float:
            try:
                return sum(len(each.letters) for each in owned())
            except BillhookError:
                return math.nan

        readers = {
            "ready": lambda: not self.problems(),
            "tenants": self.shards.tenant_count,
            "quarantined_tenants": lambda: sum(
                bool(tenant.fault) for _, tenant, is_owned in self.shards.tenants() if is_owned
            ),
            "loaded_tenants": lambda: len(self._cache),
            "loaded_bytes": lambda: self._cache.n_bytes,
            "owned_shards": lambda: len(owned()),
            "consumer_lag": lambda: self._consumer.lag.messages,
            "backlog_records": lambda: self.state.backlog.records,
            "checkpoint_age_seconds": checkpoint_age_s,
            "dead_letters": dead_letters,
        }
        for name, gauge in self.metrics.gauges.items():
            gauge.set_function(readers[name])


def _open_state(settings: Settings, cluster: Cluster, losses: Losses) -> State:
    if settings.in_group:
        group = GroupSettings(
            settings.group,
            settings.topics,
            settings.shards,
            settings.session_timeout_s,
            losses.tolerate,
            Introduction(f"{socket.gethostname()}:{settings.port}", settings.shared()),
            settings.serve_only,
        )
        return KafkaState(cluster, group)
    return SqliteState(Path(settings.state).expanduser())
