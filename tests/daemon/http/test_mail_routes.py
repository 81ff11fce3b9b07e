from contextlib import closing

import pytest
from kafka import KafkaProducer

from billhook.cli import main
from billhook.connectors.formats.decoder import Decoder
from billhook.connectors.mail.features import read_mail
from billhook.connectors.records import Layout
from tests.connectors.mail.samples import mbox, message, write
from tests.daemon.embedded import running
from tests.faults.oracle import undisturbed, until

MAIL = [
    (message(f"{subject} {n}", text), label)
    for n in range(15)
    for subject, text, label in [("Lunch", "noon at the cafe", "ham"), ("Prize", "pills", "spam")]
]
RECORDS = [
    read_mail(raw, is_report=True).features | {"label": label, "tenant": "é"} for raw, label in MAIL
]


def post(client, route, raw, key="", **query):
    headers = {"Content-Type": "message/rfc822", "Idempotency-Key": key}
    return client.post(f"/v1/{route}", content=raw, params=query, headers=headers)


def test_mail_over_http_is_learned_and_predicted(tmp_path):
    with running(tmp_path) as client:
        for n, (raw, label) in enumerate(MAIL):
            for _ in range(2):
                post(client, "learn", raw.replace(b"\n", b"\r\n"), str(n), label=label, tenant="é")
        client.settle()
        assert client.outcome() == undisturbed(RECORDS)
        for raw, label in MAIL[:2]:
            assert post(client, "predict", raw, tenant="é").json()["label"] == label
        assert "no label" in post(client, "learn", MAIL[0][0]).json()["rejected"][0]["reason"]
        assert "not a mail message" in post(client, "predict", b"{}").json()["detail"]


def test_one_key_with_another_label_or_tenant_is_another_request(tmp_path):
    with running(tmp_path) as client:
        for label in ("ham", "spam"):
            post(client, "learn", message(), "key", label=label)
        client.settle()
        assert client.get("/v1/models").json()[0]["learned"] == 2


def test_a_sender_chooses_neither_id_nor_tenant():
    decode = Decoder(Layout(id="message-id", tenant="from")).decode
    raw = message(headers="Message-ID: <1@example.com>\n")
    [(_, record)] = decode(raw, {}).records
    assert (record.id, record.tenant) == (record.content_id, "default")
    assert decode(raw, {"id": b"m1"}).records[0][1].id == "m1"
    assert "UTF-8" in decode(raw, {"label": b"\xff"}).rejected[0][1]


@pytest.mark.parametrize("by_setting", [False, True])
def test_mail_over_kafka_is_learned_beside_what_send_writes(broker, tmp_path, by_setting):
    topic = broker.create_topic(f"mail-{by_setting}")
    kind = [] if by_setting else [("Content-Type", b"message/rfc822")]
    with closing(KafkaProducer(bootstrap_servers=broker.address)) as producer:
        for raw, label in MAIL[:-1]:
            headers = [*kind, ("label", label.encode()), ("tenant", "é".encode()), ("id", b"")]
            producer.send(topic, raw, "é".encode(), headers)
    box = write(tmp_path, {"spam.mbox": mbox(MAIL[-1][0])}) / "spam.mbox"
    assert (
        main(["send", str(box), "--tenant-as=é", "--kafka", broker.address, "--topic", topic]) == 0
    )
    flags = {"content_type": "message/rfc822"} if by_setting else {}
    with running(tmp_path / "state", kafka=broker.address, topic=topic, **flags) as client:
        expected = undisturbed(RECORDS)
        assert until(lambda: client.outcome() == expected, explain=lambda: str(client.outcome()))
