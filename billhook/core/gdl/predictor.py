"""The voters of every specialist, with the router that says whose answer counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from billhook.arrays import Doubles, Floats, Ints
from billhook.core.data.batch import Rows
from billhook.core.data.chunk import ORIGIN, Chunk
from billhook.core.ensemble.voters import Voters
from billhook.core.gdl.partition import Partition
from billhook.core.members.text.svm import Svm
from billhook.policies import routers


@dataclass
class Predictor:
    specialists: list[Voters]
    router: routers.Router | None
    partition: Partition

    def probabilities(self, rows: Rows) -> Doubles:
        if self.router is None:
            return self.specialists[0].probabilities(rows)
        shares = self.router.shares(rows.x)
        p = np.zeros((len(rows), self.specialists[0].stack.n_classes))
        for voters, share in zip(self.specialists, shares.T, strict=True):
            if len(asked := np.flatnonzero(share)):
                p[asked] += share[asked, None] * voters.probabilities(rows.take(asked))
        return p

    def likeliest(self, rows: Rows) -> Ints:
        if self.router is None:
            return self.specialists[0].likeliest(rows)
        return self.probabilities(rows).argmax(axis=1)

    def by_kind(self, rows: Rows, kinds: Sequence[str]) -> Doubles:
        """Return (kinds, rows, classes). Specialists speak only as a whole."""
        if self.router is None:
            return self.specialists[0].by_kind(rows, kinds)
        return np.stack([self.probabilities(rows)] * len(kinds))

    def svms(self) -> list[Svm]:
        """Return each specialist's SVM; none, for a table."""
        return [voters.stack.svm for voters in self.specialists if voters.stack.svm]

    def ceiling(self, good: int) -> float:
        """Return the highest cut-off that a budget may set for the `good` class.

        A rare class is seldom the likeliest, so it is flagged as far as the budget allows, but not
        on a record that is less suspect than the average. Any other class must be the likeliest.
        """
        known = [each.shares for each in self.specialists if each.shares is not None]
        return max([0.5, *(float(shares[good]) for shares in known if good < len(shares))])

    def foremost(self, rows: Rows) -> Voters:
        """Return the specialist that has most say on the first row."""
        return self.specialists[self.router.shares(rows.x)[0].argmax() if self.router else 0]

    def follow(self, rows: Rows, y: Ints, w: Floats, chunk: Chunk) -> None:
        """Learn rows of the unfinished chunk, each where it starts."""
        if self.router is None:
            self.specialists[0].stack.follow(rows, y, w)
            return
        colours = self.partition.colours(rows.x, chunk.column(ORIGIN))
        for colour in np.unique(colours):
            mine = np.flatnonzero(colours == colour)
            self.specialists[colour].stack.follow(rows.take(mine), y[mine], w[mine])

    def copy(self) -> Predictor:
        return replace(self, specialists=[voters.copy() for voters in self.specialists])
