"""Chooses the k members of an ensemble that vote."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from billhook.arrays import Doubles, Ints
from billhook.errors import ConfigError
from billhook.policies import checks, lowrank, reference
from billhook.policies.baselines import by_diversity, by_kappa
from billhook.policies.bounds import dual_bound, rounding, row_bound
from billhook.policies.objectives import balanced_matrix, paper_matrix, residual_matrix
from billhook.policies.search import optimum, round_vectors, swap

__all__ = ["WARM_WIDTH", "Choice", "Evidence", "choose", "prune", "swap"]

WARM_WIDTH = lowrank.RANK
_FEW_CHOICES = 250_000


@dataclass(frozen=True)
class Evidence:
    """What is known of a pool of n members."""

    matrix: Doubles
    """(n, n): one of the matrices in `objectives`."""
    votes: NDArray[Any]
    """(rows, n): the class that each member predicted. Only kappa and diversity read it."""
    truth: Ints
    """(rows,): the right class. Only kappa and diversity read it."""
    born: Ints
    """(n,): larger for newer members."""


@dataclass(frozen=True, eq=False)
class Choice:
    members: Ints
    """The chosen members' indices, in order."""
    objective: float
    """Their x'Gx."""
    bound: float | None
    """No choice of as many members has a lower objective. None unless the policy is "sdp"."""
    warm: Doubles = field(repr=False)
    """(n, WARM_WIDTH): where the next solve may start. A new member's row is all zeros."""

    @property
    def gap(self) -> float | None:
        """The largest share of the objective that a better choice could save."""
        if self.bound is None:
            return None
        return 1 - self.bound / self.objective if self.objective > 0 else 0.0


SOLVERS: dict[str, Callable[..., tuple[Doubles, Doubles]]] = {
    "lowrank": lowrank.solve,
    "scs": reference.solve,
}

BASELINES: dict[str, Callable[[Evidence, int], Ints]] = {
    "kappa": lambda seen, k: by_kappa(seen.votes, seen.truth, k),
    "diversity": lambda seen, k: by_diversity(seen.votes, seen.truth, k),
    "best": lambda seen, k: np.argsort(seen.matrix.diagonal(), kind="stable")[:k],
    "newest": lambda seen, k: np.argsort(seen.born, kind="stable")[-k:],
    "all": lambda seen, k: np.arange(len(seen.matrix)),
}


def prune(
    errors: ArrayLike,
    k: int = 25,
    *,
    policy: str = "sdp",
    objective: str = "paper",
    solver: str = "lowrank",
    labels: ArrayLike | None = None,
    votes: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    seed: int = 0,
) -> Choice:
    """Choose k members that are accurate and err on different rows (Zhang, Burer and Street).

    `errors` is (rows, members), True where a member is wrong, with the oldest member first.
    Under `objective="residual"` it may hold each probability less the truth, with an axis of
    classes last. `labels` (rows,) are the true classes, which `objective="balanced"` needs.
    `votes` (rows, members) are the predicted classes, for "kappa" and "diversity"; without
    them, members agree where both are right or both wrong. `weights` (rows,) weigh the objective.

    >>> errors = np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1], [0, 1, 0]], dtype=bool)
    >>> chosen = prune(errors, k=2)
    >>> chosen.members.tolist(), round(chosen.objective, 6), round(chosen.bound, 2)
    ([0, 2], 0.75, 0.75)
    """
    checks.check_choice("policy", policy, ["sdp", *BASELINES])
    checks.check_choice("objective", objective, ["paper", "balanced", "residual"])
    checks.check_choice("solver", solver, SOLVERS)
    checks.check_whole("seed", seed, 0)
    table = checks.check_errors(errors, residuals=objective == "residual")
    rows, n = table.shape[:2]
    checks.check_whole("k", k, 1, n)
    if weights is not None:
        weights = checks.check_weights(weights, rows)
    if labels is None and (objective == "balanced" or votes is not None):
        raise ConfigError('labels must be given with votes, and with objective="balanced"')
    said, truth = _classes(table, votes, labels)
    if objective == "balanced":
        matrix = balanced_matrix(table, truth, weights)
    else:
        matrix = (paper_matrix if objective == "paper" else residual_matrix)(table, weights)
    seen = Evidence(matrix, said, np.zeros_like(truth) if votes is None else truth, np.arange(n))
    return choose(policy, seen, int(k), solver=solver, seed=seed)


def choose(
    policy: str,
    evidence: Evidence,
    k: int,
    *,
    solver: str = "lowrank",
    seed: int = 0,
    warm: Doubles | None = None,
) -> Choice:
    """Choose k members, or all of a pool that has no more. Arguments are taken on trust."""
    matrix = np.ascontiguousarray(evidence.matrix, dtype=np.float64)
    n = len(matrix)
    warm = np.zeros((n, WARM_WIDTH)) if warm is None else warm
    if k >= n:
        total = _score(matrix, np.arange(n))
        return Choice(np.arange(n), total, total if policy == "sdp" else None, warm)
    if policy != "sdp":
        members = np.sort(BASELINES[policy](evidence, k))
        return Choice(members, _score(matrix, members), None, warm)
    rng = np.random.default_rng(seed)
    vectors, multipliers = SOLVERS[solver](matrix, k, rng, warm)
    members = round_vectors(matrix, vectors, k, rng)
    bound = max(0.0, row_bound(matrix, k), dual_bound(matrix, k, multipliers))
    # The relaxation is loosest for a small k, which is where trying every choice is quick.
    if bound < 0.99 * _score(matrix, members) and math.comb(n + 1, k) <= _FEW_CHOICES:
        members = optimum(matrix, k)
        bound = max(0.0, _score(matrix, members) - rounding(matrix, k))
    return Choice(members, _score(matrix, members), bound, vectors)


def _score(matrix: Doubles, members: Ints) -> float:
    # Residuals that cancel can leave a sum just under zero.
    return max(0.0, float(matrix[members][:, members].sum()))


def _classes(
    errors: Doubles, votes: ArrayLike | None, labels: ArrayLike | None
) -> tuple[Ints, Ints]:
    """Number the classes in `votes` and `labels`. Without votes, 1 stands for wrong."""
    rows, n = errors.shape[:2]
    said = np.where(np.abs(np.atleast_3d(errors)).max(axis=2) >= 0.5, 1, 0)
    if labels is None:
        return said, np.zeros(rows, dtype=np.int64)
    import pandas as pd

    named = checks.check_names("labels", labels, (rows,))
    truth, classes = pd.factorize(named)
    if votes is not None:
        cast = checks.check_names("votes", votes, (rows, n)).ravel()
        both = np.concatenate([classes, cast], dtype=None if cast.dtype == named.dtype else object)
        said = pd.factorize(both)[0][len(classes) :].reshape(rows, n)
    return said, truth
