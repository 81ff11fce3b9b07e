"""Read a `Report` off a model."""

from collections.abc import Iterator

from billhook.core.ensemble import Ensemble
from billhook.core.model import Model
from billhook.core.report import Member, Report, Specialist
from billhook.core.roster import KINDS


def describe(model: Model) -> Report:
    history, ensembles = model.history, model.team.ensembles
    gaps = [ensemble.gap for ensemble in ensembles if ensemble.gap is not None]
    specialists = [Specialist(len(each.window), each.recent_error()) for each in ensembles]
    return Report(
        learned=model.learned,
        scored=history.scored,
        wrong=history.wrong,
        error=history.recent_error(),
        history=history.points(),
        drifts=history.drifts,
        drifted_at=tuple(history.drifted_at),
        prunes=sum(ensemble.prunes for ensemble in ensembles),
        gap=max(gaps, default=None),
        members=tuple(m for place, each in enumerate(ensembles) for m in _members(each, place)),
        specialists=tuple(specialists) if len(ensembles) > 1 else (),
        rows_moved=model.team.rows_moved,
    )


def _members(ensemble: Ensemble, specialist: int) -> Iterator[Member]:
    roster, errors = ensemble.pool.roster, ensemble.pool.matrix.error_rates()
    for place in range(len(roster) if ensemble.learned else 0):
        resting = "dormant" if roster.dormant[place] else "waiting"
        yield Member(
            id=int(roster.ids[place]),
            kind=KINDS[roster.kinds[place]],
            born=int(roster.born[place]),
            state="voting" if roster.voting[place] else resting,
            weight=float(roster.weights[place]),
            error=float(errors[place]),
            specialist=specialist,
        )
