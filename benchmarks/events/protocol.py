"""Predict 100 records, learn those that are 1,000 old, and score the last three quarters."""

import time
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score

from billhook import Classifier

BATCH, DELAY = 100, 1_000


class Result(NamedTuple):
    auc: float
    log_loss: float
    seconds: float
    """Of CPU time."""


class Ours:
    """The library with no settings. It is not told which numbers are codes."""

    def __init__(self, table: pd.DataFrame, codes: list[str]):
        self.x, self.y, self.model = table.drop(columns="label"), table["label"], Classifier()

    def predict(self, rows: slice):
        p = self.model.predict_proba_many(self.x.iloc[rows])
        return p[1].to_numpy() if 1 in p else 0

    def learn(self, rows: slice):
        self.model.learn_many(self.x.iloc[rows], self.y.iloc[rows])


def scores(learner, n_rows: int, delay: int = DELAY) -> np.ndarray:
    """Return the probability of the rare class that each record was given."""
    p = np.zeros(n_rows)
    for first in range(0, n_rows, BATCH):
        p[first : first + BATCH] = learner.predict(slice(first, first + BATCH))
        if first >= delay:
            learner.learn(slice(first - delay, first - delay + BATCH))
    return p


def judged(y, p, seconds: float) -> Result:
    y, p = y[len(y) // 4 :], p[len(y) // 4 :].clip(1e-6, 1 - 1e-6)
    return Result(roc_auc_score(y, p), log_loss(y, p), seconds)


def measure(new_learner, table: pd.DataFrame, codes: list[str], delay: int = DELAY) -> Result:
    started = time.process_time()
    p = scores(new_learner(table, codes), len(table), delay)
    return judged(table["label"].to_numpy(), p, time.process_time() - started)
