"""All that a release stored opens whole. `make_samples` says what each sample holds."""

import gzip
import json
import tarfile
from base64 import b64decode
from contextlib import ExitStack

import numpy as np
import pytest

from billhook import Classifier, Group
from billhook.connectors.state.backup import restore_backup
from tests.broker import Broker
from tests.daemon.embedded import running
from tests.faults.oracle import until
from tests.releases.make_samples import ASKED, DAEMON, MODELS, ON_KAFKA, POINTS, RETRIED, SAMPLES


@pytest.fixture(params=sorted(SAMPLES.glob("*.tar.xz")), ids=lambda path: path.name)
def sample(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def expected_of(sample, part):
    return json.loads((sample / "expected.json").read_text())[part]


def assert_alike(found, expected):
    """The model changes between releases, so answers need only be nearly equal."""
    gaps = np.abs(np.subtract(found, expected))
    assert not gaps.size or (gaps.mean() < 0.05 and gaps.max() < 0.25)


def test_saved_models_answer_as_they_did_and_learn_on(sample):
    models = {path.stem: Classifier.load(path) for path in sample.glob("*.model")}
    group = Group()
    group["lender"], group["borrower"] = models["lender"], models["borrower"]
    for name, (learned, scored, probabilities) in expected_of(sample, "models").items():
        assert (models[name].learned, models[name].report().scored) == (learned, scored)
        assert_alike(models[name].probabilities(ASKED), probabilities)
    for name, model in models.items():
        records = [dict(each) for each in MODELS.get(name, MODELS["mixed"])[1][:300]]
        assert not model.learn_records(records, [each.pop("label") for each in records])
        assert Classifier.from_bytes(model.to_bytes()).anatomy() == model.anatomy()


@pytest.fixture(params=["folder", "backup", pytest.param("kafka", marks=pytest.mark.kafka)])
def opened(request, sample):
    """Today's daemon on a sample's state, and what the release last said of that state."""
    with ExitStack() as stack:
        settings = DAEMON | {"state": sample / "folder"}
        if request.param == "backup":
            restore_backup(sample / "backup", state := sample / "restored")
            settings["state"] = state
        if request.param == "kafka":
            request.getfixturevalue("kafka_tools")
            broker = stack.enter_context(Broker(sample / "broker", data=sample / "kafka"))
            settings |= ON_KAFKA | {"kafka": broker.address}
        expected = expected_of(sample, "kafka" if request.param == "kafka" else "folder")
        client = stack.enter_context(running(**settings))
        learned = {name: report["learned"] for name, report in expected["reports"].items()}
        until(lambda: client.learned() == learned, explain=client.learned)
        yield client, expected


def test_a_killed_daemons_state_opens_whole(opened):
    client, expected = opened
    for name, report in expected["reports"].items():
        found = client.report(name)
        for field in ("version", "frozen", "scored", "late"):
            assert found[field] == report[field], (name, field)
        if (
            name == "mail"
        ):  # Today's learner replays half of its four labels, so it only ranks alike.
            spam, good = client.predict([{"text": e, "tenant": name} for e in ("pills", "lunch")])
            assert spam["probabilities"]["spam"] > good["probabilities"]["spam"]
        else:
            answers = client.predict([point | {"tenant": name} for point in POINTS])
            both = answers, expected["answers"][name]
            assert_alike(*([[*e["probabilities"].values()] for e in each] for each in both))
        exported = Classifier.from_bytes(client.get(f"/v1/export?tenant={name}").content)
        assert client.outcome()[name][1] == exported.digest()
    assert client.report("t1")["held"] == 10  # Three of them were dead letters.
    letters = client.get("/v1/dead-letters").json()
    assert b"{oops" in [b64decode(each["payload"]) for each in letters]

    before = client.learned()
    client.post("/v1/learn", content=RETRIED, headers={"Idempotency-Key": "sample"})
    for mark in ("old", "new"):  # Before the checkpoint, and in the log after it.
        repeat, first = ({"id": f"{mark}{n}", "tenant": "t0", "label": "ham"} for n in (2, 20))
        client.learn([repeat, first])
        client.predict({"id": f"{mark}-early", "tenant": "t0", "x": 1})
    client.post("/v1/resume?tenant=t1")
    client.resend()
    assert client.learned() == before | {"t0": before["t0"] + 4, "t1": before["t1"] + 10}

    oldest = expected["versions"]["t0"][0]
    assert client.post(f"/v1/rollback?tenant=t0&version={oldest['version']}").json()["applied"]
    assert client.learned()["t0"] == oldest["learned"]


def test_a_log_with_every_kind_of_entry_of_format_1_is_replayed(tmp_path):
    for packed in (SAMPLES / "every-entry-1").iterdir():
        (tmp_path / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    expected = json.loads((tmp_path / "expected.json").read_text())
    restore_backup(tmp_path / "backup", tmp_path / "state")
    with running(tmp_path / "state", retention_hours=87_600) as client:
        client.settle()
        assert client.learned() == expected["learned"]
        assert client.get("/v1/dead-letters").json() == expected["letters"]
        assert client.report()["late"] == expected["late"]
