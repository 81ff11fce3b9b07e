"""The pool's register: one entry for each member, in order of id."""

from dataclasses import dataclass, field, fields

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
    """How a tree was grown; -1 for other members."""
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
        return np.searchsorted(self.ids, ids)

    def take(self, places: Ints) -> "Roster":
        return Roster(*(getattr(self, column.name)[places] for column in fields(self)))

    def plus(
        self, ids: Ints, kinds: list[int], recipes: list[int], born: int, dormant: bool
    ) -> "Roster":
        n = len(ids)
        new = (ids, kinds, recipes, [born] * n, [dormant] * n, [False] * n, [0.0] * n, [1.0] * n)
        columns = zip(fields(self), (*new, np.zeros((n, WARM_WIDTH))), strict=True)
        return Roster(*(np.concatenate([getattr(self, old.name), added]) for old, added in columns))
