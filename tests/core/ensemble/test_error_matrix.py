"""Against a slow, plain version of the same thing."""

import numpy as np

from billhook.core.ensemble.error_matrix import ErrorMatrix
from billhook.policies.objectives import residual_matrix


def test_the_matrix_slides_and_its_objective_is_the_residual_matrix():
    rng = np.random.default_rng(0)
    answers, y = rng.dirichlet(np.ones(3), (5, 90)).astype(np.float32), rng.integers(3, size=90)
    matrix, places = ErrorMatrix(50), np.array([2, 0, 4, 3, 1])
    for place in range(5):
        matrix.copy_record(-1, place)
    for part in np.split(np.arange(90), 3):
        matrix.slide(answers[:, part].copy(), places, y[part], np.ones(30, np.float32))
    misses = 1 - answers[np.argsort(places)][:, np.arange(90), y][:, -50:]
    np.testing.assert_array_equal(matrix.votes[places], answers.argmax(axis=2)[:, -50:])
    expected = residual_matrix(misses.T, np.exp(np.arange(50) * 2 / 50))
    np.testing.assert_allclose(matrix.objective("residual"), expected, rtol=1e-5)
