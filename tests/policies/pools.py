"""Generated pools of members, and the slow, plain way to choose among them."""

from itertools import combinations

import numpy as np

from billhook.policies.objectives import balanced_matrix, paper_matrix, residual_matrix

KINDS = ("correlated", "independent", "duplicate", "perfect", "always wrong", "all alike", "clean")


def errors(n, seed=0, kind="correlated", rows=200):
    rng = np.random.default_rng(seed)
    hardness = 0 if kind == "independent" else rng.normal(size=(rows, 1))
    wrong = hardness + rng.normal(size=(rows, n)) * rng.uniform(0.5, 1.5, n) > 0.8
    if kind == "duplicate":
        wrong[:, n // 2 :] = wrong[:, : n - n // 2]
    elif kind in ("perfect", "always wrong"):
        wrong[:, ::3] = kind == "always wrong"
    elif kind == "all alike":
        wrong[:] = wrong[:, :1]
    elif kind == "clean":
        wrong[:] = False
    return wrong


def matrices(wrong, seed=0):
    """One matrix of each objective. Residuals have both signs, so some products are negative."""
    rng = np.random.default_rng(seed)
    return [
        paper_matrix(wrong),
        balanced_matrix(wrong, rng.random(len(wrong)) < 0.1),
        residual_matrix(wrong * rng.uniform(-1, 1, wrong.shape)),
    ]


def score(matrix, members):
    return matrix[np.ix_(members, members)].sum()


def brute_force(matrix, k):
    choices = np.array(list(combinations(range(len(matrix)), k)))
    return matrix[choices[:, :, None], choices[:, None, :]].sum(axis=(1, 2)).min()
