"""Online networks with one hidden layer and a direct path. Without the layer, one is linear.

Trees cut along columns. These members draw the slanted and smooth boundaries that trees miss.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from billhook.core import backprop
from billhook.core.backprop import HIDDEN
from billhook.core.batch import Rows, in_order
from billhook.core.kernel import Floats, Ints, kernel, widened
from billhook.core.lanes import padded
from billhook.core.scale import Scale

MAX_NOISE = 0.3


@dataclass
class Nets:
    """Each array has a first axis of nets. Columns are padded to whole vectors."""

    seats: Ints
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
    def new(cls, seats: Ints, rates: Sequence[float], depths: Sequence[int]) -> "Nets":
        shapes = ((0, HIDDEN), (0, HIDDEN), (2, 0), (2, 0))
        blank = (np.zeros((len(seats), *shape), np.float32) for shape in shapes)
        return cls(seats, np.array(rates, np.float32), np.array(depths, np.int64), *blank)

    def resize(self, n_columns: int, n_classes: int) -> None:
        n_nets, held, _ = self.inner.shape
        if held < 1 + n_columns:
            shape, spread = (n_nets, 1 + n_columns - held, HIDDEN), max(n_columns, 8) ** -0.5
            fresh = np.random.default_rng(held).normal(0, spread, shape)
            self.inner = np.concatenate([self.inner, fresh], axis=1, dtype=np.float32)
        self.outer = widened(widened(self.outer, HIDDEN + padded(n_columns)), n_classes, axis=1)
        self.scales = widened(self.scales, padded(n_columns))
        self.classes = widened(self.classes, n_classes)

    def rescale(self, scale: Scale) -> None:
        """Give the nets that still learn a new scale."""
        self.scales[self.rates > 0, :, : len(scale.centre)] = scale.centre, scale.factor

    def predict(self, rows: Rows, out: Floats) -> None:
        backprop.predict(
            self.depths, self.inner, self.outer, self.scales, self.classes, rows.x, out
        )

    def learn(self, rows: Rows, y: Ints, w: Floats) -> None:
        self.rehearse(0, len(self.seats), rows.x, y, w, in_order(len(y)), 0.0)

    def rehearse(
        self, first: int, stop: int, x: Floats, y: Ints, w: Floats, order: Ints, decay: float
    ) -> None:
        """Have the nets `first:stop` take one step on each of the rows `order`. Beforehand, shrink
        their weights by `decay` times the sum of those steps."""
        nets = (self.rates, self.depths, self.inner, self.outer, self.scales, self.classes)
        backprop.descend(*nets, first, stop, x, y, w, order, decay)

    def weigh_noise(self, misses: Floats, truth: Ints, n_rows: int) -> None:
        """Revise the noise by the last `n_rows` of the error matrix."""
        _weigh_noise(self.seats, self.rates, self.classes, misses, truth, n_rows)

    def take(self, chosen: Ints) -> "Nets":
        return Nets(*[array.take(chosen, axis=0) for array in vars(self).values()])

    def copy(self) -> "Nets":
        return Nets(*[array.copy() for array in vars(self).values()])

    def with_frozen(self, original: int, seat: int) -> "Nets":
        """Return these nets and, in `seat`, a frozen copy of the one in the seat `original`."""
        others = np.flatnonzero(self.seats != seat)
        nets = self.take(np.append(others, np.flatnonzero(self.seats == original)))
        nets.seats[-1], nets.rates[-1] = seat, 0
        return nets


@kernel
def _weigh_noise(
    seats: Ints, rates: Floats, classes: Floats, misses: Floats, truth: Ints, n_rows: int
) -> None:
    """One damped step of expectation-maximisation on each net's total."""
    counts = np.empty(classes.shape[2], np.int64)
    for c in range(len(counts)):
        counts[c] = 0
    for label in truth:
        counts[np.uint64(label)] += 1
    for net in range(len(seats)):
        if rates[net]:
            blamed = 0.0
            for c in range(len(counts)):
                blamed += 100 * classes[net, 1, c]
            for r in range(len(truth) - n_rows, len(truth)):
                blamed += classes[net, 1, truth[r]] / (1 + 1e-7 - misses[seats[net], r])
            total = min(max(blamed / (100 + n_rows), 1e-3), MAX_NOISE)
            for c in range(len(counts)):
                classes[net, 1, c] = total * counts[c] / len(truth)
