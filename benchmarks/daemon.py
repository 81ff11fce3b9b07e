"""The daemon against a real broker: exactly once, a long run and recovery.

python -m benchmarks.daemon DATA [--only enron soak recovery]
"""

import argparse
import gzip
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import orjson
import psutil

from benchmarks.daemon_load import (
    PARTITIONS,
    daemons_for,
    fill,
    messages,
    own_broker,
    producer_for,
    steady_traffic,
)
from benchmarks.tables import write_table
from tests.faults.harness import as_flags, balanced, settle
from tests.faults.oracle import SMALL_MODEL, undisturbed, until

DOC = Path(__file__).parents[1] / "docs" / "benchmarks" / "recovery.md"
TENANTS = 32
BILLHOOK = [sys.executable, "-m", "billhook"]


def learned_by(daemons):
    return int(sum(each.metric("billhook_records_total", outcome="learned") for each in daemons))


def enron(broker, options):
    path, topic = options.data / "text" / "enron2.jsonl.gz", broker.create_topic("enron2", 3)
    records = [orjson.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    subprocess.run(
        [*BILLHOOK, "send", path, "--kafka", broker.address, "--topic", topic], check=True
    )
    expected, rows = undisturbed(records, {}), []
    for state in ("folder", "kafka"):
        with daemons_for(broker, topic, state) as [daemon]:
            daemon.start(("signal_at", "daemon.tenants.tenant:Tenant.learn", "after", 2)).wait()
            outcome = settle([daemon.start()], len(records))
            report = daemon.get("/v1/models/default")
        same = "yes" if outcome == expected else "NO"
        error = f"{report['wrong'] / report['scored']:.2%}"
        rows.append([state, f"{len(records):,}", f"{report['learned']:,}", same, error])
    header = ["State", "Sent", "Learned", "Digest equals the library's", "Test-then-train error"]
    write_table(DOC, "enron", header, rows)


def soak(broker, options):
    topic, total = broker.create_topic("soak", PARTITIONS), options.soak_records
    with producer_for(broker) as producer:
        fill(producer, topic, messages(total, 4, 500), PARTITIONS)
    columns = [_peaks(broker, topic, state, total) for state in ("folder", "kafka")]
    rows = [
        [f"{total * (fifth + 1) // 5:,}", *(f"{size / 2**20:.0f}" for size in (*local, *shared))]
        for fifth, (local, shared) in enumerate(zip(*columns, strict=True))
    ]
    header = ["Records", "Folder: memory", "Folder: disk", "Kafka: memory", "Kafka: broker's disk"]
    write_table(DOC, "soak", header, rows)


def _peaks(broker, topic, state, total):
    """The highest memory and disk in each fifth of the run."""
    peaks = [(0, 0)] * 5
    with daemons_for(broker, topic, state, **SMALL_MODEL | {"chunk_size": 500}) as [daemon]:
        daemon.start().ready()
        group, process = daemon.settings["group"], psutil.Process(daemon.pid)
        on_broker = broker.folder / "data", f"{group}-*/*.log"
        folder, pattern = on_broker if state == "kafka" else (daemon.settings["state"], "*")
        while (learned := learned_by([daemon])) < total:
            with suppress(FileNotFoundError):
                now = process.memory_info().rss, sum(f.stat().st_size for f in folder.glob(pattern))
                fifth = 5 * learned // total
                peaks[fifth] = tuple(map(max, peaks[fifth], now, strict=True))
            time.sleep(0.5)
        assert daemon.learned() == total
    return peaks


def recovery(broker, options):
    topic = broker.create_topic("recovery", PARTITIONS)
    with steady_traffic(broker, topic, TENANTS, per_second=5_000):
        answers_s, ready_s = zip(*_restarts(broker, topic, options.kills), strict=True)
    topic = broker.create_topic("takeover", PARTITIONS)
    with steady_traffic(broker, topic, TENANTS, per_second=5_000):
        takeovers_s = list(_takeovers(broker, topic, options.kills))
    timings = {
        "Folder: from starting the command to a prediction": answers_s,
        "Folder: from starting the command to `/readyz`": ready_s,
        "Kafka: from the kill until every one of its tenants has learned more": takeovers_s,
    }
    rows = [[name, len(s), f"{min(s):.1f}", f"{max(s):.1f}"] for name, s in timings.items()]
    write_table(DOC, "recovery", ["After `kill -9`", "Kills", "Least s", "Most s"], rows)


def _restarts(broker, topic, kills):
    def predicts():
        with suppress(httpx.TransportError):
            return daemon.http.post("/v1/predict", json={"tenant": "t0"}).json().get("version")

    with daemons_for(broker, topic, "folder") as [daemon]:
        for run in range(kills + 1):
            started = time.monotonic()
            # A new interpreter, since imports are most of a restart.
            with subprocess.Popen([*BILLHOOK, "run", *as_flags(daemon.settings)]) as process:
                try:
                    until(predicts)
                    answered = time.monotonic()
                    daemon.ready()
                    if run:
                        yield answered - started, time.monotonic() - started
                    time.sleep(8)
                finally:
                    process.kill()


def _takeovers(broker, topic, kills):
    def owned(daemon):
        return {each["tenant"]: each["learned"] for each in daemon.models() if each["owned"]}

    def moved_on():
        time.sleep(0.2)
        now = owned(survivor)
        return all(now.get(tenant, 0) > learned for tenant, learned in before.items())

    with daemons_for(broker, topic, "kafka", 2) as [survivor, victim]:
        survivor.start()
        for _ in range(kills):
            balanced([survivor, victim.start()])
            time.sleep(8)
            before = until(lambda: owned(victim))
            victim.kill()
            killed = time.monotonic()
            until(moved_on, explain=survivor.log)
            yield time.monotonic() - killed


def main():
    runs = {each.__name__: each for each in (enron, soak, recovery)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder that holds text/enron2.jsonl.gz")
    parser.add_argument("--only", nargs="+", choices=runs, default=list(runs))
    parser.add_argument("--soak-records", type=int, default=10_000_000)
    parser.add_argument("--kills", type=int, default=3, help="in each recovery run")
    options = parser.parse_args()
    # By default a broker frees space only every five minutes, which a short run would never see.
    prompt = {
        "log.retention.check.interval.ms": 5_000,
        "log.initial.task.delay.ms": 0,
        "log.cleaner.backoff.ms": 5_000,
    }
    with own_broker(prompt) as broker:
        for name in options.only:
            runs[name](broker, options)


if __name__ == "__main__":
    main()
