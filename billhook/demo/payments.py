"""An endless, seeded table of generated card payments, of which about 2% are fraud."""

from collections.abc import Iterator
from itertools import count
from random import Random
from typing import Any

FRAUD_SHARE = 0.02
SCHEME_RECORDS = 6_000
"""Payments after which the fraudsters move on to their next scheme."""
DISGUISED = 0.15
"""The share of fraud that looks like any other payment, so that no model can find it."""

_SHOPS = ("groceries", "fuel", "clothes", "travel", "games", "electronics", "gift cards")
_SHOP_SHARES = (30, 20, 18, 10, 10, 8, 4)


def payments(seed: int = 0) -> Iterator[dict[str, Any]]:
    """
    >>> sorted(next(payments()))
    ['abroad', 'account_days', 'amount', 'attempts', 'hour', 'label', 'shop']
    """
    rng = Random(f"payments {seed}")
    for number in count():
        payment, is_fraud = _ordinary(rng), rng.random() < FRAUD_SHARE
        if is_fraud and rng.random() > DISGUISED:
            payment |= _SCHEMES[number // SCHEME_RECORDS % len(_SCHEMES)](rng)
        yield payment | {"label": "fraud" if is_fraud else "good"}


def _ordinary(rng: Random) -> dict[str, Any]:
    return {
        "amount": round(rng.lognormvariate(3.5, 0.9), 2),
        "shop": rng.choices(_SHOPS, _SHOP_SHARES)[0],
        "hour": int(rng.gauss(14, 4)) % 24,
        "abroad": rng.random() < 0.08,
        "account_days": int(rng.expovariate(1 / 700)),
        "attempts": 1 + int(rng.expovariate(2.5)),
    }


def _new_accounts(rng: Random) -> dict[str, Any]:
    return {
        "amount": round(rng.lognormvariate(5.3, 0.5), 2),
        "shop": rng.choice(("electronics", "gift cards")),
        "account_days": int(rng.expovariate(1 / 25)),
    }


def _card_testing(rng: Random) -> dict[str, Any]:
    return {
        "amount": round(rng.lognormvariate(1.2, 0.7), 2),
        "shop": "games",
        "attempts": rng.randint(2, 7),
    }


def _stolen_cards(rng: Random) -> dict[str, Any]:
    return {"shop": "travel", "hour": int(rng.gauss(3, 2)) % 24, "abroad": rng.random() < 0.9}


_SCHEMES = (_new_accounts, _card_testing, _stolen_cards)
