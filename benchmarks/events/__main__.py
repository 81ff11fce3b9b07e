"""Measures event tables beside their peers, and rewrites docs/benchmarks/events.md."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

import pandas as pd

from benchmarks.accuracy.common import tables
from benchmarks.events import made
from benchmarks.events.peers import PEERS
from benchmarks.events.protocol import Ours, measure
from benchmarks.tables import write_table
from billhook.core.warmup import compile_kernels

DOC = Path(__file__).parents[2] / "docs" / "benchmarks" / "events.md"
TIMED_PEER = "LightGBM, 31 leaves"
HEADER = ["Table", "Rows", "Rare %", "Log loss", "Best peer", "Ratio", "AUC", "Best peer"]
HEADER += ["Ratio of 1 - AUC", "CPU ratio"]


def codes_of(name: str, table: pd.DataFrame) -> list[str]:
    """Return the numeric columns that the peers are told to take for categories."""
    if name in ("access", "clicks"):
        return list(table.columns)
    return (made.CODES | {"flights": ["flight"], "claims": ["RepNumber"]}).get(name, [])


def compared(named: dict[str, pd.DataFrame]) -> Iterator[list[str]]:
    ratios = []
    for name, table in named.items():
        ours = measure(Ours, table, [])
        peers = {title: measure(new, table, codes_of(name, table)) for title, new in PEERS.items()}
        by_loss = min(peers, key=lambda title: peers[title].log_loss)
        by_auc = max(peers, key=lambda title: peers[title].auc)
        loss, auc = peers[by_loss].log_loss, peers[by_auc].auc
        cost = ours.seconds / peers[TIMED_PEER].seconds
        ratios.append((ours.log_loss / loss, (1 - ours.auc) / (1 - auc), cost))
        yield [
            *(name, f"{len(table):,}", f"{100 * table['label'].mean():.1f}"),
            *(f"{ours.log_loss:.4f}", f"{loss:.4f} {by_loss}", f"{ratios[-1][0]:.2f}"),
            *(f"{ours.auc:.4f}", f"{auc:.4f} {by_auc}", f"{ratios[-1][1]:.2f}", f"{cost:.2f}"),
        ]
    loss, auc, cost = (f"**{geometric_mean(each):.2f}**" for each in zip(*ratios, strict=True))
    yield ["**geometric mean**", "", "", "", "", loss, "", "", auc, cost]


def main() -> None:
    groups = {
        "public": lambda: tables(arguments.data / "events"),
        "held-out": lambda: {name: make() for name, make in made.HELD_OUT.items()},
        "worked-on": lambda: {name: make() for name, make in made.WORKED_ON.items()},
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.events", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds events/*.csv.gz")
    parser.add_argument("--only", nargs="+", choices=groups, default=list(groups))
    arguments = parser.parse_args()
    compile_kernels()
    measure(Ours, made.cards(0, rows=2_000), [])  # It loads the kernels that read timestamps.
    for group in arguments.only:
        write_table(DOC, group, HEADER, compared(groups[group]()))


if __name__ == "__main__":
    main()
