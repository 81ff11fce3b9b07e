"""The lives of a pool's members, sampled now and then, for the dashboard."""

from dataclasses import dataclass, field

import numpy as np

from billhook.arrays import Ints
from billhook.core.ensemble.roster import Roster
from billhook.core.report.types import Life, Phase, Prune
from billhook.core.storage.tags import stored

MAX_SAMPLES = 80
MAX_PRUNES = 200
STATES = ("waiting", "voting", "dormant", "recalled")


@stored("timeline")
@dataclass
class Timeline:
    times: list[int] = field(default_factory=list)
    samples: list[Ints] = field(default_factory=list)
    """For each member: `id << 10 | kind << 2 | state`, by their places in `kinds` and `STATES`."""
    kinds: list[str] = field(default_factory=list)
    pruned_at: list[int] = field(default_factory=list)
    gaps: list[float | None] = field(default_factory=list)

    def add_sample(self, roster: Roster, learned: int) -> None:
        self.kinds = list(dict.fromkeys(self.kinds + roster.kinds))
        self.times = [*self.times[1 - MAX_SAMPLES :], learned]
        self.samples = [*self.samples[1 - MAX_SAMPLES :], _sample(roster, self.kinds)]

    def add_prune(self, gap: float | None, learned: int) -> None:
        self.pruned_at = [*self.pruned_at[1 - MAX_PRUNES :], learned]
        self.gaps = [*self.gaps[1 - MAX_PRUNES :], gap]

    def prunes(self) -> tuple[Prune, ...]:
        return tuple(map(Prune, self.pruned_at, self.gaps, strict=True))

    def lives(self, roster: Roster, learned: int) -> tuple[Life, ...]:
        """Each sample holds until the next; the roster as it is now is the last one."""
        times, stretches = [*self.times, learned, learned], dict[int, list[Phase]]()
        kinds = list(dict.fromkeys(self.kinds + roster.kinds))
        for i, sample in enumerate([*self.samples, _sample(roster, kinds)]):
            for code in sample.tolist():
                mine, state = stretches.setdefault(code >> 2, []), STATES[code & 3]
                start = mine.pop().start if mine and mine[-1].state == state else times[i]
                mine.append(Phase(start, times[i + 1], state))
        alive = set(roster.ids.tolist())
        return tuple(
            Life(key >> 8, kinds[key & 255], tuple(mine), retired=key >> 8 not in alive)
            for key, mine in sorted(stretches.items())
        )


def _sample(roster: Roster, kinds: list[str]) -> Ints:
    numbers = np.array(list(map(kinds.index, roster.kinds)), np.int64)
    return roster.ids << 10 | numbers << 2 | roster.dormant.astype(np.int64) << 1 | roster.voting
