"""Times each interface beside its peer, and rewrites docs/benchmarks/speed.md and its charts."""

import argparse
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.speed import evaluate, growth, library, peers, start
from benchmarks.speed.session import Session
from billhook.core.warmup import compile_kernels

PARTS = {
    part.__name__: part
    for part in (
        library.numbers,
        library.text,
        evaluate.evaluate,
        start.start,
        growth.growth,
        peers.peers,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("data", type=Path, nargs="?", help="a folder that holds streams/, text/ and peers.tsv")
    add("--only", nargs="+", choices=PARTS, default=list(PARTS))
    add("--scale", type=float, default=1, help="share of each stream to use, for a quick look")
    arguments = parser.parse_args()
    session = Session(arguments.data, arguments.scale)
    if not session.data:
        print("No data folder was given, so every input is generated.")
    if not session.publishes:
        print("Only a full run on the public data rewrites the speed page; this one will not.\n")
    compile_kernels()
    # An idle BLAS thread spins for a while, and the next player would be charged for it.
    threadpool_limits(1)
    for name in arguments.only:
        print(f"## {name}\n", flush=True)
        started = time.monotonic()
        PARTS[name](session)
        print(f"{name} took {time.monotonic() - started:.0f} s\n")


if __name__ == "__main__":
    main()
