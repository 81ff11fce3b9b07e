"""Keep frozen copies of good members, so that pruning can recall a concept that returns."""

import numpy as np

from billhook.core.pool import Pool
from billhook.core.roster import KINDS

NOVELTY = 1.2
"""A member is copied if every dormant one of its kind loses this many times as much."""


def bank(pool: Pool, room: int, born: int) -> None:
    """Copy the best tree and the best net if they know something new. Keep `room` of each."""
    losses, roster = pool.matrix.losses().tolist(), pool.roster
    for kind in map(KINDS.index, ("tree", "net")):
        mine = ((roster.kinds == kind) & (roster.born < born)).nonzero()[0].tolist()
        dormant = roster.dormant.tolist()
        asleep = sorted(filter(dormant.__getitem__, mine), key=roster.ids.item)
        if len(asleep) == len(mine) or not room:
            continue
        best = min((seat for seat in mine if not dormant[seat]), key=losses.__getitem__)
        if all(losses[seat] > NOVELTY * losses[best] + 1e-3 for seat in asleep):
            full = len(asleep) >= room
            pool.freeze_copy(best, born, _most_redundant(pool, [*asleep, best]) if full else None)


def _most_redundant(pool: Pool, seats: list[int]) -> int:
    """Return the earlier of the two members whose errors are most alike."""
    products = pool.matrix.of_members(np.array(seats)).objective("residual")
    own, places = products.diagonal(), np.arange(len(seats))
    distances = np.where(places[:, None] < places, own[:, None] + own - 2 * products, np.inf)
    return seats[distances.argmin() // len(seats)]
