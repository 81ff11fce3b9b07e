"""Against a slow, plain version of the same thing."""

import numpy as np

from billhook.core.ensemble.voting import voter_weights
from billhook.policies.objectives import residual_matrix


def test_voter_weights_match_a_convex_solver():
    import cvxpy

    products = residual_matrix(np.random.default_rng(0).random((40, 9)) ** np.arange(1, 10))
    voters, ridges = np.array([0, 2, 3, 7, 8]), np.array([0.1, 0.1, 1, 2, 0.5])
    matrix = products[np.ix_(voters, voters)]
    matrix = matrix + np.diag(ridges * (matrix.diagonal().min() + 0.005))
    w = cvxpy.Variable(5, nonneg=True)
    cvxpy.Problem(cvxpy.Minimize(cvxpy.quad_form(w, matrix)), [cvxpy.sum(w) == 1]).solve()
    np.testing.assert_allclose(voter_weights(products, voters, ridges), w.value, atol=1e-3)
