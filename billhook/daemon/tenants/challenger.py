"""A tenant's second model, which learns the champion's labels and is scored beside it.

Both models answer each record at the same moment: when it is predicted, or else just before its
label is learned. The challenger's answers are never served, and its failures end only itself.
"""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, fields
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from billhook.connectors.worker import explain
from billhook.core.classifier import Classifier
from billhook.core.data.labels import Label, label_key
from billhook.core.report.types import Refusal
from billhook.core.settings import ModelSettings
from billhook.core.snapshot import Snapshot
from billhook.daemon.events import tell
from billhook.daemon.log.rows import FEATURES, LABEL, MAILBOX, WEIGHT, Lesson, Row
from billhook.daemon.tenants.comparison import Comparison
from billhook.daemon.tenants.loader import ModelLoader
from billhook.daemon.tenants.teaching import Lenders
from billhook.errors import BadRecord, Lost, NewerModel, Unavailable

Teach = Callable[[Classifier, Sequence[Row]], list[Refusal]]

BIASED = (
    "the labels are mostly reports of the champion's mistakes, which flatter any other model; "
    "label a random sample of the answers, and start the challenger again"
)


class Rival(NamedTuple):
    """The challenger as it stood when the champion's snapshot was taken."""

    number: int
    snapshot: Snapshot


@dataclass(frozen=True)
class Change:
    setting: str
    champion: int | float | str
    challenger: int | float | str


@dataclass(frozen=True)
class Scorecard:
    """What a report says of a challenger. Errors are over all the records since it started."""

    changes: tuple[Change, ...]
    started_at: int
    """The labels that the tenant had learned by then."""
    scored: int
    verdict: Literal["better", "worse", "undecided", "unknown", "failed"]
    note: str | None = None
    """Why the verdict is unknown, or why the challenger failed."""
    champion_error: float | None = None
    challenger_error: float | None = None
    difference: float | None = None
    """The challenger's error less the champion's."""
    margin: float | None = None


