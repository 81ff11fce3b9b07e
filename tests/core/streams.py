"""Small streams for the model's tests."""

import numpy as np
import pandas as pd

from billhook import Classifier


def untidy(n_rows, seed=0):
    """Records with numbers, gaps, categories, tags and text; a field and a class come late."""
    rng, records, labels = np.random.default_rng(seed), [], []
    for i in range(n_rows):
        label = int(rng.integers(3 if i > 430 else 2))
        record = {
            "size": float(rng.normal(label)),
            "maybe": float(rng.random()) if rng.random() < 0.6 else None,
            "colour": f"c{(label + rng.integers(2)) % 4}",
            "text": " ".join(f"w{word}" for word in rng.integers(10 * label, 40 + 10 * label, 6)),
            "where": {"tags": [f"t{tag}" for tag in rng.integers(9, size=2)]},
        }
        records.append(record | ({"late": float(label)} if i > 255 else {}))
        labels.append("abc"[label])
    return records, labels


def numeric(n_rows, seed=0, flip=False):
    x = np.random.default_rng(seed).random((n_rows, 4))
    return pd.DataFrame(x, columns=list("abcd")).assign(label=(x[:, 0] > x[:, 1]) ^ flip)


def taught(records, labels, **settings):
    model = Classifier(**settings)
    assert model.learn_records(records, labels) == []
    return model


def taught_table(table, **settings):
    model = Classifier(**settings)
    model.learn_many(table.drop(columns="label"), table["label"])
    return model


def group(ensemble, kind):
    return next(each for each in ensemble.pool.groups if isinstance(each, kind))
