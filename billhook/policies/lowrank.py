"""The paper's relaxation, solved on a thin factor instead of the whole matrix.

Member i is a unit vector v_i, and x_i = (v_i + e)/2 stands for its 0 or 1, where e is the first
axis. We minimise the sum of G_ij x_i.x_j while the x_i add up to k e. That is the paper's size
constraint and, besides, its product with each x_i, which tightens the relaxation.

Each step turns one vector to its best direction given the others. An augmented Lagrangian
holds the size constraint.
"""

import numpy as np

from billhook.arrays import Doubles
from billhook.jit.compile import compiled

RANK = 8
SWEEPS = 50
_OVERSHOOT = 0.3
"""Turning past the best direction speeds convergence. From about 0.5 it can oscillate."""
_PENALTY = 2.0
"""The weight of the size constraint, relative to the mean force on a vector."""


def solve(
    matrix: Doubles, k: int, rng: np.random.Generator, warm: Doubles, sweeps: int = SWEEPS
) -> tuple[Doubles, Doubles]:
    """Return the vectors (members, RANK), and the multipliers of x_i.x_i = x_i.e.

    `warm` holds earlier vectors to start from, with zeros for a member that has none.
    """
    n = len(matrix)
    # The noise also lifts a start that has collapsed to a lower rank, which no step could leave.
    start = warm + 0.03 * rng.standard_normal((n, RANK))
    start /= np.linalg.norm(start, axis=1, keepdims=True)
    # Given the size constraint, a member's mean tie to the others is a linear term. Left among
    # the ties it would swamp them. The diagonal is linear too, and must stay out of that mean:
    # a strong one would turn every tie negative, and cancel the penalty on the size.
    means = (matrix.sum(axis=1) - matrix.diagonal()) / (n - 1)
    ties = matrix - means[:, None]
    ties -= means - means.mean()
    own, linear = ties.diagonal().copy(), ties.sum(axis=1) + 2 * k * means
    np.fill_diagonal(ties, 0.0)
    pulls = np.ascontiguousarray(start.T @ ties)
    pulls[0] += linear - linear.mean()
    multipliers = np.zeros(n)
    _sweep(ties, start, pulls, _price(start, pulls.T), k, sweeps, multipliers)
    return start, multipliers + own


def _price(vectors: Doubles, pulls: Doubles) -> Doubles:
    """The size constraint's multiplier that leaves the least force to turn these vectors."""
    turning = pulls.sum(axis=0) - (pulls * vectors).sum(axis=1) @ vectors
    return np.linalg.solve(vectors.T @ vectors - len(vectors) * np.eye(RANK), turning)


@compiled(error_model="numpy")
def _sweep(
    ties: Doubles,
    vectors: Doubles,
    pulls: Doubles,
    price: Doubles,
    k: int,
    sweeps: int,
    multipliers: Doubles,
) -> None:
    """Turn `vectors` in place, and keep `pulls` (RANK, members), the gradient, up to date."""
    n = len(ties)
    excess, slope = np.zeros(RANK), np.zeros(RANK)
    excess[0] = n - 2 * k
    force = 0.0
    for i in range(n):
        for c in range(RANK):
            excess[c] += vectors[i, c]
            force += pulls[c, i] ** 2
    force = np.sqrt(force / n)
    for _ in range(sweeps):
        penalty = _PENALTY * force / n
        force = 0.0
        for i in range(n):
            length = 0.0
            for c in range(RANK):
                slope[c] = pulls[c, i] + price[c] + penalty * (excess[c] - vectors[i, c])
                length += slope[c] ** 2
            length = np.sqrt(length)
            if length == 0:
                continue
            force += length / n
            multipliers[i] = penalty - length
            norm = 0.0
            for c in range(RANK):
                slope[c] = -(1 + _OVERSHOOT) * slope[c] / length - _OVERSHOOT * vectors[i, c]
                norm += slope[c] ** 2
            norm = 1 / np.sqrt(norm)
            for c in range(RANK):
                step = slope[c] * norm - vectors[i, c]
                vectors[i, c] += step
                excess[c] += step
                for j in range(n):
                    pulls[c, j] += step * ties[i, j]
        for c in range(RANK):
            price[c] += penalty * excess[c]
