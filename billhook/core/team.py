"""Specialists, each a pruned ensemble, between which GDL moves rows. Without GDL there is one."""

from dataclasses import dataclass, field, replace

import numpy as np

from billhook.core.batch import Rows
from billhook.core.committee import Committee
from billhook.core.ensemble import Ensemble
from billhook.core.kernel import Doubles, Floats, Ints, widened
from billhook.core.report import Observer
from billhook.core.schema import Schema
from billhook.core.settings import ModelSettings
from billhook.policies import gdl, routers

META_ROWS = 2_000
"""The router learns from this many of the latest rows."""

SPLIT_ROWS = 500
"""The most informative feature is chosen afresh until this many rows have been seen."""


@dataclass
class Bench:
    """Each specialist's voters, and what says whose answer counts."""

    committees: list[Committee]
    router: routers.Router | None
    split: gdl.Split | None

    def probabilities(self, rows: Rows) -> Doubles:
        if self.router is None:
            return self.committees[0].probabilities(rows)
        shares = self.router.shares(rows.x)
        p = np.zeros((len(rows), self.committees[0].panel.n_classes))
        for committee, share in zip(self.committees, shares.T, strict=True):
            if len(asked := np.flatnonzero(share)):
                p[asked] += share[asked, None] * committee.probabilities(rows.take(asked))
        return p

    def follow(self, rows: Rows, y: Ints, w: Floats, origins: Ints) -> None:
        """Learn rows of the unfinished chunk, each where it starts."""
        if self.router is None:
            self.committees[0].panel.follow(rows, y, w)
            return
        colours = _starting_colours(rows.x, origins, self.split)
        for colour in np.unique(colours):
            mine = np.flatnonzero(colours == colour)
            self.committees[colour].panel.follow(rows.take(mine), y[mine], w[mine])

    def copy(self) -> "Bench":
        return replace(self, committees=[committee.copy() for committee in self.committees])


def _starting_colours(x: Floats, origins: Ints, split: gdl.Split | None) -> Ints:
    return np.where(origins >= 0, origins, split.colours(x) if split else 0)


@dataclass
class Team:
    settings: ModelSettings
    ensembles: list[Ensemble]
    x: Floats = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    """The meta-sample, with `y` and `colours`: the latest rows, and where each ended up."""
    y: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    colours: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    split_feature: int = -1
    split_cuts: Doubles = field(default_factory=lambda: np.zeros(0))
    rows_moved: int = 0

    @classmethod
    def new(cls, settings: ModelSettings) -> "Team":
        return cls(settings, [Ensemble.new(settings) for _ in range(max(1, settings.specialists))])

    def __post_init__(self) -> None:
        self._router: routers.Router | None = None

    def prepare(self, schema: Schema, n_classes: int, renamed: Ints) -> None:
        """Make room for the columns and classes of the chunk to come."""
        for ensemble in self.ensembles:
            ensemble.prepare(len(schema), n_classes, schema.score_columns, renamed)
        if len(self.ensembles) > 1 and (len(renamed) or len(schema) > self.x.shape[1]):
            self.x, self._router = widened(self.x, len(schema), fill=np.nan), None
            self.x[:, renamed] = np.nan

    def bench(self) -> Bench:
        committees = [ensemble.committee() for ensemble in self.ensembles]
        if self._router is None and self.x.size:
            name, seed = self.settings.router, self.settings.seed
            self._router = routers.fit(name, self.x, self.colours, seed, len(committees))
        return Bench(committees, self._router, self._split())

    def learn(
        self,
        rows: Rows,
        y: Ints,
        w: Floats,
        origins: Ints,
        rng: np.random.Generator,
        observer: Observer,
    ) -> tuple[Doubles, bool]:
        """Learn a chunk. Return the answers given before it, and whether a drift began."""
        if len(self.ensembles) == 1 or not rows.x.size:
            return self.ensembles[0].learn(rows, y, w, rng, observer)
        bench, everyone = self.bench(), np.arange(len(y))
        answers = np.stack([each.probabilities(rows.take(everyone)) for each in bench.committees])
        shares = bench.router.shares(rows.x) if bench.router else np.eye(len(answers))[y * 0]
        self._remember(rows.x, y)
        starts = _starting_colours(rows.x, origins, self._split())
        colours = self._move(answers, y, starts, rng)
        self.colours, self._router = np.concatenate([self.colours, colours])[-META_ROWS:], None
        drifted = False
        for colour in np.unique(colours):
            mine = np.flatnonzero(colours == colour)
            drifted |= self.ensembles[colour].learn(
                rows.take(mine), y[mine], w[mine], rng, observer
            )[1]
        return np.einsum("rs,src->rc", shares, answers), drifted

    def _remember(self, x: Floats, y: Ints) -> None:
        young = len(self.y) < SPLIT_ROWS
        self.x = np.concatenate([self.x, x])[-META_ROWS:]
        self.y = np.concatenate([self.y, y])[-META_ROWS:]
        if young:
            self.split_feature, self.split_cuts = gdl.Split.fit(self.x, self.y, len(self.ensembles))

    def _split(self) -> gdl.Split | None:
        return gdl.Split(self.split_feature, self.split_cuts) if self.split_feature >= 0 else None

    def _move(self, answers: Doubles, y: Ints, starts: Ints, rng: np.random.Generator) -> Ints:
        errors = (answers.argmax(axis=2) != y).T.astype(np.float64)
        # A specialist that has seen no rows is only guessing: it neither draws rows nor loses any.
        idle = np.array([not ensemble.learned for ensemble in self.ensembles])
        errors[:, idle] = 1
        errors[idle[starts], starts[idle[starts]]] = 0
        colours = gdl.move_rows(errors, starts, int(self.settings.budget * len(y)), rng)
        self.rows_moved += int((colours != starts).sum())
        return colours
