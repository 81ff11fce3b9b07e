"""The voters of every specialist, with the router that says whose answer counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from billhook.core.batch import Rows
from billhook.core.chunk import ORIGIN, Chunk
from billhook.core.committee import Committee
from billhook.core.kernel import Doubles, Floats, Ints
from billhook.core.starts import Starts
from billhook.policies import routers


@dataclass
class Bench:
    committees: list[Committee]
    router: routers.Router | None
    starts: Starts

    def probabilities(self, rows: Rows) -> Doubles:
        if self.router is None:
            return self.committees[0].probabilities(rows)
        shares = self.router.shares(rows.x)
        p = np.zeros((len(rows), self.committees[0].panel.n_classes))
        for committee, share in zip(self.committees, shares.T, strict=True):
            if len(asked := np.flatnonzero(share)):
                p[asked] += share[asked, None] * committee.probabilities(rows.take(asked))
        return p

    def likeliest(self, rows: Rows) -> Ints:
        if self.router is None:
            return self.committees[0].likeliest(rows)
        return self.probabilities(rows).argmax(axis=1)

    def by_kind(self, rows: Rows, kinds: Sequence[str]) -> Doubles:
        """Return (kinds, rows, classes). Specialists speak only as a whole."""
        if self.router is None:
            return self.committees[0].by_kind(rows, kinds)
        return np.stack([self.probabilities(rows)] * len(kinds))

    def foremost(self, rows: Rows) -> Committee:
        """Return the specialist that has most say on the first row."""
        return self.committees[self.router.shares(rows.x)[0].argmax() if self.router else 0]

    def follow(self, rows: Rows, y: Ints, w: Floats, chunk: Chunk) -> None:
        """Learn rows of the unfinished chunk, each where it starts."""
        if self.router is None:
            self.committees[0].panel.follow(rows, y, w)
            return
        colours = self.starts.colours(rows.x, chunk.column(ORIGIN))
        for colour in np.unique(colours):
            mine = np.flatnonzero(colours == colour)
            self.committees[colour].panel.follow(rows.take(mine), y[mine], w[mine])

    def copy(self) -> "Bench":
        return replace(self, committees=[committee.copy() for committee in self.committees])
