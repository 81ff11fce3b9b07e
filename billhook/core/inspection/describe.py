"""Read a `Report` or an `Anatomy` off a model."""

from collections.abc import Iterator

import numpy as np

from billhook.core.data.chunk import CLASS, IS_SCORED, Chunk
from billhook.core.ensemble import election
from billhook.core.ensemble.ensemble import Ensemble
from billhook.core.model import Model
from billhook.core.report.history import LAST_LABEL, SCORED, WHOLE_POOL, WRONG
from billhook.core.report.ranking import Ranking
from billhook.core.report.types import (
    Anatomy,
    BudgetReport,
    ClassScore,
    Loan,
    Member,
    Report,
    Specialist,
)
from billhook.core.settings import VerdictRule
from billhook.core.sharing import OFFERS
from billhook.core.verdict.cutoff import margin_cutoff
from billhook.core.verdict.scored_answers import sampled_classes
from billhook.jit.blas import one_thread
from billhook.policies.objectives import residual_matrix

MAILBOXES_SHOWN = 10
LATEST_ROWS = 30
"""A budget's rate is unknown if these latest labels are not a fair sample of the good ones."""


def describe(model: Model, rule: VerdictRule) -> Report:
    history, ensembles = model.history, model.mixture.ensembles
    gaps = [gap for each in ensembles for gap in each.timeline.gaps[-1:] if gap is not None]
    specialists = [
        Specialist(len(e.window), e.detector.recent_error(), e.learned) for e in ensembles
    ]
    live = model.live()
    ranking = fair_ranking(model, rule)
    return Report(
        learned=model.learned,
        scored=int(history.totals[SCORED]),
        wrong=int(history.totals[WRONG]),
        error=history.recent_error(),
        last_label_error=history.recent_error(LAST_LABEL),
        whole_pool_error=history.recent_error(WHOLE_POOL),
        auc=ranking.auc() if ranking else None,
        pr_auc=ranking.pr_auc() if ranking else None,
        history=history.points(),
        classes=tuple(_classes(model)),
        budget=describe_budget(model, rule) if rule.max_false_positives else None,
        cutoff=live.cutoff(rule),
        withheld=live.withheld(rule),
        one_sided=not model.is_sample,
        drifts=history.drifts,
        drifted_at=tuple(history.drifted_at),
        prunes=sum(ensemble.prunes for ensemble in ensembles),
        gap=max(gaps, default=None),
        members=tuple(m for place, each in enumerate(ensembles) for m in _members(each, place)),
        specialists=tuple(specialists) if len(ensembles) > 1 else (),
        rows_moved=model.mixture.rows_moved,
        loans=tuple(
            Loan(name, tuple(OFFERS[i] for i in np.flatnonzero(weights)), float(weights.sum()))
            for name, weights in (model.loans.by_lender() if model.loans else {}).items()
        ),
        n_mailboxes=len(model.mailboxes.packed),
        mailboxes=model.mailboxes.most_at_odds(MAILBOXES_SHOWN),
    )


def fair_ranking(model: Model, rule: VerdictRule) -> Ranking | None:
    """Return None unless there are two classes, fairly sampled."""
    ranking = model.ranked.ranking(model.live().place_of(rule.good_label))
    return ranking if ranking.has_both and len(model.classes) == 2 and model.is_sample else None


def describe_budget(model: Model, rule: VerdictRule) -> BudgetReport:
    live, share = model.live(), rule.max_false_positives
    good, cutoff = live.place_of(rule.good_label), live.cutoff(rule) or 0.0
    by_margins = good >= 0 and live.predictor and margin_cutoff(share, good, live.predictor)
    ceiling = live.predictor.ceiling(good) if live.predictor and good >= 0 else 0.5
    rate, n_good = model.answers.rate(
        good, share, model.closed_rows, cutoff if by_margins else None, ceiling
    )
    is_known = rate is not None and _is_sampled(model, good)
    rate, problem = rate if is_known else None, model.budget_problem(rule)
    return BudgetReport(rule.good_label, share, cutoff, rate, n_good, problem)


def _is_sampled(model: Model, label: int) -> bool:
    """Tell whether the latest labels of a class, the unfinished chunk's too, are a fair sample."""
    y, is_wrong = model.history.last(LATEST_ROWS)
    if model.unfinished:
        chunk = Chunk.join(model.unfinished)
        new, is_scored = chunk.column(CLASS), chunk.column(IS_SCORED) > 0
        answers, _ = chunk.judged(new, model.settled_answers(chunk.batch), model.closed_rows)
        y, is_wrong = np.append(y, new[is_scored]), np.append(is_wrong, (answers != new)[is_scored])
    latest = y[-LATEST_ROWS:], is_wrong[-LATEST_ROWS:]
    return bool(sampled_classes(*latest, model.closed_classes)[label])


def dissect(ensemble: Ensemble) -> Anatomy:
    roster, matrix = ensemble.pool.roster, ensemble.pool.matrix
    by_id = roster.ids.argsort()
    with one_thread():
        shared = residual_matrix((matrix.votes[by_id] != matrix.truth).T, matrix.weights)
    return Anatomy(
        learned=ensemble.learned,
        lives=ensemble.timeline.lives(roster, ensemble.learned),
        prunes=ensemble.timeline.prunes(),
        ids=tuple(roster.ids[by_id].tolist()),
        voters=tuple(sorted(roster.ids[roster.voting].tolist())),
        gap=election.certify(ensemble.pool, ensemble.settings),
        shared_errors=tuple(map(tuple, shared.round(4).tolist())),
    )


def _classes(model: Model) -> Iterator[ClassScore]:
    counts = model.history.by_class()
    scored = max(1, int(counts[:, 0].sum()))
    for label, (true, said, both) in zip(model.classes.labels, counts.tolist(), strict=False):
        precision, recall = both / said if said else None, both / true if true else None
        yield ClassScore(label, true / scored, precision, recall)


def _members(ensemble: Ensemble, specialist: int) -> Iterator[Member]:
    roster, errors = ensemble.pool.roster, ensemble.pool.matrix.error_rates()
    for place in roster.ids.argsort() if ensemble.learned else ():
        resting = "dormant" if roster.dormant[place] else "waiting"
        yield Member(
            id=int(roster.ids[place]),
            kind=roster.kinds[place],
            born=int(roster.born[place]),
            state="voting" if roster.voting[place] else resting,
            weight=float(roster.weights[place]),
            error=float(errors[place]),
            specialist=specialist,
        )
