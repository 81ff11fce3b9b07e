"""Online networks with one hidden layer and a direct path. Without the layer, one is linear.

Trees cut along columns. These members draw the slanted and smooth boundaries that trees miss.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from billhook.arrays import Bools, Floats, Ints, widened
from billhook.core.data.batch import Rows, in_order
from billhook.core.data.window import Window
from billhook.core.features.scaler import Scaler
from billhook.core.members.base import Context, Enrol, Kind, Members
from billhook.core.members.mlp import backprop
from billhook.core.members.mlp.backprop import HIDDEN
from billhook.core.settings import ModelSettings
from billhook.core.storage.tags import check_shape, check_that, stored
from billhook.jit.simd import padded


class NetSpec(NamedTuple):
    kind: str
    rate: float
    replays: float
    """Old rows gone over again for each new one."""
    span: int
    """How far back those come from. Recent ones are likelier."""
    forgets: bool
    """Whether it leaves out the rows from before the last drift."""


SPECS = (
    NetSpec("linear", 0.01, 0, 1, True),
    NetSpec("net", 0.03, 2, 1_500, True),
    NetSpec("net", 0.02, 1.5, 15_000, False),
)
"""For the first nets of a pool. Any later ones are dormant."""

YOUNG_REPLAYS, YOUNG_ROWS = 12, 2_000
"""A young ensemble's nets replay this many more rows, fading by e over `YOUNG_ROWS`."""

DECAY = 3e-4
"""Each step shrinks the weights by this times the rate, which keeps an old net able to learn."""

NOISE_FROM_ROWS = 200
"""Until then a net errs because it is young, which says nothing about noise."""

LEAST_RELEVANCE = 0.1
"""What is left of the scale of a column that the trees never use."""


