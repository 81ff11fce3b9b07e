"""No sharing, sharing everything and selective sharing, on related and conflicting tenants."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.accuracy.common import tables
from billhook import Classifier, Group

_OPPOSITE = {"ham": "spam", "spam": "ham"}
_BATCH = 10


def _spam_chances(model: Classifier, x: pd.DataFrame) -> np.ndarray:
    return model.predict_proba_many(x).reindex(columns=["spam"], fill_value=0)["spam"].to_numpy()


def _errors(old: dict[str, pd.DataFrame], new: pd.DataFrame) -> tuple[list[int], Group]:
    """Count a new tenant's errors alone, averaged with all the others, and borrowing from them."""
    group, alone, errors = Group(), Classifier(), np.zeros(3, np.int64)
    for first in range(0, 2_000, 500):
        for name, mail in old.items():
            part = mail[first : first + 500]
            group[name].learn_many(part.drop(columns="label"), part["label"])
    for first in range(0, len(new), _BATCH):
        x, y = (
            new[first : first + _BATCH].drop(columns="label"),
            new["label"][first : first + _BATCH],
        )
        own, borrowed = _spam_chances(alone, x), _spam_chances(group["new"], x)
        lent = [_spam_chances_alone(group[name], x) for name in old]
        for way, chances in enumerate((own, np.mean([own, *lent], axis=0), borrowed)):
            errors[way] += ((chances > 0.5) != (y == "spam")).sum()
        alone.learn_many(x, y)
        group["new"].learn_many(x, y)
    return errors.tolist(), group


def _spam_chances_alone(model: Classifier, x: pd.DataFrame) -> np.ndarray:
    return model.lend().frame(x)[:, model.classes.index("spam")]


def _usage(group: Group) -> list[list[str]]:
    """The paper's Table 5, with shares of the vote where it counts trees."""
    shares = {}
    for name, model in group.tenants.items():
        shares[name] = Counter({loan.lender: loan.weight for loan in model.report().loans})
        shares[name][name] = 1 - shares[name].total()
    return [
        [
            name,
            f"{sum(each[name] for each in shares.values()):.2f}",
            f"{mine[name]:.2f}",
            mine.most_common(1)[0][0],
            f"{sum(share**2 for share in mine.values()):.2f}",
        ]
        for name, mine in shares.items()
    ]


def sharing(data: Path):
    text = {
        name: mail[["subject", "text", "label"]]
        for name, mail in tables(data / "text").items()
        if "subject" in mail
    }
    rows, usage = [], []
    for name in ("enron1", "enron2", "enron3"):
        old = {other: mail for other, mail in text.items() if other != name}
        old["colleague"], new = text[name], text[name][2_000:2_500]
        strangers = {other: old[other] for other in old if other != "colleague"}
        conflicting = new.assign(label=new["label"].map(_OPPOSITE))
        for kind, lenders, mail in (
            ("related", old, new),
            ("distant", strangers, new),
            ("conflicting", old, conflicting),
        ):
            errors, group = _errors(lenders, mail)
            rows.append([name, kind, *errors])
            usage = usage or _usage(group)
    yield (
        "sharing",
        ["New tenant", "Its group", "No sharing", "Sharing everything", "Selective sharing"],
        rows,
    )
    yield "usage", ["Tenant", "Used", "Used own", "Most used", "Herfindahl index"], usage
