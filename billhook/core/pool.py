"""The members, their register and their error matrix, kept in step as members come and go."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from billhook.core.forest import Forest
from billhook.core.grow import Nodes
from billhook.core.kernel import Floats, Ints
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
        """Return the groups that have a say, with the forest cut down to such trees."""
        counts = self.roster.weights > 0
        forest = self.forest.view(counts[self.roster.places(self.forest.ids)].nonzero()[0])
        ids = set(self.roster.ids[counts].tolist())
        return [
            group
            for group in (*self.groups()[:-1], forest)
            if group is self.scorers or group is forest or not ids.isdisjoint(group.ids.tolist())
        ]

    def enrol(
        self, kind: str, born: int, like: int = -1, recipe: int = -1, dormant: bool = False
    ) -> int:
        """Register a member and return its id. Until it has a record of its own, it borrows that
        of the member at the place `like`."""
        self.matrix.add_member(like)
        self.roster.add(self.next_id, KINDS.index(kind), recipe, born, dormant)
        self.next_id += 1
        return self.next_id - 1

    def enrol_all(self, kinds: Sequence[str], born: int) -> Ints:
        return np.array([self.enrol(kind, born) for kind in kinds])

    def plant(self, tree: tuple[Nodes, Floats], recipe: int, rate: float, born: int) -> None:
        """Add a tree, with the record of the last one from its recipe, or else of any."""
        kin = (self.roster.recipes == recipe).nonzero()[0]
        if not len(kin):
            kin = (self.roster.recipes >= 0).nonzero()[0]
        self.forest.plant(
            self.enrol("tree", born, kin[-1] if len(kin) else -1, recipe), rate, *tree
        )

    def freeze_copy(self, place: int, born: int) -> None:
        """Add a dormant copy of the tree or net at `place`."""
        original, kind = int(self.roster.ids[place]), int(self.roster.kinds[place])
        member = self.enrol(KINDS[kind], born, like=place, dormant=True)
        if kind == TREE:
            self.forest.plant(member, 0, *self.forest.tree(original))
        else:
            net = next(net for net in self.nets if net.ids[0] == original)
            self.nets.append(replace(net.copy(), ids=np.array([member]), rate=0.0))

    def retire(self, places: Ints) -> None:
        """Drop the trees and nets at `places`."""
        stays = np.ones(len(self.roster), np.bool_)
        stays[places] = False
        gone = self.roster.ids[places].tolist()
        self.forest = self.forest.view(stays[self.roster.places(self.forest.ids)].nonzero()[0])
        self.nets = [net for net in self.nets if net.ids[0] not in gone]
        self.matrix.keep_members(stays)
        self.roster = self.roster.take(stays)
