"""The data folder, and runs of the protocol that `billhook evaluate` uses."""

from functools import cache
from pathlib import Path
from statistics import geometric_mean

import pandas as pd

from billhook.core.settings import ModelSettings
from billhook.evaluation.blocks import Block
from billhook.evaluation.model import MeasuredModel
from billhook.evaluation.protocol import Run, measure


@cache
def tables(folder: Path) -> dict[str, pd.DataFrame]:
    found = {
        path.name.split(".")[0]: pd.read_csv(path)
        if ".csv" in path.suffixes
        else pd.read_json(path, lines=True, dtype=False)
        for path in sorted(folder.glob("*.gz"))
    }
    if not found:
        raise SystemExit(f"{folder} holds no .gz files")
    return found


def as_block(table: pd.DataFrame) -> Block:
    x, labels = table.drop(columns="label"), table["label"].tolist()
    if all(dtype.kind in "biuf" for dtype in x.dtypes):
        return Block(x.astype(float), labels)
    return Block(x.to_dict("records"), labels)


def run(new_learner, table: pd.DataFrame, batch: int = 100, delay: int = 0) -> Run:
    return measure(new_learner, [as_block(table)], batch=batch, delay=delay)


def ours(**settings):
    return lambda: MeasuredModel(ModelSettings.of(**settings))


def error(new_learner, table: pd.DataFrame, batch: int = 100, delay: int = 0) -> float:
    """In per cent."""
    return 100 * run(new_learner, table, batch, delay).scores.error


def mean_error(new_learner, folder: Path) -> float:
    return geometric_mean(error(new_learner, table) for table in tables(folder).values())
