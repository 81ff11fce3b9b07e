"""How long the command keeps its user waiting, by the clock."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.scenarios import campaigns, with_side_facts
from benchmarks.speed.session import Session


def start(session: Session) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "mail.csv")
        with_side_facts(campaigns(104, 1_000, 300), 1, 0).to_csv(path, index=False)
        evaluate, cache = ["evaluate", str(path), "--json"], Path(folder, "cache")
        help_s = median(_wait(["--help"], cache)[0] for _ in range(5))
        (cold_s, said_s), (warm_s, said_again) = _wait(evaluate, cache), _wait(evaluate, cache)
    assert said_s is not None, "the first run did not say that it was compiling"
    assert said_again is None, "the second run said that it was compiling"
    rows = [
        ["`billhook --help`", f"{help_s:.2f}"],
        ["a first `evaluate` says that it is compiling", f"{said_s:.1f}"],
        ["and ends", f"{cold_s:.1f}"],
        ["a second `evaluate` ends", f"{warm_s:.1f}"],
    ]
    session.table("start", ["Until", "Seconds"], rows)


def _wait(words: list[str], cache: Path) -> tuple[float, float | None]:
    """Return the seconds until the command ends, and until it says that it is compiling."""
    started, said_s, lines = time.monotonic(), None, []
    with subprocess.Popen(
        [sys.executable, "-m", "billhook", *words],
        env=os.environ | {"NUMBA_CACHE_DIR": str(cache)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        for line in process.stderr:
            lines.append(line)
            if "Compiling" in line:
                said_s = time.monotonic() - started
    assert process.returncode == 0, "".join(lines)
    return time.monotonic() - started, said_s
