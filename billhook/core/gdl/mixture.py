"""Specialists, each a pruned ensemble, between which GDL moves rows. Without GDL there is one."""

from dataclasses import dataclass, field
from random import Random

import numpy as np

from billhook.arrays import Doubles, Floats, Ints, empty, widened
from billhook.core.data.batch import Examples, Rows
from billhook.core.ensemble.ensemble import Ensemble, Outcome
from billhook.core.features.schema import Schema
from billhook.core.gdl.partition import Partition
from billhook.core.gdl.predictor import Predictor
from billhook.core.report.types import Observer
from billhook.core.settings import ModelSettings
from billhook.core.storage.tags import check_range, check_shape, check_that, stored
from billhook.policies import gdl, routers

META_ROWS = 2_000
"""The router learns from this many of the latest rows."""

LOSS_ROWS = 1_000
"""Specialists' losses fade by e over this many rows."""

IDLE_ROWS = 30
CLEAR = 0.8
"""A specialist is clearly better with under this share of another's loss."""

ASKED = 0.5
"""Near a tie, a row is sent to the specialist that the router asks about it."""

SPLIT_ROWS = 500
"""The most informative feature is chosen afresh until this many rows have been seen."""


@stored("mixture")
@dataclass
class Mixture:
    settings: ModelSettings
    ensembles: list[Ensemble]
    losses: Doubles
    """(started in, routed to, specialist): each specialist's recent loss on such rows."""
    x: Floats = empty(np.float32, 0, 0)
    """The meta-sample, with `y` and `colours`: the latest rows, and where each ended up."""
    y: Ints = empty(np.int64)
    colours: Ints = empty(np.int64)
    partition: Partition = field(default_factory=Partition)
    rows_moved: int = 0

    @classmethod
    def new(cls, settings: ModelSettings) -> Mixture:
        n = max(1, settings.specialists)
        return cls(settings, [Ensemble.new(settings) for _ in range(n)], np.zeros((n, n, n)))

    def __post_init__(self) -> None:
        self._router: routers.Router | None = None

    def prepare(self, schema: Schema, n_classes: int, renamed: Ints, is_text: bool) -> None:
        """Make room for the columns and classes of the chunk to come."""
        for ensemble in self.ensembles:
            ensemble.prepare(schema, n_classes, renamed, is_text)
        if len(self.ensembles) > 1 and (len(renamed) or len(schema) > self.x.shape[1]):
            self.x, self._router = widened(self.x, len(schema), fill=np.nan), None
            self.x[:, renamed] = np.nan
            if any(cut.feature in renamed for cut in self.partition.cuts):
                self.partition = Partition()

    def largest(self) -> Ensemble:
        """Return the specialist with the most rows."""
        return max(self.ensembles, key=lambda each: each.learned)

    def calibration(self) -> Doubles:
        return self.largest().calibration.best()

    def predictor(self) -> Predictor:
        specialists = [ensemble.voters() for ensemble in self.ensembles]
        if self._router is None and self.x.size:
            name, seed = self.settings.router, self.settings.seed
            self._router = routers.fit(name, self.x, self.colours, seed, len(specialists))
        return Predictor(specialists, self._router, self.partition)

    def learn(self, examples: Examples, origins: Ints, dice: Random, observer: Observer) -> Outcome:
        rows, y = examples.rows, examples.y
        if len(self.ensembles) == 1 or not rows.x.size:
            return self.ensembles[0].learn(examples, dice, observer)
        predictor, everyone = self.predictor(), np.arange(len(y))
        answers = np.stack(
            [each.probabilities(rows.take(everyone)) for each in predictor.specialists]
        )
        shares = (
            predictor.router.shares(rows.x) if predictor.router else np.eye(len(answers))[y * 0]
        )
        self._remember(rows.x, y)
        starts = self.partition.colours(rows.x, origins)
        losses = (1 - answers[:, everyone, y].T) ** 2
        rng = np.random.default_rng(dice.getrandbits(62))
        colours, routes = self._move(losses, starts, shares.argmax(axis=1), rng)
        self.colours, self._router = np.concatenate([self.colours, routes])[-META_ROWS:], None
        drifted, is_sample, pool_answers = False, False, np.empty(len(y), np.int64)
        for colour in np.union1d(colours, routes):
            mine = np.flatnonzero((colours == colour) | (routes == colour))
            outcome = self.ensembles[colour].learn(examples.take(mine), dice, observer)
            pool_answers[mine] = outcome.pool_answers
            drifted, is_sample = drifted or outcome.drifted, is_sample or outcome.is_sample
        return Outcome(np.einsum("rs,src->rc", shares, answers), pool_answers, drifted, is_sample)

    def _remember(self, x: Floats, y: Ints) -> None:
        young = len(self.y) < SPLIT_ROWS
        self.x = np.concatenate([self.x, x])[-META_ROWS:]
        self.y = np.concatenate([self.y, y])[-META_ROWS:]
        if young or not self.partition.cuts:
            self.partition = Partition.fit(self.x, self.y, len(self.ensembles))

    def _move(
        self, losses: Doubles, starts: Ints, asked: Ints, rng: np.random.Generator
    ) -> tuple[Ints, Ints]:
        """Return where each row is sent, and where it then belongs. Both specialists learn it.

        The paper judges a row by its own error. Out of sample that is mostly noise, and moving
        on it doubles the error, so a row is judged with all that start and are routed as it is.
        """
        everyone = np.arange(len(starts))
        errors = self.losses[starts, asked]
        errors /= errors.sum(axis=1, keepdims=True) + 1e-9
        clearly_better = errors < CLEAR * errors[everyone, starts][:, None]
        errors[everyone, asked] *= np.where(asked == starts, CLEAR, ASKED)
        self.losses *= np.exp(-len(starts) / LOSS_ROWS)
        np.add.at(self.losses, (starts, asked), losses)
        # A specialist with hardly any rows is only guessing: it neither draws rows nor loses any.
        idle = np.array([ensemble.learned < IDLE_ROWS for ensemble in self.ensembles])
        errors[:, idle] = 1
        errors[idle[starts], starts[idle[starts]]] = 0
        colours = gdl.move_rows(errors, starts, int(self.settings.budget * len(starts)), rng)
        self.rows_moved += int((colours != starts).sum())
        # Near a tie it belongs where it began, or the router's mistakes would snowball.
        return colours, np.where(clearly_better[everyone, colours], colours, starts)

    def forget(self, row: Rows, fingerprint: int, label: int) -> None:
        for ensemble in self.ensembles:
            ensemble.forget(row, fingerprint, label)

    def check(self, n_columns: int, n_classes: int) -> None:
        check_that(len(self.ensembles) == max(1, self.settings.specialists))
        check_shape(self.colours, len(self.x))
        check_range(self.colours, len(self.ensembles))
        check_that(not len(self.x) or self.x.shape[1] == n_columns)
        for ensemble in self.ensembles:
            check_that(ensemble.settings == self.settings)
            ensemble.check(n_columns, n_classes)
