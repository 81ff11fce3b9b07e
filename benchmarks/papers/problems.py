"""The pruning paper's 24 two-class problems, and the boosted ensembles that it prunes."""

from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

# Each problem's file, and which labels are positive.
WHOLE_FILES = {
    "autompg": ("auto-mpg", lambda y: y > 25),
    "bupa": ("bupa", lambda y: y == 1),
    "cmc": ("cmc", lambda y: y > 1),
    "crx": ("crx", lambda y: y == "+"),
    "glass": ("glass", lambda y: y.isin([1, 3])),
    "haberman": ("haberman", lambda y: y == 1),
    "heart": ("cleveland", lambda y: y > 0),
    "hepatitis": ("hepatitis", lambda y: y == "LIVE"),
    "housing": ("housing", lambda y: y > 25),
    "ion": ("ionosphere", lambda y: y == "g"),
    "pima": ("pima", lambda y: y == y.max()),
    "sonar": ("sonar", lambda y: y == y.max()),
    "wdbc": ("wdbc", lambda y: y == y.max()),
    "wpbc": ("wpbc", lambda y: y == y.max()),
}
PAIRS = {"iris": ("iris", "Iris-versicolor", "Iris-virginica")} | {
    f"{file}{i + 1}-{j + 1}": (file, classes[i], classes[j])
    for file, classes in (("wine", (1, 2, 3)), ("vehicle", ("opel", "saab", "bus", "van")))
    for i, j in combinations(range(len(classes)), 2)
}


def load(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return float32 features and 0/1 labels, without the rows that have a missing value."""
    file, *rule = WHOLE_FILES.get(name) or PAIRS[name]
    frame = pd.read_csv(folder / f"{file}.csv.gz", na_values="?").dropna()
    if name in PAIRS:
        frame = frame[frame["label"].isin(rule)]
    labels = frame.pop("label")
    positive = labels == rule[1] if name in PAIRS else rule[0](labels)
    if positive.nunique() != 2:
        raise ValueError(f"{file}.csv.gz does not hold the labels that {name} needs")
    # In wpbc, the time to recurrence gives the label away.
    features = pd.get_dummies(frame.drop(columns="time", errors="ignore"))
    return np.ascontiguousarray(features, dtype=np.float32), positive.to_numpy(dtype=np.int64)


def boosted_votes(
    X: np.ndarray, y: np.ndarray, train: np.ndarray, trees: int, seed: int
) -> np.ndarray:
    """Boost on the rows in `train`, and return every tree's vote on every row: (rows, trees)."""
    members = _boost(X[train], y[train], np.random.default_rng(seed))
    return np.column_stack([next(members).predict(X, check_input=False) for _ in range(trees)])


def _boost(
    X: np.ndarray, y: np.ndarray, rng: np.random.Generator
) -> Iterator[DecisionTreeClassifier]:
    """AdaBoost.M1 by resampling. It starts afresh after a tree that is perfect, or useless."""
    weights = uniform = np.full(len(y), 1 / len(y))
    while True:
        sample = rng.choice(len(y), len(y), p=weights)
        tree = DecisionTreeClassifier(
            criterion="entropy", min_samples_leaf=2, random_state=int(rng.integers(2**32))
        ).fit(X[sample], y[sample], check_input=False)
        wrong = tree.predict(X, check_input=False) != y
        error = weights[wrong].sum()
        if error < 0.5:
            yield tree
        if 0 < error < 0.5:
            weights = weights / np.where(wrong, 2 * error, 2 * (1 - error))
            weights /= weights.sum()
        else:
            weights = uniform
