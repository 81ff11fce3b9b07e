"""How well probabilities rank the records of one class above the others."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from billhook.arrays import Bools, Doubles, Floats, empty
from billhook.core.storage.tags import check_shape, stored

RANKED_ROWS = 10_000


class Ranking(NamedTuple):
    """The weight of the positive and of the negative records at each score, highest first.

    >>> ranking = Ranking.of(np.array([0.9, 0.8, 0.3, 0.1]), np.array([True, False, True, False]))
    >>> ranking.auc(), round(ranking.pr_auc(), 3), ranking.recall_at(0.01)
    (0.75, 0.833, 0.5)
    """

    positives: Doubles
    negatives: Doubles

    @classmethod
    def of(cls, scores: NDArray[np.floating], is_positive: Bools) -> Ranking:
        levels = np.unique(-scores, return_inverse=True)[1]
        return cls(*np.array([np.bincount(levels, each) for each in (is_positive, ~is_positive)]))

    @property
    def has_both(self) -> bool:
        return bool(self.positives.any() and self.negatives.any())

    def auc(self) -> float:
        """Return the chance that a positive outranks a negative. A tie counts half."""
        above = self.positives.cumsum() - self.positives / 2
        return float((above * self.negatives).sum() / self.positives.sum() / self.negatives.sum())

    def pr_auc(self) -> float:
        """Return the average precision."""
        found, flagged = self.positives.cumsum(), (self.positives + self.negatives).cumsum()
        return float((self.positives * found / np.maximum(flagged, 1e-300)).sum() / found[-1])

    def recall_at(self, false_positive_rate: float) -> float:
        """Return the best recall of any threshold that keeps to this rate."""
        allowed = self.negatives.cumsum() <= false_positive_rate * self.negatives.sum()
        return float(self.positives[allowed].sum() / self.positives.sum())


@stored("ranked-answers")
@dataclass
class RankedAnswers:
    """The latest scored answers of a model with two classes."""

    log_odds: Floats = empty(np.float32)
    """Of the second class."""
    is_second: Bools = empty(np.bool_)

    def add(self, is_second: Bools, chances: Doubles) -> None:
        """`chances` are the probabilities that the records' own classes were given."""
        odds = np.log((chances + 1e-15) / (1 + 1e-15 - np.minimum(chances, 1)), dtype=np.float32)
        odds = np.where(is_second, odds, -odds)
        self.log_odds = np.concatenate([self.log_odds, odds])[-RANKED_ROWS:]
        self.is_second = np.concatenate([self.is_second, is_second])[-RANKED_ROWS:]

    def ranking(self, good: int) -> Ranking:
        """The positive class is the one that is not `good`, or if that is -1, the rarer."""
        if good == 1 or (good < 0 and 2 * self.is_second.sum() > len(self.is_second)):
            return Ranking.of(-self.log_odds, ~self.is_second)
        return Ranking.of(self.log_odds, self.is_second)

    def check(self) -> None:
        check_shape(self.is_second, len(self.log_odds))
