"""Decides each tenant's health, for the page, the API, the command line and the alerts alike."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from billhook.core.inspection.vitals import Vitals
from billhook.daemon.refusals import RefusalCount
from billhook.daemon.tenants.trends import ONLY_MISTAKES

LEVELS = CRITICAL, WARNING, NOTICE, OK = "critical", "warning", "notice", "ok"

ENOUGH_SCORED = 100
"""With fewer scored answers, no rate is judged."""
RISE_FACTOR, RISE_POINTS = 1.5, 0.02
OVER_BUDGET = 1.5
"""A rate that is held at its budget wanders on both sides of it."""
LEAST_MISSES = 20
"""Guessing must make this many mistakes before a model can be told from it."""
USEFUL_AUC = 0.65
"""A model that ranks a rare class this well is of use, even if it never names that class."""
REFUSAL_MS = 15 * 60_000
"""How long a refusal counts against a tenant's health."""


@dataclass(slots=True)
class Signs:
    """All that a verdict goes by."""

    vitals: Vitals
    error: float | None = None
    fault: str = ""
    frozen: bool = False
    held: int = 0
    refused: Sequence[RefusalCount] = ()
    """The kinds of refusal that happened in the last `REFUSAL_MS`, commonest first."""
    is_checked: bool = True
    """False if there are no vitals yet."""

    @property
    def trend(self) -> float | None:
        """How far the recent error is above the usual one."""
        usual = self.vitals.usual_error
        return None if self.error is None or usual is None else self.error - usual


class Finding(NamedTuple):
    state: str
    level: str
    title: str
    summary: str
    advice: str


class Check(NamedTuple):
    state: str
    level: str
    title: str
    holds: Callable[[Signs], object]
    summary: str
    """A template, in which `s` is the signs."""
    advice: str

    def finding(self, signs: Signs) -> Finding:
        summary = self.summary.format(s=signs)
        return Finding(*self[:3], summary[0].upper() + summary[1:], self.advice)


def _is_guessing(signs: Signs) -> bool:
    """Whether the error is not clearly, by two standard deviations, below that of guessing."""
    scored, guessing = signs.vitals.scored, signs.vitals.guessing_error
    if signs.error is None or scored < 2 * ENOUGH_SCORED or guessing * scored < LEAST_MISSES:
        return False
    if (signs.vitals.rare_auc or 0) >= USEFUL_AUC:
        return False
    return signs.error > guessing - 2 * math.sqrt(guessing * (1 - guessing) / scored)


def _is_rising(signs: Signs) -> bool:
    error, usual = signs.error, signs.vitals.usual_error
    return error is not None and usual is not None and error > RISE_FACTOR * usual + RISE_POINTS


CHECKS = (
    Check(
        "quarantined",
        CRITICAL,
        "In quarantine",
        lambda s: s.fault,
        "{s.fault}.",
        "Its labels are held meanwhile. Roll it back to a version from before the fault.",
    ),
    Check(
        "no_answers",
        WARNING,
        "Gives no answers",
        lambda s: s.vitals.withheld,
        "{s.vitals.withheld}.",
        "Teach it more examples, of every class.",
    ),
    Check(
        "one_class",
        WARNING,
        "Knows one class",
        lambda s: s.vitals.n_classes == 1 and not s.vitals.withheld,
        "every label so far has been the same, so every answer is too.",
        "Teach it examples of the other classes.",
    ),
    Check(
        "error_rising",
        WARNING,
        "Error has risen",
        _is_rising,
        "the recent error is {s.error:.1%}, where {s.vitals.usual_error:.1%} was usual.",
        "If the data has changed, keep sending labels and it will adapt. "
        "If the new labels are wrong, freeze it and roll it back.",
    ),
    Check(
        "guessing",
        WARNING,
        "No better than guessing",
        _is_guessing,
        "it errs on {s.error:.1%} of records, and always answering the commonest class would err "
        "on {s.vitals.guessing_error:.1%}.",
        "Check that the labels belong to their records, and that the fields can predict them.",
    ),
    Check(
        "no_good_class",
        WARNING,
        "Budget has no effect",
        lambda s: s.vitals.budget_problem,
        "the setting {s.vitals.budget_problem}.",
        "Set --good-label to the class whose records must not be flagged.",
    ),
    Check(
        "over_budget",
        WARNING,
        "Over its budget",
        lambda s: (s.vitals.budget_used or 0) > OVER_BUDGET,
        "its rate of false positives is {s.vitals.budget_used:.1f} times the budget.",
        "Send labels for more of the good records, since the cut-off is set from those.",
    ),
    Check(
        "frozen",
        WARNING,
        "Frozen",
        lambda s: s.frozen,
        "it answers, and holds new labels instead of learning them.",
        "Resume it when its labels can be trusted.",
    ),
    Check(
        "holding",
        WARNING,
        "Holds labels",
        lambda s: s.held,
        "labels that came while it was frozen are still held: {s.held:,} in all.",
        "Learn them or discard them.",
    ),
    Check(
        "refusing",
        WARNING,
        "Records refused",
        lambda s: s.refused,
        "records were refused in the last 15 minutes, most often because {s.refused[0].reason}.",
        "Correct the sender. Those that became dead letters can be sent again.",
    ),
    Check(
        "one_sided",
        WARNING,
        "One-sided labels",
        lambda s: s.vitals.one_sided and s.error is not None,
        "nearly all of the latest labels are of one class, or are mistakes.",
        "Send labels of every class, or the error that it reports will mislead.",
    ),
    Check(
        "unmeasured",
        NOTICE,
        "Learning from reports",
        lambda s: s.error is None and s.vitals.scored and s.vitals.n_classes > 1,
        ONLY_MISTAKES.partition("; ")[0] + ".",
        "To measure the error, label a random sample of the answers.",
    ),
    Check(
        "starting",
        NOTICE,
        "Just started",
        lambda s: s.is_checked and s.vitals.scored < ENOUGH_SCORED,
        "only {s.vitals.scored} of its answers have been scored, which is too few to judge it by.",
        "Send more labels.",
    ),
    Check(
        "unchecked",
        NOTICE,
        "Not checked yet",
        lambda s: not s.is_checked,
        "its model has not been examined since it was loaded or upgraded.",
        "Open its report.",
    ),
)
"""Worst first."""

HEALTHY = Check(
    "healthy",
    OK,
    "Healthy",
    lambda _: True,
    "its error is as usual, and its labels are in order.",
    "",
)
STATES = (*CHECKS, HEALTHY)
RANKS = {check.state: rank for rank, check in enumerate(STATES)}


def diagnose(signs: Signs) -> list[Check]:
    """Return the checks that hold, worst first. The first is the tenant's health.

    >>> [each.state for each in diagnose(Signs(Vitals(1000, 0.1, 0.48, 2), error=0.5))]
    ['error_rising', 'guessing']
    """
    return [check for check in CHECKS if check.holds(signs)] or [HEALTHY]
