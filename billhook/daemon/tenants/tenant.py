"""One tenant's model, and the views of it that other threads may use."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple

from billhook.arrays import Bools
from billhook.connectors.state.checkpoints import Lineage, Stored, Version
from billhook.connectors.state.log import now_ms
from billhook.connectors.worker import explain
from billhook.core.classifier import Classifier
from billhook.core.data.labels import Label, label_key
from billhook.core.inspection.vitals import Vitals
from billhook.core.report.types import Anatomy, FieldReport, Observer, Refusal, Report
from billhook.core.settings import ModelSettings
from billhook.core.snapshot import Snapshot
from billhook.daemon.context import Context
from billhook.daemon.events import tell
from billhook.daemon.log.rows import LABEL, Lesson, Row
from billhook.daemon.metrics import TENANT_COUNTERS
from billhook.daemon.tenants.challenger import Challenger, Rival, Scorecard
from billhook.daemon.tenants.comparison import Comparison
from billhook.daemon.tenants.loader import ModelLoader
from billhook.daemon.tenants.teaching import Lenders, objection, teach
from billhook.daemon.tenants.trends import (
    ONE_CLASS_ROWS,
    Coverage,
    Pace,
    Revision,
    RiseWatch,
    is_flood,
)
from billhook.daemon.tenants.trial import ModelFailed, trial
from billhook.daemon.tenants.versions import BURST, RISE, marked, thin
from billhook.errors import Lost, NewerModel, Unavailable

SNAPSHOT_ROWS = 100
"""The learner snapshots after this many labels. After fewer, the first reader does."""
REPORT_WAIT_S = 2.0
"""Short enough that a stalled learner does not also fail the scrape that would show it."""
ROLLBACKS_LISTED = 20
MEMORY_FACTOR, FIXED_BYTES = 2.5, 50_000
"""A loaded model takes its arrays, two copies of its voters' arrays, and its Python objects."""
WEIGH_ROWS = 1_000
"""A model's size is taken again after this many labels, or while it is young, after half more."""


class NotAtHand(Exception):
    """An answer would have to wait for storage."""


class Served(NamedTuple):
    snapshot: Snapshot
    version: int
    rival: Rival | None = None


class Summary(NamedTuple):
    learned: int
    version: int
    digest: str


