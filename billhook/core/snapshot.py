"""A model as it stood at one moment, for answering on other threads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from billhook.arrays import Doubles, Ints
from billhook.core.data.batch import Batch
from billhook.core.data.labels import Label, label_key
from billhook.core.features.encode import Features, encode
from billhook.core.features.frames import PIECE_ROWS, Reader, frame_batches
from billhook.core.features.keys import Roles
from billhook.core.features.schema import Schema
from billhook.core.features.tables import Table, as_pandas, listed
from billhook.core.gdl.predictor import Predictor
from billhook.core.mailboxes.mailboxes import Mailboxes
from billhook.core.report.names import AskedFields
from billhook.core.settings import VerdictRule
from billhook.core.sharing import OFFERS, Loans
from billhook.core.verdict.cutoff import cutoff, good_labels
from billhook.core.verdict.scored_answers import ScoredAnswers

Names = Sequence[str | None] | None
"""Each record's mailbox, if any has one."""


class Verdicts(NamedTuple):
    places: Ints
    """Of each record's label in `classes`; -1 while labels are withheld."""
    probabilities: Doubles
    reason: str
    """Why labels are withheld; empty if they are not."""


class _Ruling(NamedTuple):
    """What a rule comes to for one model."""

    withheld: str
    good: int = -1
    cutoff: float | None = None


@dataclass(frozen=True)
class Snapshot:
    classes: tuple[Label, ...]
    schema: Schema
    predictor: Predictor | None
    """None before the first label."""
    answers: ScoredAnswers
    loans: Loans | None
    abstention: str
    """Why the model cannot name a label yet by any rule; empty if it can."""
    mailboxes: Mailboxes
    roles: Roles
    asked: AskedFields | None
    """Hears of the records that it answers, for the report on the fields."""
    lenders: Mapping[str, Snapshot] = field(default_factory=dict)
    rulings: dict[VerdictRule, _Ruling] = field(default_factory=dict)
    """A cache. Whoever changes the predictor must clear it."""

    def borrowing(self, lenders: Mapping[str, Snapshot]) -> Snapshot:
        """Return a snapshot that also uses what it has chosen to borrow from these tenants."""
        return replace(self, lenders=lenders)

    def wanted_lenders(self) -> list[str]:
        """Return the tenants whose members have a say in its answers."""
        shares = self.loans.by_lender() if self.loans else {}
        return [name for name, weights in shares.items() if weights.any()]

    def probabilities(
        self, records: Sequence[Features], read: Reader = encode, mailboxes: Names = None
    ) -> Doubles:
        """Return (records, classes). Raises `BadRecord` for a record past a limit."""
        records = list(records)
        names = None if mailboxes is None else listed("mailboxes", mailboxes, len(records))
        if len(records) <= PIECE_ROWS:
            return self.answer(read(records, self.roles), names)
        parts = (slice(first, first + PIECE_ROWS) for first in range(0, len(records), PIECE_ROWS))
        batches = ((encode(records[part], self.roles), names and names[part]) for part in parts)
        return np.concatenate([self.answer(*each) for each in batches])

    def verdicts(
        self, records: Sequence[Features], rule: VerdictRule, mailboxes: Names = None
    ) -> Verdicts:
        """Return the labels by `rule`. With `VerdictRule()` they are the daemon's by default."""
        p = self.probabilities(records, mailboxes=mailboxes)
        return Verdicts(self.decide(p, rule), p, self.withheld(rule))

    def frame(self, frame: Table, read: Reader = encode) -> Doubles:
        """Return `probabilities` of a frame's rows."""
        pieces = map(self.answer, frame_batches(as_pandas(frame), self.roles, read))
        return np.concatenate([np.zeros((0, len(self.classes))), *pieces])

    def choose(self, batch: Batch, rule: VerdictRule, mailboxes: Names = None) -> Ints:
        """Return what `decide` would; sooner, where the probabilities themselves are not needed."""
        is_plain = rule.threshold == 0.5 and not (rule.max_false_positives or rule.min_good_labels)
        if self.predictor and self.predictor.svms():
            is_plain = is_plain and self.cutoff(rule) in (None, 0.5)
        if self.predictor is None or self.abstention or self.lenders or mailboxes or not is_plain:
            return self.decide(self.answer(batch, mailboxes), rule)
        if self.asked:
            self.asked.note(batch)
        return self.predictor.likeliest(self.schema.lay_out(batch))

    def decide(self, p: Doubles, rule: VerdictRule) -> Ints:
        """Return the place in `classes` of each row's label, or -1 while labels are withheld."""
        withheld, good, cutoff = self._ruling(rule)
        if withheld:
            return np.full(len(p), -1)
        best = p.argmax(1)
        if cutoff is not None:
            if cutoff > 0.5:  # A rare class is flagged although it is not the likeliest.
                best = np.where(np.arange(p.shape[1]) == good, -1, p).argmax(1)
            best[p[:, good] >= cutoff] = good
        return best

    def withheld(self, rule: VerdictRule) -> str:
        """Say what the model lacks before it gives labels by this rule; "" if nothing."""
        return self._ruling(rule).withheld

    def cutoff(self, rule: VerdictRule) -> float | None:
        """Return the probability of being good below which a record may get another label, or None
        if the good label is not a class."""
        return self._ruling(rule).cutoff

    def _ruling(self, rule: VerdictRule) -> _Ruling:
        if rule not in self.rulings:
            self.rulings[rule] = self._rule_on(rule)
        return self.rulings[rule]

    def _rule_on(self, rule: VerdictRule) -> _Ruling:
        withheld, good = self.abstention, self.place_of(rule.good_label)
        if self.predictor is None or good < 0:
            return _Ruling(withheld)
        n_good = good_labels(self.predictor, good) if rule.min_good_labels else None
        if not withheld and n_good is not None and n_good < rule.min_good_labels:
            withheld = (
                f"the model has learned {n_good:,} of the {rule.min_good_labels:,} different "
                f"messages labelled {rule.good_label!r} that it needs to keep good mail safe"
            )
        return _Ruling(withheld, good, cutoff(rule, good, self.predictor, self.answers))

    def place_of(self, label: Label) -> int:
        """Return the place in `classes` of the class that `label` spells, or -1."""
        keys = list(map(label_key, self.classes))
        return keys.index(key) if (key := label_key(label)) in keys else -1

    def answer(self, batch: Batch, mailboxes: Names = None) -> Doubles:
        """Return `probabilities` of records that have been read."""
        if self.predictor is None:
            return np.zeros((len(batch), 0))
        if self.asked:
            self.asked.note(batch)
        own = p = self.predictor.probabilities(self.schema.lay_out(batch))
        for name, weights in self.loans.by_lender().items() if self.loans else ():
            if name in self.lenders and weights.any():
                offers = self.lenders[name].offers(batch, self.classes)
                p = p + (weights[:, None, None] * (offers - own)).sum(axis=0)
        if mailboxes:
            self.mailboxes.personalise(p, self.schema.lay_out(batch), mailboxes)
        return p

    def offers(self, batch: Batch, classes: Sequence[Label]) -> Doubles:
        """Return (`OFFERS`, records, classes) for another tenant, in the order of its `classes`."""
        p = np.full((len(OFFERS), len(batch), len(classes)), 1e-6)
        places = np.array([self.place_of(label) for label in classes])
        if self.predictor:
            mine = self.predictor.by_kind(self.schema.lay_out(batch), OFFERS)
            p[:, :, places >= 0] += mine[:, :, places[places >= 0]]
        return p / p.sum(axis=2, keepdims=True)
