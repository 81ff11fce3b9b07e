"""Two models' mistakes on the same records, and how sure the difference between them is."""

import math
from dataclasses import dataclass, field
from statistics import variance

RISK = 0.05
"""The chance that the margin is ever too narrow, however often it is read."""
SHARPEST_ROWS = 2_000
"""The number of records at which that promise costs least."""
LEAST_ROWS = 200
"""Fewer records cannot show how mistakes bunch together, so they decide nothing."""
MAX_BLOCKS = 64


@dataclass
class Comparison:
    scored: int = 0
    champion_wrong: int = 0
    challenger_wrong: int = 0
    one_wrong: int = 0
    """Records that just one of the two got wrong. Only these tell the models apart."""
    doubtful: int = 0
    """Records that came while labels were not a fair sample. Each may flatter either model."""
    blocks: list[int] = field(default_factory=list)
    """The challenger's mistakes less the champion's, in each run of `block_rows` records."""
    block_rows: int = 1

    def add(self, champion_wrong: bool, challenger_wrong: bool) -> None:
        if self.scored == MAX_BLOCKS * self.block_rows:
            self.blocks = _sums(self.blocks, 2)
            self.block_rows *= 2
        if self.scored % self.block_rows == 0:
            self.blocks = [*self.blocks, 0]
        self.scored += 1
        self._count(champion_wrong, challenger_wrong, 1)

    def revise(self, was: tuple[bool, bool], now: tuple[bool, bool]) -> None:
        """Change who got a record wrong, since its label has changed."""
        if self.scored:
            self._count(*was, -1)
            self._count(*now, 1)

    def _count(self, champion_wrong: bool, challenger_wrong: bool, times: int) -> None:
        self.champion_wrong += times * champion_wrong
        self.challenger_wrong += times * challenger_wrong
        self.one_wrong += times * (champion_wrong != challenger_wrong)
        self.blocks[-1] += times * (challenger_wrong - champion_wrong)

    def difference(self) -> float:
        """Return the challenger's error less the champion's. It needs a scored record."""
        return (self.challenger_wrong - self.champion_wrong) / self.scored

    def margin(self) -> float:
        """Return the half-width of an interval around `difference`.

        An operator watches it, and acts when it first leaves zero out. A usual 95% interval would
        do that sooner or later for two equal models, so this is a confidence sequence: Robbins's
        normal mixture, with an estimated variance.
        """
        if (n := self.scored) < LEAST_ROWS:
            return 1.0
        # Two more disagreements than were seen, or a few records that agree would seem certain.
        spread = (self.one_wrong + 2) / n - self.difference() ** 2
        # Mistakes come in runs when data drifts, and then blocks vary more than records suggest.
        whole = self.blocks[: n // self.block_rows]
        for size in (1, 4):
            sums = _sums(whole, size)
            # Student's correction at three deviations, as the variance is from few blocks.
            widening = 1 + 5 / (len(sums) - 1)
            spread = max(spread, widening * variance(sums) / (size * self.block_rows))
        tuning = -2 * math.log(RISK)
        prior_rows = SHARPEST_ROWS / (tuning + math.log(tuning + 1))
        reach = (n + prior_rows) * math.log((n + prior_rows) / (prior_rows * RISK**2))
        return min(1.0, (math.sqrt(spread * reach) + self.doubtful) / n)


def _sums(counts: list[int], size: int) -> list[int]:
    """
    >>> _sums([1, 2, 3, 4, 5], 2)
    [3, 7]
    """
    return [sum(counts[at : at + size]) for at in range(0, len(counts) - size + 1, size)]
