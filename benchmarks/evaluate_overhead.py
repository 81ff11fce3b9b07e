"""What `billhook evaluate` costs beyond the library, on numeric CSV files.

python -m benchmarks.evaluate_overhead DATA
"""

import argparse
import contextlib
import io
import json
import time
from pathlib import Path

import pandas as pd

from benchmarks.tables import write_table
from billhook import Classifier
from billhook.cli import main as billhook

STREAMS = ("sea", "elec2", "insects", "covertype")
DOC = Path(__file__).parents[1] / "docs" / "evaluate.md"


def by_library(x, y):
    """The frame is already in memory; only the model's calls are timed."""
    model, answers = Classifier(), []
    started = time.process_time()
    for start in range(0, len(x), 100):
        rows = x.iloc[start : start + 100]
        answers.append(model.predict_many(rows))
        model.learn_many(rows, y.iloc[start : start + 100])
    return time.process_time() - started, (pd.concat(answers) != y)[100:].mean()


def by_command(path):
    started = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()) as out:
        billhook(["evaluate", str(path), "--json"])
    return time.process_time() - started, json.loads(out.getvalue())["error"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder that holds streams/")
    parser.add_argument("--repeats", type=int, default=3)
    arguments, rows = parser.parse_args(), []
    by_command(arguments.data / "streams" / "weather.csv.gz")  # Imports and kernels.
    for name in STREAMS:
        path = arguments.data / "streams" / f"{name}.csv.gz"
        x = pd.read_csv(path)
        y = x.pop("label")
        runs = [(by_library(x, y), by_command(path)) for _ in range(arguments.repeats)]
        (library_s, error), (command_s, same_error) = map(min, zip(*runs, strict=True))
        assert error == same_error, f"{name}: the library errs {error}, evaluate {same_error}"
        times = (f"{value:.2f}" for value in (library_s, command_s, command_s / library_s))
        rows.append([name, x.shape[1], *times])
    write_table(DOC, "overhead", ["File", "Columns", "Library, s", "evaluate, s", "Ratio"], rows)


if __name__ == "__main__":
    main()
