"""Make probabilities mean what they say. Calibration never changes which class is likeliest.

Averaging members makes answers too timid, which a power mends. Noisy labels put a ceiling on
confidence, which a share spread evenly over the classes gives.
"""

from dataclasses import dataclass, field

import numpy as np

from billhook.core.kernel import Doubles, Floats, Ints, kernel

POWERS = 1.25 ** np.arange(-3, 7)
NOISES = np.array([0, 0.01, 0.04, 0.1, 0.18])
MEMORY_ROWS = 8_000
UNCALIBRATED = np.array([1.0, 0.0])


def _doubts() -> Doubles:
    return 4 * np.log(POWERS[:, None]) ** 2 + 20 * NOISES


@dataclass
class Calibration:
    losses: Doubles = field(default_factory=_doubts)
    """The recent log loss of each power with each noise. It starts in favour of doing nothing."""

    def best(self) -> Doubles:
        power, noise = divmod(int(self.losses.argmin()), len(NOISES))
        return np.array([POWERS[power], NOISES[noise]])

    def follow(self, p: Doubles, y: Ints, w: Floats) -> None:
        """`p` is the uncalibrated answers that rows got before they were learned."""
        _add_losses(self.losses, p, y, w)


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
    odds, chances = np.empty(n_classes), np.ones((len(POWERS), len(NOISES)))
    for i in range(len(POWERS)):
        for j in range(len(NOISES)):
            losses[i, j] *= np.exp(-n_rows / MEMORY_ROWS)
    for r in range(n_rows):
        for c in range(n_classes):
            odds[c] = np.log(p[r, c] / p[r, y[r]])
        # Logarithms are dear, so rows of one weight are multiplied together, a few at a time.
        is_last = r + 1 == n_rows or w[r + 1] != w[r] or r % 8 == 7
        for i in range(len(POWERS)):
            total = 0.0
            for c in range(n_classes):
                total += 1.0 if c == y[r] else np.exp(POWERS[i] * odds[c])
            for j in range(len(NOISES)):
                chances[i, j] *= (1 - NOISES[j]) / total + NOISES[j] / n_classes
                if is_last:
                    losses[i, j] -= w[r] * np.log(chances[i, j])
                    chances[i, j] = 1
