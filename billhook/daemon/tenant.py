"""One tenant's model, and the views of it that other threads may use."""

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

from billhook.connectors.checkpoints import Stored
from billhook.connectors.log import Unavailable
from billhook.connectors.worker import explain
from billhook.core.classifier import Classifier
from billhook.core.report import Observer, Refusal, Report
from billhook.core.snapshot import Snapshot
from billhook.daemon.entries import FEATURES, LABEL, WEIGHT, Row

SNAPSHOT_ROWS = 100
"""The learner snapshots after this many labels. After fewer, the first reader does."""
REPORT_WAIT_S = 2.0
"""Short enough that a stalled learner does not also fail the scrape that would show it."""


class Served(NamedTuple):
    snapshot: Snapshot
    version: int


class Summary(NamedTuple):
    learned: int
    version: int
    digest: str


class Tenant:
    """The model stays in its checkpoint until it is needed.

    `version` counts the labels learned and the models imported, so it depends on the log alone.
    """

    def __init__(self, stored: Stored | None, load: Callable[[Stored | None], Classifier]) -> None:
        self.stored = stored
        self.version = stored.version if stored else 0
        self.learned = stored.learned if stored else 0
        self.served: Served | None = None
        self.fallback: Served | None = None
        """An older snapshot, which answers while the stored model cannot be fetched."""
        self._load = load
        self._model: Classifier | None = None
        self._summary = Summary(*stored[1:]) if stored else None
        self._report: tuple[int, Report] | None = None
        self._lock = threading.Lock()

    @property
    def changed(self) -> bool:
        return self.stored is None or self.stored.version != self.version

    def take_over(self, same: "Tenant") -> None:
        """Share the model of a tenant with the same checkpoint. Neither may learn afterwards."""
        self._model, self._lock = same._model, same._lock
        self.served, self.fallback = same.served, same.fallback

    def _loaded(self) -> Classifier:
        if self._model is None:
            self._model, self.fallback = self._load(self.stored), None
        return self._model

    def _publish(self, unless_within: int = 1) -> Served:
        if self.served is None or not 0 <= self.version - self.served.version < unless_within:
            self.served = Served(self._loaded().snapshot(), self.version)
        return self.served

    def learn(self, rows: Sequence[Row], observer: Observer) -> list[Refusal]:
        columns = list(zip(*rows, strict=True))
        with self._lock:
            model = self._loaded()
            self._publish(SNAPSHOT_ROWS)
            refusals = model.learn_records(
                columns[FEATURES], columns[LABEL], columns[WEIGHT], observer
            )
            self.version += len(rows) - len(refusals)
            self.learned = model.learned
            self._publish(SNAPSHOT_ROWS)
        return refusals

    def learn_or_refuse(self, rows: Sequence[Row], observer: Observer) -> list[Refusal]:
        """As `learn`, but if the model fails, undo what it did and refuse all the rows."""
        before = self.to_bytes()
        try:
            return self.learn(rows, observer)
        except Exception as error:
            with self._lock:
                self._model = Classifier.from_bytes(before)
            reason = f"the model failed on a batch that held this record: {explain(error)}"
            return [Refusal(position, reason) for position in range(len(rows))]

    def replace(self, model: Classifier) -> None:
        with self._lock:
            self._model, self.learned = model, model.learned
            self.version += 1
            self._publish()

    def serve(self) -> Served:
        """Return the latest snapshot that can be had without waiting for the learner."""
        served = self.served
        if served and served.version == self.version:
            return served
        if not self._lock.acquire(blocking=served is None) and served:
            return served
        try:
            return self._publish()
        except Unavailable:
            if self.fallback is None:
                raise
            return self.fallback
        finally:
            self._lock.release()

    def summary(self) -> Summary:
        if self._summary is None or self._summary.version != self.version:
            with self._lock:
                self._publish()  # Whoever is told of a version may then predict with it.
                self._summary = Summary(self.learned, self.version, self._loaded().digest())
        return self._summary

    def report(self) -> tuple[int, Report]:
        """Return a version and the report on it: an older one, if the learner will not pause."""
        stale = self._report is None or self._report[0] != self.version
        if stale and self._lock.acquire(timeout=REPORT_WAIT_S):
            try:
                self._report = self._publish().version, self._loaded().report()
            finally:
                self._lock.release()
        if self._report is None:
            raise Unavailable("the learner is busy with this tenant")
        return self._report

    def store(self, put: Callable[[bytes], str]) -> Stored:
        """Hand the model to `put` if it has changed. Only the learner may call this."""
        if self.stored and not self.changed:
            return self.stored
        return Stored(put(self.to_bytes()), *self.summary())

    def to_bytes(self) -> bytes:
        with self._lock:
            return self._loaded().to_bytes()
