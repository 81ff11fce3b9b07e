"""Answers from snapshots, so that a prediction never waits for learning."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from billhook.connectors.formats.decoder import Decoded
from billhook.connectors.records import Record
from billhook.core.inspection.explain import explain
from billhook.core.settings import Budget
from billhook.daemon.log.rows import Place, Row, row_of
from billhook.daemon.shards.shards import Shards
from billhook.daemon.tenants.tenant import Served
from billhook.errors import BadRecord

MAX_EXPLAINED = 100
"""Records in one request. An explanation costs hundreds of predictions."""

Answer = dict[str, Any]


def predict(
    shards: Shards, decoded: Decoded, budget: Budget, reasons: bool = False, fetch: bool = True
) -> dict[int, Answer]:
    """Answer each record by its place. One that cannot be read has `rejected` set."""
    if reasons and len(decoded.records) > MAX_EXPLAINED:
        raise BadRecord(f"explain takes at most {MAX_EXPLAINED} records in one request")
    answers = {item: _rejection(reason) for item, reason, _ in decoded.rejected}
    if decoded.skipped:  # Each keeps its place, or the answers after it would shift.
        places = range(len(decoded.records) + len(decoded.rejected) + decoded.skipped)
        answers = dict.fromkeys(places, _rejection("the record is empty or deleted")) | answers
    by_tenant: dict[str, dict[int, Any]] = defaultdict(dict)
    for item, record in decoded.records:
        by_tenant[record.tenant][item] = record.features
    unnamed = Counter(record.tenant for _, record in decoded.records if record.id is None)
    for name, rows in by_tenant.items():
        served = shards.home_of(name).tenants.serve(name, fetch)
        if tenant := shards.home_of(name).tenants.get(name):  # The learner counts those with ids.
            tenant.coverage.answered += unnamed[name]
        answers.update(zip(rows, _answer(served, [*rows.values()], budget, reasons), strict=True))
    return answers


def row_to_keep(record: Record, place: Place, answer: Answer, kind: str) -> Row | None:
    """Return what the log needs to join a later label to this prediction, if one can come."""
    if record.id is None or not record.features or answer.get("rejected"):
        return None
    served = answer["label"], answer["probabilities"]
    return row_of(record._replace(label=None), place, kind, served=served)


def _answer(
    served: Served | None, rows: Sequence[Any], budget: Budget, reasons: bool
) -> list[Answer]:
    if served is None or not served.snapshot.classes:
        return [_no_answer("this tenant has no model yet")] * len(rows)
    snapshot, classes = served.snapshot, served.snapshot.classes
    if snapshot.abstention:
        return [_no_answer(snapshot.abstention, served.version)] * len(rows)
    try:
        table = snapshot.probabilities(rows)
    except BadRecord as error:
        if len(rows) == 1:
            return [_rejection(str(error))]
        return [answer for row in rows for answer in _answer(served, [row], budget, reasons)]
    names = [str(label).lower() if isinstance(label, bool) else str(label) for label in classes]
    places = snapshot.decide(table, budget).tolist()
    answers: list[Answer] = [
        {
            "label": classes[place],
            "probabilities": dict(zip(names, chances, strict=True)),
            "version": served.version,
        }
        for place, chances in zip(places, table.tolist(), strict=True)
    ]
    for answer, row, place in zip(answers, rows, places, strict=True) if reasons else ():
        answer["explanation"] = explain(snapshot, row, place)
    return answers


def _no_answer(reason: str, version: int = 0) -> Answer:
    return {"label": None, "probabilities": {}, "version": version, "reason": reason}


def _rejection(reason: str) -> Answer:
    return _no_answer(reason) | {"rejected": True}
