"""The members, their register and their error matrix, kept in step as members come and go."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from billhook.core.forest import Forest, Sapling
from billhook.core.kernel import Ints
from billhook.core.matrix import ErrorMatrix
from billhook.core.members import Members
from billhook.core.neighbours import Neighbours
from billhook.core.nets import Nets
from billhook.core.roster import KINDS, TREE, Roster
from billhook.core.scorers import Scorers


@dataclass
class Pool:
    capacity: int
    matrix: ErrorMatrix
    roster: Roster = field(default_factory=Roster)
    forest: Forest = field(default_factory=Forest)
    nets: Nets | None = None
    neighbours: Neighbours | None = None
    scorers: Scorers | None = None
    next_id: int = 0
    trees: list[int] = field(default_factory=list)
    """The seats of the trees that are awake, oldest first."""

    def groups(self) -> list[Members]:
        everyone: list[Members | None] = [self.scorers, self.neighbours, self.nets, self.forest]
        return [group for group in everyone if group is not None]

    def voting_groups(self) -> list[Members]:
        """Return the groups that have a say, with the nets and the forest cut down to such. The
        neighbours are dearest to ask, so they come last."""
        counts = self.roster.weights > 0
        groups: list[Members] = [self.scorers] if self.scorers else []
        if self.nets and len(chosen := counts[self.nets.seats].nonzero()[0]):
            groups.append(self.nets.take(chosen))
        if len(chosen := counts[self.forest.seats].nonzero()[0]) or not groups:
            groups.append(self.forest.view(chosen))
        if self.neighbours and any(counts[self.neighbours.seats].tolist()):
            groups.append(self.neighbours)
        return groups

    def enrol(self, kinds: Sequence[str], born: int) -> Ints:
        """Register members that stay for good, and return their seats."""
        return np.array([self._enter(self._vacancy(), KINDS.index(k), -1, born, -1) for k in kinds])

    def plant(self, sapling: Sapling, born: int) -> None:
        """Add a tree. Until it has a record of its own, it borrows that of the last one from its
        recipe, or else of any."""
        recipes = self.roster.recipes.tolist()
        kin = (seat for seat in reversed(self.trees) if recipes[seat] == sapling.recipe)
        like = next(kin, self.trees[-1] if self.trees else -1)
        seat = self._enter(self._vacancy(trees_kept=0), TREE, sapling.recipe, born, like)
        self.forest.plant(seat, sapling)
        self.trees.append(seat)

    def freeze_copy(self, original: int, born: int, seat: int | None = None) -> None:
        """Add a dormant copy of a tree or net; in `seat`, it replaces one of its kind."""
        kind = int(self.roster.kinds[original])
        tree = Sapling(*self.forest.tree(original), recipe=-1, rate=0.0) if kind == TREE else None
        seat = self._enter(self._vacancy() if seat is None else seat, kind, -1, born, original)
        self.roster.dormant[seat] = True
        if tree:
            self.forest.plant(seat, tree)
        elif self.nets:
            self.nets = self.nets.with_frozen(original, seat)

    def _vacancy(self, trees_kept: int = 1) -> int:
        """Return a new seat or, in a full pool, that of the tree with least of the vote lately."""
        if len(self.roster) < self.capacity or len(self.trees) <= trees_kept:
            return len(self.roster)
        seat = min(self.trees, key=self.roster.merit.tolist().__getitem__)
        self.trees.remove(seat)
        return seat

    def _enter(self, seat: int, kind: int, recipe: int, born: int, like: int) -> int:
        if kind != TREE:
            self.forest = self.forest.view((self.forest.seats != seat).nonzero()[0])
        self.matrix.copy_record(like, seat)
        self.roster.enter(seat, self.next_id, kind, recipe, born)
        self.next_id += 1
        return seat
