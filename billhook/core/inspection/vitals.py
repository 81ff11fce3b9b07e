"""The few figures by which a model's health is judged. They cost far less than a `Report`."""

from typing import NamedTuple

from billhook.core.inspection.describe import describe_budget, fair_ranking
from billhook.core.model import Model
from billhook.core.settings import VerdictRule


class Vitals(NamedTuple):
    scored: int = 0
    """How many of the recent records there are, of at most 1,000."""
    usual_error: float | None = None
    """Over the later half of the records before those."""
    guessing_error: float = 0.0
    """On the recent records, of always answering their commonest class."""
    n_classes: int = 0
    withheld: str = ""
    one_sided: bool = False
    """As in a `Report`, or else whether the recent labels are all of a class that is not usually
    so common."""
    budget_used: float | None = None
    """The rate of false positives over its budget."""
    budget_problem: str = ""
    is_text: bool = False
    rare_auc: float | None = None
    """The AUC, if one of two classes is rare."""


USUALLY_ALONE = 0.95
RARE_SHARE = 0.2


def take_vitals(model: Model, rule: VerdictRule) -> Vitals:
    history = model.history
    counts = history.by_class()[:, 0]
    scored, commonest = int(counts.sum()), int(counts.max(initial=0))
    is_alone = 0 < scored == commonest and (
        history.seen[counts.argmax()] < USUALLY_ALONE * history.seen.sum()
    )
    rate = describe_budget(model, rule).rate if rule.max_false_positives else None
    ranking = fair_ranking(model, rule) if commonest > (1 - RARE_SHARE) * scored else None
    return Vitals(
        scored=scored,
        usual_error=history.usual_error(),
        guessing_error=1 - commonest / scored if scored else 0.0,
        n_classes=len(model.classes),
        withheld=model.live().withheld(rule),
        one_sided=bool(is_alone or not model.is_sample),
        rare_auc=ranking.auc() if ranking else None,
        is_text=model.text_detector.is_text,
        budget_used=None if rate is None else rate / rule.max_false_positives,
        budget_problem=model.budget_problem(rule),
    )
