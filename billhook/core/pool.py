"""The members, their register and their error matrix, kept in step as members come and go."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from billhook.core.forest import Forest, Sapling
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
        self,
        kinds: Sequence[str],
        born: int,
        like: Sequence[int] = (),
        recipes: Sequence[int] = (),
        dormant: bool = False,
    ) -> Ints:
        """Register members and return their ids. Until it has a record of its own, each borrows
        that of the member at its place in `like`."""
        ids, blank = np.arange(self.next_id, self.next_id + len(kinds)), [-1] * len(kinds)
        self.next_id += len(kinds)
        self.matrix.add_members(list(like or blank))
        self.roster.add(ids, list(map(KINDS.index, kinds)), list(recipes or blank), born, dormant)
        return ids

    def plant(self, saplings: Sequence[Sapling], born: int) -> None:
        """Add trees, each with the record of the last one from its recipe, or else of any."""
        recipes = [sapling.recipe for sapling in saplings]
        last = {
            recipe: place
            for place, recipe in enumerate(self.roster.recipes.tolist())
            if recipe >= 0
        }
        like = [last.get(recipe, max(last.values(), default=-1)) for recipe in recipes]
        self.forest.plant(self.enrol(["tree"] * len(like), born, like, recipes), saplings)

    def freeze_copy(self, place: int, born: int) -> None:
        """Add a dormant copy of the tree or net at `place`."""
        original, kind = int(self.roster.ids[place]), int(self.roster.kinds[place])
        ids = self.enrol([KINDS[kind]], born, like=[place], dormant=True)
        if kind == TREE:
            self.forest.plant(ids, [Sapling(*self.forest.tree(original), recipe=-1, rate=0.0)])
        else:
            net = next(net for net in self.nets if net.ids[0] == original)
            self.nets.append(replace(net.copy(), ids=ids, rate=0.0))

    def retire(self, places: Ints) -> None:
        """Drop the trees and nets at `places`."""
        stays = np.ones(len(self.roster), np.bool_)
        stays[places] = False
        gone = self.roster.ids[places].tolist()
        self.forest = self.forest.view(stays[self.roster.places(self.forest.ids)].nonzero()[0])
        self.nets = [net for net in self.nets if net.ids[0] not in gone]
        self.matrix.keep_members(stays.nonzero()[0])
        self.roster = self.roster.take(stays)
