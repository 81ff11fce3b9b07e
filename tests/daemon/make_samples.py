"""Writes a small sample of each stored format, which later releases must still open.

    python -m tests.daemon.make_samples NAME

Run it with a new NAME whenever a format's version changes, and keep the older folders.
"""

import gzip
import json
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

from kafka import TopicPartition

from billhook.connectors.backup import back_up
from billhook.connectors.kafka_cluster import Cluster
from billhook.connectors.kafka_state import GroupSettings, KafkaState
from billhook.connectors.log import Entry
from billhook.connectors.records import Record
from billhook.connectors.state import Advance, Position
from billhook.daemon import control
from billhook.daemon.entries import SWEEP, control_entry
from billhook.daemon.learner import Learner
from billhook.daemon.settings import load_settings
from tests.broker import Broker
from tests.daemon.embedded import running
from tests.faults.harness import read_topic
from tests.faults.oracle import make_records, until

SAMPLES = Path(__file__).with_name("samples")
ASKED = [{"x": 0.9, "y": 0.7, "text": "cheap pills for you"}, {"x": 0.1, "text": "lunch at noon"}]
KEPT = {"id": "kept", **ASKED[0]}
RETRIED = json.dumps(make_records(3, tenants=2)).encode()
ROLES = ("log", "state", "blobs")
ENTRY = Entry("labels", 1, 0, b"[]", b"0123456789abcdef")
POSITION = Position("topic-id", 7)


def folder_samples(scratch):
    """A backup with a checkpoint, and after it a log that holds every kind of entry."""
    state, texts = scratch / "state", {"spam": ASKED[0]["text"], "ham": ASKED[1]["text"]}
    with running(state, max_tenants=5, max_dead_letters=1) as client:
        client.learn([each | {"text": texts[each["label"]]} for each in make_records(110)])
        client.post("/v1/learn", content=RETRIED, headers={"Idempotency-Key": "sample"})
        client.set_aside(b"{oops")
        client.predict(KEPT)
        client.learn({"id": "early", "label": "ham"})
        client.post("/v1/freeze?tenant=t0")
        client.daemon.submit([Record("t0", {"x": 1}, "ham", None, 1.0)])  # It is held.
        client.post("/v1/resume?tenant=t0")
    # An order would bring on a checkpoint, and the checkpoint would empty the log.
    unsaved = patch.object(Learner, "_save_is_due", return_value=False)
    with unsaved, patch.object(control, "WAIT_S", 0), running(state) as client:
        model = client.get("/v1/export").content
        client.post("/v1/import?tenant=copy", content=model)
        client.set_aside(b'{"tenant": "t0", "x": 1, "label": "ham"}')
        client.resend()
        client.post("/v1/freeze?tenant=t1")
        until(lambda: client.get("/v1/report?tenant=t1").json()["frozen"])
        mixed = [{"tenant": name, "x": 1, "label": "ham"} for name in ("t0", "t1")]
        partial = client.post("/v1/learn", json=mixed, headers={"Idempotency-Key": "partial"})
        assert (partial.json()["accepted"], len(partial.json()["rejected"])) == (1, 1)
        version = client.get("/v1/versions").json()[-1]["version"]
        for order in ("freeze", f"rollback?version={version}", "resume", "delete?tenant=t1"):
            assert client.post(f"/v1/{order}").status_code == 200
        client.daemon.intake.append([(0, control_entry(SWEEP))])
        client.predict({"id": "logged", **ASKED[1]})
        back_up(state, scratch / "backup")
        expected = {
            "learned": {tenant: learned for tenant, (learned, _) in client.outcome().items()},
            "letters": client.get("/v1/dead-letters").json(),
            "late": client.report()["late"],
            "answers": client.post("/v1/predict", json=ASKED).json(),
        }
    backup = (scratch / "backup").read_bytes()
    return {"model": model, "backup": backup, "expected.json": json.dumps(expected).encode()}


def open_state(broker, group):
    cluster = Cluster(load_settings({"kafka": broker.address, "state": "kafka"}).access)
    state = KafkaState(cluster, GroupSettings(group, [f"{group}-input"], 1, 10, False))
    state.start()
    until(state.owned, explain=state.problems)
    return state


def kafka_sample(scratch):
    """The messages on the internal topics. The entries and blobs in them are the folder's."""
    with Broker(scratch / "broker") as broker:
        at = TopicPartition(broker.create_topic("sample-input"), 0)
        with closing(open_state(broker, "sample")) as state, closing(state.claim(0)) as claim:
            claim.write({"kept": b"blob", "dropped": b""})
            claim.write({}, drop=["dropped"])
            state.append([(0, ENTRY)], Advance(state.share([at]), {at: POSITION}))
        topics = {role: read_topic(broker, f"sample-{role}") for role in ROLES}
    dump = {
        role: [[each.key.hex(), None if each.value is None else each.value.hex()] for each in found]
        for role, found in topics.items()
    }
    return {"kafka.json": json.dumps(dump).encode()}


if __name__ == "__main__":
    folder = SAMPLES / sys.argv[1]
    with tempfile.TemporaryDirectory() as scratch:
        files = folder_samples(Path(scratch)) | kafka_sample(Path(scratch))
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / f"{name}.gz").write_bytes(gzip.compress(content, mtime=0))
