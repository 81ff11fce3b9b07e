"""What is set aside keeps its own bytes, and can be sent again with nothing lost or misplaced."""

from base64 import b64decode
from contextlib import closing
from itertools import count

import pytest
from kafka import KafkaProducer

from billhook.connectors.records import Layout, read_record
from billhook.connectors.state.log import now_ms
from billhook.core.data.limits import MAX_CLASSES
from billhook.daemon.log.rows import FEATURES, LABEL
from billhook.daemon.tenants.tenant import Tenant
from tests.daemon.embedded import running
from tests.faults.harness import produce, read_topic, unique
from tests.faults.oracle import make_records, undisturbed, until

MAIL = b"Subject: Lunch\r\n\r\nAt noon, \xe9"


def letters(client):
    return client.get("/v1/dead-letters").json()


def payloads(client):
    return [b64decode(each["payload"]) for each in letters(client) if not each["rebuilt"]]


def send_mail(broker, topic, **headers):
    listed = [("Content-Type", b"message/rfc822"), *headers.items()]
    with closing(KafkaProducer(bootstrap_servers=broker.address)) as producer:
        producer.send(topic, MAIL, headers=listed).get()


@pytest.mark.parametrize("value", [b"1.50", b"NaN"], ids=["plain", "mended"])
@pytest.mark.parametrize("frame", [b"[%s,\n %s]", b"%s\n%s"], ids=["array", "lines"])
def test_a_record_that_the_model_refuses_keeps_its_bytes(client, frame, value):
    client.learn([{"x": 1, "label": n} for n in range(MAX_CLASSES)])
    odd = b'{"label":  "new", "x": %s, "t": "\\u00e9,]"}' % value
    client.post("/v1/learn", content=frame % (b'{"x": 1, "label": 0}', odd))
    client.settle()
    assert payloads(client) == [odd]


def test_a_record_refused_inside_a_chunk_keeps_its_bytes(broker, tmp_path):
    topic, bad = broker.create_topic(unique("input")), [b'{"x":  1.50}', b'{"tenant": 2,"label":1}']
    produce(broker, topic, [b'[{"x": 1, "label": 0}, %s]' % each for each in bad])
    with running(tmp_path, kafka=broker.address, topic=topic, max_tenants=1) as client:
        until(lambda: payloads(client) == bad, 20, lambda: str(letters(client)))


def test_mail_keeps_its_bytes_and_headers_and_is_resent_to_its_tenant(broker, tmp_path):
    topic, copies = broker.create_topic(unique("input")), unique("dead")
    flags = {"kafka": broker.address, "topic": topic, "tenant": "", "dead_letter_topic": copies}
    send_mail(broker, topic, tenant=b"first", label=b"ham")
    send_mail(broker, topic, tenant=b"acme", label=b"spam")
    send_mail(broker, topic, tenant=b"acme", label=b"\xff")
    with running(tmp_path, max_tenants=1, **flags) as client:
        until(lambda: payloads(client) == [MAIL, MAIL], 20)
        assert b64decode(letters(client)[1]["headers"]["label"]) == b"\xff"
        copy, _ = until(lambda: read_topic(broker, copies))
        assert dict(copy.headers).items() >= {"tenant": b"acme", "label": b"spam"}.items()
    with running(tmp_path, **flags) as client:
        answer = client.resend()
        assert answer["resent"] == 1 and "not valid UTF-8" in answer["failed"][0]["reason"]
        assert client.outcome().keys() == {"first", "acme"}


def test_a_freeze_loses_no_label_however_few_letters_are_kept(tmp_path):
    def feed(first, stop):  # As a topic does.
        client.daemon.submit(read_record(each, Layout()) for each in records[first:stop])
        client.settle()

    records = make_records(700)
    for first, stop in [(0, 100), (100, 200), (200, 450), (450, 700)]:
        with running(tmp_path, max_dead_letters=10) as client:
            feed(first, stop)
            client.post("/v1/freeze")
            for _ in range(3):
                client.set_aside(b"another source's bad message")
    with running(tmp_path, max_dead_letters=10) as client:
        assert client.report()["held"] == 600
        assert 'billhook_held_labels{tenant="default"} 600' in client.get("/metrics").text
        assert client.resend()["resent"] == 0
        client.post("/v1/resume")
        assert [client.resend()["resent"] for _ in range(2)] == [600, 0]
        assert client.outcome() == undisturbed(records)


def test_held_labels_are_learned_a_bounded_number_at_a_time(client, monkeypatch):
    def learn_and_count(tenant, rows, lenders):
        sizes.append(len(rows))
        return learn(tenant, rows, lenders)

    learn, sizes = Tenant.learn, []
    client.learn({"x": 1, "label": "a"})
    client.post("/v1/freeze")
    client.learn(make_records(5_000))
    monkeypatch.setattr(Tenant, "learn", learn_and_count)
    client.post("/v1/held/learn")
    client.settle()
    assert (sum(sizes), max(sizes)) == (5_000, 1_000)


def test_a_freeze_gives_no_record_a_stale_label_or_that_of_another(tmp_path, monkeypatch):
    def label(name, value):
        client.daemon.submit([read_record({"id": name, "label": value}, Layout())])
        client.settle()

    def learn_and_note(tenant, rows, lenders):
        learned.extend((row[FEATURES]["x"], row[LABEL]) for row in rows)
        return learn(tenant, rows, lenders)

    learn, learned = Tenant.learn, []
    monkeypatch.setattr(Tenant, "learn", learn_and_note)
    monkeypatch.setattr("billhook.daemon.log.entries.now_ms", count(now_ms()).__next__)
    with running(tmp_path) as client:
        client.learn({"x": 0, "label": "a"})
        label("early", "mistaken")
        client.post("/v1/freeze")
        label("early", "corrected")
        client.predict([{"id": "early", "x": 1}, {"id": "reused", "x": 2}])
        label("reused", "of 2")
        client.predict([{"id": "reused", "x": 3}] * 2)
        label("reused", "of 3")
        client.post("/v1/resume")
        client.resend()
    assert learned == [(0, "a"), (1, "mistaken"), (1, "corrected"), (2, "of 2"), (3, "of 3")]
