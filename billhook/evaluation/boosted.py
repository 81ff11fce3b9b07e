"""LightGBM as a peer: refitted on the latest labels, as a batch job would be."""

import math
from array import array
from collections.abc import Collection
from typing import Any

import numpy as np

from billhook.arrays import Floats
from billhook.core.data.labels import label_key
from billhook.core.features.strings import SHORT_CHARS, meaning
from billhook.core.features.timestamps import Timestamp
from billhook.evaluation.blocks import Block
from billhook.evaluation.peers import leaves
from billhook.evaluation.protocol import Answers

FIRST_ROWS, KEPT_ROWS, GROWTH = 200, 200_000, 0.1
"""It is refitted on up to `KEPT_ROWS` labels, whenever a tenth as many are new."""
MAX_COLUMNS, MAX_CATEGORIES = 500, 10_000
ROUNDS = 150
SETTINGS = {"num_leaves": 15, "learning_rate": 0.05, "lambda_l2": 10, "feature_fraction": 0.8}


class LightGbm:
    """Answers each class's share until it has been fitted."""

    def __init__(self, categories: Collection[str] = (), seed: int = 0) -> None:
        self._declared, self._seed = set(categories), seed
        self._classes: dict[str, int] = {}
        self._columns: dict[str, int] = {}
        self._codes: dict[int, dict[Any, int]] = {}
        """For each column of categories, the number of each."""
        self._rows: list[array[float]] = []
        self._y: list[int] = []
        self._weights: list[float] = []
        self._booster: Any = None
        self._shares, self._n_new = np.zeros(0), 0

    def predict(self, block: Block) -> Answers:
        if self._booster is None:
            p = np.tile(self._shares, (len(block), 1))
        else:
            rows = [self._row(each, is_learned=False) for each in block.dicts()]
            p = self._booster.predict(_table(rows, self._booster.num_feature()), num_threads=1)
            p = np.column_stack([1 - p, p]) if p.ndim == 1 else p
        return Answers(tuple(self._classes)[: p.shape[1]], p)

    def learn(self, block: Block) -> None:
        classes = self._classes
        self._rows += [self._row(each, is_learned=True) for each in block.dicts()]
        self._y += [classes.setdefault(label_key(each), len(classes)) for each in block.labels]
        self._weights += block.weights or [1.0] * len(block)
        self._n_new += len(block)
        if self._n_new >= max(FIRST_ROWS, GROWTH * len(self._y)):
            self._fit()
        if self._booster is None and any(self._weights):
            self._shares = np.bincount(self._y, self._weights) / sum(self._weights)

    def _fit(self) -> None:
        import lightgbm

        del self._rows[:-KEPT_ROWS], self._y[:-KEPT_ROWS], self._weights[:-KEPT_ROWS]
        n_classes, self._n_new = len(self._classes), 0
        if n_classes < 2 or not self._columns or not any(self._weights):
            return
        x, categories = _table(self._rows, len(self._columns)), sorted(self._codes)
        data = lightgbm.Dataset(x, self._y, weight=self._weights, categorical_feature=categories)
        settings: dict[str, Any] = {"objective": "binary", "seed": self._seed}
        if n_classes > 2:
            settings |= {"objective": "multiclass", "num_class": n_classes}
        settings |= SETTINGS | {"num_threads": 1, "verbose": -1}
        self._booster = lightgbm.train(settings, data, ROUNDS)

    def _row(self, features: dict[str, Any], is_learned: bool) -> array[float]:
        row = array("f", [math.nan]) * len(self._columns)
        for name, value in self._cells(features).items():
            if name not in self._columns:
                if not is_learned or len(self._columns) == MAX_COLUMNS:
                    continue
                self._columns[name] = len(row)
                row.append(math.nan)
            column = self._columns[name]
            if isinstance(value, str):
                codes = self._codes.setdefault(column, {})
                if is_learned and len(codes) < MAX_CATEGORIES:
                    codes.setdefault(value, len(codes))
                value = codes.get(value, math.nan)
            row[column] = value
        return row

    def _cells(self, features: dict[str, Any]) -> dict[str, Any]:
        """Numbers and categories get separate columns, and a timestamp its hour and weekday."""
        cells: dict[str, Any] = {}
        for name, value in leaves(features):
            value = meaning(value[:SHORT_CHARS]) if isinstance(value, str) else value
            if isinstance(value, Timestamp):
                days, seconds = divmod(value.local_s, 86_400)
                cells[f"{name} hour"], cells[f"{name} weekday"] = seconds / 3_600, days % 7
            elif isinstance(value, str) or name in self._declared:
                cells[f"{name}="] = label_key(value)
            elif abs(value) < 1e30:
                cells[name] = value
        return cells


def _table(rows: list[array[float]], n_columns: int) -> Floats:
    x = np.full((len(rows), n_columns), np.nan, np.float32)
    for place, row in enumerate(rows):
        x[place, : len(row)] = row[:n_columns]
    return x
