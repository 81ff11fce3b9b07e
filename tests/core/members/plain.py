"""Small tables, and plain versions of the steps that several members take."""

import numpy as np


def table(n_rows, seed=0, gaps=0.1):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows, 5)).astype(np.float32)
    y = (x[:, 0] > 0) + (x[:, 1] + rng.normal(size=n_rows) > 1).astype(np.int64)
    x[rng.random(x.shape) < gaps] = np.nan
    return x, y, rng.uniform(0.5, 2, n_rows).astype(np.float32)


def answers_of(group, rows, n_classes=3):
    out = np.empty((len(group.indices), len(rows), n_classes), np.float32)
    group.predict(rows, out)
    return out


def plain_standard(x, scale):
    z = np.clip((x - scale.centre) * scale.factor, -40, 40)
    return np.nan_to_num(z / np.sqrt(1 + abs(z) / 2))


def plain_softmax(scores):
    odds = np.exp(np.maximum(scores - scores.max(), -20))
    return odds / odds.sum()
