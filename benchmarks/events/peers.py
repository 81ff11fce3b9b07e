"""The peers. They are told which numbers are codes, and get a timestamp's hour and weekday."""

from functools import partial

import numpy as np
import pandas as pd
from numba import njit

REFITS = 30


def prepared(table: pd.DataFrame, codes: list[str]) -> tuple[np.ndarray, list[int]]:
    """Return the features as numbers, and the places of the columns that are categories."""
    columns, categories = [], []
    for name, column in table.drop(columns="label").items():
        is_number = column.dtype.kind in "biuf"
        if not is_number and column.head(10).astype(str).str.match(r"\d{4}-\d\d-\d\d").all():
            moments = pd.to_datetime(column).dt
            columns += [moments.hour, moments.weekday]
        elif is_number and name not in codes:
            columns.append(column)
        else:
            categories.append(len(columns))
            columns.append(column.factorize()[0])
    return np.column_stack(columns).astype(float), categories


class BaseRate:
    def __init__(self, table: pd.DataFrame, codes: list[str]):
        self.y, self.learned = table["label"].to_numpy(), 0

    def predict(self, rows: slice):
        return (self.y[: self.learned].sum() + 0.5) / (self.learned + 1)

    def learn(self, rows: slice):
        self.learned = rows.stop


class Boosted(BaseRate):
    """LightGBM, fitted on all the labels so far, `REFITS` times in the course of a table."""

    def __init__(self, leaves: int, table: pd.DataFrame, codes: list[str]):
        super().__init__(table, codes)
        self.x, self.categories = prepared(table, codes)
        self.leaves, self.model, self.fitted = leaves, None, 0

    def predict(self, rows: slice):
        if self.model is None:
            return super().predict(rows)
        return self.model.predict(self.x[rows], num_threads=1)

    def learn(self, rows: slice):
        import lightgbm

        n = self.learned = rows.stop
        if n - self.fitted >= len(self.y) / REFITS and self.y[:n].any():
            data = lightgbm.Dataset(self.x[:n], self.y[:n], categorical_feature=self.categories)
            settings = {"objective": "binary", "num_leaves": self.leaves, "learning_rate": 0.05}
            settings |= {"lambda_l2": 10, "feature_fraction": 0.8, "num_threads": 1, "verbose": -1}
            self.model, self.fitted = lightgbm.train(settings, data, 150), n


class Logistic:
    """Logistic regression by AdaGrad, on one-hot values and numbers in 16 bins."""

    def __init__(self, table: pd.DataFrame, codes: list[str]):
        x, categories = prepared(table, codes)
        for place in set(range(x.shape[1])) - set(categories):
            edges = np.nanquantile(x[:2_000, place], np.arange(1, 16) / 16)
            x[:, place] = edges.searchsorted(x[:, place])
        x = np.column_stack([x + 1, np.zeros(len(x))]).astype(int)
        sizes = x.max(axis=0) + 1
        self.places, self.y = x + sizes.cumsum() - sizes, table["label"].to_numpy()
        self.weights, self.squares = np.zeros(sizes.sum()), np.full(sizes.sum(), 0.01)

    def predict(self, rows: slice):
        return 1 / (1 + np.exp(-self.weights[self.places[rows]].sum(axis=1)))

    def learn(self, rows: slice):
        _descend(self.weights, self.squares, self.places[rows], self.y[rows])


@njit
def _descend(weights, squares, places, y):
    for r in range(len(y)):
        score = 0.0
        for place in places[r]:
            score += weights[place]
        slope = y[r] - 1 / (1 + np.exp(-score))
        for place in places[r]:
            squares[place] += slope * slope
            weights[place] += 0.1 * slope / np.sqrt(squares[place])


PEERS = {
    "base rate": BaseRate,
    "logistic": Logistic,
    "LightGBM, 7 leaves": partial(Boosted, 7),
    "LightGBM, 31 leaves": partial(Boosted, 31),
}
