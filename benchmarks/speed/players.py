"""Each library called as its own users call it.

`prepare` puts rows into the form that the library takes, and is not timed. `predict` returns one
label a row.
"""

import pandas as pd

from benchmarks.accuracy.common import as_block
from billhook import Classifier


class Frames:
    def __init__(self, **settings):
        self.model = Classifier(**settings)
        self.predict, self.learn = self.model.predict_many, self.model.learn_many

    def prepare(self, table: pd.DataFrame, batch: int) -> list[tuple]:
        x, y = table.drop(columns="label"), table["label"]
        return [(x[at : at + batch], y[at : at + batch]) for at in range(0, len(x), batch)]


class Dicts:
    """Any model with River's `predict_one` and `learn_one`."""

    def __init__(self, model):
        self.model = model

    def prepare(self, table: pd.DataFrame, batch: int) -> list[tuple]:
        x, y = records(table.drop(columns="label")), table["label"].tolist()
        return [(x[at : at + batch], y[at : at + batch]) for at in range(0, len(x), batch)]

    def predict(self, x):
        return list(map(self.model.predict_one, x))

    def learn(self, x, y):
        for features, label in zip(x, y, strict=True):
            self.model.learn_one(features, label)


class Blocks:
    """A learner made for `billhook.evaluation`."""

    def __init__(self, learner):
        self._learner = learner

    def prepare(self, table: pd.DataFrame, batch: int) -> list[tuple]:
        block = as_block(table)
        return [(block[at : at + batch], None) for at in range(0, len(block), batch)]

    def predict(self, block):
        classes, p, _ = self._learner.predict(block)
        return [classes[best] for best in p.argmax(axis=1)] if classes else [None] * len(block)

    def learn(self, block, _):
        self._learner.learn(block)


class Wabbit:
    """Vowpal Wabbit on raw strings, with River's method names."""

    def __init__(self):
        from vowpalwabbit import Workspace

        self._workspace = Workspace("--loss_function logistic -b 22 --ngram 2 --quiet")
        self._kind = self._workspace.get_prediction_type()
        # Its table is mapped lazily. On a short input, the page faults would be most of its time.
        for place in range(0, self._workspace.num_weights(), 256):
            self._workspace.set_weight(place, 0, 0)

    def predict_one(self, x):
        return "spam" if self._workspace.predict(_line("", x), self._kind) > 0 else "ham"

    def learn_one(self, x, y):
        self._workspace.learn(_line("1" if y == "spam" else "-1", x))


def _line(label: str, x: dict[str, str]) -> str:
    """Its format gives three characters a meaning. Lower case costs little and cuts its error."""
    text = " ".join(x.values()).lower().replace(":", " ").replace("|", " ").replace("\n", " ")
    return f"{label} | {text}"


def records(x: pd.DataFrame) -> list[dict]:
    """One dict a row, without the missing values."""
    rows = x.to_dict("records")
    if x.isna().any(axis=None):
        return [{name: value for name, value in row.items() if value == value} for row in rows]
    return rows
