"""An endless, seeded table of figures on a forum's posts, of which about 2% are spam."""

from collections.abc import Iterator
from itertools import count
from random import Random
from typing import Any

SPAM_SHARE = 0.02
SCHEME_RECORDS = 6_000
"""Posts after which the spammers move on to their next scheme."""
DISGUISED = 0.15
"""The share of spam that looks like any other post, so that no model can find it."""

_CLIENTS = {"android": 35, "iphone": 30, "desktop": 25, "tablet": 6, "api": 4}


def posts(seed: int = 0) -> Iterator[dict[str, Any]]:
    """
    >>> sorted(next(posts()))
    ['account_days', 'client', 'hour', 'label', 'links', 'new_device', 'typing_seconds']
    """
    rng = Random(f"posts {seed}")
    for number in count():
        post, is_spam = _ordinary(rng), rng.random() < SPAM_SHARE
        if is_spam and rng.random() > DISGUISED:
            post |= _SCHEMES[number // SCHEME_RECORDS % len(_SCHEMES)](rng)
        yield post | {"label": "spam" if is_spam else "ham"}


def _ordinary(rng: Random) -> dict[str, Any]:
    return {
        "typing_seconds": round(rng.lognormvariate(3.5, 0.9), 1),
        "client": rng.choices([*_CLIENTS], [*_CLIENTS.values()])[0],
        "hour": int(rng.gauss(14, 4)) % 24,
        "new_device": rng.random() < 0.08,
        "account_days": int(rng.expovariate(1 / 700)),
        "links": int(rng.expovariate(2.5)),
    }


def _new_accounts(rng: Random) -> dict[str, Any]:
    return {"account_days": int(rng.expovariate(1 / 25)), "links": rng.randint(1, 5)}


def _scripts(rng: Random) -> dict[str, Any]:
    return {"client": "api", "typing_seconds": round(rng.lognormvariate(1, 0.7), 1)}


def _stolen_accounts(rng: Random) -> dict[str, Any]:
    return {"hour": int(rng.gauss(3, 2)) % 24, "new_device": rng.random() < 0.9}


_SCHEMES = (_new_accounts, _scripts, _stolen_accounts)
