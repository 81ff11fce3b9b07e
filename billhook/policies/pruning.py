"""Chooses the k members of an ensemble that vote."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from billhook.policies import lowrank, reference
from billhook.policies.arrays import Floats, Ints
from billhook.policies.baselines import by_diversity, by_kappa
from billhook.policies.bounds import dual_bound, row_bound
from billhook.policies.search import round_vectors, swap

__all__ = ["WARM_WIDTH", "Choice", "Evidence", "choose", "swap"]

WARM_WIDTH = lowrank.RANK


@dataclass(frozen=True)
class Evidence:
    """What is known of a pool of n members."""

    matrix: Floats
    """(n, n): one of the matrices in `objectives`."""
    votes: Ints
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
    warm: Floats = field(repr=False)
    """(n, WARM_WIDTH): where the next solve may start. A new member's row is all zeros."""

    @property
    def gap(self) -> float | None:
        """The largest share of the objective that a better choice could save."""
        if self.bound is None:
            return None
        return 1 - self.bound / self.objective if self.objective > 0 else 0.0


SOLVERS: dict[str, Callable[..., tuple[Floats, Floats]]] = {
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


def choose(
    policy: str,
    evidence: Evidence,
    k: int,
    *,
    solver: str = "lowrank",
    seed: int = 0,
    warm: Floats | None = None,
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
    return Choice(members, _score(matrix, members), bound, vectors)


def _score(matrix: Floats, members: Ints) -> float:
    # Residuals that cancel can leave a sum just under zero.
    return max(0.0, float(matrix[members][:, members].sum()))