class Tenant:
    """The model stays in storage until it is needed, and goes back when it is idle.

    `version` counts the labels learned and the changes of model, so it depends on the log alone.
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
        self._revision = Revision(**known.trends.get("revision", {}))
        self._rise = RiseWatch(**known.trends.get("rise", {}))
        self.carried: Mapping[str, int] = known.trends.get("carried", {})
        """What to add to each of the report's counts, so that a change of model moves none."""
        vitals = known.trends.get("vitals")
        self._vitals = -1, vitals and Vitals(**vitals)
        """With the version that they were taken at, in this process."""
        self.fault = known.fault
        """Why the tenant is in quarantine, where it answers if it can and its labels are held."""
        self.challenger = Challenger.from_json(known.challenger) if known.challenger else None
        self.used_at = 0.0
        self._n_bytes = self._weighed_at = 0
        self.served: Served | None = None
        self.fallback: Served | None = None
        """An older snapshot, which answers while the stored model cannot be fetched."""
        self._loader, self._context = loader, context
        self._model: Classifier | None = None
        self._summary = (
            Summary(known.learned, known.version, known.digest) if known.digest else None
        )
        self._class_keys: set[str] | None = None
        self._report: tuple[int, Report] | None = None
        self.reported_ms = 0
        """When the latest report was made."""
        self._lock, self._is_learning = threading.Lock(), False

    @property
    def changed(self) -> bool:
        return self.stored is None or self.stored.version != self.version

    @property
    def is_loaded(self) -> bool:
        return self._model is not None

    @property
    def versions(self) -> tuple[Version, ...]:
        return self.stored.versions if self.stored else ()

    def inherit(self, old: Tenant) -> None:
        """Keep what an earlier view has loaded. Neither of the two may learn afterwards."""
        if old.stored == self.stored and not old.changed:
            self._model, self._lock, self._report = old._model, old._lock, old._report
            self.served, self.fallback = old.served, old.fallback
            self.challenger, self._class_keys = old.challenger, old._class_keys
        else:
            self.fallback = old.served or old.fallback
        self.used_at, self._n_bytes = old.used_at, old._n_bytes
        if self._model is not None or self.served or self.fallback:
            self._context.cache.add(self, self._n_bytes)

    def release(self) -> bool:
        if not self._lock.acquire(blocking=False):
            return False
        if released := not self.changed:
            self._model = self.served = self.fallback = None
            if self.challenger:
                self.challenger.model = None
        self._lock.release()
        return released

    def _loaded(self) -> Classifier:
        if self._model is None:
            return self._hold(self._load(self.stored.blob) if self.stored else self._loader.new())
        self.used_at = time.monotonic()
        return self._model

    def _load(self, blob: str) -> Classifier:
        try:
            return self._loader.load(self.name, blob)
        except Lost as loss:
            self.quarantine(f"{loss.what}; roll the tenant back, or else restore a backup")
            raise

    def quarantine(self, fault: str) -> None:
        if not self.fault:
            self.fault = fault
            tell("quarantine", fault, logging.ERROR, tenant=self.name)

    def is_readable(self) -> bool:
        """Load the model. If it is damaged, the tenant goes into quarantine."""
        with self._lock, suppress(Lost):
            return self._loaded() is not None
        return False

    def newest_whole(self) -> tuple[Version, Classifier] | None:
        for version in reversed(self.versions):
            with suppress(Lost):
                return version, self._loader.load(self.name, version.blob)
        return None

    @contextmanager
    def _learning(self) -> Iterator[None]:
        with self._lock:
            self._is_learning = True
            try:
                yield
            finally:
                self._is_learning = False

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        """Turn a failure of the model's own into `ModelFailed`."""
        try:
            yield
        except Unavailable, Lost, NewerModel:
            raise
        except Exception as error:
            self._context.suspects.add(self.name)
            raise ModelFailed(f"the model of {self.name!r} failed: {explain(error)}") from None

    def _hold(self, model: Classifier) -> Classifier:
        self._model, self.fallback, self.used_at = model, None, time.monotonic()
        self._class_keys = set(map(label_key, model.classes))
        self._weigh(model)
        return model

    def _weigh(self, model: Classifier) -> None:
        """Tell the cache how much memory the tenant takes."""
        models = model, self.challenger.load(self._loader) if self.challenger else None
        sizes = (MEMORY_FACTOR * each.n_bytes() + FIXED_BYTES for each in models if each)
        self._n_bytes, self._weighed_at = int(sum(sizes)), self.version
        self._context.cache.add(self, self._n_bytes)

    def _publish(self, unless_within: int = 1) -> Served:
        if self.served is None or not 0 <= self.version - self.served.version < unless_within:
            snapshot = self._loaded().snapshot()
            rival = self.challenger.rival(self._loader) if self.challenger else None
            self.served = Served(snapshot, self.version, rival)
        return self.served

    def learn(self, rows: Sequence[Row], lenders: Lenders | None) -> list[Refusal]:
        with self._learning(), self._blamed():
            model = self._loaded()
            self._publish(SNAPSHOT_ROWS)
            scored, drifts = model.totals()[0], model.drifts
            comparison = self.challenger.comparison if self.challenger else Comparison()
            compared = comparison.scored
            refusals = self._teach(model, rows, lenders, self._context.metrics.observer)
            self.version += len(rows) - len(refusals)
            self.learned, self._class_keys = model.learned, set(map(label_key, model.classes))
            if last := next((row for row in reversed(rows) if type(row) is Lesson), None):
                self.lineage = self.lineage._replace(end=last.number + 1)
            self._take_stock(model, rows, model.totals()[0] - scored, has_lessons=bool(last))
            if self.error is None and model.totals()[0] and len(model.classes) > 1:
                comparison.doubtful += comparison.scored - compared
            for _ in range(model.drifts - drifts):
                tell("drift", "the error has risen", tenant=self.name, learned=self.learned)
            self._publish(SNAPSHOT_ROWS)
            if self.version - self._weighed_at >= min(WEIGH_ROWS, self.learned // 3):
                self._weigh(model)
        return refusals

    def _teach(
        self,
        model: Classifier,
        rows: Sequence[Row],
        lenders: Lenders | None,
        observer: Observer | None = None,
    ) -> list[Refusal]:
        lesson = partial(teach, settings=self._context.settings, lenders=lenders, observer=observer)
        if self.challenger and self.challenger.load(self._loader):
            return self.challenger.learn_beside(model, rows, lesson, lenders)
        return lesson(model, rows)

    def _take_stock(
        self, model: Classifier, rows: Sequence[Row], scored: int, has_lessons: bool
    ) -> None:
        more_wrong = sum(getattr(row, "more_wrong", 0) for row in rows) if has_lessons else 0
        if scored or more_wrong:
            self.coverage.add_scored(scored)
            if self.coverage.answered:
                self.coverage.add_labels(row[LABEL] for row in rows[-ONE_CLASS_ROWS:])
            self._revision.add(scored, more_wrong)
            self.error = self._error_of(model)

    def try_out(self, rows: Sequence[Row], lenders: Lenders | None) -> str:
        """Return why the model would fail on these rows, or nothing. It is left as it was.

        A challenger that would fail on them is stopped.
        """
        lent, challenger = lenders and lenders().copy, self.challenger

        def alone() -> object:
            refusals = teach(model, rows, self._context.settings, lent)
            return refusals, model.snapshot(), model.digest()

        with self._lock:
            model = self._loaded()
            if why := trial(alone):
                return why
            both = partial(self._teach, model, rows, lent)
            if challenger and challenger.load(self._loader) and (why := trial(both)):
                challenger.fail(why)
        return ""

    def _error_of(self, model: Classifier) -> float | None:
        mistakes = model.recent_mistakes()
        is_known = len(mistakes) and len(model.classes) > 1
        is_known = is_known and not self.coverage.is_only_mistakes(mistakes)
        return self._revision.applied_to(float(mistakes.mean())) if is_known else None

    def lend(self) -> Snapshot:
        """Only the learner may call this."""
        with self._lock:
            return self._loaded().lend()

    def replace(self, model: Classifier, lineage: Lineage, *, rollback: bool) -> None:
        """Put in another model. A challenger starts again from it, or it would keep the labels
        that a rollback is meant to undo."""
        before = self._counts() if self.version else {}
        challenger = self._challenger_of(
            model, self.challenger.settings if self.challenger else None
        )
        with self._lock:
            now, self.challenger = model.report(), challenger
            self.carried = {name: total - getattr(now, name) for name, total in before.items()}
            self.fault, self._report = "", None
            self.learned, self.lineage = self._hold(model).learned, lineage
            self._revision, self._rise = Revision(), RiseWatch()
            self.error = self._error_of(model)
            self.version += 1
            if rollback:
                self.rolled_back_at = (*self.rolled_back_at, self.learned)[-ROLLBACKS_LISTED:]
            self._publish()

    def challenge(self, settings: dict[str, Any] | None) -> None:
        """Start a challenger with these settings in place of any other; with None, just drop it."""
        with self._lock:
            model = self._loaded()
            self._publish()
        challenger = self._challenger_of(model, settings)  # It is slow, so readers do not wait.
        with self._lock:
            self.challenger, self.version = challenger, self.version + 1
            self._hold(model)
            self._publish()

    def _challenger_of(
        self, model: Classifier, settings: dict[str, Any] | None
    ) -> Challenger | None:
        return Challenger.start(self.name, self.version + 1, model, settings) if settings else None

    def promote(self) -> None:
        """Put the challenger in the champion's place, unless it has failed."""
        with self._lock:
            if not (self.challenger and (model := self.challenger.load(self._loader))):
                return
            self.challenger = None
        self.replace(model, self.lineage, rollback=False)

    def scorecard(self) -> Scorecard | None:
        challenger = self.challenger
        return challenger.scorecard() if challenger else None

    def settings(self) -> ModelSettings:
        with self._lock:
            return self._loaded().settings

    def _counts(self) -> dict[str, int]:
        """Return what the metrics last could have said. Less is known of a damaged model."""
        known = {"learned": self.learned, "scored": self._rise.scored, "wrong": self._rise.wrong}
        with self._lock, suppress(Lost):
            known = vars(self._loaded().report())
        return {name: known.get(name, 0) + self.carried.get(name, 0) for name in TENANT_COUNTERS}

    def serve(self, fetch: bool = True) -> Served:
        """Return the latest snapshot that can be had without waiting for labels to be learned.

        It may have to wait for storage, or for a checkpoint or report to let go of the model.
        `fetch` says whether to do so or to raise `NotAtHand`.
        """
        served, self.used_at = self.served, time.monotonic()
        if served and served.version == self.version:
            return served
        if self.fault and self.fallback:
            return self.fallback
        if not (served and self._lock.acquire(blocking=False)):
            if served and self._is_learning:
                return served
            if not fetch:
                raise NotAtHand
            if not self._lock.acquire(timeout=REPORT_WAIT_S if served else -1) and served:
                return served
        try:
            return self._publish()
        except (Unavailable, Lost) as error:
            if isinstance(error, Lost) and not self.fallback and (found := self.newest_whole()):
                self.fallback = Served(found[1].snapshot(), found[0].version)
                self._weigh(found[1])
            if self.fallback is None:
                raise
            return self.fallback
        finally:
            self._lock.release()

    def summary(self) -> Summary:
        if (known := self._summary) and known.version == self.version:
            return known
        with self._lock, suppress(Lost):
            return self._summarise()
        return Summary(self.learned, self.version, "")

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
                report = self._loaded().report(self._context.settings.verdicts)
                error = self._error_of(self._loaded())
                self._take_vitals(self._loaded())
                self.reported_ms = now_ms()
                self._report = (
                    self._publish().version,
                    _without_rates(report) if error is None else replace(report, error=error),
                )
            finally:
                self._lock.release()
        if self._report is None:
            raise Unavailable("the learner is busy with this tenant")
        return self._report

    def vitals(self) -> Vitals | None:
        """Return the latest that can be had without waiting or loading. Format 1 stored none."""
        if self._vitals[0] != self.version and self._lock.acquire(blocking=False):
            try:
                if self._model is not None and not self.fault:
                    with suppress(ModelFailed), self._blamed():
                        self._take_vitals(self._model)
            finally:
                self._lock.release()
        return self._vitals[1]

    def _take_vitals(self, model: Classifier) -> None:
        self._vitals = self.version, model.vitals(self._context.settings.verdicts)

    def anatomy(self) -> tuple[Anatomy, ...]:
        return self._inspect(Classifier.anatomy)

    def fields(self) -> FieldReport:
        return self._inspect(Classifier.field_inspector).report()

    def field_names(self) -> list[str]:
        return self._inspect(Classifier.field_names)

    def may_have_class(self, label: Label) -> bool:
        """The model is loaded only if this process has never seen its classes. If it is damaged,
        that is left for learning to find, so that labels are held in their order."""
        if self._class_keys is None and self.stored:
            with self._lock, suppress(Lost):
                self._hold(self._model or self._loader.load(self.name, self.stored.blob))
            if self._class_keys is None:
                return True
        return label_key(label) in (self._class_keys or ())

    def objection_to(self, label: Label) -> str:
        with self._lock, suppress(Lost):
            return objection(self._loaded(), label, self._context.settings)
        return ""

    def _inspect[T](self, look: Callable[[Classifier], T]) -> T:
        if not self._lock.acquire(timeout=REPORT_WAIT_S):
            raise Unavailable("the learner is busy with this tenant")
        try:
            return look(self._loaded())
        finally:
            self._lock.release()

    def store(self, put: Callable[[bytes], str]) -> Stored:
        """Hand the model to `put` if it has changed. Only the learner may call this."""
        stored, challenger = self.stored, self.challenger
        if stored is None or self.changed:
            with self._lock, self._blamed():  # Another trainer may be at work on this tenant.
                model, summary = self._loaded(), self._summarise()
                blob, totals, mistakes = model.to_bytes(), model.totals(), model.recent_mistakes()
                facts = self.error, self.lineage
                self._take_vitals(model)
                if challenger:
                    challenger.store(put)
            latest = Version(summary.version, summary.learned, now_ms(), put(blob), *facts)
            versions = self._with_reasons((*self.versions, latest), totals, mistakes)
            stored = Stored(latest.blob, *summary, thin(versions, self._rise.calm_version))
        trends = {
            "pace": self.pace,
            "coverage": self.coverage,
            "rise": self._rise,
            "revision": self._revision,
        }
        *earlier, latest = stored.versions
        vitals = self._vitals[1]
        return stored._replace(
            versions=(*earlier, latest._replace(lineage=self.lineage)),
            fault=self.fault,
            challenger=asdict(challenger) if challenger else {},
            frozen=self.frozen,
            rolled_back_at=self.rolled_back_at,
            trends={name: vars(each).copy() for name, each in trends.items()}
            | {"carried": self.carried, "vitals": vitals and vitals._asdict()},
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
    errors = replace(report, error=None, last_label_error=None, whole_pool_error=None)
    return replace(errors, auc=None, pr_auc=None, classes=classes)
