"""Repeats the papers' experiments, and rewrites the tables in docs/benchmarks/papers.md."""

import argparse
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.papers import gdl, pruning, timing
from benchmarks.tables import write_table

DOC = Path(__file__).parents[2] / "docs" / "benchmarks" / "papers.md"
EXPERIMENTS = {
    "pruning": pruning.boosted,
    "forests": pruning.forests,
    "solvers": timing.solvers,
    "sizes": timing.sizes,
    "gdl": gdl.tables,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.papers", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds uci/*.csv.gz")
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    arguments = parser.parse_args()
    if not (arguments.data / "uci").is_dir():
        parser.error(f"{arguments.data} has no folder named uci")
    with threadpool_limits(1):
        for experiment in arguments.only:
            for name, header, rows in EXPERIMENTS[experiment](arguments.data / "uci"):
                write_table(DOC, name, header, rows)


if __name__ == "__main__":
    main()
