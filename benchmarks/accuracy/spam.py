"""A spam filter's troubles: one-sided labels, bad labels, and a budget for lost good mail."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import scenarios
from benchmarks.accuracy.common import tables
from billhook import Classifier


def _teach(model: Classifier, mail: pd.DataFrame) -> Classifier:
    model.learn_many(mail.drop(columns="label"), mail["label"])
    return model


def _wrong(model: Classifier, mail: pd.DataFrame) -> pd.Series:
    return model.predict_many(mail.drop(columns="label")) != mail["label"]


def _lost_and_missed(wrong: pd.Series, mail: pd.DataFrame) -> list[float]:
    return [100 * wrong[mail["label"] == label].mean() for label in ("ham", "spam")]


def _enron(data: Path) -> dict[str, pd.DataFrame]:
    return {name: mail for name, mail in tables(data / "text").items() if "enron" in name}


def one_sided(data: Path):
    rows = []
    for name, mail in _enron(data).items():
        model, later, wrong = _teach(Classifier(), mail[:1_000]), mail[1_000:4_500], []
        for first in range(0, len(later), 100):
            part = later[first : first + 100]
            wrong.append(_wrong(model, part))
            _teach(model, part[part["label"] == "spam"])
        reports = _lost_and_missed(pd.concat(wrong), later)
        load, rest = mail[:-1_000].sample(frac=1, random_state=0), mail[-1_000:]
        by_label = load.sort_values("label", kind="stable")
        ends = [
            100 * _wrong(_teach(Classifier(), each), rest).mean()
            for each in (load, by_label, by_label[::-1])
        ]
        rows.append([name, *(f"{figure:.1f}" for figure in (*reports, *ends))])
    header = [
        "Mail",
        "Good mail lost %",
        "Spam missed %",
        "Shuffled load %",
        "Good mail first %",
        "Spam first %",
    ]
    yield "one-sided", header, rows


def _flood(mail: pd.DataFrame, copies: int) -> pd.DataFrame:
    """One spam of middling length, reported again and again with a few words changed."""
    spam, rng = mail[mail["label"] == "spam"], np.random.default_rng(0)
    one = spam.iloc[spam["text"].str.len().argsort().iloc[len(spam) // 2]]
    words = " ".join(mail["text"][:200]).split()
    tails = [
        f" {' '.join(words[i] for i in rng.integers(len(words), size=3))} ref{n}"
        for n in range(copies)
    ]
    return pd.DataFrame([one] * copies).assign(text=[one["text"] + tail for tail in tails])


def _misled(mail: pd.DataFrame, share: float) -> list[float]:
    """Teach with a share of the labels flipped, and score against the true ones."""
    flips = np.random.default_rng(0).random(len(mail)) < share
    taught = mail["label"].mask(flips, mail["label"].map({"ham": "spam", "spam": "ham"}))
    wrong = scenarios.prequential(Classifier(), mail.assign(label=taught)) != mail["label"]
    return _lost_and_missed(wrong[1_000:], mail[1_000:])


def bad_labels(data: Path):
    rows = []
    for name, mail in tables(data / "text").items():
        model, rest = _teach(Classifier(), mail[:3_000]), mail[3_000:]
        before = _lost_and_missed(_wrong(model, rest), rest)
        after = _lost_and_missed(_wrong(_teach(model, _flood(mail[:3_000], 20_000)), rest), rest)
        results = (before, after, _misled(mail, 0), _misled(mail, 0.05))
        rows.append([name, *(f"{lost:.2f} ({missed:.1f})" for lost, missed in results)])
    yield "bad-labels", ["Mail", "Before the flood", "After it", "True labels", "5% flipped"], rows


def budget(data: Path):
    rows = []
    for name, mail in tables(data / "text").items():
        # The warm-up is the first 400 good messages: two whole losses at this budget.
        scored = ((mail["label"] == "ham").cumsum() > 400).to_numpy()
        row = [name]
        for model in (Classifier(), Classifier(max_false_positives=0.005)):
            wrong = scenarios.prequential(model, mail) != mail["label"]
            lost, missed = _lost_and_missed(wrong[scored], mail[scored])
            row += [f"{lost:.2f}", f"{100 - missed:.1f}"]
        rows.append(row)
    header = ["Mail", "Lost %, no budget", "Recall %", "Lost %, budget 0.5%", "Recall %"]
    yield "budget", header, rows
