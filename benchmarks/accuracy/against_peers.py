"""Our error beside other learners'."""

from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd

from benchmarks.accuracy import made
from benchmarks.accuracy.common import error, ours, run, tables
from billhook.evaluation.peers import river_forest
from billhook.evaluation.protocol import WARM_UP, Answers

PROTOCOLS = {"100/0": (100, 0), "1/0": (1, 0), "100/1000": (100, 1_000)}


def _best_peers(data: Path) -> pd.DataFrame:
    recorded = pd.read_csv(data / "peers.tsv", sep="\t").sort_values("error")
    return recorded.drop_duplicates(["set", "protocol"]).set_index(["set", "protocol"])


def _over_best(data: Path, folder: str, protocols: list[str]):
    best, rows, ratios = _best_peers(data), [], []
    for name, table in tables(data / folder).items():
        row = [name]
        for protocol in protocols:
            mine, peer = error(ours(), table, *PROTOCOLS[protocol]), best.loc[name, protocol]
            ratios.append(mine / peer.error)
            row += [f"{mine:.2f}", f"{peer.error:.2f} {peer.peer}", f"{ratios[-1]:.2f}"]
        rows.append(row)
    by_protocol = np.reshape(ratios, (-1, len(protocols))).T
    for title, summarise in (("geometric mean", geometric_mean), ("worst", max)):
        rows.append(
            [f"**{title}**", *(c for r in by_protocol for c in ("", "", f"**{summarise(r):.2f}**"))]
        )
    header = [
        "Data",
        *(c for protocol in protocols for c in (f"{protocol} %", "Best peer %", "Ratio")),
    ]
    return folder, header, rows


def streams(data: Path):
    yield _over_best(data, "streams", list(PROTOCOLS))


def text(data: Path):
    yield _over_best(data, "text", ["100/0"])


class _Watched:
    """A learner that keeps, for each answer, its confidence and whether it was right."""

    def __init__(self, new_learner):
        self.learner, self.marks = new_learner(), []
        self.learn = self.learner.learn

    def predict(self, block):
        classes, p, _ = answers = self.learner.predict(block)
        said = [classes[best] for best in p.argmax(axis=1)] if classes else [None] * len(p)
        right = [answer == label for answer, label in zip(said, block.labels, strict=True)]
        self.marks += zip(p.max(axis=1, initial=0), right, strict=True)
        return answers

    def calibration_error(self, bins: int = 15) -> float:
        sure, right = np.array(self.marks[WARM_UP:]).T
        gaps = np.bincount(np.minimum(sure * bins, bins - 1).astype(int), sure - right)
        return np.abs(gaps).sum() / len(sure)


def probabilities(data: Path):
    rows = []
    for name, table in tables(data / "streams").items():
        mine, peer = run(partial(_Watched, ours()), table), run(partial(river_forest, 100), table)
        (watched,) = mine.learners.values()
        losses = (f"{each.scores.log_loss:.4f}" for each in (mine, peer))
        rows.append([name, f"{watched.calibration_error():.3f}", *losses])
    yield "probabilities", ["Stream", "Calibration error", "Log loss", "River's 100 trees"], rows


class Boosted:
    """LightGBM, fitted on the last 5,000 labels after the first 100 and then every 500."""

    def __init__(self):
        self.cells, self.labels, self.model = [], [], None

    def predict(self, block):
        if self.model is None:
            return Answers(tuple(self.labels[-1:]), np.ones((len(block), len(self.labels[-1:]))))
        return Answers(
            tuple(self.model.classes_.tolist()), self.model.predict_proba(block.features.values)
        )

    def learn(self, block):
        from lightgbm import LGBMClassifier

        self.cells += list(block.features.values)
        self.labels += block.labels
        n, recent = len(self.labels), self.labels[-5_000:]
        if (n == 100 or n % 500 == 0) and len(set(recent)) > 1:
            model = LGBMClassifier(n_jobs=1, verbose=-1, min_child_weight=0.1)
            self.model = model.fit(np.array(self.cells[-5_000:]), recent)


def others(data: Path):
    """Our own test streams, each peer in the same run."""
    peers, rows = {"River, 30 trees": partial(river_forest, 30), "LightGBM": Boosted}, []
    for title, streams in (("worked on", made.WORKED_ON), ("held out", made.HELD_OUT)):
        ratios = []
        for name, make in streams.items():
            table = make()
            mine, *theirs = (error(learner, table) for learner in (ours(), *peers.values()))
            ratios.append(mine / min(theirs))
            rows.append(
                [name, f"{len(table):,}", *(f"{e:.2f}" for e in (mine, *theirs, ratios[-1]))]
            )
        rows.append(
            [f"**{title}: geometric mean**", "", "", "", "", f"**{geometric_mean(ratios):.2f}**"]
        )
    yield (
        "others",
        ["Stream", "Rows", "Ours %", *(f"{peer} %" for peer in peers), "Over the better"],
        rows,
    )
