"""Running totals of a learner's answers, in memory that does not grow with the stream."""

from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from billhook.arrays import Bools, Doubles, Ints
from billhook.core.data.labels import Label, label_key
from billhook.core.report.ranking import Ranking

LEAST_PROBABILITY = 1e-15
MAX_RANKED_CLASSES = 16
_LEVELS, _LEVELS_PER_LOGIT = 2**14, 320
"""Probabilities are ranked by their log-odds, rounded to one of this many levels."""
_CURVE_POINTS = 100
_NO_ANSWER = -1
_HELD_CELLS = 20_000


class ClassFigures(NamedTuple):
    label: Label
    records: float
    """Or their weight, in a weighted tally."""
    precision: float | None
    """None if the class was never the answer."""
    recall: float | None
    """None if no scored record had it."""


class Tally:
    """The figures of the answers counted so far. Classes are numbered as they come."""

    def __init__(self) -> None:
        self.labels: list[Label] = []
        self._loss = 0.0
        self._pairs: dict[tuple[int, int], float] = defaultdict(int)
        """(true class, answer)."""
        self._levels: dict[int, Doubles] = {}
        """For each class, how many other records and how many of its own had each level."""

    def count(self, truth: Ints, answers: Ints, known: Ints, p: Doubles, weights: Any) -> None:
        """The columns of `p` are the classes `known`."""
        given_to_truth = (p * (known == truth[:, None])).sum(axis=1)
        self._loss -= (weights * np.log(np.maximum(given_to_truth, LEAST_PROBABILITY))).sum()
        for pair, weight in zip(
            zip(truth.tolist(), answers.tolist(), strict=True), weights.tolist(), strict=True
        ):
            self._pairs[pair] += weight
        for number in range(len(self.labels) if len(self.labels) <= MAX_RANKED_CLASSES else 0):
            chances = p[:, known == number].sum(axis=1).clip(1e-12, 1 - 1e-12)
            levels = np.log(chances / (1 - chances)) * _LEVELS_PER_LOGIT + _LEVELS // 2
            if number not in self._levels:  # It had no probability in any earlier answer.
                self._levels[number] = np.zeros((2, _LEVELS))
                self._levels[number][0, 0] = max(0, sum(self._pairs.values()) - weights.sum())
            places = (
                (truth == number).astype(np.int64),
                levels.clip(0, _LEVELS - 1).astype(np.int64),
            )
            np.add.at(self._levels[number], places, weights)

    def _counts(self) -> dict[tuple[int, int], float]:
        return self._pairs

    @property
    def scored(self) -> Any:
        return sum(self._counts().values())

    @property
    def wrong(self) -> Any:
        return sum(count for (truth, answer), count in self._counts().items() if truth != answer)

    @property
    def error(self) -> float:
        return self.wrong / self.scored

    @property
    def log_loss(self) -> float:
        scored = self.scored
        return float(self._loss) / scored

    @property
    def balanced_accuracy(self) -> float:
        return float(np.mean([each.recall for each in self.classes() if each.recall is not None]))

    def classes(self) -> list[ClassFigures]:
        """One score for each class, as first spelled, the commonest first."""
        pairs = self._counts()
        actual: dict[int, float] = defaultdict(int)
        answered: dict[int, float] = defaultdict(int)
        for (truth, answer), count in pairs.items():
            actual[truth] += count
            answered[answer] += count
        scores = [
            ClassFigures(
                label,
                actual[n],
                pairs.get((n, n), 0) / answered[n] if answered[n] else None,
                pairs.get((n, n), 0) / actual[n] if actual[n] else None,
            )
            for n, label in enumerate(self.labels)
        ]
        return sorted(scores, key=lambda score: -score.records)

    def number_of(self, label: Label) -> int | None:
        return next(
            (n for n, e in enumerate(self.labels) if label_key(e) == label_key(label)), None
        )

    def rankings(self, good: Label | None) -> list[Ranking]:
        """Rank all other classes against the `good` one, or else each class against the rest."""
        if not self.scored or len(self.labels) > MAX_RANKED_CLASSES:
            return []
        if good is not None and (number := self.number_of(good)) in self._levels:
            found = [Ranking(*self._levels[number])]
        else:
            found = [Ranking(*levels[::-1, ::-1]) for levels in self._levels.values()]
        return [each for each in found if each.has_both]

    def flagged(self, good: Label) -> tuple[float | None, float | None]:
        """Return the shares of the good records, and of the others, that got a label but `good`."""
        number, counts = self.number_of(good), np.zeros((2, 2))
        for (truth, answer), count in self._counts().items():
            counts[int(truth != number), int(answer not in (number, _NO_ANSWER))] += count
        lost, caught = (float(row[1] / row.sum()) if row.any() else None for row in counts)
        return lost, caught


