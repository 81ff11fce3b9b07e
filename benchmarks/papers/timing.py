"""The pruning paper's Table 2: how long a prune takes."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import cvxpy as cp
import numpy as np

from benchmarks.papers.problems import boosted_votes, load
from benchmarks.papers.pruning import KEPT, TREES
from benchmarks.papers.published import PRUNING_SECONDS
from billhook import prune
from billhook.policies.objectives import paper_matrix
from billhook.policies.reference import factor
from billhook.policies.search import round_vectors, swap

PROBLEMS = ("bupa", "cmc", "crx", "pima", "sonar")


def solvers(folder: Path) -> Iterator[tuple]:
    rows = []
    for name in PROBLEMS:
        wrong = _errors(folder, name, TREES)
        ours_s, ours = _timed(partial(prune, wrong, KEPT), 21)
        tight_s, _ = _timed(partial(prune, wrong, KEPT, solver="scs"), 3)
        paper_s, objective = _timed(partial(_paper_form, wrong), 1)
        times = [f"{1000 * seconds:,.1f}" for seconds in (ours_s, tight_s, paper_s)]
        values = [ours.bound, ours.objective, objective, _restarts(wrong)]
        rows.append([name, *times, f"{paper_s / ours_s:,.0f}", *(f"{v:.3f}" for v in values)])
    header = ["Problem", "Ours, ms", "SCS, ms", "SCS on (16), ms", "(16) / ours", "Our bound"]
    yield "solvers", [*header, "Our objective", "From (16)", "Swaps alone"], rows


def sizes(folder: Path) -> Iterator[tuple]:
    wrong = _errors(folder, "pima", max(PRUNING_SECONDS))
    rows = []
    for size, published_s in PRUNING_SECONDS.items():
        seconds, chosen = _timed(partial(prune, wrong[:, :size], KEPT), 3)
        rows.append([f"{size:,}", f"{seconds:.3f}", f"{published_s:,}", f"{100 * chosen.gap:.2f}"])
    yield "sizes", ["Members", "Ours, s", "The paper, s", "Gap %"], rows


def _errors(folder: Path, name: str, trees: int) -> np.ndarray:
    X, y = load(folder, name)
    return boosted_votes(X, y, np.arange(len(y)), trees, seed=0) != y[:, None]


def _timed(job: Callable, repeats: int) -> tuple:
    """The median of the wall-clock seconds, which leaves out a first call's compiling."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
    return median(seconds), result


def _paper_form(wrong: np.ndarray) -> float:
    """Solve the paper's relaxation (16) as printed, then round and swap as we do."""
    G = paper_matrix(wrong)
    n = len(G)
    lift = np.column_stack([np.ones(n), np.eye(n)])
    H, D = lift.T @ G @ lift, lift.T @ lift
    V = cp.Variable((n + 1, n + 1), PSD=True)
    constraints = [cp.sum(cp.multiply(D, V)) == 4 * KEPT, cp.diag(V) == 1]
    cp.Problem(cp.Minimize(cp.sum(cp.multiply(H, V))), constraints).solve(solver=cp.SCS)
    vectors = factor(lift @ V.value[0] / 2, lift @ V.value @ lift.T / 4)
    return _objective(G, round_vectors(G, vectors, KEPT, np.random.default_rng(0)))


def _restarts(wrong: np.ndarray) -> float:
    """The best that swaps reach from 200 random choices, with no relaxation."""
    G, rng = paper_matrix(wrong), np.random.default_rng(0)
    return min(_objective(G, swap(G, rng.permutation(len(G))[:KEPT])) for _ in range(200))


def _objective(G: np.ndarray, members: np.ndarray) -> float:
    return G[np.ix_(members, members)].sum()
