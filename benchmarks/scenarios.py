"""Small generated situations, each built to show one behaviour. Tests use them too."""

from itertools import islice

import numpy as np
import pandas as pd

from billhook import Classifier
from billhook.demo.mail import MailStream


def prequential(model: Classifier, table: pd.DataFrame, batch: int = 100) -> np.ndarray:
    """Predict `batch` rows and then learn them, to the end. Return the predictions."""
    x, y, answers = table.drop(columns="label"), table["label"], []
    for first in range(0, len(table), batch):
        rows = slice(first, first + batch)
        answers += model.predict_many(x.iloc[rows]).tolist()
        model.learn_many(x.iloc[rows], y.iloc[rows])
    return np.array(answers, object)


def mistakes(table: pd.DataFrame, batch: int = 100, **settings) -> np.ndarray:
    return prequential(Classifier(**settings), table, batch) != table["label"].to_numpy()


def concept(shape: str, number: int, rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """Rows of eight numbers, labelled by the `number`th rule of a shape: boxes, clouds or plane."""
    x, rule = rng.random((rows, 8)), np.random.default_rng([number, len(shape)])
    if shape == "boxes":
        sides = x[:, rule.choice(8, 4, replace=False)] > rule.uniform(0.3, 0.7, 4)
        y = rule.permutation(np.arange(16) % 2)[sides @ [1, 2, 4, 8]]
    elif shape == "clouds":
        y = ((x[:, None, :4] - rule.random((16, 4))) ** 2).sum(axis=2).argmin(axis=1) % 3
    else:
        y = ((x - 0.5) @ rule.normal(size=(8, 4))).argmax(axis=1)
    return pd.DataFrame(x).assign(label=y)


def wandering(rows: int, columns: int = 10, classes: int = 2, seed: int = 0) -> pd.DataFrame:
    """Three clouds a class, which circle once in 40,000 rows. One label in twenty is random."""
    rng = np.random.default_rng(seed)
    cloud, angle = rng.integers(3 * classes, size=rows), np.arange(rows)[:, None] * np.pi / 20_000
    centres = rng.normal(size=(2, 3 * classes, columns)) * 2 / np.sqrt(columns)
    x = centres[0, cloud] * np.cos(angle) + centres[1, cloud] * np.sin(angle)
    x += rng.normal(size=x.shape) / 2
    y = np.where(rng.random(rows) < 0.05, rng.integers(classes, size=rows), cloud % classes)
    return pd.DataFrame(x.round(4)).add_prefix("x").assign(label=[f"c{n}" for n in y])


def recovery_rows(shape: str, seed: int, away: int = 3, rows: int = 6_000, **settings):
    """Return the rows that a concept takes to learn when it first comes and when it returns.

    It counts as learned once the next 300 rows err within 5 points of where its first visit ends.
    """
    rng = np.random.default_rng(seed)
    visits = [0, 1, *range(2, 2 + away), 1]
    table = pd.concat([concept(shape, 10 * seed + n, rows, rng) for n in visits], ignore_index=True)
    wrong = mistakes(table, **settings).reshape(len(visits), rows)
    target = wrong[1, -rows // 4 :].mean() + 0.05
    ahead = [np.convolve(wrong[visit], np.ones(300) / 300, "valid") for visit in (1, -1)]
    return tuple(int(np.argmax(np.append(errors <= target, True))) for errors in ahead)


def rare_class(kind: str, seed: int, rows: int = 100_000) -> pd.DataFrame:
    """Two noisy classes, and a third at 1 row in 2,000 set apart by a shift, cloud or tag."""
    rng = np.random.default_rng(seed)
    x, rare = rng.normal(size=(rows, 10)), rng.random(rows) < 1 / 2_000
    y = np.where(x[:, 0] + x[:, 1] * x[:, 2] + rng.normal(size=rows) / 2 > 0, "a", "b")
    if kind == "shift":
        x[rare, 7] += 8
    elif kind == "cloud":
        x[rare, :5] = 3 + x[rare, :5] / 2
    table = pd.DataFrame(x)
    if kind == "tag":
        table["tag"] = np.where(rare, "z", rng.choice(list("pqrs"), rows))
    return table.assign(label=np.where(rare, "rare", y))


def f1(answers: np.ndarray, truth: pd.Series, label: str) -> float:
    said, real = answers == label, truth.to_numpy() == label
    return 2 * (said & real).sum() / (said.sum() + real.sum())


def campaigns(seed: int, rows: int, every: int | None) -> pd.DataFrame:
    """The demo's generated mail, with a new spam campaign about `every` so many messages."""
    return pd.DataFrame(islice(MailStream(seed, every), rows))


def with_side_facts(mail: pd.DataFrame, strength: float, seed: int) -> pd.DataFrame:
    """Add generated numbers and a category that tell of the label as strongly as asked."""
    rng, spam = np.random.default_rng(seed), (mail["label"] == "spam").to_numpy()
    relay = np.where(
        rng.random(len(mail)) < strength / 5, spam * 4, rng.integers(8, size=len(mail))
    )
    return mail.assign(
        links=rng.poisson(2 + strength * spam),
        score=rng.normal(strength * spam),
        hour=rng.integers(24, size=len(mail)),
        relay=[f"relay-{number}" for number in relay],
    )
