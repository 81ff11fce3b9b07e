import json
from contextlib import closing

import pytest
from kafka import KafkaConsumer, TopicPartition

from billhook.cli import main
from billhook.cli.sending import paced
from billhook.connectors.senders import Outgoing
from tests.registry import serving


@pytest.fixture
def file(tmp_path):
    def write(text, name="data.csv"):
        (tmp_path / name).write_text(text)
        return str(tmp_path / name)

    return write


def post(*words, rejected=()):
    """Run `send --url`. Returns its exit status and the records that arrived."""
    arrived = []

    def answer(request, body):
        arrived.extend(json.loads(body))
        return 200, {"rejected": list(rejected)}, {}

    with serving(answer) as url:
        return main(["send", *words, "--url", url]), arrived


def messages_in(broker, topic):
    with closing(KafkaConsumer(bootstrap_servers=broker.address)) as consumer:
        parts = [TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic)]
        consumer.assign(parts)
        consumer.seek_to_beginning()
        return [next(consumer) for _ in range(sum(consumer.end_offsets(parts).values()))]


def test_each_tenant_keeps_its_order_in_one_partition(broker, file):
    rows = "".join(f"{n},t{n % 5},ham\n" for n in range(1500))
    topic = broker.create_topic("send-keys", 3)
    words = ["send", file(f"n,tenant,label\n{rows}"), "--kafka", broker.address, "--topic", topic]
    assert main(words) == 0
    messages = messages_in(broker, topic)
    for tenant in range(5):
        own = [message for message in messages if message.key == f"t{tenant}".encode()]
        assert [int(json.loads(each.value)["n"]) for each in own] == list(range(tenant, 1500, 5))
        assert len({message.partition for message in own}) == 1


def test_a_topic_is_created_only_when_asked(broker, file, capsys):
    words = ["send", file("a,label\n1,x\n"), "--kafka", broker.address, "--topic", "send-typo"]
    assert main(words) == 2
    assert "--create-topic" in capsys.readouterr().err
    with closing(broker.admin()) as admin:
        assert "send-typo" not in admin.list_topics()
    assert main([*words, "--create-topic"]) == main([*words, "--create-topic"]) == 0
    assert len(messages_in(broker, "send-typo")) == 2


@pytest.mark.parametrize(("limit", "size"), [(2**20, 2**21), (5_000, 6_000)])
def test_a_record_too_large_for_kafka_costs_no_other(broker, file, capsys, limit, size):
    topic = broker.create_topic(f"send-{size}", configs={"max.message.bytes": str(limit)})
    path = file(f"a,label\n1,x\n{'w' * size},x\n3,x\n")
    assert main(["send", path, "--kafka", broker.address, "--topic", topic]) == 1
    assert "data.csv:3: the record is larger" in capsys.readouterr().err
    assert [json.loads(message.value)["a"] for message in messages_in(broker, topic)] == ["1", "3"]


def test_rejections_here_and_there_are_told_by_line(file, capsys):
    path = file("a,label\n1,x\n2\n3,x\n")
    status, arrived = post(path, rejected=[{"index": 1, "reason": "no room"}])
    out, err = capsys.readouterr()
    assert (status, len(arrived), out) == (1, 2, "sent 1 records; 2 rejected\n")
    assert "data.csv:3: the row has 1 cells" in err and "data.csv:4: no room" in err


def test_fields_arrive_under_the_names_that_the_daemon_expects(file, monkeypatch):
    words = [file("a,class,org\n1,x,acme\n"), "--label", "class", "--tenant", "org"]
    assert post(*words) == (0, [{"a": "1", "label": "x", "tenant": "acme"}])
    assert post(*words, "--keep-names") == (0, [{"a": "1", "class": "x", "org": "acme"}])
    monkeypatch.setenv("BILLHOOK_LABEL", "verdict")
    assert post(*words) == (0, [{"a": "1", "verdict": "x", "tenant": "acme"}])


def test_a_tenants_name_given_as_a_field_trains_no_other_tenant(file, capsys):
    path = file("a,label\n1,x\n")
    assert post(path, "--tenant", "ann") == (2, [])
    assert "--tenant-as" in capsys.readouterr().err
    assert post(path, "--tenant-as", "ann") == (0, [{"a": "1", "label": "x", "tenant": "ann"}])


def test_a_feature_is_never_sent_as_the_label(file):
    assert post(file("label,class\nprinted,x\n"), "--label", "class") == (2, [])


def test_shuffle_sends_every_record_once(file):
    _, arrived = post(file("n,label\n" + "".join(f"{n},x\n" for n in range(50))), "--shuffle")
    order = [int(record["n"]) for record in arrived]
    assert order != sorted(order) == list(range(50))


@pytest.mark.parametrize("rate", [0.5, 100, 7_777])
def test_the_rate_holds_and_a_stall_is_not_made_up(rate):
    waits, sent, stall_s = [], 0, 1_000
    records = [Outgoing(0, "", b"")] * 2_000
    for batch in paced(records, rate, lambda: sum(waits), waits.append):
        waits.append(0 if sent else stall_s)
        sent += len(batch)
    assert sent == 2_000
    assert sum(waits) - stall_s == pytest.approx(2_000 / rate, abs=max(0.06, 1.1 / rate))


@pytest.mark.parametrize("words", [[], ["--topic", "t"], ["--url", "ftp://a"]])
def test_a_destination_is_needed(file, capsys, words):
    assert main(["send", file("a,label\n1,x\n"), *words]) == 2
    assert capsys.readouterr().err.count("\n") == 1
