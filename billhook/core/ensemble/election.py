"""Choose a pool's voters, and weigh them."""

from dataclasses import replace

import numpy as np

from billhook.arrays import Doubles, Ints
from billhook.core.ensemble.pool import Pool
from billhook.core.ensemble.rounds import USUAL_LOSS
from billhook.core.ensemble.voting import voter_weights
from billhook.core.members.registry import KINDS
from billhook.core.settings import ModelSettings
from billhook.jit.blas import one_thread
from billhook.policies.pruning import Evidence, choose, swap

RIDGE_ROWS = 1_000
"""A matrix that stands for more labels than this is surer evidence, and ridges yield to it."""


CATCH_UP_ROWS = 15_000

LEAST_GAIN = 30
"""With a rare class, the members that are not made for it have a say only if they lower the log
loss of the labels in the matrix by this much in all."""


def prune(pool: Pool, settings: ModelSettings, seed: int) -> float | None:
    """Run the policy in full. Return the gap to its bound, if it gives one."""
    roster, matrix = pool.roster, pool.matrix
    with one_thread():
        objective = matrix.objective(settings.objective)
        evidence = Evidence(objective, matrix.votes.T, matrix.truth, roster.ids)
        choice = choose(
            settings.policy,
            evidence,
            settings.k,
            solver=settings.solver,
            seed=seed,
            warm=roster.warm,
        )
    _weigh(pool, settings, choice.members, objective, choice.warm)
    return choice.gap


def certify(pool: Pool, settings: ModelSettings) -> float | None:
    """Return the present voters' gap to a fresh bound. The pool is left as it is."""
    roster, matrix = pool.roster, pool.matrix
    voters = np.flatnonzero(roster.voting)
    if settings.policy != "sdp" or not (len(voters) and len(matrix.truth)):
        return None
    with one_thread():
        objective = matrix.objective(settings.objective)
        evidence = Evidence(objective, matrix.votes.T, matrix.truth, roster.ids)
        best = choose("sdp", evidence, len(voters), warm=roster.warm.copy())
    theirs = float(objective[np.ix_(voters, voters)].sum())
    return replace(best, objective=max(theirs, best.objective)).gap


def touch_up(pool: Pool, settings: ModelSettings) -> None:
    """Between SDP prunes, replace retired voters with the best members and improve by swaps."""
    objective = pool.matrix.objective(settings.objective)
    voters = np.lexsort((objective.diagonal(), ~pool.roster.voting))[: settings.k]
    _weigh(pool, settings, swap(objective, voters), objective, pool.roster.warm)


def _weigh(
    pool: Pool, settings: ModelSettings, voters: Ints, objective: Doubles, warm: Doubles
) -> None:
    if settings.vote == "majority":
        weights = np.full(len(voters), 1 / len(voters))
    else:
        is_residual = settings.objective == "residual"
        products = objective if is_residual else pool.matrix.objective("residual")
        weights = _weights(pool, products, voters)
    pool.roster.elect(voters, weights, warm)


def _weights(pool: Pool, products: Doubles, voters: Ints) -> Doubles:
    n_labels, events = pool.matrix.weights.sum(), pool.event_members
    ridges = np.array([KINDS[pool.roster.kinds[voter]].ridge for voter in voters.tolist()])
    ridges *= min(1, RIDGE_ROWS / n_labels)
    weights = voter_weights(products, voters, ridges)
    # Event members that joined an old pool must first learn as much as the others know.
    if not events or events.learned < min(pool.roster.born[events.indices[0]], CATCH_UP_ROWS):
        return weights
    if not (is_own := np.isin(voters, events.indices)).any():
        return weights
    # Even a small share of a member that errs wildly now and then would swamp a small probability.
    plain, among = np.zeros(len(voters)), products[np.ix_(voters, voters)]
    plain[is_own] = voter_weights(products, voters[is_own], ridges[is_own])
    own_loss, loss = (np.einsum("i,ij,j", w, among, w) for w in (plain, weights))
    return weights if n_labels * (own_loss - loss) / (2 * USUAL_LOSS) > LEAST_GAIN else plain
