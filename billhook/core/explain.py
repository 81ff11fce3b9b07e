"""Why a record got its answer: take parts of it away, and see how far the answer moves."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from billhook.core.features import Features, encode
from billhook.core.kernel import Doubles
from billhook.core.labels import Label
from billhook.core.limits import MAX_TEXT_CHARS
from billhook.core.roster import KINDS
from billhook.core.snapshot import Snapshot

MAX_WORDS, MAX_FIELDS, SHOWN = 200, 64, 10
"""How many of a record's first words and fields are tried, and how many of each are named."""

_WORD = re.compile(r"[\u0e00-\u0e7f\u3000-\u9fff]|[^\W_\u0e00-\u0e7f\u3000-\u9fff]+")
_MAX_WORK = 2_000_000


class Reason(NamedTuple):
    name: str
    weight: float
    """How far the log-odds of the label fall without it. Below 0, it speaks against the label."""


class Vote(NamedTuple):
    label: Label
    voters: int
    weight: float


@dataclass(frozen=True)
class Explanation:
    words: tuple[Reason, ...]
    """As the logistic scorer weighs them. The other members see words mostly through it."""
    fields: tuple[Reason, ...]
    votes: tuple[Vote, ...]
    """The tenant's own voters, by the class that each finds likeliest."""


def explain(snapshot: Snapshot, record: Features, place: int) -> Explanation:
    """Explain the probability of the class at `place` in `snapshot.classes`."""
    if snapshot.bench is None or snapshot.abstention:
        return Explanation((), (), ())
    rows = snapshot.schema.lay_out(batch := encode([record]))
    committee = snapshot.bench.likeliest(rows)
    said = committee.panel.answers(rows)[:, 0].argmax(axis=1)
    votes = [
        Vote(label, int(np.count_nonzero(weights)), float(weights.sum()))
        for number, label in enumerate(snapshot.classes)
        if (weights := committee.weights[said == number]).any()
    ]
    # Each trial costs a whole record, so a huge one gets fewer.
    trials = max(1, _MAX_WORK // (1 + 8 * len(batch.fields) + len(batch.tokens)))
    paths = list(islice(_paths(record), min(MAX_FIELDS, trials)))
    p = snapshot.probabilities([record, *(_without_field(record, path) for path in paths)])
    fields = _ranked([".".join(map(str, path)) for path in paths], p, place)
    words: tuple[Reason, ...] = ()
    if committee.kinds[0] == KINDS.index("logistic"):
        tried = list(dict.fromkeys(_words(record)))[: min(MAX_WORDS, trials)]
        batch = encode([record, *(_without_word(record, word) for word in tried)])
        words = _ranked(tried, committee.panel.answers(snapshot.schema.lay_out(batch))[0], place)
    return Explanation(words, fields, tuple(sorted(votes, key=lambda vote: -vote.weight)))


def _ranked(names: Sequence[str], p: Doubles, place: int) -> tuple[Reason, ...]:
    odds = np.log(p[:, place] + 1e-12) - np.log(np.delete(p, place, axis=1).sum(axis=1) + 1e-12)
    reasons = map(Reason, names, (odds[0] - odds[1:]).tolist())
    telling = (reason for reason in reasons if abs(reason.weight) > 1e-3)
    return tuple(sorted(telling, key=lambda reason: -abs(reason.weight))[:SHOWN])


def _paths(record: Features) -> Iterator[tuple[Any, ...]]:
    for name, value in record.items():
        inner = _paths(value) if isinstance(value, Mapping) else [()]
        yield from ((name, *rest) for rest in inner)


def _without_field(record: Features, path: tuple[Any, ...]) -> Features:
    return {**record, path[0]: _without_field(record[path[0]], path[1:]) if path[1:] else None}


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from _WORD.findall(value[:MAX_TEXT_CHARS].lower())
    elif isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _words(item)


def _without_word(value: Any, word: str) -> Any:
    if isinstance(value, Mapping):
        return {name: _without_word(item, word) for name, item in value.items()}
    if isinstance(value, list):
        return [_without_word(item, word) for item in value]
    if isinstance(value, str) and word in (text := value[:MAX_TEXT_CHARS]).lower():
        edge = r"(?<![^\W_]){}(?![^\W_])" if word[0] < "\u0e00" else "{}"
        return re.sub(edge.format(re.escape(word)), " ", text, flags=re.IGNORECASE)
    return value
