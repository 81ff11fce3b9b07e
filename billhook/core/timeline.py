"""The lives of a pool's members, sampled now and then, for the dashboard."""

from dataclasses import dataclass, field

import numpy as np

from billhook.core.kernel import Ints
from billhook.core.report import Life, Prune, Stretch
from billhook.core.roster import KINDS, Roster

MAX_SAMPLES = 80
MAX_PRUNES = 200
STATES = ("waiting", "voting", "dormant", "recalled")


@dataclass
class Timeline:
    times: list[int] = field(default_factory=list)
    samples: list[Ints] = field(default_factory=list)
    """For each member: `id << 5 | kind << 2 | state`."""
    pruned_at: list[int] = field(default_factory=list)
    gaps: list[float | None] = field(default_factory=list)

    def add_sample(self, roster: Roster, learned: int) -> None:
        self.times = [*self.times[1 - MAX_SAMPLES :], learned]
        self.samples = [*self.samples[1 - MAX_SAMPLES :], _sample(roster)]

    def add_prune(self, gap: float | None, learned: int) -> None:
        self.pruned_at = [*self.pruned_at[1 - MAX_PRUNES :], learned]
        self.gaps = [*self.gaps[1 - MAX_PRUNES :], gap]

    def prunes(self) -> tuple[Prune, ...]:
        return tuple(map(Prune, self.pruned_at, self.gaps))

    def lives(self, roster: Roster, learned: int) -> tuple[Life, ...]:
        """Each sample holds until the next; the roster as it is now is the last one."""
        times, stretches = [*self.times, learned, learned], dict[int, list[Stretch]]()
        for i, sample in enumerate([*self.samples, _sample(roster)]):
            for code in sample.tolist():
                mine, state = stretches.setdefault(code >> 2, []), STATES[code & 3]
                start = mine.pop().start if mine and mine[-1].state == state else times[i]
                mine.append(Stretch(start, times[i + 1], state))
        alive = set(roster.ids.tolist())
        return tuple(
            Life(key >> 3, KINDS[key & 7], tuple(mine), retired=key >> 3 not in alive)
            for key, mine in sorted(stretches.items())
        )


def _sample(roster: Roster) -> Ints:
    return (
        roster.ids << 5 | roster.kinds << 2 | roster.dormant.astype(np.int64) << 1 | roster.voting
    )
