"""How the voters' answers become one: their weights, and their calibrated sum."""

import numpy as np

from billhook.arrays import Bools, Doubles, Floats, Ints
from billhook.jit.compile import brief_kernel, kernel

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
    p, sums = np.empty(answers.shape[1:]), np.zeros(answers.shape[1:])
    if majority:
        answers = np.eye(answers.shape[2], dtype=np.float32)[answers.argmax(axis=2)]
    tally(answers, weights, sums, np.arange(len(p)), 1.0)
    _calibrate(sums, calibration, p)
    return p, sums


@brief_kernel
def tally(answers: Floats, weights: Doubles, sums: Doubles, places: Ints, to_come: float) -> int:
    """Add weighted `answers` to the rows `places` of `sums`. Then keep, at the front of `places`,
    the rows whose leader could still be overtaken by the weight `to_come`; return their number."""
    n_members, n_rows, n_classes = answers.shape
    added, n_open = np.empty(n_rows * n_classes), 0
    for i in range(len(added)):
        added[i] = 0
    for m in range(n_members):
        for i in range(len(added) if weights[m] else 0):
            added[i] += weights[m] * answers.flat[m * len(added) + i]
    for r in range(n_rows):
        place, first, second = np.uint64(places[r]), 0.0, 0.0
        for c in range(n_classes):
            sums[place, c] += added[r * n_classes + c]
            first, second = max(first, sums[place, c]), max(second, min(first, sums[place, c]))
        places[np.uint64(n_open)] = place
        n_open += first - second <= to_come + 1e-6
    return n_open


@brief_kernel
def _calibrate(sums: Doubles, calibration: Doubles, p: Doubles) -> None:
    """Add the floor to `sums`, and fill in `p`."""
    n_rows, n_classes = sums.shape
    power, noise = calibration[0], calibration[1]
    for r in range(n_rows):
        total = 0.0
        for c in range(n_classes):
            sums[r, c] += FLOOR / n_classes
            p[r, c] = sums[r, c] ** power
            total += p[r, c]
        for c in range(n_classes):
            p[r, c] = (1 - noise) * p[r, c] / total + noise / n_classes


@kernel
def unpruned(answers: Floats, dormant: Bools) -> Ints:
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
