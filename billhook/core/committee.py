"""The voters, lifted out of their pool: all that is needed to answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from billhook.core.batch import Rows
from billhook.core.kernel import Doubles, Floats, Ints, kernel
from billhook.core.members import Members
from billhook.core.roster import KINDS
from billhook.core.scorers import Scorers
from billhook.core.scoring import Lesson
from billhook.core.vote import combine, tally


def seats_of(groups: Sequence[Members]) -> Ints:
    return np.concatenate([group.seats for group in groups])


@dataclass
class Panel:
    """Groups that answer side by side. Scorers, if any, are first: the others read their scores."""

    groups: list[Members]
    score_columns: Ints
    n_classes: int

    def __post_init__(self) -> None:
        stops = list(accumulate([len(group.seats) for group in self.groups], initial=0))
        self.spans = list(zip(self.groups, stops, stops[1:], strict=False))
        self._size = stops[-1]

    def answers(self, rows: Rows, n_spare: int = 0) -> Floats:
        """Return (members, rows, classes), with room for `n_spare` more members at the end."""
        out = np.empty((self._size + n_spare, len(rows.x), self.n_classes), np.float32)
        for group, first, stop in self.spans:
            self.ask(group, rows, out[first:stop])
        return out

    def ask(self, group: Members, rows: Rows, out: Floats) -> None:
        """Have one group answer. Scorers fill the score columns of `rows` too."""
        group.predict(rows, out)
        if type(group) is Scorers:
            self._fill_scores(rows, out)

    def follow(self, rows: Rows, y: Ints, w: Floats) -> None:
        """Learn rows. The others see the scores that each row got just before it was learned."""
        for group in self.groups:
            if type(group) is Scorers:
                self._fill_scores(rows, group.follow(Lesson.of(rows, y, w))[0])
            else:
                group.learn(rows, y, w)

    def _fill_scores(self, rows: Rows, answers: Floats) -> None:
        _fill_log_odds(answers, self.score_columns, rows.x)


@kernel
def _fill_log_odds(answers: Floats, columns: Ints, x: Floats) -> None:
    n_scorers, n_rows, n_classes = answers.shape
    for i in range(min(len(columns), n_scorers * (n_classes - 1))):
        scorer, label = i % n_scorers, 1 + i // n_scorers
        for r in range(n_rows):
            rest = 1e-8
            for c in range(n_classes):
                rest += answers[scorer, r, c] if c != label else 0
            x[r, columns[i]] = np.log((answers[scorer, r, label] + 1e-8) / rest)


@dataclass
class Committee:
    panel: Panel
    weights: Doubles
    """One for each member of the panel; 0 for one that only shares a group with a voter."""
    kinds: Ints
    calibration: Doubles
    majority: bool

    def __post_init__(self) -> None:
        # Each group with its weights, and the weight of the groups after it.
        shares, self._turns = self.weights.tolist(), []
        for group, first, stop in self.panel.spans:
            self._turns.append((group, self.weights[first:stop], sum(shares[stop:], 0.0)))

    def probabilities(self, rows: Rows) -> Doubles:
        return combine(self.panel.answers(rows), self.weights, self.calibration, self.majority)[0]

    def likeliest(self, rows: Rows) -> Ints:
        """Return the class that `probabilities` puts first. A group is asked only about the rows
        whose answer it could still change."""
        if self.majority:
            return self.probabilities(rows).argmax(axis=1)
        n_open, n_classes = len(rows.x), self.panel.n_classes
        sums, places, asked = np.zeros((n_open, n_classes)), np.arange(n_open), rows
        for group, weights, to_come in self._turns:
            if n_open < len(asked.x):
                asked = Rows.of(rows.x.take(places[:n_open], axis=0))
            answers = np.empty((len(weights), n_open, n_classes), np.float32)
            self.panel.ask(group, asked, answers)
            if not (n_open := tally(answers, weights, sums, places, to_come)):
                break
        return sums.argmax(1)

    def by_kind(self, rows: Rows, kinds: Sequence[str]) -> Doubles:
        """Return (kinds, rows, classes). For a kind with no voters, it is the whole vote."""
        answers, votes = self.panel.answers(rows), []
        for kind in kinds:
            number = KINDS.index(kind) if kind in KINDS else -1
            mine = (self.kinds == number) * (self.weights + 1e-9)
            weights = mine / mine.sum() if mine.any() else self.weights
            votes.append(combine(answers, weights, self.calibration, self.majority)[0])
        return np.stack(votes)

    def copy(self) -> "Committee":
        groups = [group.copy() for group in self.panel.groups]
        return replace(self, panel=replace(self.panel, groups=groups))
