"""Lower bounds on x'Gx over every choice of k members. They trust no solver."""

import numpy as np

from billhook.arrays import Doubles

_HALVINGS = 6
_EPSILON = float(np.finfo(np.float64).eps)


def row_bound(matrix: Doubles, k: int) -> float:
    """Let every member pick its own k - 1 cheapest partners. Exact for k = 1 and k = n."""
    partners = matrix.copy()
    np.fill_diagonal(partners, np.inf)
    partners.sort(axis=1)
    costs = np.sort(matrix.diagonal() + partners[:, : k - 1].sum(axis=1))
    return float(costs[:k].sum() - rounding(matrix, k))


def dual_bound(matrix: Doubles, k: int, multipliers: Doubles) -> float:
    """A bound that holds for any `multipliers`, and is the relaxation's value for the best ones.

    As x_i**2 = x_i, x'Gx = x'(G - diag y)x + y'x for any y. Write x = k/n + u: then u sums to 0
    and u'u = k - k**2/n, and the objective is u'Au + 2b'u + c. Whenever A + sI has a Cholesky
    factor L, no such u scores below c - s u'u - |inverse(L) b|**2. We search for a good shift s.
    """
    n = len(matrix)
    bordered, constant = _centre(matrix, k, multipliers)
    radius = k - k * k / n
    diagonal = bordered.diagonal()[:n].copy()
    # Past the largest row sum, a factor is sure to exist.
    high = 2 * np.abs(bordered[:n]).sum(axis=1).max() + 1e-100
    low, best = high * 1e-8, -np.inf
    for _ in range(_HALVINGS):
        shift = np.sqrt(low * high)
        bordered[range(n), range(n)] = diagonal + shift
        try:
            solved = np.linalg.cholesky(bordered)[n, :n]
        except np.linalg.LinAlgError:
            low = shift
            continue
        value = constant - shift * radius - solved @ solved
        if value > best:
            best, high = value, shift
        else:
            low = shift
    return float(best - rounding(matrix, k) - rounding(multipliers, k))


def _centre(matrix: Doubles, k: int, multipliers: Doubles) -> tuple[Doubles, float]:
    """Return [[A, b], [b', huge]], whose factor has inverse(L) b as its last row, and c."""
    n = len(matrix)
    bordered = np.empty((n + 1, n + 1))
    form = bordered[:n, :n]
    form[:] = matrix
    form[range(n), range(n)] -= multipliers
    means = form.mean(axis=1)
    linear = k * means + multipliers / 2
    form -= means[:, None]
    # Adding a constant changes nothing for a u that sums to 0, and keeps that direction positive.
    form -= means - means.mean() - np.abs(multipliers).mean() / n
    bordered[n, :n] = bordered[:n, n] = linear - linear.mean()
    bordered[n, n] = 1e300
    return bordered, k * k * means.mean() + k * multipliers.mean()


def rounding(terms: Doubles, k: int) -> float:
    """More than floating point can have added to a bound made from these terms."""
    return 8 * _EPSILON * len(terms) * k * k * max(terms.max(), -terms.min())
