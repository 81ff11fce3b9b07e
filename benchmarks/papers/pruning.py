"""The pruning paper's Table 1, and `prune_forest` on the same problems."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold
from sklearn.tree import DecisionTreeClassifier
from tqdm import tqdm

from benchmarks.papers.problems import boosted_votes, load
from benchmarks.papers.published import PRUNING_ERRORS, beside
from billhook import prune, prune_forest

TREES, KEPT = 100, 25


def boosted(folder: Path) -> Iterator[tuple]:
    results = [_cross_validate(*load(folder, name)) for name in tqdm(PRUNING_ERRORS, disable=None)]
    ours = np.array([errors for errors, _ in results])
    theirs = np.array(list(PRUNING_ERRORS.values()))
    gaps = 100 * np.array([gaps for _, gaps in results])
    rows = [
        [name, *beside(mine, [*other, None], 2), f"{np.median(gap):.2f}"]
        for name, mine, other, gap in zip(PRUNING_ERRORS, ours, theirs, gaps, strict=True)
    ]
    means = beside(ours.mean(axis=0), [*theirs.mean(axis=0), None], 2)
    rows.append(["**all**", *means, f"{np.median(gaps):.2f}"])
    records = [f"{_record(ours, j)} ({_record(theirs, j)})" for j in (1, 2, 3)]
    rows.append(["**SDP wins-losses-ties**", "", *records, _record(ours, 4), ""])
    header = ["Problem", "SDP", "Diversity", "Kappa", "No pruning", "First 25", "Median gap %"]
    yield "pruning", header, rows


def _cross_validate(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, list[float]]:
    """Error % of each method over five ten-fold cross-validations, and every SDP's gap."""
    mistakes, gaps = np.zeros(5), []
    folds = RepeatedStratifiedKFold(n_splits=10, n_repeats=5, random_state=0)
    for seed, (train, test) in enumerate(folds.split(X, y)):
        votes = boosted_votes(X, y, train, TREES, seed)
        wrong = votes != y[:, None]
        choices = [
            prune(wrong[train], KEPT, policy=policy, labels=y[train], votes=votes[train])
            for policy in ("sdp", "diversity", "kappa", "all")
        ]
        gaps.append(choices[0].gap)
        for j, members in enumerate([*(choice.members for choice in choices), np.arange(KEPT)]):
            # A tied vote is a coin toss.
            mistakes[j] += np.heaviside(wrong[test][:, members].mean(axis=1) - 0.5, 0.5).sum()
    return 100 * mistakes / (5 * len(y)), gaps


def _record(errors: np.ndarray, rival: int) -> str:
    lead = errors[:, rival] - errors[:, 0]
    return f"{(lead > 0).sum()}-{(lead < 0).sum()}-{(lead == 0).sum()}"


def forests(folder: Path) -> Iterator[tuple]:
    models = {
        "Random forest": RandomForestClassifier(TREES, random_state=0),
        "AdaBoost, stumps": AdaBoostClassifier(n_estimators=TREES, random_state=0),
        "AdaBoost, depth 3": AdaBoostClassifier(
            DecisionTreeClassifier(max_depth=3), n_estimators=TREES, random_state=0
        ),
    }
    rows = []
    for title, model in models.items():
        errors = [_forest_errors(model, *load(folder, name)) for name in PRUNING_ERRORS]
        rows.append([title, *(f"{error:.2f}" for error in np.mean(errors, axis=0))])
    yield (
        "forests",
        ["Model", "All 100", "Pruned, paper", "Pruned, residual", "Fitted with 25"],
        rows,
    )


def _forest_errors(model, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    mistakes = np.zeros(4)
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
        rows = X[train], y[train]
        whole = clone(model).fit(*rows)
        # AdaBoost stops early at a perfect tree.
        k = min(KEPT, len(whole.estimators_))
        pruned = [prune_forest(whole, *rows, k, objective=name) for name in ("paper", "residual")]
        small = clone(model).set_params(n_estimators=KEPT).fit(*rows)
        mistakes += [(each.predict(X[test]) != y[test]).sum() for each in (whole, *pruned, small)]
    return 100 * mistakes / len(y)
