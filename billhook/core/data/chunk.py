"""Labelled records on their way to a model."""

from bisect import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from billhook.arrays import Doubles, Floats, Ints
from billhook.core.data.batch import GREATEST_WEIGHT, LEAST_WEIGHT, Batch, Examples, Rows, joined
from billhook.core.data.labels import Label
from billhook.core.storage.tags import check_range, check_shape, stored
from billhook.jit.compile import kernel

N_NOTES = 9
CLASS, WEIGHT, ORIGIN, REPLACES, ANSWER, CHANCE, IS_SCORED, IS_IMPLIED, TRUST = range(N_NOTES)
"""The notes on a record: its class, or `NONE` if its label is only withdrawn; its sample weight,
above 0; the specialist that its field names; the class that it replaces; the class that was served,
and the probability that the true class had then; two flags of its `Past`; and the share of its
weight that counts, which is below 1 for a mailbox that repeats itself."""

NONE = -1
NO_PAST = (NONE, NONE, 0.0, True, False, 1.0)


class Past(NamedTuple):
    """What happened to a record before its label came."""

    answer: Label | None
    """The label that was served for it. The model's reported error then goes by this."""
    probabilities: Mapping[Label, float]
    replaces: Label | None = None
    """An earlier label of this record that was learned, and is now taken back."""
    is_scored: bool = True
    """Whether the answer counts toward the error. A record's answer should count only once."""
    is_implied: bool = False
    """Whether the label is only the served answer, which nobody has disputed. Its sample weight is
    then a share of the usual one, whatever the scale of the others."""


@stored("chunk")
@dataclass
class Chunk:
    batch: Batch
    notes: Doubles
    """(records, N_NOTES)."""

    def __len__(self) -> int:
        return len(self.notes)

    def column(self, note: int) -> Ints:
        return self.notes[:, note].astype(np.int64)

    def labels(self, usual_weight: float) -> tuple[Ints, Floats]:
        """Return the classes, and the weights as members see them."""
        y, w = np.empty(len(self.notes), np.int64), np.empty(len(self.notes), np.float32)
        _read_labels(self.notes, usual_weight, y, w)
        return y, w

    def examples(self, rows: Rows, usual_weight: float) -> Examples:
        notes, (y, w) = self.notes, self.labels(usual_weight)
        is_dispute = (notes[:, ANSWER] != NONE) & (notes[:, ANSWER] != y)
        flags = notes[:, IS_IMPLIED] > 0, is_dispute, self.batch.starts[1:] > self.batch.starts[:-1]
        return Examples(rows, y, w, self.batch.fingerprints(), *flags)

    def typical_weight(self) -> float | None:
        """Return the true labels' mean, if there are any. Outliers are clipped, so that they do not
        make all others weightless."""
        if not (ranked := sorted(self.notes[self.notes[:, IS_IMPLIED] == 0, WEIGHT].tolist())):
            return None
        top = 10 * ranked[(len(ranked) - 1) * 9 // 10]
        cut = bisect(ranked, top)
        return (sum(ranked[:cut]) + top * (len(ranked) - cut)) / len(ranked)

    def judged(self, y: Ints, p: Doubles, learned: int) -> tuple[Ints, Doubles]:
        """Return each record's answer, as served or else by `p`, and `ScoredAnswers`' facts."""
        answers, facts = np.empty(len(y), np.int64), np.empty((len(y), 5))
        _judge(self.notes, y, p, learned, answers, facts)
        return answers, facts

    def slice(self, first: int, stop: int) -> Chunk:
        if stop - first == len(self.notes):
            return self
        return Chunk(self.batch.slice(first, stop), self.notes[first:stop].copy())

    def taking_back(self) -> list[int]:
        """Return the places of the records that replace or withdraw an earlier label."""
        notes = self.notes
        return np.flatnonzero((notes[:, REPLACES] != NONE) | (notes[:, CLASS] == NONE)).tolist()

    def take(self, places: Sequence[int]) -> Chunk:
        return Chunk(self.batch.take(places), self.notes.take(places, axis=0))

    def without(self, place: int) -> Chunk:
        return Chunk.join([self.slice(0, place), self.slice(place + 1, len(self))])

    @classmethod
    def join(cls, parts: Sequence[Chunk]) -> Chunk:
        if len(parts) == 1:
            return parts[0]
        notes = np.concatenate([part.notes for part in parts])
        return cls(joined([part.batch for part in parts]), notes)

    def check(self, n_classes: int) -> None:
        self.batch.check()
        check_shape(self.notes, len(self.batch), N_NOTES)
        check_range(self.column(CLASS), n_classes)
        check_range(self.column(ANSWER), n_classes, start=NONE)


@kernel
def _read_labels(notes: Doubles, usual: float, y: Ints, w: Floats) -> None:
    for r in range(len(notes)):
        weight = min(notes[r, WEIGHT], 1.0) if notes[r, IS_IMPLIED] else notes[r, WEIGHT] / usual
        y[r] = notes[r, CLASS]
        w[r] = min(max(weight * notes[r, TRUST], LEAST_WEIGHT), GREATEST_WEIGHT)


@kernel
def _judge(
    notes: Doubles, y: Ints, p: Doubles, learned: int, answers: Ints, facts: Doubles
) -> None:
    for r in range(len(y)):
        best, served = 0, notes[r, ANSWER] != NONE
        for c in range(p.shape[1]):
            best = c if p[r, c] > p[r, best] else best
        answers[r] = notes[r, ANSWER] if served else best
        facts[r, 0], facts[r, 1] = y[r], notes[r, CHANCE] if served else p[r, y[r]]
        facts[r, 2], facts[r, 3], facts[r, 4] = answers[r] != y[r], served, learned
