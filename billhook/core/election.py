"""Choose a pool's voters, and weigh them."""

import numpy as np

from billhook.core.blas import one_thread
from billhook.core.kernel import Doubles, Ints
from billhook.core.pool import Pool
from billhook.core.roster import KINDS
from billhook.core.settings import ModelSettings
from billhook.core.vote import voter_weights
from billhook.policies.pruning import Evidence, choose, swap

MERIT_FADE = 0.8
"""What is left of a member's merit after each election."""

RIDGES = {"tree": 2.5, "linear": 0.5, "net": 0.5, "neighbours": 0.7, "logistic": 0.04, "bayes": 0.3}
"""How firmly each kind is held to a small weight. Trees are many and their records are short and
partly borrowed; the logistic scorer is one, and has seen every row."""

_RIDGES = np.array([RIDGES[kind] for kind in KINDS])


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
    roster.warm = choice.warm
    _seat(pool, settings, choice.members, objective)
    return choice.gap


def touch_up(pool: Pool, settings: ModelSettings) -> None:
    """Between SDP prunes, fill empty seats with the best members and improve by swaps."""
    objective = pool.matrix.objective(settings.objective)
    voters = np.lexsort((objective.diagonal(), ~pool.roster.voting))[: settings.k]
    _seat(pool, settings, swap(objective, voters), objective)


def defer_to_scorers(pool: Pool, share: float) -> None:
    """Give the scorers `share` of the vote. On one-sided labels the matrix would elect whoever
    says that one class, and only the scorers rehearse the others."""
    if pool.scorers:
        roster, places = pool.roster, pool.scorers.seats
        roster.weights *= 1 - share
        roster.weights[places] += share * np.array([0.75, 0.25])
        roster.voting[places] = True


def _seat(pool: Pool, settings: ModelSettings, voters: Ints, objective: Doubles) -> None:
    roster = pool.roster
    roster.voting[:], roster.weights[:] = False, 0
    roster.voting[voters] = True
    if settings.vote == "majority":
        roster.weights[voters] = 1 / len(voters)
    else:
        products = (
            objective if settings.objective == "residual" else pool.matrix.objective("residual")
        )
        roster.weights[voters] = voter_weights(products, voters, _RIDGES[roster.kinds[voters]])
    roster.merit += (1 - MERIT_FADE) * (roster.weights * len(voters) - roster.merit)
