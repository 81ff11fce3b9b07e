"""The margin between two models is honest, however often it is read."""

import numpy as np
import pytest

from billhook.daemon.tenants.comparison import MAX_BLOCKS, Comparison


def is_ever_decided(mistakes):
    comparison = Comparison()
    for number, pair in enumerate(mistakes.tolist(), 1):
        comparison.add(*pair)
        if number % 50 == 0 and abs(comparison.difference()) > comparison.margin():
            return True
    assert len(comparison.blocks) <= MAX_BLOCKS
    return False


@pytest.mark.parametrize("run_rows", [1, 10])
def test_equal_models_are_seldom_told_apart(run_rows):
    streams = (np.random.default_rng(0).random((100, 3_000 // run_rows, 2)) < 0.15).repeat(
        run_rows, 1
    )
    assert sum(map(is_ever_decided, streams)) <= 5


def test_a_gain_of_three_points_shows_within_three_thousand_records():
    hardness = np.random.default_rng(0).random((20, 3_000, 1))
    assert all(map(is_ever_decided, hardness < [0.13, 0.10]))
