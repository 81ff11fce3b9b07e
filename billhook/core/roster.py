"""The pool's register: one entry for each member, in order of id."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from billhook.core.kernel import Doubles, Ints
from billhook.policies.pruning import WARM_WIDTH

KINDS = ("tree", "linear", "net", "neighbours", "logistic", "bayes")
TREE = KINDS.index("tree")


def _no_ints() -> Ints:
    return np.zeros(0, np.int64)


@dataclass
class Roster:
    ids: Ints = field(default_factory=_no_ints)
    kinds: Ints = field(default_factory=_no_ints)
    """Places in `KINDS`."""
    recipes: Ints = field(default_factory=_no_ints)
    """How a tree was grown; -1 for a dormant tree, and for other members."""
    born: Ints = field(default_factory=_no_ints)
    dormant: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(0, np.bool_))
    """Frozen copies, kept in case their concept returns."""
    voting: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(0, np.bool_))
    weights: Doubles = field(default_factory=lambda: np.zeros(0))
    merit: Doubles = field(default_factory=lambda: np.zeros(0))
    """Its share of the vote lately. A new member starts with a full share."""
    warm: Doubles = field(default_factory=lambda: np.zeros((0, WARM_WIDTH)))
    """Where the SDP solver left off."""

    def __len__(self) -> int:
        return len(self.ids)

    def places(self, ids: Ints) -> Ints:
        return self.ids.searchsorted(ids)

    def take(self, chosen: NDArray[np.bool_]) -> "Roster":
        return Roster(*(column[chosen] for column in vars(self).values()))

    def add(
        self, ids: Ints, kinds: list[int], recipes: list[int], born: int, dormant: bool
    ) -> None:
        n = len(ids)
        same = ([value] * n for value in (born, dormant, False, 0.0, 1.0))
        entries = (ids, kinds, recipes, *same, np.zeros((n, WARM_WIDTH)))
        for (name, column), values in zip(vars(self).items(), entries, strict=True):
            setattr(self, name, np.concatenate([column, values]))
