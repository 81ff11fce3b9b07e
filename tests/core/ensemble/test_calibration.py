"""Against a slow, plain version of the same thing."""

import numpy as np

from billhook.core.ensemble.calibration import UNCALIBRATED, Calibration, restated
from billhook.core.ensemble.voting import combine


def test_calibration_finds_the_power_and_noise_that_the_labels_were_drawn_with():
    rng, calibration, one = np.random.default_rng(0), Calibration(), np.ones(1)
    for _ in range(30):
        answers = rng.dirichlet(np.ones(3), (1, 500)).astype(np.float32)
        sharp = answers[0] ** 1.25**4
        truth = 0.9 * sharp / sharp.sum(axis=1, keepdims=True) + 0.1 / 3
        y = (rng.random((500, 1)) > truth.cumsum(axis=1)[:, :2]).sum(axis=1)
        calibration.follow(
            combine(answers, one, UNCALIBRATED, False)[0], y, np.ones(500, np.float32)
        )
    np.testing.assert_allclose(
        combine(answers, one, calibration.best(), False)[0], truth, atol=1e-3
    )
    pairs = rng.dirichlet(np.ones(2), (1, 50)).astype(np.float32)
    old, new = np.array([0.8, 0.04]), np.array([2.0, 0.1])
    before, after = (combine(pairs, one, each, False)[0][:, 0] for each in (old, new))
    np.testing.assert_allclose(restated(before, old, new, 2), after, atol=1e-6)
    votes = combine(answers, one, UNCALIBRATED, True)[0]
    np.testing.assert_allclose(votes, np.eye(3)[truth.argmax(axis=1)], atol=1e-3)
