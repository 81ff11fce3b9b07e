"""Seeded messages with ids, and what the library makes of their late labels."""

import random

from billhook import Classifier
from billhook.core.data.chunk import Past
from tests.faults.oracle import SMALL_MODEL

WORDS = {"spam": "win cheap pills prize free offer", "ham": "lunch noon minutes agenda draft team"}
LIKELIEST = {"threshold": 0.5, "min_good_labels": 0}
"""Settings for a daemon that answers as the library does, however few labels it has."""


def messages(count, tenant="default", first=0):
    rng, made = random.Random(f"{tenant}/{first}"), []
    for number in range(first, first + count):
        label = rng.choice(["spam", "ham"])
        words = rng.choices(WORDS[label].split(), k=3) + rng.choices(
            " ".join(WORDS.values()).split(), k=5
        )
        text = " ".join([*words, f"marker{number}x"])
        made.append({"id": f"m{number}", "tenant": tenant, "text": text, "label": label})
    return made


def only(records, *names):
    return [{name: each[name] for name in names} for each in records]


def asked(records):
    return only(records, "id", "tenant", "text")


def labels(records):
    return only(records, "id", "tenant", "label")


def teach(model, records, answers=None, replaces=None):
    pasts = answers and [
        Past(e["label"], e["probabilities"], replaces, not replaces) for e in answers
    ]
    model.learn_records(only(records, "text"), [e["label"] for e in records], pasts=pasts)
    return model


def taught(records):
    return teach(Classifier(**SMALL_MODEL), records)


def outcome(model):
    return model.learned, model.digest()
