"""River's models and two naive rules, as learners to compare with. None uses sample weights."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from billhook.core.data.labels import Label, label_key
from billhook.evaluation.blocks import Block
from billhook.evaluation.protocol import Answers

_WORDS_IN_A_TEXT = 5


class LastLabel:
    """Answers the label it learned last."""

    def __init__(self) -> None:
        self._answer: tuple[Label, ...] = ()

    def predict(self, block: Block) -> Answers:
        return Answers(self._answer, np.ones((len(block), len(self._answer))))

    def learn(self, block: Block) -> None:
        self._answer = (block.labels[-1],)


class Majority:
    """Answers the label it has learned most often."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def predict(self, block: Block) -> Answers:
        shares = np.array(list(self._counts.values())) / max(1, self._counts.total())
        return Answers(tuple(self._counts), np.tile(shares, (len(block), 1)))

    def learn(self, block: Block) -> None:
        self._counts.update(map(label_key, block.labels))


class RiverPeer:
    """Any River classifier, shown `prepare(features)` and classes numbered from 0."""

    def __init__(self, model: Any, prepare: Callable[[dict[str, Any]], Any]) -> None:
        self.model, self._prepare = model, prepare
        self._numbers: dict[str, int] = {}

    def predict(self, block: Block) -> Answers:
        known = len(self._numbers)
        probabilities = np.zeros((len(block), known))
        for row, features in enumerate(block.dicts() if known else ()):
            for number, share in self.model.predict_proba_one(self._prepare(features)).items():
                if number < known:  # A binary model speaks of both classes before it has met them.
                    probabilities[row, int(number)] = share
        return Answers(tuple(self._numbers), probabilities)

    def learn(self, block: Block) -> None:
        for features, label in zip(block.dicts(), block.labels, strict=True):
            number = self._numbers.setdefault(label_key(label), len(self._numbers))
            self.model.learn_one(self._prepare(features), number)


def river_forest(n_trees: int = 10, seed: int = 0, sample: Block | None = None) -> RiverPeer:
    """River must be told its categories: it sees those that `sample` has, and any number."""
    from river.forest import ARFClassifier

    rows = map(as_columns, sample.dicts() if sample else ())
    nominal = {name for row in rows for name, value in row.items() if isinstance(value, str)}
    declared: list[Any] = sorted(nominal)
    model = ARFClassifier(n_models=n_trees, seed=seed, nominal_attributes=declared or None)
    return RiverPeer(model, partial(as_columns, nominal=nominal))


def river_bayes() -> RiverPeer:
    from river import feature_extraction, naive_bayes

    model = feature_extraction.BagOfWords() | naive_bayes.MultinomialNB(alpha=0.1)
    return RiverPeer(model, as_text)


def river_logistic() -> RiverPeer:
    """For two classes only."""
    from river import feature_extraction, linear_model, optim

    model = feature_extraction.TFIDF() | linear_model.LogisticRegression(optim.AdaGrad(0.5))
    return RiverPeer(model, as_text)


def as_columns(features: dict[str, Any], nominal: set[str] | None = None) -> dict[str, float | str]:
    """Flatten a record for River's trees, which need each column to keep one type.

    >>> as_columns({"a": "0.5", "b": {"c": "red"}, "d": None, "tags": ["new"]})
    {'a': 0.5, 'b.c=': 'red', 'tags.0=': 'new'}
    """
    values = features.values()
    if set(map(type, values)) <= {float, int} and math.isfinite(sum(values)):
        return features
    columns: dict[str, float | str] = {}
    for name, value in leaves(features):
        try:
            if math.isfinite(number := float(value)):
                columns[name] = number
        except ValueError:
            if nominal is None or f"{name}=" in nominal:
                columns[f"{name}="] = value
    return columns


def as_text(features: dict[str, Any]) -> str:
    return " ".join(value for _, value in leaves(features) if isinstance(value, str))


def is_text(block: Block) -> bool:
    """Whether some field of these records holds sentences."""
    words: Counter[str] = Counter()
    for features in block.dicts():
        for name, value in leaves(features):
            if isinstance(value, str):
                words[name] += len(value.split())
    return max(words.values(), default=0) >= _WORDS_IN_A_TEXT * len(block)


def leaves(nested: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in nested.items() if isinstance(nested, dict) else enumerate(nested):
        if isinstance(value, dict | list):
            yield from leaves(value, f"{prefix}{name}.")
        elif value is not None and value != "":
            yield f"{prefix}{name}", value
