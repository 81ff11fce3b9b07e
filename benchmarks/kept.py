"""Memory, disk and recovery with millions of kept records.

python -m benchmarks.kept DATA [--records 5000000]
"""

import argparse
import gzip
import random
import tempfile
import time
from pathlib import Path

import orjson

from benchmarks.tables import write_table
from benchmarks.tenants import peak_mib
from tests.broker import Broker
from tests.faults.harness import Fleet
from tests.faults.oracle import until

DOC = Path(__file__).parents[1] / "docs/benchmarks/kept-records.md"
RECORD_CHARS, BATCH, LABELS = 1_600, 1_000, 20_000


def name_of(number):
    return f"{number * 0x9E3779B97F4A7C15 % 2**64:016x}"


def fill(daemon, text, count):
    rng = random.Random(0)
    for first in range(0, count, BATCH):
        starts = (rng.randrange(len(text) - RECORD_CHARS) for _ in range(BATCH))
        records = [
            {"id": name_of(number), "text": text[at : at + RECORD_CHARS]}
            for number, at in enumerate(starts, first)
        ]
        body = orjson.dumps(records)
        until(lambda body=body: daemon.http.post("/v1/predict", content=body).is_success, 600)
    until(lambda: daemon.metric("billhook_backlog_records") == 0, 600, daemon.log)


def label(daemon, count):
    numbers = random.Random(1).sample(range(count), LABELS)
    for first in range(0, LABELS, BATCH):
        labels = [{"id": name_of(n), "label": n % 2} for n in numbers[first : first + BATCH]]
        daemon.http.post("/v1/label", json=labels).raise_for_status()
    until(lambda: daemon.learned() == LABELS, 600, daemon.log)


def timed(work):
    started = time.monotonic()
    work()
    return time.monotonic() - started


def measure(daemon, text, count):
    fill_s = timed(lambda: fill(daemon.start().ready(), text, count))
    peak, counts = peak_mib(daemon.pid), daemon.get("/v1/feedback")
    assert counts["late"]["kept"] == count
    daemon.kill()
    answer_s = timed(
        lambda: daemon.start().ready().http.post("/v1/predict", json={"id": 0, "x": 1})
    )
    join_s = timed(lambda: until(lambda: daemon.metric("billhook_backlog_records") == 0, 3_600))
    label_s = timed(lambda: label(daemon, count))
    figures = count / fill_s, max(peak, peak_mib(daemon.pid)), counts["kept_bytes"] / 2**20
    seconds = f"{answer_s:.1f}", f"{answer_s + join_s:.0f}"
    return [*(f"{each:,.0f}" for each in figures), *seconds, f"{LABELS / label_s:,.0f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder that holds text/enron2.jsonl.gz")
    parser.add_argument("--records", type=int, default=5_000_000)
    options = parser.parse_args()
    with gzip.open(options.data / "text" / "enron2.jsonl.gz") as lines:
        text = " ".join(orjson.loads(line)["text"] for line in lines)
    rows = []
    for state in ("folder", "kafka"):
        with (
            tempfile.TemporaryDirectory() as folder,
            Fleet(Path(folder), {}) as fleet,
            Broker(Path(folder, "broker")) as broker,
        ):
            daemon = fleet.one() if state == "folder" else fleet.group(1, broker)[0]
            rows.append([state, f"{options.records:,}", *measure(daemon, text, options.records)])
    header = ["State", "Records", "Kept a second", "Peak memory, MiB", "Disk, MiB"]
    header += ["Answers again, s", "Learns again, s", "Labels a second"]
    write_table(DOC, "kept", header, rows)


if __name__ == "__main__":
    main()
