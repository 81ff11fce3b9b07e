"""The members, their register and their error matrix, kept in step as members come and go."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from billhook.core.forest import Forest
from billhook.core.kernel import Ints
from billhook.core.matrix import ErrorMatrix
from billhook.core.members import Group
from billhook.core.neighbours import Neighbours
from billhook.core.net import Net
from billhook.core.roster import KINDS, TREE, Roster
from billhook.core.scorers import Scorers


@dataclass
class Pool:
    matrix: ErrorMatrix
    roster: Roster = field(default_factory=Roster)
    forest: Forest = field(default_factory=Forest)
    nets: list[Net] = field(default_factory=list)
    neighbours: Neighbours | None = None
    scorers: Scorers | None = None
    next_id: int = 0

    def groups(self) -> list[Group]:
        everyone: list[Group | None] = [self.scorers, self.neighbours, *self.nets, self.forest]
        return [group for group in everyone if group is not None]

    def voting_groups(self) -> list[Group]:
        """Return the groups that hold voters, with the forest cut down to them."""
        counts = self.roster.weights > 0
        forest = self.forest.subset(np.flatnonzero(counts[self.roster.places(self.forest.ids)]))
        return [
            group
            for group in (*self.groups()[:-1], forest)
            if group is self.scorers or counts[self.roster.places(group.ids)].any()
        ]

    def enrol(
        self,
        kinds: Sequence[str],
        born: int,
        like: Sequence[int] = (),
        recipes: Sequence[int] = (),
        dormant: bool = False,
    ) -> Ints:
        """Register members and return their ids. Until it has a record of its own, each borrows
        that of the member at its place in `like`."""
        n, ids = len(kinds), self.next_id + np.arange(len(kinds))
        self.next_id += n
        self.matrix.rearrange(np.array([*range(len(self.roster)), *(like or [-1] * n)]))
        numbers = [KINDS.index(kind) for kind in kinds]
        self.roster = self.roster.plus(ids, numbers, list(recipes or [-1] * n), born, dormant)
        return ids

    def newest_sibling(self, recipe: int) -> int:
        """Return the place of the last tree grown by `recipe`, else of any, else -1."""
        for kin in (self.roster.recipes == recipe, self.roster.kinds == TREE):
            if len(places := np.flatnonzero(kin & ~self.roster.dormant)):
                return int(places[-1])
        return -1

    def freeze_copy(self, place: int, born: int) -> None:
        """Add a dormant copy of the tree or net at `place`."""
        member, kind = self.roster.ids[place], int(self.roster.kinds[place])
        ids = self.enrol([KINDS[kind]], born, like=[place], dormant=True)
        if kind == TREE:
            tree = self.forest.subset(np.flatnonzero(self.forest.ids == member))
            frozen = replace(tree, ids=ids, rates=np.zeros(1, np.float32))
            self.forest = self.forest.subset(np.arange(len(self.forest.ids)), [frozen])
        else:
            net = next(net for net in self.nets if net.ids[0] == member)
            self.nets.append(replace(net.copy(), ids=ids, rate=0.0))

    def replace(self, leaving: Ints, planted: Sequence[Forest] = ()) -> None:
        """Drop the trees and nets at the places `leaving`, and add trees already enrolled."""
        stays = np.ones(len(self.roster), np.bool_)
        stays[leaving] = False
        kept = np.flatnonzero(stays[self.roster.places(self.forest.ids)])
        planted = [tree for tree in planted if stays[self.roster.places(tree.ids)[0]]]
        self.forest = self.forest.subset(kept, planted)
        self.nets = [net for net in self.nets if stays[self.roster.places(net.ids)[0]]]
        self.matrix.rearrange(np.flatnonzero(stays))
        self.roster = self.roster.take(np.flatnonzero(stays))
