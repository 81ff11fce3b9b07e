"""Running totals of a learner's answers, in memory that does not grow with the stream."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from billhook.arrays import Bools, Doubles, Ints
from billhook.core.data.labels import Label, label_key

LEAST_PROBABILITY = 1e-15
_CURVE_POINTS = 100
_NO_ANSWER = -1
_HELD_CELLS = 20_000


class ClassFigures(NamedTuple):
    label: Label
    records: int
    precision: float | None
    """None if the class was never the answer."""
    recall: float | None
    """None if no scored record had it."""


class Scores:
    """Scores the records at position `first` and later. No answer counts as wrong."""

    def __init__(self, first: int) -> None:
        self.first = first
        self._loss = 0.0
        self._classes: dict[str, tuple[int, Label]] = {}
        self._number = lru_cache(maxsize=2**16, typed=True)(self._class_number)
        self._pairs: Counter[tuple[int, int]] = Counter()
        """(true class, answer)."""
        self._step = 25
        self._curve = np.zeros((2, _CURVE_POINTS))
        """Records and errors in each `_step` positions."""
        self._held: dict[tuple[int, ...], list[tuple]] = defaultdict(list)
        """Answers not yet counted, by their classes. Counting a few costs as much as many."""
        self._held_cells = 0

    def add(
        self,
        positions: Ints,
        labels: Sequence[Label],
        classes: Sequence[Label],
        probabilities: Doubles,
    ) -> None:
        """`probabilities` is (records, classes), and must not change afterwards."""
        truth = list(map(self._number, labels))
        self._held[tuple(map(self._number, classes))].append((positions, truth, probabilities))
        self._held_cells += len(truth) + probabilities.size
        if self._held_cells >= _HELD_CELLS:
            self._count_held()

    def _count_held(self) -> None:
        for known, held in self._held.items():
            positions, truth, probabilities = map(np.concatenate, zip(*held, strict=True))
            if (kept := positions >= self.first).any():
                self._count(positions[kept], truth[kept], np.array(known), probabilities[kept])
        self._held.clear()
        self._held_cells = 0

    def _count(self, positions: Ints, truth: Ints, known: Ints, probabilities: Doubles) -> None:
        answers = np.full(len(truth), _NO_ANSWER)
        if len(known):
            answers = np.where(probabilities.any(axis=1), known[probabilities.argmax(1)], answers)
        given_to_truth = (probabilities * (known == truth[:, None])).sum(axis=1)
        self._loss -= np.log(np.maximum(given_to_truth, LEAST_PROBABILITY)).sum()
        self._pairs.update(zip(truth.tolist(), answers.tolist(), strict=True))
        self._plot(positions - self.first, answers != truth)

    def _class_number(self, label: Label) -> int:
        return self._classes.setdefault(label_key(label), (len(self._classes), label))[0]

    def _plot(self, offsets: Ints, wrong: Bools) -> None:
        while offsets.max() >= self._step * _CURVE_POINTS:
            halved = self._curve[:, ::2] + self._curve[:, 1::2]
            self._curve, self._step = np.hstack([halved, np.zeros_like(halved)]), 2 * self._step
        points = offsets // self._step
        self._curve[0] += np.bincount(points, minlength=_CURVE_POINTS)
        self._curve[1] += np.bincount(points, wrong, _CURVE_POINTS)

    @property
    def scored(self) -> int:
        self._count_held()
        return self._pairs.total()

    @property
    def wrong(self) -> int:
        self._count_held()
        return sum(count for (truth, answer), count in self._pairs.items() if truth != answer)

    @property
    def error(self) -> float:
        return self.wrong / self.scored

    @property
    def log_loss(self) -> float:
        self._count_held()
        return float(self._loss) / self.scored

    @property
    def balanced_accuracy(self) -> float:
        return float(np.mean([each.recall for each in self.classes() if each.recall is not None]))

    def classes(self) -> list[ClassFigures]:
        """One score for each class, as first spelled, the commonest first."""
        self._count_held()
        actual: Counter[int] = Counter()
        answered: Counter[int] = Counter()
        for (truth, answer), count in self._pairs.items():
            actual[truth] += count
            answered[answer] += count
        scores = [
            ClassFigures(
                label,
                actual[n],
                self._pairs[n, n] / answered[n] if answered[n] else None,
                self._pairs[n, n] / actual[n] if actual[n] else None,
            )
            for n, label in self._classes.values()
        ]
        return sorted(scores, key=lambda score: -score.records)

    def curve(self) -> tuple[Doubles, Doubles]:
        """Return the last position of each stretch of the stream, and the error within it."""
        self._count_held()
        records, wrong = self._curve[:, self._curve[0] > 0]
        if len(records) > 1 and records[-1] < self._step / 2:  # Too few to stand alone.
            records, wrong = (np.append(row[:-2], row[-2:].sum()) for row in (records, wrong))
        return self.first + np.cumsum(records), wrong / records