class Scores(Tally):
    """Scores the records at position `first` and later. No answer counts as wrong."""

    def __init__(self, first: int) -> None:
        super().__init__()
        self.first = first
        self._weighted: Tally | None = None
        self._numbers: dict[str, int] = {}
        self._number = lru_cache(maxsize=2**16, typed=True)(self._class_number)
        self._step = 25
        self._curve = np.zeros((2, _CURVE_POINTS))
        """Records and errors in each `_step` positions."""
        self._held: dict[tuple[Any, ...], list[tuple]] = defaultdict(list)
        """Answers not yet counted, by their classes. Counting a few costs as much as many."""
        self._held_cells = 0

    def add(
        self,
        positions: Ints,
        labels: Sequence[Label],
        classes: Sequence[Label],
        probabilities: Doubles,
        places: Ints | None = None,
        weights: Sequence[float] | None = None,
    ) -> None:
        """`probabilities` is (records, classes), and must not change afterwards. `places` are those
        of the answers in `classes`, if they are not the likeliest."""
        truth, known = list(map(self._number, labels)), tuple(map(self._number, classes))
        columns = positions, truth, weights or [1] * len(truth), probabilities
        self._held[known, places is None].append(columns if places is None else (*columns, places))
        self._held_cells += len(truth) + probabilities.size
        if self._held_cells >= _HELD_CELLS:
            self._counts()

    def _counts(self) -> dict[tuple[int, int], float]:
        for (known, _), held in self._held.items():
            columns = [*map(np.concatenate, zip(*held, strict=True))]
            if (kept := columns[0] >= self.first).any():
                self._count(np.array(known, np.int64), *(column[kept] for column in columns))
        self._held.clear()
        self._held_cells = 0
        return self._pairs

    def _count(
        self,
        known: Ints,
        positions: Ints,
        truth: Ints,
        weights: Any,
        p: Doubles,
        places: Any = None,
    ) -> None:
        answers = np.append(known, _NO_ANSWER)[likeliest(p) if places is None else places]
        if self._weighted is None and (weights != 1).any():
            self._weighted = Tally()
            vars(self._weighted).update(deepcopy({e: vars(self)[e] for e in vars(self._weighted)}))
            self._weighted.labels = self.labels
        self.count(truth, answers, known, p, np.ones(len(truth), np.int64))
        if self._weighted:
            self._weighted.count(truth, answers, known, p, weights)
        self._plot(positions - self.first, answers != truth)

    def _class_number(self, label: Label) -> int:
        if (key := label_key(label)) not in self._numbers:
            self._numbers[key] = len(self.labels)
            self.labels.append(label)
        return self._numbers[key]

    def _plot(self, offsets: Ints, wrong: Bools) -> None:
        while offsets.max() >= self._step * _CURVE_POINTS:
            halved = self._curve[:, ::2] + self._curve[:, 1::2]
            self._curve, self._step = np.hstack([halved, np.zeros_like(halved)]), 2 * self._step
        points = offsets // self._step
        self._curve[0] += np.bincount(points, minlength=_CURVE_POINTS)
        self._curve[1] += np.bincount(points, wrong, _CURVE_POINTS)

    def weighted(self) -> Tally | None:
        """Return the same figures by sample weight, unless the weights were all 1 or all 0."""
        self._counts()
        return self._weighted if self._weighted and self._weighted.scored else None

    def curve(self) -> tuple[Doubles, Doubles]:
        """Return the last position of each stretch of the stream, and the error within it."""
        self._counts()
        records, wrong = self._curve[:, self._curve[0] > 0]
        if len(records) > 1 and records[-1] < self._step / 2:  # Too few to stand alone.
            records, wrong = (np.append(row[:-2], row[-2:].sum()) for row in (records, wrong))
        return self.first + np.cumsum(records), wrong / records


def likeliest(p: Doubles) -> Ints:
    """Return the column of each row's largest probability, or -1 for a row of zeros."""
    return np.where(p.any(axis=1), p.argmax(axis=1), -1) if p.size else np.full(len(p), -1)
