"""Event tables that are generated, or bundled with a dependency.

The defaults were chosen while looking at `WORKED_ON`. `HELD_OUT` was kept aside until the boosters'
rate and ridge were set.
"""

import numpy as np
import pandas as pd
from river import datasets
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.datasets import make_classification


def _labels(rng, log_odds, share: float):
    shift = brentq(lambda shift: expit(log_odds + shift).mean() - share, -40, 40)
    return (rng.random(len(log_odds)) < expit(log_odds + shift)).astype(int)


def _zipf(rng, n_values: int, n_rows: int):
    odds = 1 / np.arange(5, n_values + 5)
    return rng.choice(n_values, n_rows, p=odds / odds.sum())


def _moments(seconds):
    return (pd.Timestamp("2025-03-01") + pd.to_timedelta(seconds, "s")).strftime("%Y-%m-%dT%X")


def cards(seed: int, rows: int = 40_000) -> pd.DataFrame:
    """Payments. Fraud likes large sums at night, some merchants, and terminals for a while."""
    rng = np.random.default_rng(seed)
    seconds, amount = np.sort(rng.integers(30 * 86_400, size=rows)), rng.lognormal(3.5, 1.1, rows)
    merchant, terminal = _zipf(rng, 300, rows), rng.integers(400, size=rows)
    channel = rng.choice(["shop", "web", "phone"], rows, p=[0.6, 0.3, 0.1])
    since = np.arange(rows) - rng.integers(-rows, 6 * rows, 400)[terminal]
    log_odds = rng.normal(size=300)[merchant] + 3 * ((since > 0) & (since < 10_000))
    log_odds += 2 * (amount > 120) * (channel != "shop") + 1.2 * (seconds % 86_400 < 5 * 3_600)
    columns = {"at": _moments(seconds), "amount": amount.round(2), "channel": channel}
    columns |= {"merchant": [f"m{n}" for n in merchant], "terminal": 7_000 + terminal}
    columns |= {"card": [f"c{n}" for n in _zipf(rng, 8_000, rows)]}
    return pd.DataFrame(columns).assign(label=_labels(rng, log_odds, 0.015))


def clouds(seed: int, rows: int = 25_000) -> pd.DataFrame:
    """Twenty measurements and no ids, with the rare class in a few slanted clouds."""
    x, y = make_classification(
        rows, n_informative=8, n_clusters_per_class=3, weights=[0.97], random_state=seed
    )
    return pd.DataFrame(x).add_prefix("x").assign(label=y)


def loans(seed: int, rows: int = 20_000) -> pd.DataFrame:
    """Defaults that go weakly and smoothly by many fields, some of them often missing."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 12)) + rng.normal(size=(rows, 1)) / 2
    grade, region = rng.integers(7, size=rows), _zipf(rng, 50, rows)
    log_odds = x[:, :8] @ rng.normal(size=8) / 4 + np.abs(x[:, 8]) / 2 + grade / 5
    log_odds += rng.normal(size=50)[region] / 4
    x[:, :3], x[:, 3:6] = np.exp(x[:, :3] + 8).round(), (3 * x[:, 3:6] + 12).round()
    x[:, 5:9][rng.random((rows, 4)) < 0.2] = np.nan
    table = pd.DataFrame(x).add_prefix("x").assign(grade=np.array([*"ABCDEFG"])[grade])
    return table.assign(region=[f"r{n}" for n in region], label=_labels(rng, log_odds, 0.12))


def sign_ups(seed: int, rows: int = 30_000) -> pd.DataFrame:
    """Abuse comes from rare domains and busy networks, and changes its habits half-way."""
    rng = np.random.default_rng(seed)
    domain, network = _zipf(rng, 6_000, rows), _zipf(rng, 1_500, rows)
    browser, typing = rng.integers(12, size=rows), rng.gamma(3, 4, rows)
    habit = np.where(np.arange(rows) < rows // 2, (browser < 2) & (typing < 9), browser == 7)
    log_odds = 1.5 * (domain > 1_500) + 2.5 * (rng.random(1_500) < 0.06)[network] + 2 * habit
    columns = {"domain": [f"d{n}.example" for n in domain], "typing": typing.round(1)}
    columns |= {"network": rng.permutation(60_000)[network], "browser": [f"b{n}" for n in browser]}
    return pd.DataFrame(columns).assign(label=_labels(rng, log_odds, 0.04))


def churn(seed: int, rows: int = 8_000) -> pd.DataFrame:
    """Few rows, and rules that each need two or three fields."""
    rng = np.random.default_rng(seed)
    calls, minutes = rng.poisson(1.6, rows), rng.normal(180, 55, rows)
    months, plan = rng.integers(1, 72, rows), rng.choice(["basic", "plus", "abroad"], rows)
    log_odds = 3 * (calls > 3) * (minutes < 170) + 2.5 * (minutes > 260) * (plan != "plus")
    log_odds += 1.5 * (plan == "abroad") * (months < 12) - months / 60
    table = pd.DataFrame(rng.normal(size=(rows, 8))).add_prefix("x")
    table = table.assign(calls=calls, minutes=minutes.round(1), months=months, plan=plan)
    return table.assign(label=_labels(rng, log_odds, 0.14))


def shuttle(rows: int = 25_000) -> pd.DataFrame:
    x, y = zip(*datasets.Shuttle().take(rows), strict=True)
    return pd.DataFrame(x).assign(label=y)


WORKED_ON = {"cards": lambda: cards(1), "clouds": lambda: clouds(1), "loans": lambda: loans(1)}
HELD_OUT = {"sign-ups": lambda: sign_ups(1), "churn": lambda: churn(1), "shuttle": shuttle}
CODES = {"cards": ["terminal"], "sign-ups": ["network"]}
