"""The daemon's speed: from Kafka to a durable model, and predictions while it learns.

python -m benchmarks.speed.served [--quick] [--only kafka latency]
"""

import argparse
from pathlib import Path

from benchmarks.speed.served_kafka import kafka
from benchmarks.speed.served_latency import latency
from benchmarks.tables import write_table

DOC = Path(__file__).parents[2] / "docs" / "benchmarks" / "speed-daemon.md"


def _show(name, header, rows):
    for row in (header, *rows):
        print(*row, sep=" | ", flush=True)


def main():
    runs = {each.__name__: each for each in (kafka, latency)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="shorter runs, which change no page")
    parser.add_argument("--only", nargs="+", choices=runs, default=list(runs))
    options = parser.parse_args()
    for name in options.only:
        for table in runs[name](options):
            _show(*table) if options.quick else write_table(DOC, *table)


if __name__ == "__main__":
    main()
