"""The matrices G whose form x'Gx scores a choice x of members. Lower is better.

Each is symmetric, shaped (members, members), and gives no choice a negative score.
`weights` holds one weight a row; only their proportions matter.
"""

import numpy as np
from numpy.typing import ArrayLike

from billhook.arrays import Doubles


def paper_matrix(wrong: ArrayLike, weights: ArrayLike | None = None) -> Doubles:
    """Equation 2: error rates on the diagonal, and off it how far two members' errors overlap.

    `wrong` is bool (rows, members). A member with no errors overlaps with nobody.

    >>> paper_matrix([[True, True, False], [True, False, False]]).round(2).tolist()
    [[1.0, 0.75, 0.0], [0.75, 0.5, 0.0], [0.0, 0.0, 0.0]]
    """
    shared = residual_matrix(wrong, weights)
    rates = shared.diagonal().copy()
    shared /= np.where(rates > 0, 2 * rates, 1.0)
    matrix = shared + shared.T
    np.fill_diagonal(matrix, rates)
    return matrix


def balanced_matrix(
    wrong: ArrayLike, labels: ArrayLike, weights: ArrayLike | None = None
) -> Doubles:
    """Section 4: the mean of each class's own equation 2, so that a rare class counts in full."""
    wrong, labels = np.asarray(wrong), np.asarray(labels)
    shares = _shares(weights, len(wrong))
    classes = np.unique(labels[shares > 0])
    total = np.zeros((wrong.shape[1], wrong.shape[1]))
    for label in classes:
        rows = labels == label
        total += paper_matrix(wrong[rows], shares[rows])
    return total / max(len(classes), 1)


def residual_matrix(residuals: ArrayLike, weights: ArrayLike | None = None) -> Doubles:
    """The mean products of residuals: x'Gx / k**2 is the Brier score of k averaged members.

    `residuals` is probability less truth, shaped (rows, members) or (rows, members, classes).

    >>> residual_matrix([[0.5, -0.5]]).tolist()
    [[0.25, -0.25], [-0.25, 0.25]]
    """
    by_member = np.atleast_3d(residuals).transpose(1, 2, 0)
    members, classes, rows = by_member.shape
    scaled = np.multiply(by_member, np.sqrt(_shares(weights, rows)), order="C")
    flat = scaled.reshape(members, classes * rows)
    return flat @ flat.T


def _shares(weights: ArrayLike | None, rows: int) -> Doubles:
    shares = np.ones(rows) if weights is None else np.asarray(weights, dtype=np.float64)
    return shares / (shares.sum() or 1.0)
