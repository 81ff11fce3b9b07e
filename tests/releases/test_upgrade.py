"""The upgrade procedures of docs/backup.md, from the released code itself, and the ways back."""

import subprocess
import sys
import tarfile
from collections import Counter
from contextlib import ExitStack
from io import BytesIO

import pytest

from tests.faults.harness import balanced, billhook, produce, unique
from tests.faults.oracle import SMALL_MODEL, make_records, until
from tests.programs import ROOT, environment, learned_at, needs
from tests.releases.make_samples import daemon as released_daemon
from tests.releases.make_samples import post

pytestmark = pytest.mark.chaos

RELEASED = "6fdc623"
RECORDS = make_records(1_200, tenants=4)
KEPT = [{"id": f"kept {n}", "tenant": f"t{n}", "x": 0.5, "y": 0.5} for n in range(4)]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A folder in which `python -m billhook` is the released version."""
    folder = tmp_path_factory.mktemp("released")
    packed = subprocess.check_output([needs("git"), "archive", RELEASED, "billhook"], cwd=ROOT)
    with tarfile.open(fileobj=BytesIO(packed)) as archive:
        archive.extractall(folder, filter="data")
    warm_up = "from billhook.core.warmup import compile_kernels; compile_kernels()"
    subprocess.run([sys.executable, "-c", warm_up], cwd=folder, check=True)
    return folder


def run_released(released, *words):
    command = [sys.executable, "-m", "billhook", *map(str, words)]
    subprocess.run(command, cwd=released, env=environment(), check=True)


def wait_until_learned(url, records):
    wanted = Counter(each["tenant"] for each in records)
    until(lambda: learned_at(url) == wanted, 120, lambda: f"{learned_at(url)} is not {wanted}")


def assert_nothing_is_lost(daemon):
    """Every message is learned once, and the records that the release kept get their labels."""
    wait_until_learned(daemon.ready().url, RECORDS)
    labels = [{"id": each["id"], "tenant": each["tenant"], "label": "ham"} for each in KEPT]
    told = daemon.http.post("/v1/label", json=labels).json()["labels"]
    assert [each["outcome"] for each in told] == ["learned"] * len(KEPT)
    wait_until_learned(daemon.url, RECORDS + KEPT)


def test_a_folder_is_upgraded_and_its_backup_leads_back(released, fleet, broker, tmp_path):
    topic, log, backup = broker.create_topic(unique("input"), 3), tmp_path / "log", tmp_path / "b"
    settings = SMALL_MODEL | {"kafka": broker.address, "topic": topic, "state": tmp_path / "old"}
    produce(broker, topic, RECORDS[:600])
    with released_daemon(released, settings, log, stop=True) as http:
        wait_until_learned(http.base_url, RECORDS[:600])
        post(http, "/v1/predict", KEPT)
    run_released(released, "backup", backup, "--state", settings["state"])
    produce(broker, topic, RECORDS[600:])
    assert_nothing_is_lost(fleet.one(**settings).start())

    run_released(released, "restore", backup, "--state", tmp_path / "back")
    with released_daemon(released, settings | {"state": tmp_path / "back"}, log, stop=True) as http:
        wait_until_learned(http.base_url, RECORDS)


def test_a_group_is_upgraded_and_its_export_leads_back(released, fleet, broker, tmp_path):
    topic, log = broker.create_topic(unique("input"), 3), tmp_path / "log"
    where = {"kafka": broker.address, "state": "kafka", "shards": 3, "group": unique("group")}
    settings = SMALL_MODEL | where | {"topic": topic, "checkpoint_interval_s": 1}
    new, second, server = fleet.group(3, broker, **settings)
    models, backup = tmp_path / "models.zip", tmp_path / "backup"
    produce(broker, topic, RECORDS[:400])
    with ExitStack() as old:
        http, _ = (old.enter_context(released_daemon(released, settings, log, True)) for _ in "ab")
        wait_until_learned(http.base_url, RECORDS[:400])
        run_released(released, "export", models, "--all", "--url", http.base_url)
        post(http, "/v1/predict", KEPT)
        # New daemons that start too soon wait, and the old ones learn on.
        new.start().complains("is in use by another release")
        server.start(serve_only=True).complains("waiting for a daemon of this release")
        produce(broker, topic, RECORDS[400:800])
        wait_until_learned(http.base_url, RECORDS[:800])
        new.stop()
    on_kafka = "--state", "kafka", "--kafka", broker.address, "--group"
    assert billhook("backup", backup, *on_kafka, where["group"]) == 0
    produce(broker, topic, RECORDS[800:])
    balanced([new.start(), second.start()])
    assert_nothing_is_lost(server)

    [restored] = fleet.group(1, broker, topic=topic)
    assert billhook("restore", backup, *on_kafka, restored.settings["group"]) == 0
    assert_nothing_is_lost(restored.start())

    back = SMALL_MODEL | where | {"group": unique("group")}
    with released_daemon(released, back, log, stop=True) as http:
        run_released(released, "import", models, "--all", "--url", http.base_url)
        wait_until_learned(http.base_url, RECORDS[:400])
