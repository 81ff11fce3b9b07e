"""An online network with one hidden layer and a direct path; with no hidden units, a linear model.

Trees cut along columns. These members draw the slanted and smooth boundaries that trees miss.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from billhook.core.batch import Rows
from billhook.core.kernel import Floats, Ints, Scalar, kernel, softmax, step, widened
from billhook.core.scale import Scale, standard

MAX_NOISE = 0.3
_LEAK = np.float32(0.05)


@dataclass
class Net:
    ids: Ints
    rate: float
    """The step of gradient descent. 0 freezes the net."""
    inner: Floats
    """(1 + columns, hidden): the bias, then each column's weights."""
    outer: Floats
    """(classes, hidden + 1 + columns): from the hidden units, then the direct path."""
    scale: Scale = field(default_factory=Scale)
    noise: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    """For each class, the chance of that label whatever the features. The net does not chase such
    labels. It goes by the class's share, so a rare class is never taken for noise."""

    @classmethod
    def new(cls, member: int, n_hidden: int, rate: float) -> "Net":
        inner, outer = np.zeros((0, n_hidden), np.float32), np.zeros((0, n_hidden), np.float32)
        return cls(np.array([member]), rate, inner, outer)

    def resize(self, n_columns: int, n_classes: int) -> None:
        held, n_hidden = self.inner.shape
        if held < 1 + n_columns:
            rng = np.random.default_rng([int(self.ids[0]), held])
            fresh = rng.normal(0, max(n_columns, 8) ** -0.5, (1 + n_columns - held, n_hidden))
            self.inner = np.concatenate([self.inner, fresh.astype(np.float32)])
        self.outer = widened(widened(self.outer, n_hidden + 1 + n_columns), n_classes, axis=0)
        self.scale, self.noise = self.scale.resized(n_columns), widened(self.noise, n_classes)

    def predict(self, rows: Rows, out: Floats) -> None:
        _predict(
            self.inner, self.outer, self.scale.centre, self.scale.factor, rows.x, self.noise, out[0]
        )

    def learn(self, rows: Rows, y: Ints, w: Floats) -> None:
        self.rehearse(rows.x, y, w, np.arange(len(y)))

    def rehearse(self, x: Floats, y: Ints, w: Floats, order: Ints) -> None:
        """Take one step on each of the rows `order`."""
        if self.rate:
            centre, factor = self.scale.centre, self.scale.factor
            _descend(self.inner, self.outer, centre, factor, x, y, w, order, self.rate, self.noise)

    def weigh_noise(self, misses: Floats, truth: Ints) -> None:
        """Revise `noise`. `truth` is the recent labels, and `misses` is one less the probability
        that the net gave to each of the last of them."""
        self.noise = _weigh_noise(self.noise, misses, truth)

    def copy(self) -> "Net":
        return replace(self, inner=self.inner.copy(), outer=self.outer.copy())


@step
def _clean(noise: Floats) -> Scalar:
    share = np.float32(1)
    for chance in noise:
        share -= chance
    return share


@kernel
def _weigh_noise(noise: Floats, misses: Floats, truth: Ints) -> Floats:
    """One damped step of expectation-maximisation on the total."""
    blamed = 100.0 * (1 - _clean(noise))
    for i in range(len(misses)):
        blamed += noise[truth[len(truth) - len(misses) + i]] / (1 + 1e-7 - misses[i])
    total = min(max(blamed / (100 + len(misses)), 1e-3), MAX_NOISE)
    revised = np.zeros(len(noise), np.float32)
    for label in truth:
        revised[label] += total / len(truth)
    return revised


@step
def _forward(
    inner: Floats,
    outer: Floats,
    centre: Floats,
    factor: Floats,
    x: Floats,
    units: Floats,
    p: Floats,
) -> None:
    """Fill `units` (hidden units, a one, the inputs) and the probabilities `p` for one row."""
    n_hidden = inner.shape[1]
    inputs = units[n_hidden + 1 :]
    units[n_hidden] = 1
    for f in range(len(x)):
        inputs[f] = standard(x[f], centre[f], factor[f])
    for j in range(n_hidden):
        units[j] = inner[0, j]
    for f in range(len(x)):
        value = inputs[f]
        if value != 0:
            for j in range(n_hidden):
                units[j] += inner[f + 1, j] * value
    for j in range(n_hidden):
        units[j] = max(units[j], _LEAK * units[j])
    for c in range(len(p)):
        score = np.float32(0)
        for j in range(len(units)):
            score += outer[c, j] * units[j]
        p[c] = score
    softmax(p)


@kernel
def _predict(
    inner: Floats,
    outer: Floats,
    centre: Floats,
    factor: Floats,
    x: Floats,
    noise: Floats,
    out: Floats,
) -> None:
    units, clean = np.empty(outer.shape[1], np.float32), _clean(noise)
    for r in range(len(x)):
        _forward(inner, outer, centre, factor, x[r], units, out[r])
        for c in range(out.shape[1]):
            out[r, c] = clean * out[r, c] + noise[c]


@kernel
def _descend(
    inner: Floats,
    outer: Floats,
    centre: Floats,
    factor: Floats,
    x: Floats,
    y: Ints,
    w: Floats,
    order: Ints,
    rate: float,
    noise: Floats,
) -> None:
    n_hidden = inner.shape[1]
    units, p = np.empty(outer.shape[1], np.float32), np.empty(len(outer), np.float32)
    blame, clean = np.empty(n_hidden, np.float32), _clean(noise)
    for r in order:
        _forward(inner, outer, centre, factor, x[r], units, p)
        energy = np.float32(0)
        for j in range(len(units)):
            energy += units[j] * units[j]
        # Dividing by the energy keeps a step from overshooting, however wide or heavy the row.
        genuine = clean * p[y[r]]
        pull = rate * w[r] * genuine / (genuine + noise[y[r]])
        stride = np.float32(pull / (1 + 0.5 * pull * energy))
        for j in range(n_hidden):
            blame[j] = 0
        for c in range(len(p)):
            miss = np.float32(c == y[r]) - p[c]
            if abs(miss) > 1e-3:
                push = stride * miss
                for j in range(n_hidden):
                    blame[j] += push * outer[c, j]
                for j in range(len(units)):
                    outer[c, j] += push * units[j]
        for j in range(n_hidden):
            blame[j] *= np.float32(1) if units[j] > 0 else _LEAK
        for f in range(len(inner) if p[y[r]] < 0.999 else 0):
            value = units[n_hidden + f]
            if value != 0:
                for j in range(n_hidden):
                    inner[f, j] += blame[j] * value
