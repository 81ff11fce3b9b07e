"""The pool's register: an entry for each member. A newcomer may take over a retired one's index."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from billhook.arrays import Bools, Doubles, Ints, empty, widened
from billhook.core.storage.tags import check_shape, check_that, stored
from billhook.policies.pruning import WARM_WIDTH

MERIT_FADE = 0.8
"""What is left of a member's merit after each election."""

PERMANENT = -1
"""The variant of a member that is never retired."""


@stored("roster")
@dataclass
class Roster:
    ids: Ints = empty(np.int64)
    """Members are numbered as they come."""
    kinds: list[str] = field(default_factory=list)
    variants: Ints = empty(np.int64)
    """How its group made it, such as a tree's recipe; or `PERMANENT`."""
    born: Ints = empty(np.int64)
    dormant: Bools = empty(np.bool_)
    """Frozen copies, kept in case their concept returns."""
    voting: Bools = empty(np.bool_)
    weights: Doubles = empty(np.float64)
    merit: Doubles = empty(np.float64)
    """Its share of the vote lately. A new member starts with a full share."""
    warm: Doubles = empty(np.float64, 0, WARM_WIDTH)
    """Where the SDP solver left off."""

    def __len__(self) -> int:
        return len(self.ids)

    def _columns(self) -> dict[str, Any]:
        return {name: column for name, column in vars(self).items() if name != "kinds"}

    def enter(
        self, index: int, member: int, kind: str, variant: int, born: int, dormant: bool
    ) -> None:
        """Give a member an index: one that is in use, or the next."""
        if index == len(self):
            vars(self).update(
                {n: widened(c, index + 1, axis=0) for n, c in self._columns().items()}
            )
        self.kinds[index : index + 1] = [kind]
        self.ids[index], self.variants[index], self.born[index] = member, variant, born
        self.dormant[index], self.voting[index] = dormant, False
        self.weights[index], self.merit[index], self.warm[index] = 0.0, 1.0, 0.0

    def elect(self, voters: Ints, weights: Doubles, warm: Doubles) -> None:
        self.voting[:], self.weights[:], self.warm = False, 0, warm
        self.voting[voters], self.weights[voters] = True, weights
        self.merit += (1 - MERIT_FADE) * (self.weights * len(voters) - self.merit)

    def check(self) -> None:
        check_that(all(len(column) == len(self) for column in vars(self).values()))
        check_shape(self.warm, len(self), WARM_WIDTH)
