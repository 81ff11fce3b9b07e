"""The members, their register and their error matrix, kept in step as members come and go."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter

import numpy as np

from billhook.arrays import Doubles, Floats, Ints
from billhook.core.ensemble.error_matrix import ErrorMatrix
from billhook.core.ensemble.roster import PERMANENT, Roster
from billhook.core.ensemble.voters import indices_of, svm_of
from billhook.core.members.base import Members
from billhook.core.members.events.members import EventMembers
from billhook.core.members.registry import GROUPS
from billhook.core.members.text.scorers import Scorers
from billhook.core.members.text.svm import Svm
from billhook.core.settings import ModelSettings
from billhook.core.storage.tags import check_range, check_that, stored

NOVELTY = 1.2
"""A member is archived if every dormant one of its kind loses this many times as much..."""
_LEAST_GAIN = 1e-3
"""...and this much more."""


@stored("pool")
@dataclass
class Pool:
    capacity: int
    matrix: ErrorMatrix
    roster: Roster = field(default_factory=Roster)
    groups: list[Members] = field(default_factory=list)
    """A first stage comes before the groups that read it."""
    next_id: int = 0
    retirable: list[int] = field(default_factory=list)
    """The members that a newcomer may replace, oldest first."""

    @property
    def svm(self) -> Svm | None:
        return svm_of(self.groups)

    @property
    def event_members(self) -> EventMembers | None:
        return next((group for group in self.groups if isinstance(group, EventMembers)), None)

    def recruit(self, settings: ModelSettings, has_tokens: bool, born: int) -> None:
        """Start the groups that such a model should have and this pool lacks."""

        for wanted in GROUPS:
            is_absent = not any(isinstance(group, wanted) for group in self.groups)
            enrol = partial(self._enrol, born=born)
            if is_absent and (group := wanted.start(settings, has_tokens, enrol)):
                self.groups.insert(0 if group.is_stacked else len(self.groups), group)

    def _enrol(self, kinds: Sequence[str], born: int) -> Ints:
        return np.array([self._enter(self._vacancy(), kind, PERMANENT, born) for kind in kinds])

    def restart_event_members(self, counts: Doubles, born: int) -> None:
        """Give the pool such members that know nothing but the `counts` of the classes."""
        old = self.event_members
        indices = (
            old.indices if old else self._enrol([kind.name for kind in EventMembers.kinds], born)
        )
        self.groups = [group for group in self.groups if group is not old]
        self.groups.append(EventMembers.new(indices, counts))

    def choose_first_stage(self, is_text: bool) -> None:
        """Put the SVM in the place of the online scorers for text, or the reverse for a table."""
        old, svm = self.groups[0], self.svm
        if not isinstance(old, Scorers) or is_text == bool(svm):
            return
        new = self.groups[0] = svm.as_scorers() if svm else Svm.in_place_of(old)
        index = new.indices[0]
        self.roster.kinds[index], self.roster.ids[index] = new.kinds[0].name, self.next_id
        self.next_id += 1

    def leave_to_svm(self) -> None:
        self.leave_to(self.groups[0].indices[0])

    def leave_to(self, index: int) -> None:
        """Give a member the whole vote until the next election, and if need be a voter's place."""
        roster = self.roster
        if not roster.voting[index]:
            roster.voting[np.where(roster.voting, roster.weights, np.inf).argmin()] = False
        roster.weights[:] = 0
        roster.voting[index], roster.weights[index] = True, 1

    def voting_groups(self) -> list[Members]:
        """Return the groups that have a say, cut down to their voters, the cheapest first."""
        has_say = self.roster.weights > 0
        groups = (group.voters(has_say[group.indices]) for group in self.groups)
        return sorted(filter(None, groups), key=attrgetter("cost"))

    def admit(self, kind: str, variant: int, born: int) -> int:
        """Until a newcomer has a record of its own, it borrows that of the last of its variant, or
        else of its kind."""
        kinds, variants = self.roster.kinds, self.roster.variants.tolist()
        kin = [index for index in reversed(self.retirable) if kinds[index] == kind]
        like = next((index for index in kin if variants[index] == variant), kin[0] if kin else -1)
        index = self._enter(self._vacancy(spared=0), kind, variant, born, like)
        self.retirable.append(index)
        return index

    def vote_by_variant(self, kind: str, n_variants: int) -> Doubles:
        roster = self.roster
        mine = [i for i in sorted(self.retirable) if roster.kinds[i] == kind]
        return np.bincount(roster.variants[mine], roster.weights[mine], n_variants).astype(float)

    def recent_misses(self) -> tuple[Floats, Ints]:
        return self.matrix.misses, self.matrix.truth

    def rescore(self, index: int, answers: Floats, n_after: int) -> None:
        self.matrix.rewrite(index, answers, n_after)

    def archive_best(self, room: int, born: int) -> None:
        """Keep dormant copies of good members, up to `room` of a kind, so that pruning can recall
        a concept that returns."""
        losses = self.matrix.losses().tolist()
        for group in reversed(self.groups) if room else ():
            for kind in group.kinds:
                if kind.archived:
                    self._archive(group, kind.name, losses, room, born)

    def _archive(
        self, group: Members, kind: str, losses: list[float], room: int, born: int
    ) -> None:
        roster, is_dormant = self.roster, self.roster.dormant.tolist()
        mine = [i for i in (roster.born < born).nonzero()[0].tolist() if roster.kinds[i] == kind]
        dormant = sorted(filter(is_dormant.__getitem__, mine), key=roster.ids.item)
        if len(dormant) == len(mine):
            return
        best = min((index for index in mine if not is_dormant[index]), key=losses.__getitem__)
        if all(losses[index] > NOVELTY * losses[best] + _LEAST_GAIN for index in dormant):
            full = len(dormant) >= room
            index = self._most_redundant([*dormant, best]) if full else self._vacancy()
            group.archive(best, self._enter(index, kind, PERMANENT, born, best, dormant=True))

    def _most_redundant(self, indices: list[int]) -> int:
        """Return the earlier of the two members whose errors are most alike."""
        products = self.matrix.of_members(np.array(indices)).objective("residual")
        own, places = products.diagonal(), np.arange(len(indices))
        distances = np.where(places[:, None] < places, own[:, None] + own - 2 * products, np.inf)
        return indices[distances.argmin() // len(indices)]

    def _vacancy(self, spared: int = 1) -> int:
        """Return a new index or, in a full pool, retire the member with least of the vote lately.
        The pool grows past its capacity rather than go below `spared` retirable members."""
        if len(self.roster) < self.capacity or len(self.retirable) <= spared:
            return len(self.roster)
        index = min(self.retirable, key=self.roster.merit.tolist().__getitem__)
        self.retirable.remove(index)
        return index

    def _enter(
        self, index: int, kind: str, variant: int, born: int, like: int = -1, dormant: bool = False
    ) -> int:
        """A group replaces a member of the same kind by itself."""
        if index < len(self.roster) and self.roster.kinds[index] != kind:
            next(group for group in self.groups if index in group.indices).drop(index)
        self.matrix.copy_record(like, index)
        self.roster.enter(index, self.next_id, kind, variant, born, dormant)
        self.next_id += 1
        return index

    def check(self, n_columns: int, n_classes: int) -> None:
        roster = self.roster
        roster.check()
        check_range(roster.ids, self.next_id)
        check_that(np.array_equal(np.sort(indices_of(self.groups)), np.arange(len(roster))))
        check_that(sorted(self.retirable) == np.flatnonzero(roster.variants != PERMANENT).tolist())
        self.matrix.check(len(roster), n_classes)
        for group in self.groups:
            names = {kind.name for kind in group.kinds}
            check_that(names.issuperset(roster.kinds[index] for index in group.indices))
            group.check(n_columns, n_classes)
