"""How the voters' answers become one: their weights, and their calibrated sum."""

import numpy as np
from numpy.typing import NDArray

from billhook.core.kernel import Doubles, Floats, Ints, exact_kernel, kernel

FLOOR = 1e-4
"""Spread over the classes before calibration, so that no answer is certain."""


@kernel
def voter_weights(products: Doubles, voters: Ints, ridges: Doubles) -> Doubles:
    """Return the weights, summing to 1, that minimise w'Gw, held toward even ones by `ridges`.

    A ridge counts in units of the best voter's loss, with a floor: where nobody errs, the matrix
    is no guide.

    Weight moves from the steepest voter to the flattest, until the slopes are level.
    """
    n, least = len(voters), np.inf
    for voter in voters:
        least = min(least, products[voter, voter])
    matrix = np.empty((n, n))
    for i in range(n):
        for j in range(n):
            matrix[i, j] = products[voters[i], voters[j]] + (i == j) * ridges[i] * (least + 0.005)
    weights, slopes = np.full(n, 1 / n), np.zeros(n)
    for i in range(n):
        for j in range(n):
            slopes[i] += matrix[i, j] / n
    for _ in range(30 * n):
        give, take = -1, 0
        for i in range(n):
            take = i if slopes[i] < slopes[take] else take
            give = i if weights[i] > 0 and (give < 0 or slopes[i] > slopes[give]) else give
        gap = slopes[give] - slopes[take]
        if gap <= 1e-5 * slopes[give]:
            break
        curve = matrix[give, give] + matrix[take, take] - 2 * matrix[give, take]
        step = min(weights[give], gap / curve)
        weights[give] -= step
        weights[take] += step
        for i in range(n):
            slopes[i] += step * (matrix[take, i] - matrix[give, i])
    return weights


def combine(
    answers: Floats, weights: Doubles, calibration: Doubles, majority: bool
) -> tuple[Doubles, Doubles]:
    """Return the vote, (rows, classes), on `answers` (members, rows, classes): calibrated, and
    before calibration.

    `calibration` is a power, and a share to spread evenly afterwards.
    With `majority`, each member gives all its weight to its likeliest class.
    """
    p, sums = np.empty(answers.shape[1:]), np.empty(answers.shape[1:])
    _combine(answers, weights, calibration, majority, p, sums)
    return p, sums


@exact_kernel
def _combine(
    answers: Floats,
    weights: Doubles,
    calibration: Doubles,
    majority: bool,
    p: Doubles,
    sums: Doubles,
) -> None:
    n_members, n_rows, n_classes = answers.shape
    for i in range(sums.size):
        sums.flat[i] = FLOOR / n_classes
    for m in range(n_members):
        for i in range(sums.size if weights[m] and not majority else 0):
            sums.flat[i] += weights[m] * answers.flat[m * sums.size + i]
        for r in range(n_rows if majority else 0):
            best = 0
            for c in range(n_classes):
                best = c if answers[m, r, c] > answers[m, r, best] else best
            sums[r, best] += weights[m]
    power, noise = calibration[0], calibration[1]
    for r in range(n_rows):
        total = 0.0
        for c in range(n_classes):
            p[r, c] = sums[r, c] ** power
            total += p[r, c]
        for c in range(n_classes):
            p[r, c] = (1 - noise) * p[r, c] / total + noise / n_classes


@kernel
def unpruned(answers: Floats, dormant: NDArray[np.bool_]) -> Ints:
    """Return each row's class by an even vote of all the members that are not dormant."""
    n_members, n_rows, n_classes = answers.shape
    sums, flat = np.zeros(n_rows * n_classes, np.float32), answers.reshape(n_members, -1)
    for m in range(n_members):
        for i in range(0 if dormant[m] else len(sums)):
            sums[i] += flat[m, i]
    best = np.zeros(n_rows, np.int64)
    for r in range(n_rows):
        for c in range(n_classes):
            best[r] = c if sums[r * n_classes + c] > sums[r * n_classes + best[r]] else best[r]
    return best
