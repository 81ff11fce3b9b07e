"""Answers from snapshots, so that a prediction never waits for learning."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from billhook.connectors.messages import Decoded
from billhook.daemon.shards import Shards
from billhook.daemon.tenant import Served
from billhook.errors import BadRecord

Answer = dict[str, Any]


def predict(shards: Shards, decoded: Decoded) -> list[Answer]:
    """Answer each record in its place. One that cannot be read has `rejected` set."""
    answers = {item: _rejection(reason) for item, reason, _ in decoded.rejected}
    by_tenant: dict[str, dict[int, Any]] = defaultdict(dict)
    for item, record in decoded.records:
        by_tenant[record.tenant][item] = record.features
    for name, rows in by_tenant.items():
        if tenant := shards.home_of(name).tenants.get(name):
            answers.update(zip(rows, _answer(tenant.serve(), list(rows.values())), strict=True))
        else:
            answers.update(dict.fromkeys(rows, _no_answer("this tenant has no model yet")))
    return [answers[item] for item in sorted(answers)]


def _answer(served: Served, rows: Sequence[Any]) -> list[Answer]:
    classes = served.snapshot.classes
    if not classes:
        return [_no_answer("this tenant has no model yet")] * len(rows)
    try:
        table = served.snapshot.probabilities(rows)
    except BadRecord as error:
        if len(rows) == 1:
            return [_rejection(str(error))]
        return [answer for row in rows for answer in _answer(served, [row])]
    names = [str(label).lower() if isinstance(label, bool) else str(label) for label in classes]
    return [
        {
            "label": classes[best],
            "probabilities": dict(zip(names, chances, strict=True)),
            "version": served.version,
        }
        for best, chances in zip(table.argmax(axis=1).tolist(), table.tolist(), strict=True)
    ]


def _no_answer(reason: str) -> Answer:
    return {"label": None, "probabilities": {}, "version": 0, "reason": reason}


def _rejection(reason: str) -> Answer:
    return _no_answer(reason) | {"rejected": True}