@dataclass
class Challenger:
    """Its fields are what a checkpoint holds. Call its methods under the tenant's lock."""

    tenant: str
    number: int
    """The tenant's version when it started. It tells its answers from an earlier challenger's."""
    started_at: int
    settings: dict[str, Any]
    champion_settings: dict[str, Any]
    comparison: Comparison = field(default_factory=Comparison)
    blob: str = ""
    fault: str = ""

    def __post_init__(self) -> None:
        self.model: Classifier | None = None
        """None while it is out of memory, and once it has failed."""

    @classmethod
    def start(
        cls, tenant: str, number: int, champion: Classifier, settings: dict[str, Any]
    ) -> Challenger:
        challenger = cls(tenant, number, champion.learned, settings, asdict(champion.settings))
        with challenger._contained():
            challenger.model = champion.warm_start(ModelSettings(**settings))
        return challenger

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Challenger:
        counts = stored["comparison"] | {"blocks": list(stored["comparison"]["blocks"])}
        return cls(**{**stored, "comparison": Comparison(**counts)})

    def store(self, put: Callable[[bytes], str]) -> None:
        blob = None
        with self._contained():
            blob = self.model and self.model.to_bytes()
        self.blob = put(blob) if blob else self.blob

    def load(self, loader: ModelLoader) -> Classifier | None:
        if self.model is None and not self.fault:
            try:
                self.model = loader.load(self.tenant, self.blob, is_champion=False)
            except Lost:
                self.fail("its stored model is damaged")
        return self.model

    def fail(self, why: str) -> None:
        self.model, self.blob, self.fault = None, "", why
        tell("challenger", f"it has stopped: {why}", logging.ERROR, tenant=self.tenant)

    @contextmanager
    def _contained(self) -> Iterator[None]:
        try:
            yield
        except Unavailable, NewerModel:  # They concern a lender's storage.
            raise
        except Exception as error:
            self.fail(explain(error))

    def rival(self, loader: ModelLoader) -> Rival | None:
        if model := self.load(loader):
            with self._contained():
                return Rival(self.number, model.snapshot())
        return None

    def learn_beside(
        self, champion: Classifier, rows: Sequence[Row], teach: Teach, lenders: Lenders | None
    ) -> list[Refusal]:
        """Have both models learn the rows, and return those that the champion refused."""
        cuts = {0, len(rows), *(at for at, row in enumerate(rows) if _is_unanswered(row))}
        refusals = []
        for first, stop in pairwise(sorted(cuts)):
            piece = rows[first:stop]
            is_due = self.model is not None and _is_unanswered(piece[0])
            theirs = _answer(champion, piece[0], lenders) if is_due else None
            refused = dict(teach(champion, piece))
            refusals += [Refusal(first + at, why) for at, why in refused.items()]
            if model := self.model:
                with self._contained():
                    if theirs is not None and 0 not in refused:
                        answers = theirs, _answer(model, piece[0], lenders)
                        self.comparison.add(*_wrong(answers, piece[0][LABEL]))
                    teach(model, [self._own(e) for at, e in enumerate(piece) if at not in refused])
        return refusals

    def _own(self, row: Row) -> Row:
        """Score a predicted record, and return its lesson with the challenger's own answer."""
        if not (isinstance(row, Lesson) and row.past and row.served and row.served[2:]):
            return row  # It was not predicted while there was a challenger.
        number, answer, probabilities = row.served[2]
        if number != self.number:
            return row
        answers = row.served[0], answer
        if None in answers:  # Labels were being withheld.
            answers = _likeliest(row.served[1]), _likeliest(probabilities)
        if row.overturns is not None:
            self.comparison.revise(_wrong(answers, row.overturns), _wrong(answers, row[LABEL]))
        elif row.past.is_scored and row[LABEL] is not None and row[WEIGHT]:
            self.comparison.add(*_wrong(answers, row[LABEL]))
        own = Lesson(row)
        own.past = row.past._replace(answer=answer, probabilities=probabilities)
        return own

    def scorecard(self) -> Scorecard:
        """Unlike the other methods, it needs no lock."""
        counts, old, new = self.comparison, self.champion_settings, self.settings
        names = (each.name for each in fields(ModelSettings) if each.name in new)
        changes = tuple(Change(e, old[e], new[e]) for e in names if old[e] != new[e])
        facts = changes, self.started_at, counts.scored
        if self.fault:
            return Scorecard(*facts, "failed", self.fault)
        if not counts.scored:
            return Scorecard(*facts, "undecided")
        if 2 * counts.doubtful > counts.scored:
            return Scorecard(*facts, "unknown", BIASED)
        errors = counts.champion_wrong / counts.scored, counts.challenger_wrong / counts.scored
        difference, margin = counts.difference(), counts.margin()
        if abs(difference) <= margin:
            return Scorecard(*facts, "undecided", None, *errors, difference, margin)
        return Scorecard(
            *facts, "better" if difference < 0 else "worse", None, *errors, difference, margin
        )


def _is_unanswered(row: Row) -> bool:
    """Whether a label is to be scored, though its record was never predicted."""
    past = getattr(row, "past", None)
    is_new = past is None or (past.is_scored and not getattr(row, "served", None))
    return is_new and row[LABEL] is not None and bool(row[WEIGHT])


def _answer(model: Classifier, row: Row, lenders: Lenders | None) -> Label | None:
    """Return the likeliest class, or None for a record that will be refused."""
    model.borrow_from(lenders)
    try:
        with suppress(BadRecord):
            [p] = model.probabilities([row[FEATURES]], [row[MAILBOX]] if row[MAILBOX] else None)
            return model.classes[p.argmax()] if len(p) else None
        return None
    finally:
        model.borrow_from(None)


def _likeliest(probabilities: Mapping[str, float]) -> str:
    return max(probabilities, key=probabilities.__getitem__)


def _wrong(answers: tuple[Any, Any], label: Label) -> tuple[bool, bool]:
    return label_key(answers[0]) != label_key(label), label_key(answers[1]) != label_key(label)
