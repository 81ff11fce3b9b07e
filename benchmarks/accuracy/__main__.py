"""Measures the model's error, and rewrites the tables in docs/benchmarks/streams.md."""

import argparse
from pathlib import Path

from benchmarks.accuracy import ablations, against_peers, behaviours, sharing
from benchmarks.tables import write_table
from billhook.core.warmup import compile_kernels

DOC = Path(__file__).parents[2] / "docs" / "benchmarks" / "streams.md"
EXPERIMENTS = {
    experiment.__name__: experiment
    for experiment in (
        against_peers.streams,
        against_peers.text,
        against_peers.probabilities,
        against_peers.others,
        behaviours.returning,
        behaviours.rare,
        behaviours.mixed,
        sharing.sharing,
        ablations.policies,
        ablations.departures,
        ablations.specialists,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds streams/, text/ and peers.tsv")
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    arguments = parser.parse_args()
    compile_kernels()
    for experiment in arguments.only:
        for name, header, rows in EXPERIMENTS[experiment](arguments.data):
            write_table(DOC, name, header, rows)


if __name__ == "__main__":
    main()
