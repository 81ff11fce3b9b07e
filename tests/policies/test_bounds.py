"""The bound is a certificate. No tolerance is allowed it here."""

import numpy as np
import pytest

from billhook import prune
from billhook.policies import lowrank
from billhook.policies.bounds import dual_bound, row_bound
from billhook.policies.objectives import paper_matrix
from tests.policies import pools


@pytest.mark.parametrize("kind", pools.KINDS)
@pytest.mark.parametrize("n", [2, 5, 11])
def test_no_choice_beats_the_bound_however_early_the_solver_stopped(kind, n):
    rng, cold = np.random.default_rng(n), np.zeros((n, lowrank.RANK))
    for matrix in pools.matrices(pools.errors(n, n, kind)):
        for k in range(1, n + 1):
            optimum = pools.brute_force(matrix, k)
            assert row_bound(matrix, k) <= optimum
            for sweeps in (0, 1, 3, 50, 400):
                _, multipliers = lowrank.solve(matrix, k, rng, cold, sweeps)
                assert -np.inf < dual_bound(matrix, k, multipliers) <= optimum


@pytest.mark.parametrize("size", [0, 1e-9, 1, 1e9])
def test_the_bound_holds_for_multipliers_that_no_solver_chose(size):
    rng = np.random.default_rng(0)
    for seed in range(20):
        k = int(rng.integers(1, 9))
        for matrix in pools.matrices(pools.errors(8, seed)):
            bound = dual_bound(matrix, k, size * rng.normal(size=8))
            assert -np.inf < bound <= pools.brute_force(matrix, k)


@pytest.mark.parametrize("solver", ["lowrank", "scs"])
@pytest.mark.parametrize("kind", pools.KINDS)
def test_prune_brackets_the_optimum(kind, solver):
    wrong = pools.errors(12, 1, kind)
    for k in (1, 2, 6, 11, 12):
        chosen, optimum = prune(wrong, k, solver=solver), pools.brute_force(paper_matrix(wrong), k)
        assert chosen.bound <= optimum
        assert chosen.objective == pytest.approx(optimum, rel=0.01)
        assert 0 <= chosen.gap <= 0.01


@pytest.mark.parametrize("kind", ["correlated", "independent", "duplicate"])
def test_the_median_gap_is_under_two_percent_on_pools_too_large_to_enumerate(kind):
    gaps = [prune(pools.errors(100, seed, kind, rows=500), 25).gap for seed in range(9)]
    assert min(gaps) >= 0
    assert np.median(gaps) < 0.02


@pytest.mark.parametrize("k", [1, 9])
def test_the_row_bound_is_exact_for_one_member_and_for_all(k):
    matrix = paper_matrix(pools.errors(9))
    assert row_bound(matrix, k) == pytest.approx(pools.brute_force(matrix, k))
