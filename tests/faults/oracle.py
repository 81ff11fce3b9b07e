"""Seeded records, and what an undisturbed learner makes of them."""

import random
import time
from collections import defaultdict

from billhook import Classifier

SMALL_MODEL = {"chunk_size": 50, "window_rows": 1000, "pool_size": 8, "k": 3, "prune_interval": 2}
"""Cheap, yet it grows, retires and prunes within a few hundred records."""


def make_records(count, tenants=1, seed=0, first=0):
    rng = random.Random(f"{seed}/{first}")
    records = []
    for number in range(first, first + count):
        x, y = round(rng.random(), 4), round(rng.random(), 4)
        spam = (x + y > 1) ^ (number // 3000 % 2) ^ (rng.random() < 0.05)
        tenant = f"t{rng.randrange(tenants)}" if tenants > 1 else "default"
        label = "spam" if spam else "ham"
        # A record with an id counts once however often it comes, which would hide a doubled one.
        name = None if number % 2 else number
        records.append({"id": name, "tenant": tenant, "x": x, "y": y, "label": label})
    return records


def features_of(record):
    return {key: value for key, value in record.items() if key not in ("id", "tenant", "label")}


def undisturbed(records, settings=SMALL_MODEL):
    """Return each tenant's (learned, digest) from the library, with no daemon involved."""
    by_tenant = defaultdict(list)
    for record in records:
        by_tenant[record.get("tenant", "default")].append(record)
    outcome = {}
    for tenant, mine in by_tenant.items():
        model = Classifier(**settings)
        model.learn_records([features_of(each) for each in mine], [each["label"] for each in mine])
        outcome[tenant] = (model.learned, model.digest())
    return outcome


def outcome_of(models):
    return {each["tenant"]: (each["learned"], each["digest"]) for each in models}


def until(check, timeout_s=60, explain=str):
    """Return the first true value of `check()`."""
    deadline = time.monotonic() + timeout_s
    while not (value := check()):
        assert time.monotonic() < deadline, f"still waiting after {timeout_s} s\n{explain()}"
        time.sleep(0.02)
    return value
