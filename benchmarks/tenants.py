"""What it costs the daemon when many tenants' records interleave, and the memory that it takes.

python -m benchmarks.tenants DATA [--tenants 1000] [--only table text]
"""

import argparse
import gzip
import random
import tempfile
from itertools import batched
from operator import itemgetter
from pathlib import Path

import orjson
import psutil

from benchmarks.daemon_load import messages
from benchmarks.tables import print_table, write_table
from billhook.daemon.settings import Settings
from tests.faults.harness import Fleet, owned_outcome, post_until_accepted

DOC = Path(__file__).parents[1] / "docs" / "benchmarks" / "tenants.md"
RECORDS_EACH, BATCH = 200, 500
HEADER = [
    "Records",
    "Tenants",
    "CPU time, interleaved over sorted",
    "In memory at the end",
    "Peak memory above idle, MiB",
]


def table(data, tenants):
    made = messages(tenants * RECORDS_EACH, tenants, BATCH)
    return [record for message in made for record in orjson.loads(message)]


def text(data, tenants):
    with gzip.open(data / "text" / "enron2.jsonl.gz") as lines:
        mail, rng = [orjson.loads(line) for line in lines], random.Random(0)
    samples = ((f"t{number}", rng.sample(mail, RECORDS_EACH)) for number in range(tenants))
    records = [each | {"tenant": name} for name, mine in samples for each in mine]
    rng.shuffle(records)
    return records


def peak_mib(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) // 1024


def measure(records, room_mb):
    """Return the daemon's CPU time up to a checkpoint of all the records, its models, how many of
    them are in memory, and its peak memory."""
    with tempfile.TemporaryDirectory() as folder, Fleet(Path(folder), {}) as fleet:
        daemon = fleet.one(max_loaded_mb=room_mb).start().ready()
        process, idle_mib = psutil.Process(daemon.pid), peak_mib(daemon.pid)
        began_s = sum(process.cpu_times()[:2])
        for batch in batched(records, BATCH, strict=False):
            post_until_accepted([daemon], batch)
        order = {"tenant": records[0]["tenant"]}  # A checkpoint follows any order.
        while not daemon.http.post("/v1/resume", params=order).json().get("applied"):
            pass
        cpu_s, outcome = sum(process.cpu_times()[:2]) - began_s, owned_outcome([daemon])
        assert sum(learned for learned, _ in outcome.values()) == len(records)
        loaded = int(daemon.metric("billhook_loaded_tenants"))
        return cpu_s, outcome, loaded, peak_mib(daemon.pid) - idle_mib


def compare(records, tenants):
    room_mb = Settings.max_loaded_mb * tenants // 1_000  # A smaller run is as short of room.
    sorted_s, expected, *_ = measure(sorted(records, key=itemgetter("tenant")), room_mb)
    mixed_s, outcome, loaded, peak = measure(records, room_mb)
    assert outcome == expected, "the order of the tenants has changed a model"
    print(f"{sorted_s:.1f} s sorted, {mixed_s:.1f} s interleaved", flush=True)
    return [f"{len(outcome):,}", f"{mixed_s / sorted_s:.1f}", f"{loaded:,}", f"{peak:,}"]


def main():
    kinds = {"table": table, "text": text}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder that holds text/enron2.jsonl.gz")
    parser.add_argument("--tenants", type=int, default=1_000)
    parser.add_argument("--only", nargs="+", choices=kinds)
    options = parser.parse_args()
    names, tenants = options.only or kinds, options.tenants
    rows = [[name, *compare(kinds[name](options.data, tenants), tenants)] for name in names]
    if options.only:
        print_table(HEADER, rows)
    else:
        write_table(DOC, "tenants", HEADER, rows)


if __name__ == "__main__":
    main()
