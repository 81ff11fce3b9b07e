"""Answers from snapshots, so that a prediction never waits for learning."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import repeat
from typing import Any

from billhook.connectors.formats.decoder import Decoded
from billhook.connectors.records import Record
from billhook.core.inspection.explain import explain
from billhook.core.settings import VerdictRule
from billhook.daemon.log.rows import Place, Row, row_of
from billhook.daemon.shards.shards import Shards
from billhook.daemon.tenants.challenger import Rival
from billhook.daemon.tenants.tenant import NotAtHand, Served
from billhook.errors import BadRecord, Lost, NewerModel, Unavailable

Answer = dict[str, Any]
_Pending = tuple[Callable[[int], Answer], int]


class _Contested(dict[str, Any]):
    """An answer, with the challenger's beside it. That one is kept, and never sent."""

    rival: tuple[int, Any, dict[str, float]]


class Answers(Mapping[int, Answer]):
    """By each record's place. An answer takes far more room than its probabilities, so each is
    only made when it is asked for."""

    def __init__(self, pending: dict[int, _Pending]) -> None:
        self._pending = pending

    def __getitem__(self, item: int) -> Answer:
        make, row = self._pending[item]
        return make(row)

    def __iter__(self) -> Iterator[int]:
        return iter(sorted(self._pending))

    def __len__(self) -> int:
        return len(self._pending)


def predict(
    shards: Shards, decoded: Decoded, rule: VerdictRule, reasons: bool = False, fetch: bool = True
) -> Answers:
    """Answer each record by its place. One that cannot be read has `rejected` set."""
    # A skipped record keeps its place, or the answers after it would shift.
    skipped = decoded.originals if decoded.skipped else ()
    pending = dict.fromkeys(skipped, _fixed(_rejection("the record is empty or deleted")))
    pending |= {item: _fixed(_rejection(reason)) for item, reason, _ in decoded.rejected}
    by_tenant: dict[str, dict[int, Record]] = defaultdict(dict)
    for item, record in decoded.records:
        by_tenant[record.tenant][item] = record
    unnamed = Counter(record.tenant for _, record in decoded.records if record.id is None)
    for name, rows in by_tenant.items():
        tenants = shards.home_of(name).tenants
        scored = _score(partial(tenants.serve, name, fetch), [*rows.values()], rule, reasons)
        pending.update(zip(rows, scored, strict=True))
        if tenant := tenants.get(name):  # The learner counts those with ids.
            tenant.coverage.answered += unnamed[name]
    return Answers(pending)


def row_to_keep(record: Record, place: Place, answer: Answer, kind: str) -> Row | None:
    """Return what the log needs to join a later label to this prediction, if one can come."""
    if record.id is None or not record.features or answer.get("rejected"):
        return None
    served = [answer["label"], answer["probabilities"]]
    if isinstance(answer, _Contested):
        served.append(answer.rival)
    return row_of(record._replace(label=None), place, kind, served=served)


def _score(
    serve: Callable[[], Served | None], rows: Sequence[Record], rule: VerdictRule, reasons: bool
) -> list[_Pending]:
    """A record that a model fails on costs no other its answer, and nor does a damaged model."""
    try:
        return _score_all(serve(), rows, rule, reasons)
    except Unavailable, NotAtHand, NewerModel:
        raise
    except Lost as loss:
        return [_fixed(_no_answer(loss.what))] * len(rows)
    except Exception as error:
        if half := len(rows) // 2:
            halves = rows[:half], rows[half:]
            return [each for some in halves for each in _score(serve, some, rule, reasons)]
        if isinstance(error, BadRecord):
            return [_fixed(_rejection(str(error)))]
        logging.getLogger("billhook.predictions").exception("a model failed on a record")
        return [_fixed(_no_answer("the model failed on this record"))]


def _score_all(
    served: Served | None, rows: Sequence[Record], rule: VerdictRule, reasons: bool
) -> list[_Pending]:
    if served is None or not served.snapshot.classes:
        return [_fixed(_no_answer("this tenant has no model yet"))] * len(rows)
    snapshot, classes, version = served.snapshot, served.snapshot.classes, served.version
    if snapshot.abstention:
        return [_fixed(_no_answer(snapshot.abstention, version))] * len(rows)
    features, mailboxes = [row.features for row in rows], [row.mailbox for row in rows]
    places, table, withheld = snapshot.verdicts(
        features, rule, mailboxes if any(mailboxes) else None
    )
    names = [str(label).lower() if isinstance(label, bool) else str(label) for label in classes]
    labels = [None] * len(rows) if withheld else [classes[place] for place in places.tolist()]
    explain_row = partial(explain, snapshot) if reasons else None  # Else the snapshot may go.

    def answer(at: int) -> Answer:
        chances = dict(zip(names, table[at].tolist(), strict=True))
        found = {"label": labels[at], "probabilities": chances, "version": version}
        if withheld:
            return found | {"reason": withheld}
        if explain_row:
            return found | {"explanation": explain_row(features[at], places[at])}
        return found

    pending: list[_Pending] = list(zip(repeat(answer), range(len(rows))))
    return _contested(pending, served.rival, rows, rule) if served.rival else pending


def _contested(
    pending: list[_Pending], rival: Rival, rows: Sequence[Record], rule: VerdictRule
) -> list[_Pending]:
    """Have the challenger answer the records that a label can follow. If it cannot, they are left
    out of the comparison."""
    named = [at for at, row in enumerate(rows) if row.id is not None]
    if not named:
        return pending
    served, mine = Served(rival.snapshot, rival.number), [rows[at] for at in named]
    others = Answers(dict(zip(named, _score(lambda: served, mine, rule, False), strict=True)))

    def answer(at: int) -> Answer:
        make, row = pending[at]
        if rows[at].id is None or not (other := others[at])["probabilities"]:
            return make(row)
        both = _Contested(make(row))
        both.rival = rival.number, other["label"], other["probabilities"]
        return both

    return list(zip(repeat(answer), range(len(rows))))


def _fixed(answer: Answer) -> _Pending:
    return lambda _: answer, 0


def _no_answer(reason: str, version: int = 0) -> Answer:
    return {"label": None, "probabilities": {}, "version": version, "reason": reason}


def _rejection(reason: str) -> Answer:
    return _no_answer(reason) | {"rejected": True}
