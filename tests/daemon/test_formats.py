"""Every stored sample must open. `tests.daemon.make_samples` writes them."""

import gzip
import json
from contextlib import closing

import pytest
from kafka import KafkaProducer, TopicPartition

from billhook import Classifier
from billhook.connectors.backup import restore_backup
from billhook.connectors.kafka_topics import REQUIRED
from billhook.connectors.log import Entry
from tests.daemon.embedded import running
from tests.daemon.make_samples import ASKED, ENTRY, POSITION, RETRIED, SAMPLES, open_state
from tests.faults.oracle import until


@pytest.fixture(params=sorted(folder.name for folder in SAMPLES.iterdir()))
def sample(request, tmp_path):
    for packed in (SAMPLES / request.param).iterdir():
        (tmp_path / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    return tmp_path


def expected_of(sample):
    return json.loads((sample / "expected.json").read_text())


def test_an_exported_model_opens(sample):
    model, expected = Classifier.load(sample / "model"), expected_of(sample)
    assert model.learned == expected["learned"]["default"]
    assert [model.predict_one(each) for each in ASKED] == [a["label"] for a in expected["answers"]]


def test_a_backup_opens_with_its_checkpoint_log_letters_and_tokens(sample):
    restore_backup(sample / "backup", sample / "state")
    with running(sample / "state", retention_hours=87_600) as client:
        client.post("/v1/learn", content=RETRIED, headers={"Idempotency-Key": "sample"})
        client.settle()
        learned = {tenant: count for tenant, (count, _) in client.outcome().items()}
        assert learned == expected_of(sample)["learned"]
        assert client.get("/v1/dead-letters").json() == expected_of(sample)["letters"]
        assert client.report()["late"] == expected_of(sample)["late"]


def test_the_internal_topics_open(sample, broker):
    group = sample.name
    with closing(KafkaProducer(bootstrap_servers=broker.address)) as producer:
        for role, messages in json.loads((sample / "kafka.json").read_text()).items():
            topic = broker.create_topic(f"{group}-{role}", 1, REQUIRED[role])
            for key, value in messages:
                value = None if value is None else bytes.fromhex(value)
                producer.send(topic, value, bytes.fromhex(key)).get()
    with closing(open_state(broker, group)) as state, closing(state.claim(0)) as claim:
        assert {name: state.blobs(0).get(name) for name in state.blobs(0).names()} == {
            "kept": b"blob"
        }
        assert state.mirror().position(TopicPartition("sample-input", 0)) == POSITION
        [(_, entry)] = until(lambda: claim.read(0).entries)
        assert Entry.from_bytes(entry) == ENTRY
