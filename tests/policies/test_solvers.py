import numpy as np
import pytest

from billhook.policies import lowrank, reference
from billhook.policies.bounds import dual_bound
from billhook.policies.objectives import paper_matrix
from billhook.policies.pruning import WARM_WIDTH, Evidence, choose
from billhook.policies.search import optimum, round_vectors, swap
from tests.policies import pools


def solve(solver, matrix, k, warm=None, **options):
    warm = np.zeros((len(matrix), WARM_WIDTH)) if warm is None else warm
    return solver.solve(matrix, k, np.random.default_rng(0), warm, **options)


def plain_sweeps(ties, vectors, linear, k, sweeps):
    """The kernel's steps, with every sum taken afresh."""
    n, axis = len(ties), np.eye(lowrank.RANK)[0]
    price, lengths = 0 * axis, np.zeros(n)
    force = np.sqrt(((ties @ vectors + linear) ** 2).sum() / n)
    for _ in range(sweeps):
        penalty = lowrank._PENALTY * force / n
        for i in range(n):
            others = vectors.sum(axis=0) - vectors[i] - (2 * k - n) * axis
            slope = ties[i] @ vectors + linear[i] + price + penalty * others
            lengths[i] = np.linalg.norm(slope)
            best = -slope / lengths[i]
            past = best + lowrank._OVERSHOOT * (best - vectors[i])
            vectors[i] = past / np.linalg.norm(past)
        price = price + penalty * (vectors.sum(axis=0) - (2 * k - n) * axis)
        force = lengths.mean()
    return vectors, penalty - lengths


def plain_swap(matrix, members):
    while True:
        outside = [j for j in range(len(matrix)) if j not in members]
        nearby = [sorted({*members, j} - {i}) for i in members for j in outside]
        best = min(nearby, key=lambda choice: pools.score(matrix, choice), default=members)
        if pools.score(matrix, best) >= pools.score(matrix, members):
            return sorted(members)
        members = best


def test_the_sweep_kernel_matches_its_plain_version():
    rng = np.random.default_rng(0)
    ties, linear, vectors = rng.normal(size=(12, 12)), *rng.normal(size=(2, 12, lowrank.RANK))
    ties = np.triu(ties, 1) + np.triu(ties, 1).T
    expected = plain_sweeps(ties, vectors.copy(), linear, 4, 6)
    multipliers = np.zeros(12)
    lowrank._sweep(
        ties, vectors, (ties @ vectors + linear).T.copy(), np.zeros(lowrank.RANK), 4, 6, multipliers
    )
    np.testing.assert_allclose(vectors, expected[0], atol=1e-9)
    np.testing.assert_allclose(multipliers, expected[1], atol=1e-9)


@pytest.mark.parametrize("k", [1, 5, 13, 14])
def test_the_search_kernels_match_their_plain_versions(k):
    for matrix in pools.matrices(pools.errors(14, k)):
        start = np.random.default_rng(k).permutation(14)[:k].tolist()
        assert swap(matrix, start).tolist() == plain_swap(matrix, start)
        best = optimum(matrix, k)
        assert len(set(best)) == k
        assert pools.score(matrix, best) == pytest.approx(pools.brute_force(matrix, k))


def test_swaps_leave_voters_alone_when_others_are_only_as_good():
    assert swap(paper_matrix(pools.errors(9, kind="all alike")), [7, 2, 4]).tolist() == [2, 4, 7]


@pytest.mark.parametrize("kind", ["correlated", "independent", "duplicate", "always wrong"])
def test_our_solver_does_as_well_as_scs(kind):
    for matrix in pools.matrices(pools.errors(32, 3, kind)):
        bounds, objectives = [], []
        for solver in (lowrank, reference):
            vectors, multipliers = solve(solver, matrix, 10)
            bounds.append(dual_bound(matrix, 10, multipliers))
            members = round_vectors(matrix, vectors, 10, np.random.default_rng(0))
            objectives.append(pools.score(matrix, members))
        assert bounds[0] == pytest.approx(bounds[1], rel=0.005)
        assert objectives[0] <= objectives[1] * 1.001


def test_a_warm_start_with_a_new_member_is_ahead_of_a_cold_one():
    leads = []
    for seed in range(10):
        wrong = pools.errors(60, seed, rows=700)
        warm, _ = solve(lowrank, paper_matrix(wrong[:600]), 15)
        warm[-1] = 0
        matrix = paper_matrix(wrong[100:])
        hot, cold = (solve(lowrank, matrix, 15, start, sweeps=2)[1] for start in (warm, None))
        leads.append(dual_bound(matrix, 15, hot) - dual_bound(matrix, 15, cold))
    assert np.median(leads) > 0


def test_a_misleading_warm_start_is_recovered_from_and_left_unchanged():
    seen = Evidence(paper_matrix(pools.errors(60)), None, None, None)
    cold = choose("sdp", seen, 15)
    warm = np.zeros((60, WARM_WIDTH))
    warm[:, 0] = np.where(np.isin(np.arange(60), cold.members), -1, 1)
    again = choose("sdp", seen, 15, warm=warm)
    assert again.bound == pytest.approx(cold.bound, rel=1e-3)
    assert not warm[:, 1:].any()


@pytest.mark.parametrize("scale", [1e-30, 1e-6, 1e9])
def test_the_scale_of_the_matrix_changes_nothing(scale):
    matrix = paper_matrix(pools.errors(40))
    plain, scaled = (
        choose("sdp", Evidence(m, None, None, None), 10) for m in (matrix, matrix * scale)
    )
    assert scaled.members.tolist() == plain.members.tolist()
    assert scaled.gap == pytest.approx(plain.gap, abs=1e-6)
