"""Streams of the kinds that the public files lack, generated or bundled with a dependency.

The defaults were chosen while looking at `WORKED_ON`. `HELD_OUT` only checks them.
"""

from collections.abc import Callable
from itertools import islice

import numpy as np
import pandas as pd
from river import datasets
from river.datasets import synth
from sklearn import datasets as sklearn_datasets


def _table(x, y) -> pd.DataFrame:
    frame = pd.DataFrame(x, dtype=float)
    return frame.set_axis([f"x{i}" for i in range(frame.shape[1])], axis=1).assign(label=y)


def _from_river(*concepts, rows: int) -> pd.DataFrame:
    x, y = zip(*(pair for concept in concepts for pair in islice(concept, rows)), strict=True)
    return _table(list(x), list(y))


def _shuffled(load) -> pd.DataFrame:
    table = _table(*load(return_X_y=True))
    return table.sample(frac=1, random_state=0, ignore_index=True)


def _with_noise(y, rng, share: float):
    return np.where(rng.random(len(y)) < share, rng.integers(y.max() + 1, size=len(y)), y)


def wide(seed: int, columns: int, telling: int, rows: int = 4_000) -> pd.DataFrame:
    """A few columns matter, through a sum and one interaction; which ones changes half-way."""
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(rows, columns)), []
    for half in np.array_split(x, 2):
        used = half[:, rng.choice(columns, telling, replace=False)]
        y += list(used @ rng.normal(size=telling) + 2 * (used[:, 0] * used[:, 1] > 0) > 1)
    return _table(x, y)


def runs(seed: int, classes: int, mean_run: int, rows: int = 10_000) -> pd.DataFrame:
    """One-hot columns, in long runs of one class. Each run repeats a profile of its own."""
    rng = np.random.default_rng(seed)
    habits, codes, y = rng.integers(10, size=(classes, 6)), [], []
    while len(y) < rows:
        label, length = rng.integers(classes), rng.geometric(1 / mean_run)
        profile = np.where(rng.random(6) < 0.45, habits[label], rng.integers(10, size=6))
        codes += [
            np.where(rng.random((length, 6)) < 0.7, profile, rng.integers(10, size=(length, 6)))
        ]
        y += [label] * length
    return _table(np.eye(10)[np.concatenate(codes)[:rows]].reshape(rows, -1), y[:rows])


def many_classes(seed: int, columns: int, spread: float, rows: int = 8_000) -> pd.DataFrame:
    """Forty classes of unequal size, each two stretched clouds that wander."""
    rng = np.random.default_rng(seed)
    odds = np.tile(1 / np.arange(4, 44), 2)
    cloud = rng.choice(80, rows, p=odds / odds.sum())
    start, heading = rng.normal(size=(2, 80, columns))
    noise = rng.normal(size=(rows, columns)) * rng.uniform(0.3, 1.7, (80, columns))[cloud] * spread
    x = start[cloud] + heading[cloud] * np.linspace(0, 1, rows)[:, None] + noise
    return _table(x, cloud % 40)


def reversals(seed: int, period: int, rule: Callable, rows: int = 10_000) -> pd.DataFrame:
    """Every `period` rows the two classes change places."""
    rng = np.random.default_rng(seed)
    x = rng.random((rows, 5))
    return _table(x, _with_noise(rule(x) ^ (np.arange(rows) // period % 2), rng, 0.06))


WORKED_ON: dict[str, Callable[[], pd.DataFrame]] = {
    "phishing": lambda: _from_river(datasets.Phishing(), rows=1_250),
    "digits": lambda: _shuffled(sklearn_datasets.load_digits),
    "led": lambda: _from_river(
        *(synth.LEDDrift(n, 0.1, True, n_drift_features=n) for n in (1, 5)), rows=3_000
    ),
    "wide-300": lambda: wide(1, 300, 8),
    "runs-60": lambda: runs(1, 6, 60),
    "classes-40": lambda: many_classes(1, 12, 0.7),
    "reversed-sine": lambda: reversals(1, 2_050, lambda x: x[:, 1] < np.sin(3 * x[:, 0]) * 0.8),
    "random-tree": lambda: _from_river(
        *(synth.RandomTree(n, n, 3, 6, 4, max_tree_depth=6) for n in (1, 2)), rows=4_000
    ),
}

HELD_OUT: dict[str, Callable[[], pd.DataFrame]] = {
    "segments": lambda: _from_river(datasets.ImageSegments(), rows=1_900),
    "breast-cancer": lambda: _shuffled(sklearn_datasets.load_breast_cancer),
    "bananas": lambda: _from_river(datasets.Bananas(), rows=5_300),
    "waveform": lambda: _from_river(synth.Waveform(3, has_noise=True), rows=5_000),
    "wide-200": lambda: wide(2, 200, 30),
    "runs-300": lambda: runs(2, 10, 300),
    "classes-40-tight": lambda: many_classes(2, 5, 0.25),
    "reversed-boxes": lambda: reversals(
        2, 1_130, lambda x: (x[:, 0] > 0.4) & (x[:, 1:3].max(1) > 0.6)
    ),
    "mixed": lambda: _from_river(*(synth.Mixed(n % 2, n) for n in range(4)), rows=2_020),
}
