"""Make probabilities mean what they say. Calibration never changes which class is likeliest.

Averaging members makes answers too timid, which a power mends. Noisy labels put a ceiling on
confidence, which a share spread evenly over the classes gives.
"""

from dataclasses import dataclass, field
from itertools import product

import numpy as np

from billhook.arrays import Doubles, Floats, Ints, widened
from billhook.core.storage.tags import check_shape, stored
from billhook.jit.compile import kernel
from billhook.jit.maths import exp
from billhook.jit.simd import WIDTH, load, spread, store

POWERS = 1.25 ** np.arange(-3, 7)
NOISES = np.array([0, 0.01, 0.04, 0.1, 0.18])
MEMORY_ROWS = 8_000
_POWER_LANES = widened(POWERS.astype(np.float32), WIDTH)
_CHOICES = [np.array(pair) for pair in product(POWERS, NOISES)]
UNCALIBRATED = np.array([1.0, 0.0])


def _doubts() -> Doubles:
    return 4 * np.log(POWERS[:, None]) ** 2 + 20 * NOISES


@stored("calibration")
@dataclass
class Calibration:
    losses: Doubles = field(default_factory=_doubts)
    """The recent log loss of each power with each noise. It starts in favour of doing nothing."""

    def best(self) -> Doubles:
        """Return a power and a noise. Equal ones are the same object."""
        return _CHOICES[self.losses.argmin()]

    def follow(self, p: Doubles, y: Ints, w: Floats) -> None:
        """`p` is the uncalibrated answers that rows got before they were learned."""
        _add_losses(self.losses, p, y, w)

    def check(self) -> None:
        check_shape(self.losses, len(POWERS), len(NOISES))


def restated(chances: Doubles, old: Doubles, new: Doubles, n_classes: int) -> Doubles:
    """Return what probabilities given under the `old` calibration would be under the `new` one.

    It is exact for two classes; with more, the others are taken as one.
    """
    clean = np.clip((chances - old[1] / n_classes) / (1 - old[1]), 1e-15, 1 - 1e-15)
    odds = (clean / (1 - clean)) ** (new[0] / old[0])
    return (1 - new[1]) * odds / (1 + odds) + new[1] / n_classes


@kernel
def _add_losses(losses: Doubles, p: Doubles, y: Ints, w: Floats) -> None:
    n_rows, n_classes = p.shape
    totals, chances = np.empty(WIDTH, np.float32), np.empty((len(NOISES), len(POWERS)))
    for j in range(len(NOISES)):
        for i in range(len(POWERS)):
            losses[i, j] *= np.exp(-n_rows / MEMORY_ROWS)
            chances[j, i] = 1
    for r in range(n_rows):
        total = spread(0.0, WIDTH)
        for c in range(n_classes):
            total += exp(load(_POWER_LANES, 0, WIDTH) * np.log(np.float32(p[r, c] / p[r, y[r]])))
        store(totals, 0, 1 / total)
        for j in range(len(NOISES)):
            for i in range(len(POWERS)):
                chances[j, i] *= (1 - NOISES[j]) * totals[i] + NOISES[j] / n_classes
        # Logarithms are dear, so rows of one weight are multiplied together, a few at a time.
        if r + 1 == n_rows or w[r + 1] != w[r] or r % 16 == 15:
            for j in range(len(NOISES)):
                for i in range(len(POWERS)):
                    losses[i, j] -= w[r] * np.log(chances[j, i])
                    chances[j, i] = 1
