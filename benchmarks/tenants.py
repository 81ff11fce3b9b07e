"""The daemon's memory under a burst of new text tenants.

python -m benchmarks.tenants DATA [--tenants 1000]
"""

import argparse
import gzip
import random
import tempfile
import time
from pathlib import Path

import orjson

from benchmarks.tables import write_table
from tests.faults.harness import Fleet, post_until_accepted
from tests.faults.oracle import until

DOC = Path(__file__).parents[1] / "docs" / "operations.md"
MESSAGES = 200


def peak_mib(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) // 1024


def measure(mail, tenants, folder):
    with Fleet(folder, {}) as fleet:
        daemon, rng = fleet.one(max_backlog=20_000).start().ready(), random.Random(0)
        names, started = [f"user{number}" for number in range(tenants)], time.monotonic()
        for name in names:
            mine = [each | {"tenant": name} for each in rng.sample(mail, MESSAGES)]
            post_until_accepted([daemon], mine)
        until(lambda: daemon.metric("billhook_backlog_records") == 0, 3600, daemon.log)
        seconds = time.monotonic() - started
        assert daemon.learned() == tenants * MESSAGES
        for name in names:
            question = {"tenant": name, "text": "lunch at noon?"}
            assert daemon.http.post("/v1/predict", json=question).json()["label"]
        loaded, peak = int(daemon.metric("billhook_loaded_tenants")), peak_mib(daemon.pid)
        daemon.stop()
    disk = sum(each.stat().st_size for each in (folder / "state").iterdir()) // 2**20
    return [f"{figure:,}" for figure in (tenants, loaded, peak, disk, round(seconds))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder that holds text/enron2.jsonl.gz")
    parser.add_argument("--tenants", type=int, default=1_000)
    options = parser.parse_args()
    with gzip.open(options.data / "text" / "enron2.jsonl.gz") as lines:
        mail = [orjson.loads(line) for line in lines]
    with tempfile.TemporaryDirectory() as folder:
        row = measure(mail, options.tenants, Path(folder))
    header = [
        "Tenants",
        "In memory at the end",
        "Peak memory, MiB",
        "Disk, MiB",
        "Seconds to learn",
    ]
    write_table(DOC, "tenants", header, [row])


if __name__ == "__main__":
    main()
