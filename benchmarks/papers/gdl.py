"""The GDL paper's Tables 1 and 2."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import RepeatedKFold
from tqdm import tqdm

from benchmarks.papers.published import GDL_ERRORS, GDL_SYSTEMS, beside
from billhook import Specialists
from billhook.policies import gdl, routers

FILES = ("balance-scale", "tic-tac-toe", "car", "kr-vs-kp", "nursery")
PARTITIONS = {"initial": {"budget": 0}, "mixture": {"moves": "random"}, "GDL": {}}
TABLE_1 = ["vote", "neighbour", "neighbour 50", "neighbour 25", "neighbour 10"]
TABLE_2 = ["neighbour", "tree", "bayes", "traffic", "rounds"]


def tables(folder: Path, repeats: int = 3) -> Iterator[tuple]:
    runs = pd.DataFrame(
        run for file in tqdm(FILES, disable=None) for run in _runs(folder, file, repeats)
    )
    means = runs.groupby(["source", "k", "partition"]).mean()
    rows = [[*key, *beside(means.loc[key, TABLE_1], theirs)] for key, theirs in GDL_ERRORS.items()]
    header = ["Sources", "k", "Partition", "Vote", "Routed, 100%", "50%", "25%", "10%"]
    yield "gdl-partitions", header, rows
    rows = []
    for key, theirs in GDL_SYSTEMS.items():
        ours = [means.loc[(*key, "mixture"), "vote"], *means.loc[(*key, "GDL"), TABLE_2]]
        rows.append([*key, *beside(ours, theirs)])
    header = ["Sources", "k", "Mixture, vote", "Neighbour", "Tree", "Bayes", "Traffic %", "Rounds"]
    yield "gdl-routers", header, rows
    single = means.loc[("same", 1, "initial"), "vote"]
    yield "gdl-pooled", ["Model", "Error %"], [["One tree on all rows", f"{single:.1f}"]]


def _runs(folder: Path, file: str, repeats: int) -> Iterator[dict]:
    X = pd.read_csv(folder / f"{file}.csv.gz")
    y = X.pop("label").to_numpy()
    folds = RepeatedKFold(n_splits=5, n_repeats=repeats, random_state=0)
    for seed, (train, test) in enumerate(folds.split(X)):
        for source, k, partition in [*GDL_ERRORS, ("same", 1, "initial")]:
            groups = np.random.default_rng(seed).permutation(len(train)) % k
            system = Specialists(specialists=k, seed=seed, **PARTITIONS[partition])
            system.fit(X.iloc[train], y[train], groups if source == "same" else None)
            run = {"source": source, "k": k, "partition": partition}
            run |= {"traffic": 100 * system.traffic_, "rounds": system.n_iter_}
            for name, router in list(_routers(system, X.iloc[train], partition == "GDL")):
                system.router_ = router
                run[name] = 100 * (1 - system.score(X.iloc[test], y[test]))
            yield run


def _routers(system: Specialists, X: pd.DataFrame, every_kind: bool) -> Iterator[tuple]:
    """Routers for the same fitted specialists, which saves fitting them again for each."""
    yield "neighbour", system.router_
    yield "vote", None
    table, colours = system.columns_.spread(system.columns_.codes(X)), system.colours_
    for percent in (50, 25, 10):
        rows = gdl.meta_sample(colours, percent / 100, np.random.default_rng(system.seed))
        yield (
            f"neighbour {percent}",
            routers.fit("neighbour", table[rows], colours[rows], 0, system.specialists),
        )
    for name in ("tree", "bayes") if every_kind else ():
        yield name, routers.fit(name, table, colours, 0, system.specialists)
