"""Apply a `VerdictRule` to a model: whether it may give labels, and at what cut-off."""

import numpy as np

from billhook.core.ensemble.calibration import UNCALIBRATED, restated
from billhook.core.ensemble.voting import FLOOR
from billhook.core.gdl.predictor import Predictor
from billhook.core.members.text.dual import SLOPE
from billhook.core.settings import VerdictRule
from billhook.core.verdict import margins
from billhook.core.verdict.scored_answers import ScoredAnswers

TABLE_CUTOFF, TEXT_CUTOFF = 0.2, 0.05
"""The cautious default for a model whose cut-off cannot go by an SVM's margins."""


def good_labels(predictor: Predictor, good: int) -> int | None:
    """Return how many different good messages a text model has learned; None for a table."""
    svms = predictor.svms()
    return sum(svm.memory.n_distinct(good) for svm in svms) if svms else None


def cutoff(rule: VerdictRule, good: int, predictor: Predictor, answers: ScoredAnswers) -> float:
    """Return the probability of being good below which a record may get another label."""
    fixed, share = 1 - rule.threshold, rule.max_false_positives
    if rule.threshold and not share:
        return min(fixed, _backstop(good, predictor))
    found, ceiling = margin_cutoff(share, good, predictor), predictor.ceiling(good)
    if found is None:
        usual = TEXT_CUTOFF if predictor.svms() else TABLE_CUTOFF
        found = answers.cutoff(good, share, ceiling) if share else usual
    return min(fixed, found, ceiling)


def margin_cutoff(share: float, good: int, predictor: Predictor) -> float | None:
    """Return the cut-off for a budget, or the cautious one if `share` is 0. It is None unless an
    SVM remembers a sample of good mail, and for a budget also gives the answers alone."""
    svms, is_alone = predictor.svms(), all(each.is_svm_alone for each in predictor.specialists)
    if not svms or (share and not is_alone):
        return None
    own, other = map(np.concatenate, zip(*(svm.margins(good) for svm in svms), strict=True))
    if len(own) < margins.LEAST_SAMPLE:
        return None
    variety = sum(svm.memory.variety(good) for svm in svms)
    if share:
        margin = margins.budget_cutoff(own, share, variety)
    else:
        margin = margins.cautious_cutoff(own, other, variety)
    return _chance_at(margin, predictor)


def _backstop(good: int, predictor: Predictor) -> float:
    """Return the highest cut-off that any threshold may set for a text model."""
    if not (svms := predictor.svms()):
        return 1.0
    margin = margins.backstop(np.concatenate([svm.margins(good)[0] for svm in svms]))
    return _chance_at(margin, predictor) if margin else 1.0


def _chance_at(margin: float, predictor: Predictor) -> float:
    """Return the probability of being good that is served for this score against the good label."""
    n_classes, chance = predictor.svms()[0].n_classes, (1 - np.tanh(SLOPE * margin / 2)) / 2
    vote = (chance + FLOOR / n_classes) / (1 + FLOOR)
    calibrations = (voters.calibration for voters in predictor.specialists)
    return min(float(restated(vote, UNCALIBRATED, each, n_classes)) for each in calibrations)
