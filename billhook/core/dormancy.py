"""Keep frozen copies of good members, so that pruning can recall a concept that returns."""

import numpy as np

from billhook.core.kernel import Doubles
from billhook.core.pool import Pool
from billhook.core.roster import KINDS

NOVELTY = 1.2
"""A member is copied if every dormant one of its kind loses this many times as much."""


def bank(pool: Pool, room: int, born: int) -> None:
    """Copy the best tree and the best net if they know something new. Keep `room` of each."""
    losses = pool.matrix.losses()
    for kind in map(KINDS.index, ("tree", "net")):
        roster = pool.roster
        mine = (roster.kinds == kind) & (roster.born < born)
        awake, asleep = (mine & ~roster.dormant).nonzero()[0], (mine & roster.dormant).nonzero()[0]
        if not len(awake) or not room:
            continue
        best = int(awake[losses[awake].argmin()])
        if losses[asleep].min(initial=np.inf) > NOVELTY * losses[best] + 1e-3:
            seat = None
            if len(asleep) >= room:
                rivals = np.append(asleep[roster.ids[asleep].argsort()], best)
                products = pool.matrix.of_members(rivals).objective("residual")
                seat = int(rivals[_most_redundant(products)])
            pool.freeze_copy(best, born, seat)


def _most_redundant(products: Doubles) -> int:
    """Return the earlier of the two members whose errors are most alike."""
    own = products.diagonal()
    distances = own[:, None] + own - 2 * products
    distances[np.tril_indices(len(own))] = np.inf
    return int(distances.argmin()) // len(own)
