"""The voters, lifted out of their pool: all that is needed to answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from billhook.arrays import Doubles, Floats, Ints
from billhook.core.data.batch import Rows
from billhook.core.ensemble.voting import combine, tally
from billhook.core.members.base import Members
from billhook.core.members.text.svm import Svm
from billhook.jit.compile import kernel

_NOBODY = np.zeros(0, np.int64)


def indices_of(groups: Sequence[Members]) -> Ints:
    return np.concatenate([_NOBODY, *(group.indices for group in groups)])


def svm_of(groups: Sequence[Members]) -> Svm | None:
    """Return the first stage, if it is that of a text model."""
    return groups[0] if groups and isinstance(groups[0], Svm) else None


@dataclass
class Stack:
    """Groups that answer side by side. A first stage comes first, and fills `score_columns`."""

    groups: list[Members]
    score_columns: Ints
    n_classes: int

    def __post_init__(self) -> None:
        stops = list(accumulate([len(group.indices) for group in self.groups], initial=0))
        self.spans = list(zip(self.groups, stops, stops[1:], strict=False))
        self._size = stops[-1]
        self.svm = svm_of(self.groups)

    def answers(self, rows: Rows, known: Floats | None = None) -> Floats:
        """Return (members, rows, classes). The first stage's answers may be `known` already."""
        out = np.empty((self._size, len(rows.x), self.n_classes), np.float32)
        for group, first, stop in self._to_ask(rows, known, out):
            self.ask(group, rows, out[first:stop])
        return out

    def ask(self, group: Members, rows: Rows, out: Floats) -> None:
        group.predict(rows, out)
        if group.is_stacked:
            _fill_log_odds(out, self.score_columns, rows.x)

    def score(self, rows: Rows, y: Ints, w: Floats, known: Floats | None) -> tuple[Floats, Floats]:
        """Return the answers and the gains of `Members.score`."""
        out = np.empty((self._size, len(y), self.n_classes), np.float32)
        gains = np.zeros((self._size, len(y)), np.float32)
        for group, first, stop in self._to_ask(rows, known, out):
            group.score(rows, y, w, out[first:stop], gains[first:stop])
            if group.is_stacked:
                _fill_log_odds(out[first:stop], self.score_columns, rows.x)
        return out, gains

    def _to_ask(
        self, rows: Rows, known: Floats | None, out: Floats
    ) -> list[tuple[Members, int, int]]:
        if known is None:
            return self.spans
        out[: len(known)] = known
        _fill_log_odds(known, self.score_columns, rows.x)
        return self.spans[1:]

    def follow(self, rows: Rows, y: Ints, w: Floats) -> None:
        """Learn rows. The others see the scores that each row got just before it was learned.
        Behind an SVM they wait, until the whole chunk shows whether it is a fair sample."""
        for group in [self.svm] if self.svm else self.groups:
            if (answers := group.follow(rows, y, w)) is not None:
                _fill_log_odds(answers, self.score_columns, rows.x)


@kernel
def _fill_log_odds(answers: Floats, columns: Ints, x: Floats) -> None:
    """Column `i` gets one scorer's log-odds for one class after the first; scorers alternate."""
    n_scorers, n_rows, n_classes = answers.shape
    for i in range(min(len(columns), n_scorers * (n_classes - 1))):
        scorer, label = i % n_scorers, 1 + i // n_scorers
        for r in range(n_rows):
            rest = 1e-8
            for c in range(n_classes):
                rest += answers[scorer, r, c] if c != label else 0
            x[r, columns[i]] = np.log((answers[scorer, r, label] + 1e-8) / rest)


@dataclass
class Voters:
    stack: Stack
    weights: Doubles
    """One for each member of the stack; 0 for one that only shares a group with a voter."""
    kinds: list[str]
    calibration: Doubles
    majority: bool
    shares: Doubles | None = None
    """Each class's share of the labels, if one is rare."""
    caps: Doubles | None = None
    """The highest probability that each class may get, if any is capped."""

    def __post_init__(self) -> None:
        # Each group with its weights, and the weight of the groups after it.
        shares, self._turns = self.weights.tolist(), []
        for group, first, stop in self.stack.spans:
            self._turns.append((group, self.weights[first:stop], sum(shares[stop:], 0.0)))

    @property
    def is_svm_alone(self) -> bool:
        return bool(self.stack.svm) and self.weights[0] == 1 and not self.majority

    def probabilities(self, rows: Rows) -> Doubles:
        p = combine(self.stack.answers(rows), self.weights, self.calibration, self.majority)[0]
        if self.caps is None:
            return p
        capped, free = np.minimum(p, self.caps), p * (self.caps == 1)
        excess = (p - capped).sum(axis=1, keepdims=True)
        return capped + excess * free / free.sum(axis=1, keepdims=True)

    def likeliest(self, rows: Rows) -> Ints:
        """Return the class that `probabilities` puts first. A group is asked only about the rows
        whose answer it could still change."""
        if self.majority or self.caps is not None:
            return self.probabilities(rows).argmax(axis=1)
        n_open, n_classes = len(rows.x), self.stack.n_classes
        sums, places, asked = np.zeros((n_open, n_classes)), np.arange(n_open), rows
        for group, weights, to_come in self._turns:
            if group.reads_tokens:
                asked = rows.take(places[:n_open])
            elif n_open < len(asked.x):
                asked = Rows.of(rows.x.take(places[:n_open], axis=0))
            answers = np.empty((len(weights), n_open, n_classes), np.float32)
            self.stack.ask(group, asked, answers)
            if not (n_open := tally(answers, weights, sums, places, to_come)):
                break
        return sums.argmax(1)

    def by_kind(self, rows: Rows, kinds: Sequence[str]) -> Doubles:
        """Return (kinds, rows, classes). For a kind with no voters, it is the whole vote."""
        answers, votes = self.stack.answers(rows), []
        for kind in kinds:
            mine = np.array([each == kind for each in self.kinds]) * (self.weights + 1e-9)
            weights = mine / mine.sum() if mine.any() else self.weights
            votes.append(combine(answers, weights, self.calibration, self.majority)[0])
        return np.stack(votes)

    def copy(self) -> Voters:
        groups = [group.copy() for group in self.stack.groups]
        return replace(self, stack=replace(self.stack, groups=groups))
