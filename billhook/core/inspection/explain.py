"""Why a record got its answer: take parts of it away, and see how far the answer moves."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from billhook.arrays import Doubles
from billhook.core.data.labels import Label
from billhook.core.data.limits import MAX_TEXT_CHARS
from billhook.core.features.encode import Features, encode
from billhook.core.features.normalise import plain
from billhook.core.features.tokens import WORD_PATTERN
from billhook.core.snapshot import Snapshot

MAX_PARTS, SHOWN = 2_000, 10
"""How many of a record's first words, and of its fields, are tried; how many of each are named."""

_ROUND_CHARS = 500_000
"""Each trial costs a whole record, so a large one gets fewer trials in a round."""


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
    """As the linear scorer weighs them. The other members see words mostly through it."""
    fields: tuple[Reason, ...]
    votes: tuple[Vote, ...]
    """The tenant's own voters, by the class that each finds likeliest."""


def explain(snapshot: Snapshot, record: Features, place: int) -> Explanation:
    """Explain the probability of the class at `place` in `snapshot.classes`."""
    snapshot = replace(snapshot, asked=None)  # Its trials lack fields on purpose.
    if snapshot.predictor is None or snapshot.abstention:
        return Explanation((), (), ())
    rows = snapshot.schema.lay_out(encode([record], snapshot.roles))
    voters = snapshot.predictor.foremost(rows)
    said = voters.stack.answers(rows)[:, 0].argmax(axis=1)
    votes = [
        Vote(label, int(np.count_nonzero(weights)), float(weights.sum()))
        for number, label in enumerate(snapshot.classes)
        if (weights := voters.weights[said == number]).any()
    ]
    flat = dict(_flattened(record))
    n_trials = min(max(_ROUND_CHARS // (1 + len(repr(flat))), 8), 200)

    def without_fields(blocks: Sequence[set[str]]) -> Doubles:
        return snapshot.probabilities(
            [{k: v for k, v in flat.items() if k not in gone} for gone in blocks]
        )

    def without_words(blocks: Sequence[set[str]]) -> Doubles:
        batch = encode([_without(flat, gone) for gone in blocks], snapshot.roles)
        return voters.stack.answers(snapshot.schema.lay_out(batch))[0].astype(np.float64)

    has_scorer = voters.kinds[:1] in (["logistic"], ["svm"])
    words = dict.fromkeys(_words(flat) if has_scorer else ())
    return Explanation(
        _weightiest(list(islice(words, MAX_PARTS)), without_words, place, n_trials),
        _weightiest(list(islice(flat, MAX_PARTS)), without_fields, place, n_trials),
        tuple(sorted(votes, key=lambda vote: -vote.weight)),
    )


def _weightiest(
    names: list[str], without: Callable[[Sequence[set[str]]], Doubles], place: int, n_trials: int
) -> tuple[Reason, ...]:
    """Take the names away in blocks, and narrow down to the blocks that matter most."""
    while names:
        blocks = [names[first::n_trials] for first in range(min(n_trials, len(names)))]
        p = without([set(), *map(set, blocks)])
        odds = np.log(p[:, place] + 1e-12) - np.log(np.delete(p, place, axis=1).sum(axis=1) + 1e-12)
        falls = odds[0] - odds[1:]
        order = np.argsort(-np.abs(falls), kind="stable")
        if len(blocks) == len(names):
            return tuple(
                Reason(names[i], float(falls[i])) for i in order[:SHOWN] if abs(falls[i]) > 1e-3
            )
        names = [name for i in order[: n_trials // 4] for name in blocks[i]]
    return ()


def _flattened(record: Features, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", _as_read(value)


def _as_read(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_as_read, value))
    return plain(value[: 8 * MAX_TEXT_CHARS])[:MAX_TEXT_CHARS] if isinstance(value, str) else value


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from WORD_PATTERN.findall(value.lower())
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _words(item)


def _without(value: Any, words: set[str]) -> Any:
    if isinstance(value, dict):
        return {name: _without(item, words) for name, item in value.items()}
    if isinstance(value, list):
        return [_without(item, words) for item in value]
    if isinstance(value, str):
        return WORD_PATTERN.sub(lambda found: " " if found[0].lower() in words else found[0], value)
    return value
