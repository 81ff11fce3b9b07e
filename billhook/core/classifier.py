"""The model's public face: a River classifier."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from river import base

from billhook.arrays import Bools, Doubles
from billhook.core.admission import admit
from billhook.core.data.batch import NO_LABELS, Batch
from billhook.core.data.chunk import Past
from billhook.core.data.labels import Label
from billhook.core.features.cache import EncodingCache
from billhook.core.features.encode import Features
from billhook.core.features.frames import (
    PIECE_ROWS,
    frame_batches,
    frame_pieces,
    numbered_categories,
)
from billhook.core.features.tables import (
    Table,
    as_pandas,
    check_order,
    labels_like,
    listed,
    probabilities_like,
    sorted_places,
)
from billhook.core.inspection.describe import describe, dissect
from billhook.core.inspection.explain import Explanation, explain
from billhook.core.inspection.fields import FieldInspector
from billhook.core.inspection.vitals import Vitals, take_vitals
from billhook.core.model import Model
from billhook.core.report.history import SCORED, WRONG
from billhook.core.report.names import MAX_NAMES, FieldNames
from billhook.core.report.types import (
    Anatomy,
    FieldReport,
    MailboxReport,
    Observer,
    Refusal,
    Report,
)
from billhook.core.settings import ModelSettings, VerdictRule
from billhook.core.snapshot import Names, Snapshot
from billhook.core.storage import model_file
from billhook.core.warm_start import warm_start
from billhook.errors import BadRecord

_UNOBSERVED = Observer()


def _checked(mailboxes: Sequence[Any], n_rows: int) -> list[str | None]:
    names = listed("mailboxes", mailboxes, n_rows)
    if odd := [name for name in names if not isinstance(name, str | None)]:
        raise TypeError(f"a mailbox must be a string or None, not {type(odd[0]).__name__}")
    return names


def _one(mailbox: str | None) -> Names:
    return None if mailbox is None else _checked([mailbox], 1)


class Classifier(base.Classifier):
    """An ensemble that is grown chunk by chunk and pruned by semidefinite programming.

    It needs no schema: a record may hold numbers, categories, text, lists and nested objects.
    `options` are the fields of `ModelSettings`, and override `preset`. The same seed and records
    give the same model, however they are batched. Use it from one thread, and hand other threads
    a `snapshot`.

    >>> model = Classifier(seed=0)
    >>> for _ in range(5):
    ...     model.learn_one({"text": "win a free prize", "links": 3}, "spam")
    ...     model.learn_one({"text": "lunch at noon?", "links": 0}, "ham")
    >>> model.predict_one({"text": "a prize for you", "links": 2})
    'spam'
    """

    def __init__(
        self,
        seed: int | None = 0,
        preset: str = "default",
        max_false_positives: float = 0.0,
        good_label: Label = "ham",
        **options: Any,
    ) -> None:
        self.seed, self.preset, self.options = seed, preset, options
        self._model = Model.new(
            ModelSettings.of(preset, seed=0 if seed is None else seed, **options)
        )
        self._cache = EncodingCache()
        self.set_budget(max_false_positives, good_label)

    def set_budget(self, max_false_positives: float, good_label: Label = "ham") -> None:
        """From now on give at most this share of good records another label; 0 for no limit.

        If `good_label` is not among the first 100 labels, predicting warns until it has come.
        """
        self._model.rule = VerdictRule.likeliest(max_false_positives, str(good_label))
        self.max_false_positives, self.good_label = max_false_positives, good_label

    def _rule(self) -> VerdictRule:
        """Return the rule to answer by, with a warning if its budget has no class to protect."""
        rule = self._model.rule
        if rule.max_false_positives and (problem := self._model.budget_problem(rule)):
            warnings.warn(f"{problem}; change it with set_budget", stacklevel=3)
        return rule

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def settings(self) -> ModelSettings:
        return self._model.settings

    @property
    def classes(self) -> tuple[Label, ...]:
        """The labels seen, in order of appearance, each spelled as it first was."""
        return tuple(self._model.classes.labels)

    @property
    def classes_(self) -> list[Label]:
        """The same labels in sorted order, as in scikit-learn."""
        return [self.classes[place] for place in sorted_places(self.classes)]

    @property
    def learned(self) -> int:
        """How many labels have been learned, the unfinished chunk included."""
        return self._model.learned

    @property
    def is_text(self) -> bool:
        """Whether the records have proved to be texts, such as mail, and not a table."""
        return self._model.text_detector.is_text

    def learn_one(self, x: Features, y: Any, w: float = 1.0, mailbox: str | None = None) -> None:
        """Learn a record with sample weight `w`. Raises `BadRecord`, having changed nothing."""
        if refusals := self._learn([x], [y], None if w == 1 else [w], mailboxes=_one(mailbox)):
            raise BadRecord(refusals[0].reason)

    def learn_many(self, X: Table, y: Any, w: Any = None) -> None:
        """Learn each row. If some cannot be, learn the rest and then raise `BadRecord`."""
        check_order(X, y=y, w=w)
        labels = listed("y", y, len(X := as_pandas(X)))
        weights = None if w is None else listed("w", [w] * len(X) if np.isscalar(w) else w, len(X))
        refusals, first = [], 0
        if names := numbered_categories(X):
            self._model.add_categories(names)
            self._cache = EncodingCache()
        for piece in frame_pieces(
            X, self._model.roles, as_records=bool(self.settings.specialist_field)
        ):
            if isinstance(piece, Batch) and not first:
                self._model.names.add(map(str, X.columns.tolist()[:MAX_NAMES]))
            stop = first + len(piece)
            refused = self._learn(piece, labels[first:stop], weights and weights[first:stop])
            refusals += [Refusal(first + place, reason) for place, reason in refused]
            first = stop
        if refusals:
            place, reason = refusals[0]
            field = f" of {y.name!r}" if getattr(y, "name", None) is not None else ""
            raise BadRecord(
                f"{len(refusals):,} of {len(X):,} rows were refused and the rest learned; "
                f"row {place}{field}: {reason}"
            )

    def learn_records(
        self,
        features: Sequence[Features],
        labels: Sequence[Any],
        weights: Sequence[Any] | None = None,
        observer: Observer | None = None,
        pasts: Sequence[Past | None] | None = None,
        mailboxes: Names = None,
    ) -> list[Refusal]:
        """Learn a batch of records, and return those that had to be refused."""
        features, labels = list(features), listed("labels", labels, len(features))
        weights = None if weights is None else listed("weights", weights, len(features))
        mailboxes = None if mailboxes is None else _checked(mailboxes, len(features))
        refusals = []
        for first in range(0, len(labels), PIECE_ROWS):
            part = slice(first, first + PIECE_ROWS)
            refused = self._learn(
                features[part],
                labels[part],
                weights and weights[part],
                pasts and pasts[part],
                observer,
                mailboxes and mailboxes[part],
            )
            refusals += [Refusal(first + place, reason) for place, reason in refused]
        return refusals

    def correct(self, x: Features, old: Label, new: Any, mailbox: str | None = None) -> None:
        """Take back the label `old` that a record was learned with, and learn `new` unless None."""
        past = Past(None, {}, old, is_scored=False)
        if refusals := self._learn([x], [new], None, [past], mailboxes=_one(mailbox)):
            raise BadRecord(refusals[0].reason)

    def _learn(
        self,
        features: Batch | Sequence[Features],
        labels: Sequence[Any],
        weights: Sequence[Any] | None,
        pasts: Sequence[Past | None] | None = None,
        observer: Observer | None = None,
        mailboxes: Names = None,
    ) -> list[Refusal]:
        model, read = self._model, features
        if not (isinstance(features, Batch) or model.settings.specialist_field):
            read = self._cache.take(features) or features
        chunk, kept, refusals = admit(model, read, labels, weights, pasts)
        if not isinstance(features, Batch):
            model.names.glean(features, kept, model.learned, model.text_detector.is_text)
        names = mailboxes and [mailboxes[place] for place in kept]
        model.learn(chunk, names, observer or _UNOBSERVED, bool(pasts))
        return refusals

    def probabilities(self, features: Sequence[Features], mailboxes: Names = None) -> Doubles:
        """Return (records, classes), with the columns in the order of `classes`."""
        return self._live().probabilities(features, self._cache.encode, mailboxes)

    def predict_proba_one(
        self, x: Features, mailbox: str | None = None, **kwargs: Any
    ) -> dict[Any, float]:
        live = self._live()
        p = live.probabilities([x], self._cache.encode, _one(mailbox))[0]
        return dict(zip(live.classes, p.tolist(), strict=True))

    def predict_one(self, x: Features, mailbox: str | None = None, **kwargs: Any) -> Any:
        """Return the likeliest label that the budget allows, or None until there can be one."""
        live = self._live()
        best = live.choose(self._cache.encode([x], live.roles), self._rule(), _one(mailbox)).item()
        return live.classes[best] if best >= 0 else None

    def predict_proba_many(self, X: Table) -> Table:
        """Return a table of the same kind as `X`, with a column for each of `classes_`."""
        return probabilities_like(X, self._live().frame(X, self._cache.encode), self.classes)

    def predict_many(self, X: Table) -> Table:
        """Return an array or a series, of the same library as `X`."""
        live, rule = self._live(), self._rule()
        batches = frame_batches(as_pandas(X), live.roles, self._cache.encode)
        places = np.concatenate([NO_LABELS, *(live.choose(batch, rule) for batch in batches)])
        return labels_like(X, places, (None,) if live.abstention else live.classes)

    def explain(self, x: Features) -> Explanation:
        """Return the words and fields that weighed most for the label, and how the voters split."""
        live = self._live()
        return explain(live, x, live.decide(live.probabilities([x]), self._rule())[0])

    def snapshot(self) -> Snapshot:
        """Return an answering copy that never changes, for use on any thread.

        It holds none of what is borrowed: give its `borrowing` the lenders' own snapshots.
        """
        live = self._model.live()
        predictor = live.predictor and live.predictor.copy()
        return replace(live, predictor=predictor, mailboxes=live.mailboxes.copy(), rulings={})

    def lend(self) -> Snapshot:
        """Return what a borrower on this thread may use until this model next learns."""
        return self._model.live()

    def borrow_from(self, lenders: Callable[[], Mapping[str, Snapshot]] | None) -> None:
        """Set who offers members. `Group` does this; it is not saved with the model."""
        self._model.borrow_from(lenders)

    def _live(self) -> Snapshot:
        live, lenders = self._model.live(), self._model.lenders
        return live.borrowing(lenders()) if lenders else live

    def report(self, rule: VerdictRule | None = None) -> Report:
        return describe(self._model, rule or self._model.rule)

    def vitals(self, rule: VerdictRule) -> Vitals:
        return take_vitals(self._model, rule)

    def fields(self) -> FieldReport:
        """Tell how each field was read, how much it matters, and whether it has drifted."""
        return self.field_inspector().report()

    def field_inspector(self) -> FieldInspector:
        """Return an object whose `report()` gives `fields()` as of now, on any thread."""
        return FieldInspector(self._model, self.snapshot())

    def field_names(self) -> list[str]:
        """Return the paths of the fields that have been noticed in the records, oldest first."""
        return list(self._model.names.paths)

    def mailbox(self, name: str) -> MailboxReport | None:
        """Return a mailbox's counts, or None if the model holds no report from it."""
        return self._model.mailboxes.report_on(name)

    def totals(self) -> tuple[int, int]:
        """Return how many answers have been scored, and how many of those were wrong."""
        totals = self._model.history.totals
        return int(totals[SCORED]), int(totals[WRONG])

    @property
    def drifts(self) -> int:
        """How many rises in error have been detected."""
        return self._model.history.drifts

    def recent_mistakes(self) -> Bools:
        """Mark which of the last 1,000 scored answers were wrong, oldest first."""
        return self._model.history.latest()[:, WRONG] > 0

    def anatomy(self) -> tuple[Anatomy, ...]:
        """Return the lives and shared errors of each ensemble's members."""
        return tuple(map(dissect, self._model.mixture.ensembles))

    def digest(self) -> str:
        """Return a hash of all that has been learned. It is equal for equal models."""
        return model_file.digest(replace(self._model.canonical(), names=FieldNames()))

    def n_bytes(self) -> int:
        """Return the size of the model's arrays."""
        return model_file.array_bytes(self._model)

    def to_bytes(self) -> bytes:
        return model_file.dump(self._model.canonical())

    @classmethod
    def from_bytes(cls, blob: bytes) -> Self:
        """Raises `BadModel` for anything but the whole of what `to_bytes` returned."""
        return cls._around(model_file.parse(blob, Model))

    def warm_start(self, settings: ModelSettings) -> Self:
        """Return a model with other settings, which has learned what this one remembers."""
        return self._around(warm_start(model_file.parse(self.to_bytes(), Model), settings))

    @classmethod
    def _around(cls, model: Model) -> Self:
        usual = asdict(ModelSettings())
        classifier = cls(**{k: v for k, v in asdict(model.settings).items() if v != usual[k]})
        classifier._model = model
        classifier.set_budget(model.rule.max_false_positives, model.rule.good_label)
        return classifier

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model. A crash part-way leaves any earlier file at `path` as it was."""
        model_file.save(self._model.canonical(), Path(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return cls.from_bytes(Path(path).read_bytes())

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_model": self.to_bytes(), "_cache": EncodingCache()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _model=model_file.parse(state["_model"], Model))