@stored("nets")
@dataclass
class Nets(Members):
    """Each array has a first axis of nets. Columns are padded to whole vectors."""

    kinds = (Kind("linear", ridge=0.5), Kind("net", ridge=0.5, archived=True))
    cost = 1
    is_scaled = True

    rates: Floats
    """The step of gradient descent. 0 freezes a net."""
    depths: Ints
    """Hidden layers: 0 or 1."""
    inner: Floats
    """(1 + columns, hidden): the bias, then each column's weights."""
    outer: Floats
    """(classes, hidden + columns): from the hidden units, then the direct path."""
    scales: Floats
    """(2, columns): each column's centre and factor."""
    classes: Floats
    """(2, classes): each class's bias, and its noise: the chance of that label whatever the
    features. A net does not chase such labels. Noise goes by the class's share, so a rare class
    is never taken for it."""

    @classmethod
    def new(cls, indices: Ints, rates: Sequence[float], depths: Sequence[int]) -> Self:
        shapes = ((0, HIDDEN), (0, HIDDEN), (2, 0), (2, 0))
        blank = (np.zeros((len(indices), *shape), np.float32) for shape in shapes)
        return cls(indices, np.array(rates, np.float32), np.array(depths, np.int64), *blank)

    @classmethod
    def start(cls, settings: ModelSettings, has_tokens: bool, enrol: Enrol) -> Self | None:
        if settings.members != "mixed":
            return None
        kinds, rates = [spec.kind for spec in SPECS], [spec.rate for spec in SPECS]
        return cls.new(enrol(kinds), rates, [kind == "net" for kind in kinds])

    def resize(self, n_columns: int, n_classes: int) -> None:
        n_nets, held, _ = self.inner.shape
        if held < 1 + n_columns:
            shape, spread = (n_nets, 1 + n_columns - held, HIDDEN), max(n_columns, 8) ** -0.5
            fresh = np.random.default_rng(held).normal(0, spread, shape)
            self.inner = np.concatenate([self.inner, fresh], axis=1, dtype=np.float32)
        self.outer = widened(widened(self.outer, HIDDEN + padded(n_columns)), n_classes, axis=1)
        self.scales = widened(self.scales, padded(n_columns))
        self.classes = widened(self.classes, n_classes)

    def refresh(self, window: Window, scaler: Scaler, importance: Floats) -> None:
        """Give the nets that still learn the new scales.

        A hidden layer overfits useless columns, so for it they shrink by what the trees find them
        worth. The linear model is spared, as it can use many columns too weak for a tree.
        """
        learns, n_columns = self.rates > 0, len(importance)
        relevance = (importance * n_columns + 1e-9) / (importance.sum() + 1e-9)
        self.scales[learns, :, :n_columns] = scaler.centre, scaler.factor
        self.scales[learns & (self.depths > 0), 1, :n_columns] *= relevance.clip(LEAST_RELEVANCE, 1)

    def predict(self, rows: Rows, out: Floats) -> None:
        backprop.predict(
            self.depths, self.inner, self.outer, self.scales, self.classes, rows.x, out
        )

    def follow(self, rows: Rows, y: Ints, w: Floats) -> None:
        self.descend(0, len(self.indices), rows.x, y, w, in_order(len(y)), 0.0)

    def learn(self, context: Context) -> None:
        """The chunk is learned in `replay`, mixed with older rows."""

    def replay(self, context: Context) -> None:
        window, n_new = context.window, len(context.examples.y)
        if context.learned > NOISE_FROM_ROWS and not context.judges:
            misses, truth = context.pool.recent_misses()
            backprop.weigh_noise(self.indices, self.rates, self.classes, misses, truth, n_new)
        youth = YOUNG_REPLAYS * math.exp(-context.learned / YOUNG_ROWS)
        for place, spec in enumerate(SPECS):
            n_old = int((spec.replays + youth) * n_new) if spec.replays else 0
            span = min(spec.span, context.concept_rows) if spec.forgets else spec.span
            seed = context.dice.getrandbits(62)
            order = window.replay_order(n_new, n_old, max(span, n_new), seed)
            self.descend(place, place + 1, window.x, window.y, window.w, order, DECAY)

    def descend(
        self, first: int, stop: int, x: Floats, y: Ints, w: Floats, order: Ints, decay: float
    ) -> None:
        """Have the nets `first:stop` take one step on each of the rows `order`. Beforehand, shrink
        their weights by `decay` times the sum of those steps."""
        nets = (self.rates, self.depths, self.inner, self.outer, self.scales, self.classes)
        backprop.descend(*nets, first, stop, x, y, w, order, decay)

    def rename_classes(self, names: Ints) -> None:
        self.outer[:, names], self.classes[:, :, names] = self.outer.copy(), self.classes.copy()

    def take(self, chosen: Ints) -> Nets:
        return Nets(*[array.take(chosen, axis=0) for array in vars(self).values()])

    def copy(self) -> Nets:
        return Nets(*[array.copy() for array in vars(self).values()])

    def voters(self, has_say: Bools) -> Nets | None:
        return self.take(chosen) if len(chosen := has_say.nonzero()[0]) else None

    def archive(self, original: int, index: int) -> None:
        others = np.flatnonzero(self.indices != index)
        nets = self.take(np.append(others, np.flatnonzero(self.indices == original)))
        nets.indices[-1], nets.rates[-1] = index, 0
        vars(self).update(vars(nets))

    def check(self, n_columns: int, n_classes: int) -> None:
        n_nets = len(self.indices)
        check_that(len(SPECS) <= n_nets == len(self.rates) == len(self.depths))
        check_shape(self.inner, n_nets, 1 + n_columns if n_classes else 0, HIDDEN)
        check_shape(self.outer, n_nets, n_classes, HIDDEN + padded(n_columns))
        check_shape(self.scales, n_nets, 2, padded(n_columns))
        check_that(not self.scales[:, :, n_columns:].any())  # Or padding would count as an input.
        check_shape(self.classes, n_nets, 2, n_classes)
