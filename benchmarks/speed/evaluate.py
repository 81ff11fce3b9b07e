"""What `billhook evaluate` costs beyond the library."""

import contextlib
import io
import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.scenarios import campaigns, prequential, wandering
from benchmarks.speed.session import GENERATED, Session
from billhook import Classifier
from billhook.cli import main as billhook
from billhook.evaluation.protocol import WARM_UP

REPEATS = 2


def evaluate(session: Session) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        _by_command(_save(wandering(200), Path(folder, "first.csv")))  # First calls load code.
        for name, suffix, table in _inputs(session):
            path = _save(table, Path(folder, f"input.{suffix}"))
            runs = [(_by_library(table), _by_command(path)) for _ in range(REPEATS)]
            (library_s, error), (command_s, same_error) = map(min, zip(*runs, strict=True))
            assert error == same_error, f"{name}: the library errs {error}, evaluate {same_error}"
            ratio, shape = command_s / library_s, f"{len(table):,} x {table.shape[1] - 1}"
            figures = (f"{value:.2f}" for value in (library_s, command_s, ratio))
            rows.append([name, suffix, shape, *figures])
    header = ["Input", "File", "Rows x columns", "Library, s", "evaluate, s", "Ratio"]
    session.table("evaluate", header, rows)


def _inputs(session: Session) -> Iterator[tuple[str, str, pd.DataFrame]]:
    large = wandering(session.size(200_000), columns=20, classes=4, seed=3)
    yield GENERATED, "csv", large
    for name, table in session.public("streams").items():
        if name in ("covertype", "elec2", "insects", "sea"):
            yield name, "csv.gz", table
    part = large[: session.size(30_000)]
    yield GENERATED, "jsonl", part
    yield (
        f"{GENERATED}, with a category",
        "csv",
        part.assign(x0=pd.qcut(part["x0"], 5, list("abcde")).astype(str)),
    )
    mail = campaigns(103, session.size(10_000), 1_000)
    for suffix in ("csv", "jsonl"):
        yield f"{GENERATED} mail", suffix, mail


def _save(table: pd.DataFrame, path: Path) -> Path:
    if path.suffix == ".jsonl":
        table.to_json(path, orient="records", lines=True)
    else:
        table.to_csv(path, index=False)
    return path


def _by_library(table: pd.DataFrame) -> tuple[float, float]:
    started = time.process_time()
    answers = prequential(Classifier(), table)
    return time.process_time() - started, (answers != table["label"].to_numpy())[WARM_UP:].mean()


def _by_command(path: Path) -> tuple[float, float]:
    started = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()) as out:
        billhook(["evaluate", str(path), "--json"])
    return time.process_time() - started, json.loads(out.getvalue())["error"]
