"""One tenant's model, and the views of it that other threads may use."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import NamedTuple

from billhook.arrays import Bools
from billhook.connectors.state.checkpoints import Lineage, Stored, Version
from billhook.connectors.state.log import now_ms
from billhook.connectors.worker import explain
from billhook.core.classifier import Classifier
from billhook.core.report.types import Anatomy, Refusal, Report
from billhook.core.snapshot import Snapshot
from billhook.daemon.context import Context
from billhook.daemon.log.rows import FEATURES, LABEL, WEIGHT, Lesson, Row
from billhook.daemon.tenants.loader import ModelLoader
from billhook.daemon.tenants.trends import Coverage, Pace, RiseWatch, is_flood
from billhook.daemon.tenants.versions import BURST, RISE, marked, thin
from billhook.errors import Unavailable

SNAPSHOT_ROWS = 100
"""The learner snapshots after this many labels. After fewer, the first reader does."""
REPORT_WAIT_S = 2.0
"""Short enough that a stalled learner does not also fail the scrape that would show it."""
ROLLBACKS_LISTED = 20

Lenders = Callable[[], Mapping[str, Snapshot]]


class NotAtHand(Exception):
    """An answer would have to wait for storage."""


class Served(NamedTuple):
    snapshot: Snapshot
    version: int


class Summary(NamedTuple):
    learned: int
    version: int
    digest: str


class Tenant:
    """The model stays in storage until it is needed, and goes back when it is idle.

    `version` counts the labels learned and the models put in, so it depends on the log alone.
    """

    def __init__(
        self, name: str, stored: Stored | None, loader: ModelLoader, context: Context
    ) -> None:
        self.name, self.stored = name, stored
        known = stored or Stored("", 0, 0, "")
        self.version, self.learned = known.version, known.learned
        self.frozen, self.rolled_back_at = known.frozen, known.rolled_back_at
        latest = known.versions[-1] if known.versions else Version(0, 0, 0, "")
        self.error, self.lineage = latest.error, latest.lineage
        self.pace = Pace(**known.trends.get("pace", {}))
        self.coverage = Coverage(**known.trends.get("coverage", {}))
        self._rise = RiseWatch(**known.trends.get("rise", {}))
        self.used_at = 0.0
        self.served: Served | None = None
        self.fallback: Served | None = None
        """An older snapshot, which answers while the stored model cannot be fetched."""
        self._loader, self._context = loader, context
        self._model: Classifier | None = None
        self._summary = (
            Summary(known.learned, known.version, known.digest) if known.digest else None
        )
        self._report: tuple[int, Report] | None = None
        self._lock = threading.Lock()

    @property
    def changed(self) -> bool:
        return self.stored is None or self.stored.version != self.version

    @property
    def versions(self) -> tuple[Version, ...]:
        return self.stored.versions if self.stored else ()

    def inherit(self, old: "Tenant") -> None:
        """Keep what an earlier view has loaded. Neither of the two may learn afterwards."""
        if old.stored == self.stored and not old.changed:
            self._model, self._lock, self._report = old._model, old._lock, old._report
            self.served, self.fallback = old.served, old.fallback
        else:
            self.fallback = old.served or old.fallback
        self.used_at = old.used_at
        if self._model is not None or self.served or self.fallback:
            self._context.cache.add(self)

    def release(self) -> bool:
        if not self._lock.acquire(blocking=False):
            return False
        if released := not self.changed:
            self._model = self.served = self.fallback = None
        self._lock.release()
        return released

    def _loaded(self) -> Classifier:
        if self._model is None:
            stored = self.stored
            return self._hold(
                self._loader.load(self.name, stored.blob) if stored else self._loader.new()
            )
        self.used_at = time.monotonic()
        return self._model

    def _hold(self, model: Classifier) -> Classifier:
        self._model, self.fallback, self.used_at = model, None, time.monotonic()
        self._context.cache.add(self)
        return model

    def _publish(self, unless_within: int = 1) -> Served:
        if self.served is None or not 0 <= self.version - self.served.version < unless_within:
            self.served = Served(self._loaded().snapshot(), self.version)
        return self.served

    def learn(self, rows: Sequence[Row], lenders: Lenders | None) -> list[Refusal]:
        columns = [list(map(itemgetter(place), rows)) for place in (FEATURES, LABEL, WEIGHT)]
        features, labels, weights = columns
        given = None if weights.count(1.0) == len(weights) else weights
        lessons = [row for row in rows if type(row) is Lesson] if Lesson in map(type, rows) else []
        has_pasts = any(each.past for each in lessons)
        pasts = [getattr(row, "past", None) for row in rows] if has_pasts else None
        with self._lock:
            model = self._loaded()
            self._publish(SNAPSHOT_ROWS)
            model.borrow_from(lenders)
            scored, observer = model.totals()[0], self._context.metrics.observer
            refusals = model.learn_records(features, labels, given, observer, pasts)
            model.borrow_from(None)
            self.version += len(rows) - len(refusals)
            self.learned = model.learned
            if lessons:
                self.lineage = self.lineage._replace(end=lessons[-1].number + 1)
            if newly_scored := model.totals()[0] - scored:
                self.coverage.add_scored(newly_scored)
                self.error = self._error_of(model)
            self._publish(SNAPSHOT_ROWS)
        return refusals

    def _error_of(self, model: Classifier) -> float | None:
        mistakes = model.recent_mistakes()
        is_known = len(mistakes) and not self.coverage.is_only_mistakes(mistakes)
        return float(mistakes.mean()) if is_known else None

    def learn_or_refuse(self, rows: Sequence[Row], lenders: Lenders | None) -> list[Refusal]:
        """As `learn`, but if the model fails, undo what it did and refuse all the rows."""
        before = self.to_bytes()
        try:
            return self.learn(rows, lenders)
        except Unavailable:  # A lender could not be fetched, which is no fault of the rows.
            raise
        except Exception as error:
            with self._lock:
                self._hold(Classifier.from_bytes(before))
            reason = f"the model failed on a batch that held this record: {explain(error)}"
            return [Refusal(position, reason) for position in range(len(rows))]

    def lend(self) -> Snapshot:
        """Only the learner may call this."""
        with self._lock:
            return self._loaded().lend()

    def replace(self, model: Classifier, lineage: Lineage, *, rollback: bool) -> None:
        with self._lock:
            self.learned, self.lineage = self._hold(model).learned, lineage
            self.error, self._rise = self._error_of(model), RiseWatch()
            self.version += 1
            if rollback:
                self.rolled_back_at = (*self.rolled_back_at, self.learned)[-ROLLBACKS_LISTED:]
            self._publish()

    def serve(self, fetch: bool = True) -> Served:
        """Return the latest snapshot that can be had without waiting for the learner.

        If there is none, `fetch` says whether to load the model or to raise `NotAtHand`.
        """
        served, self.used_at = self.served, time.monotonic()
        if served and served.version == self.version:
            return served
        if not (fetch or served):
            raise NotAtHand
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
        if (known := self._summary) and known.version == self.version:
            return known
        with self._lock:
            return self._summarise()

    def _summarise(self) -> Summary:
        if self._summary is None or self._summary.version != self.version:
            self._publish()  # Whoever is told of a version may then predict with it.
            self._summary = Summary(self.learned, self.version, self._loaded().digest())
            self.error = self._error_of(self._loaded())  # Format 1 did not store it.
        return self._summary

    def report(self) -> tuple[int, Report]:
        """Return a version and the report on it: an older one, if the learner will not pause."""
        stale = self._report is None or self._report[0] != self.version
        if stale and self._lock.acquire(timeout=REPORT_WAIT_S):
            try:
                budget = self._context.settings.serving_budget
                report = self._loaded().report(budget)
                is_known = self._error_of(self._loaded()) is not None
                self._report = (
                    self._publish().version,
                    report if is_known else _without_rates(report),
                )
            finally:
                self._lock.release()
        if self._report is None:
            raise Unavailable("the learner is busy with this tenant")
        return self._report

    def anatomy(self) -> tuple[Anatomy, ...]:
        if not self._lock.acquire(timeout=REPORT_WAIT_S):
            raise Unavailable("the learner is busy with this tenant")
        try:
            return self._loaded().anatomy()
        finally:
            self._lock.release()

    def store(self, put: Callable[[bytes], str]) -> Stored:
        """Hand the model to `put` if it has changed. Only the learner may call this."""
        stored = self.stored
        if stored is None or self.changed:
            with self._lock:  # Another trainer may be at work on this tenant.
                model, summary = self._loaded(), self._summarise()
                blob, totals, mistakes = model.to_bytes(), model.totals(), model.recent_mistakes()
                facts = self.error, self.lineage
            latest = Version(summary.version, summary.learned, now_ms(), put(blob), *facts)
            versions = self._with_reasons((*self.versions, latest), totals, mistakes)
            stored = Stored(latest.blob, *summary, thin(versions, self._rise.calm_version))
        trends = {"pace": self.pace, "coverage": self.coverage, "rise": self._rise}
        return stored._replace(
            frozen=self.frozen,
            rolled_back_at=self.rolled_back_at,
            trends={name: vars(each).copy() for name, each in trends.items()},
        )

    def _with_reasons(
        self, versions: tuple[Version, ...], totals: tuple[int, int], mistakes: Bools
    ) -> tuple[Version, ...]:
        """Mark the earlier versions that the newest shows to be worth keeping."""
        error = float(mistakes.mean()) if len(mistakes) else 1.0
        if (good := self._rise.update(versions[-1].version, *totals, error)) is not None:
            versions = marked(versions, good, RISE)
        if len(versions) > 2 and is_flood(*versions[-3:]):
            versions = marked(versions, versions[-2].version, BURST)
        return versions

    def keep_version(self, reason: str) -> None:
        """Keep the stored model among the versions, for this reason."""
        if stored := self.stored:
            self.stored = stored._replace(versions=marked(stored.versions, stored.version, reason))

    def to_bytes(self) -> bytes:
        with self._lock:
            return self._loaded().to_bytes()


def _without_rates(report: Report) -> Report:
    classes = tuple(replace(each, precision=None, recall=None) for each in report.classes)
    return replace(
        report, error=None, last_label_error=None, whole_pool_error=None, classes=classes
    )
