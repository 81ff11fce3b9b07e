"""The pool's register: one entry for each seat. A new member may take over an old one's seat."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from billhook.core.kernel import Doubles, Ints, widened
from billhook.policies.pruning import WARM_WIDTH

KINDS = ("tree", "linear", "net", "neighbours", "logistic", "bayes")
TREE = KINDS.index("tree")


def _no_ints() -> Ints:
    return np.zeros(0, np.int64)


@dataclass
class Roster:
    ids: Ints = field(default_factory=_no_ints)
    """Members are numbered as they come."""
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

    def enter(self, seat: int, member: int, kind: int, recipe: int, born: int) -> None:
        """Give a member a seat: one that is there, or the next."""
        if seat == len(self.ids):
            for name, column in vars(self).items():
                setattr(self, name, widened(column, seat + 1, axis=0))
        entry = (member, kind, recipe, born, False, False, 0.0, 1.0, 0.0)
        for column, value in zip(vars(self).values(), entry, strict=True):
            column[seat] = value
