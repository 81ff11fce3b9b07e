"""The greedy methods that the pruning paper compares itself with.

`votes` is (rows, members) and holds each member's predicted class; `truth` is (rows,).
Both methods prefer the more accurate member in a tie.
"""

import numpy as np

from billhook.arrays import Doubles, Ints


def by_kappa(votes: Ints, truth: Ints, k: int) -> Ints:
    """Margineantu and Dietterich: take pairs of members, the least alike first."""
    ranked = _by_accuracy(votes, truth)
    agreement, chance = _agreement(votes[:, ranked])
    # Two members that always give one and the same class are as alike as can be.
    kappa = np.divide(agreement - chance, 1 - chance, out=np.ones_like(chance), where=chance < 1)
    pairs = np.column_stack(np.triu_indices(len(ranked), 1))
    queue = pairs[np.argsort(kappa[pairs[:, 0], pairs[:, 1]], kind="stable")].ravel()
    _, first_seen = np.unique(queue, return_index=True)
    return ranked[np.argsort(first_seen)[:k]]


def by_diversity(votes: Ints, truth: Ints, k: int) -> Ints:
    """Prodromidis and Stolfo: start with the best member, then add whoever disagrees most."""
    ranked = _by_accuracy(votes, truth)
    agreement, _ = _agreement(votes[:, ranked])
    counts = np.rint(agreement * len(votes))
    alike = np.zeros(len(ranked))
    for _ in range(k):
        member = alike.argmin()
        alike += counts[member]
        alike[member] = np.inf
    return ranked[np.isinf(alike)]


def _by_accuracy(votes: Ints, truth: Ints) -> Ints:
    return np.argsort((votes != truth[:, None]).sum(axis=0), kind="stable")


def _agreement(votes: Ints) -> tuple[Doubles, Doubles]:
    """For each pair, the share of rows on which they agree, and the share that chance explains."""
    rows, n = votes.shape
    agreement, chance = np.zeros((n, n)), np.zeros((n, n))
    for label in np.unique(votes):
        said = (votes == label).astype(np.float64)
        agreement += said.T @ said
        chance += np.outer(said.sum(axis=0), said.sum(axis=0))
    return agreement / max(rows, 1), chance / max(rows, 1) ** 2
