"""The same relaxation as `lowrank`, handed whole to cvxpy and SCS."""

import warnings

import numpy as np

from billhook.arrays import Doubles
from billhook.policies.lowrank import RANK

MAX_ITERATIONS = 2_500


def solve(
    matrix: Doubles, k: int, rng: np.random.Generator, warm: Doubles
) -> tuple[Doubles, Doubles]:
    """Return what `lowrank.solve` does. SCS starts cold and draws nothing."""
    import cvxpy as cp

    n = len(matrix)
    scale = np.abs(matrix).max() or 1.0
    lifted = cp.Variable((n + 1, n + 1), PSD=True)
    x, products = lifted[0, 1:], lifted[1:, 1:]
    binary = x - cp.diag(products) == 0
    sized = cp.sum(lifted[:, 1:], axis=1) == k * lifted[:, 0]
    objective = cp.Minimize(cp.sum(cp.multiply(matrix / scale, products)))
    with warnings.catch_warnings():
        # An inaccurate solution only widens the gap, which is reported.
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        problem = cp.Problem(objective, [lifted[0, 0] == 1, binary, sized])
        problem.solve(solver=cp.SCS, max_iters=MAX_ITERATIONS)
    vectors = factor(np.asarray(x.value), np.asarray(products.value))
    return vectors, scale * np.asarray(binary.dual_value)


def factor(x: Doubles, products: Doubles) -> Doubles:
    """Turn relaxed values of x and xx' into vectors (members, RANK) for rounding."""
    variances, axes = np.linalg.eigh(products - np.outer(x, x))
    spread = (axes * np.sqrt(variances.clip(0)))[:, ::-1][:, : RANK - 1]
    vectors = np.zeros((len(x), RANK))
    vectors[:, 0] = 2 * x - 1
    vectors[:, 1 : 1 + spread.shape[1]] = 2 * spread
    return vectors
