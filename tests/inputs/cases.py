"""Untidy streams, each with what a model that has learned it must do."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from billhook import Classifier
from billhook.core.data.labels import label_key

ROWS = 600


@dataclass(frozen=True)
class Case:
    records: Callable[[], list[dict]]
    holds: Callable[[Classifier], None]
    tables: tuple[str, ...] = ("frame", "csv", "parquet")
    """The tabular forms that can hold these records."""
    routed: int | None = None
    """How many of the records go by every route, where all would be slow."""


def learned(records):
    model = Classifier()
    features = [{k: v for k, v in record.items() if k != "label"} for record in records]
    assert model.learn_records(features, [record["label"] for record in records]) == []
    return model


def answers(model, records):
    features = [{k: v for k, v in record.items() if k != "label"} for record in records]
    return [model.classes[best] for best in model.probabilities(features).argmax(axis=1)]


def error(model, records):
    pairs = zip(answers(model, records), records, strict=True)
    return np.mean([label_key(said) != label_key(record["label"]) for said, record in pairs])


def points(change=lambda record, n, draw: record, rows=ROWS, seed=0):
    """Records labelled by x + y > 1, each passed through `change`."""
    rng, draw, records = random.Random(seed), random.Random(seed + 100), []
    for n in range(rows):
        x, y = round(rng.random(), 3), round(rng.random(), 3)
        records.append(change({"x": x, "y": y, "label": "spam" if x + y > 1 else "ham"}, n, draw))
    return records


def same_model(untidy, tidy=lambda record, n, draw: record, **more):
    def holds(model):
        assert model.digest() == learned(points(tidy)).digest()

    return Case(lambda: points(untidy), holds, **more)


def accurate(change, at_most=0.1, **more):
    """The model gets new records right, drawn like the last of those it learned."""

    def holds(model):
        assert error(model, points(change, rows=2 * ROWS, seed=1)[ROWS:]) <= at_most

    return Case(lambda: points(change), holds, **more)


def as_good_without(extra):
    def change(record, n, draw):
        return record | extra(n, draw)

    def holds(model):
        later, seeds = points(change, rows=4 * ROWS, seed=1)[ROWS:], range(2, 5)
        # One pair of models differs by a point or so by chance, so four pairs are compared.
        models = [model, *(learned(points(change, seed=seed)) for seed in seeds)]
        plains = [learned(points(seed=seed)) for seed in (0, *seeds)]
        mine, theirs = (np.mean([error(m, later) for m in each]) for each in (models, plains))
        assert mine <= theirs + 0.02
        assert len(model.to_bytes()) < 2 * len(plains[0].to_bytes()) + 2**20

    return Case(lambda: points(change), holds)


def spelled(ham, spam):
    def change(record, n, draw):
        spellings = spam if record["label"] == "spam" else ham
        return record | {"label": spellings[0] if n < 20 else draw.choice(spellings)}

    def holds(model):
        assert sorted(map(repr, model.classes)) == sorted(map(repr, (ham[0], spam[0])))
        assert error(model, points(change, seed=1)) < 0.1

    return Case(lambda: points(change), holds, tables=("frame", "csv"))


def with_gaps(record, n, draw, gaps=(None, math.nan, math.inf, -math.inf, "")):
    return record | {"y": draw.choice(gaps) if n % 5 == 0 else record["y"], "never": gaps[0]}


def without_gaps(record, n, draw):
    return {name: value for name, value in record.items() if name != "y" or n % 5}


def only(field):
    """The label can be told from `field(is_spam, n, draw)` and nothing else."""
    return lambda record, n, draw: {
        **field(record["label"] == "spam", n, draw),
        "noise": draw.random(),
        "label": record["label"],
    }


def late_class(record, n, draw):
    return record | {"label": "phish"} if n > ROWS / 2 and record["x"] < 0.3 else record


def word_counts(rows=100, seed=0):
    rng = np.random.default_rng(seed)
    names = [f"w{n}" for n in range(40_000)]
    for n in range(rows):
        counts = np.zeros(len(names), int)
        counts[rng.integers(len(names), size=50)] = 1
        counts[39_000 + 500 * (n % 2) + rng.integers(10, size=6)] = 2
        yield dict(zip(names, counts.tolist(), strict=True), label=("ham", "spam")[n % 2])


def wide_table_holds(model):
    assert error(model, list(word_counts(20, seed=1))) <= 0.1
    assert len(model.to_bytes()) < 100 * 40_000  # A quarter of the table as 32-bit numbers.


WORDS = {
    "ham": ["meeting", "agenda", "report", "lunch", "project", "minutes", "budget", "review"],
    "spam": ["prize", "casino", "cheap", "pills", "winner", "lottery", "offer", "jackpot"],
}
FILLER = [f"{a}{b}{c}" for a in "bdfgklmn" for b in ("ar", "en", "ix", "ou") for c in "pstvz"]


def mail(record, n, draw):
    words = draw.sample(WORDS[record["label"]], 4) + draw.sample(FILLER, 8)
    return {"text": " ".join(draw.sample(words, len(words))), "label": record["label"]}


def disguised(disguise):
    def holds(model):
        draw = random.Random(0)
        spam = [each for each in points(mail, rows=100, seed=1) if each["label"] == "spam"]
        hidden = [{"text": disguise(each["text"], draw)} for each in spam]
        assert answers(model, hidden) == answers(model, spam) == ["spam"] * len(spam)

    return Case(lambda: points(mail), holds)


def hide(text, draw=None):
    return "\u200b".join(text).translate(str.maketrans("aeop", "\u0430\u0435\u043e\u0440"))


def in_script(first_letter, space):
    letters = str.maketrans({chr(97 + n): chr(first_letter + n) for n in range(26)} | {" ": space})

    def change(record, n, draw):
        return mail(record, n, draw) | {"text": mail(record, n, draw)["text"].translate(letters)}

    return accurate(change, at_most=0.02)


MARKUP = {"ham": "<script>alert('x')</script>", "spam": '=1+"../../a"\n,;'}


def markup_holds(model):
    assert set(model.classes) == set(MARKUP.values())
    assert answers(model, [{"text": text} for text in MARKUP.values()]) == list(MARKUP.values())


CASES = {
    "missing": same_model(with_gaps, without_gaps, tables=("frame", "csv")),
    "missing in a typed column": same_model(
        lambda r, n, draw: with_gaps(r, n, draw, (None, math.nan, math.inf)), without_gaps
    ),
    "numbers as strings": same_model(
        lambda r, n, draw: r | {"x": str(r["x"]) if n % 2 else r["x"]}, tables=("frame", "csv")
    ),
    "key order": same_model(lambda r, n, draw: dict(draw.sample(list(r.items()), len(r)))),
    "a field comes and another goes": accurate(
        only(lambda spam, n, draw: {"old" if n < ROWS / 2 else "new": spam + draw.random() / 2})
    ),
    "nested objects": accurate(
        lambda r, n, draw: {"a": {"x": r["x"], "b": {"y": r["y"]}}, "label": r["label"]},
        tables=("frame", "parquet"),
    ),
    "lists of tags": accurate(
        only(lambda spam, n, draw: {"tags": draw.sample(FILLER, 2) + ["bulk"] * spam}),
        tables=("frame", "parquet"),
    ),
    "booleans": accurate(only(lambda spam, n, draw: {"listed": spam})),
    "unseen categories": as_good_without(lambda n, draw: {"city": f"city {n // 50}"}),
    "unique values": as_good_without(lambda n, draw: {"token": f"t{draw.getrandbits(64):x}"}),
    "timestamps": as_good_without(
        lambda n, draw: {"at": 1.7e9 + 60 * n, "on": f"2024-05-{1 + n // 99:02}T10:{n % 60:02}:00Z"}
    ),
    "labels 1, 1.0 and '1'": spelled([0, 0.0, "0"], [1, 1.0, "1"]),
    "labels true and 'true'": spelled([False, "false"], [True, "true"]),
    "labels 'Spam' and 'spam '": spelled(["Ham", "HAM"], ["Spam", "spam "]),
    "a late class": accurate(late_class, at_most=0.15),
    "chunks with one class": accurate(
        lambda r, n, draw: r | {"x": r["x"] / 9, "y": r["y"] / 9, "label": "ham"} if n < 250 else r
    ),
    "members with no errors": accurate(only(lambda spam, n, draw: {"x": 1 * spam}), at_most=0),
    "40,000 word counts": Case(lambda: list(word_counts()), wide_table_holds, routed=4),
    "Chinese": in_script(0x4E00, ""),
    "Russian": in_script(0x430, " "),
    "Thai": in_script(0xE01, ""),
    "learning disguised text": same_model(
        lambda r, n, draw: (m := mail(r, n, draw)) | {"text": hide(m["text"])}, mail
    ),
    "asked about disguised text": disguised(hide),
    "spam padded with random words": disguised(
        lambda text, draw: " ".join([text, *draw.choices(FILLER, k=200)])
    ),
    "markup, quotes and paths": Case(
        lambda: points(lambda r, n, draw: dict.fromkeys(("text", "label"), MARKUP[r["label"]])),
        markup_holds,
    ),
}
