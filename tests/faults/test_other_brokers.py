"""Brokers with rules of their own. A gateway imitates what hosted services refuse."""

import socket
import threading
from contextlib import closing

import pytest
from kafka.admin import ConfigResource
from kafka.errors import (
    CoordinatorLoadInProgressError,
    PolicyViolationError,
    UnknownTopicOrPartitionError,
    UnsupportedForMessageFormatError,
)
from kafka.protocol.admin import CreateTopicsRequest, CreateTopicsResponse
from kafka.protocol.api_key import ApiKey
from kafka.protocol.consumer import JoinGroupResponse
from kafka.protocol.metadata import MetadataRequest, MetadataResponse
from kafka.protocol.producer import ProduceRequest, ProduceResponse
from kafka.record.default_records import DefaultRecordBatch

from billhook.connectors.kafka import cluster as cluster_module
from billhook.connectors.kafka.access import KafkaAccess
from billhook.connectors.kafka.cluster import Cluster
from billhook.connectors.kafka.internals import close_quietly
from billhook.connectors.kafka.topics import open_topics
from billhook.connectors.state.kafka.assignor import Introduction
from billhook.connectors.state.kafka.state import GroupSettings, KafkaState
from billhook.errors import Unavailable
from tests.broker import Broker
from tests.faults.harness import assert_exactly_once, produce, read_topic, unique
from tests.faults.oracle import make_records, until
from tests.proxies import Gateway, decoded, encoded


def with_policy(objection):
    """Refuse a topic if `objection`, given its settings, has something to say."""

    def answer(kind, request):
        if kind == ApiKey.CreateTopics:
            topics = decoded(CreateTopicsRequest, request).topics
            reasons = [objection({e.name: e.value for e in each.configs}) for each in topics]
            if reason := next(filter(None, reasons), None):
                refusal = {"error_code": PolicyViolationError.errno, "error_message": reason}
                results = [
                    CreateTopicsResponse.CreatableTopicResult(name=e.name, **refusal)
                    for e in topics
                ]
                return encoded(CreateTopicsResponse(topics=results), request)

    return answer


def with_codecs(*allowed):
    def answer(kind, request):
        if kind == ApiKey.Produce:
            topics = decoded(ProduceRequest, request).topic_data
            batches = [
                DefaultRecordBatch(e.records) for each in topics for e in each.partition_data
            ]
            if any(each.compression_type not in allowed for each in batches):
                return encoded(ProduceResponse(responses=[*map(refused, topics)]), request)

    def refused(topic):
        kind, code = ProduceResponse.TopicProduceResponse, UnsupportedForMessageFormatError.errno
        partitions = [
            kind.PartitionProduceResponse(index=e.index, error_code=code, error_message="Not here")
            for e in topic.partition_data
        ]
        return kind(name=topic.name, partition_responses=partitions)

    return answer


def test_topics_get_the_best_settings_that_a_policy_allows(broker, fleet):
    def objection(settings):
        if int(settings.get("segment.bytes", 2**30)) < 50 * 2**20:
            return "segment.bytes is below 52428800"
        return "max.compaction.lag.ms" in settings and "max.compaction.lag.ms may not be set"

    with Gateway(broker, with_policy(objection)) as gateway, closing(broker.admin()) as admin:
        [daemon], records = fleet.group(1, gateway), make_records(120)
        assert daemon.start().ready().post(records).is_success
        assert_exactly_once([daemon], records)
        name = f"{daemon.settings['group']}-blobs"
        found = admin.describe_configs([ConfigResource("topic", name)])["topic"][name]
    assert {key: each["value"] for key, each in found.items()} == {
        "cleanup.policy": "compact",
        "segment.bytes": str(64 * 2**20),
        "segment.ms": "3600000",
    }
    for words in ("is below 52428800", "may not be set", "only one replica of"):
        assert words in daemon.log()


def test_a_policy_that_allows_no_safe_topic_is_quoted(broker):
    policy = with_policy(lambda settings: "retention.ms" in settings and "Seven days at most")
    with (
        Gateway(broker, policy) as gateway,
        closing(Cluster(KafkaAccess(gateway.address))) as cluster,
        pytest.raises(Unavailable, match=r"cannot create topic '.*-log'.*Seven days at most"),
    ):
        open_topics(cluster, unique("group"), 1, pytest.fail)


@pytest.mark.parametrize(("state", "allowed"), [("kafka", [0]), ("folder", [0, 1])])
def test_a_refused_codec_costs_no_request_and_no_message(state, allowed, broker, fleet, topic):
    outputs = {"prediction_topic": unique("replies"), "dead_letter_topic": unique("letters")}
    with Gateway(broker, with_codecs(*allowed)) as gateway:
        where = {"state": "kafka"} if state == "kafka" else {}
        daemon = fleet.one(kafka=gateway.address, topic=topic, **outputs, **where).start().ready()
        records = make_records(300)
        assert daemon.post(records).is_success
        assert_exactly_once([daemon], records)
        produce(broker, topic, [b'{"id": "%s", "x": 1}' % (b"a" * 500), b"oops" * 500])
        for name in outputs.values():
            assert len(until(lambda name=name: read_topic(broker, name), explain=daemon.log)) == 1
        assert "Not here; changing kafka_compression from lz4 to gzip" in daemon.log()
        assert ("from gzip to none" in daemon.log()) == (allowed == [0])


def test_a_silent_bootstrap_server_is_waited_for_once_and_fails_no_client(broker, monkeypatch):
    monkeypatch.setitem(cluster_module._COMMON, "bootstrap_timeout_ms", 2000)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        servers = f"127.0.0.1:{silent.getsockname()[1]},{broker.address}"
        with closing(Cluster(KafkaAccess(servers))) as cluster:
            for _ in range(8):
                close_quietly(cluster.consumer())
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()


def test_a_topic_that_a_starting_broker_hides_for_a_moment_costs_no_membership(broker, fleet):
    """While the topic is hidden, the group's coordinator is not ready either."""
    is_starting, is_loading, has_asked_to_join = (threading.Event() for _ in range(3))

    def answer(kind, request):
        if kind == ApiKey.JoinGroup and is_loading.is_set():
            has_asked_to_join.set()
            code = CoordinatorLoadInProgressError.errno
            return encoded(JoinGroupResponse(error_code=code, protocol_name=""), request)
        if kind == ApiKey.Metadata and is_starting.is_set():
            asked = [each.name for each in decoded(MetadataRequest, request).topics or ()]
            if asked == [f"{daemon.settings['group']}-log"]:
                return encoded(without(asked[0]), request)

    def without(name):
        host, port = gateway.address.split(":")
        node = MetadataResponse.MetadataResponseBroker(node_id=1, host=host, port=int(port))
        code = UnknownTopicOrPartitionError.errno
        topic = MetadataResponse.MetadataResponseTopic(error_code=code, name=name)
        return MetadataResponse(brokers=[node], controller_id=1, topics=[topic])

    with Gateway(broker, answer) as gateway:
        [daemon], records = fleet.group(1, gateway, shards=1), make_records(60)
        daemon.start().ready()
        is_loading.set()
        is_starting.set()
        until(has_asked_to_join.is_set, explain=daemon.log)
        is_starting.clear()
        until(lambda: "cannot join group" in daemon.log(), 20, daemon.log)
        is_loading.clear()
        assert daemon.ready().post(records).is_success
        assert_exactly_once([daemon], records)


@pytest.fixture(scope="module")
def strict(kafka_tools, tmp_path_factory):
    settings = {
        "group.min.session.timeout.ms": 6000,
        "transactional.id.expiration.ms": 2000,
        "transaction.remove.expired.transaction.cleanup.interval.ms": 200,
    }
    with Broker(tmp_path_factory.mktemp("strict"), settings=settings) as broker:
        yield broker


@pytest.mark.chaos
def test_a_session_timeout_that_the_brokers_refuse_is_named(strict, fleet):
    [daemon] = fleet.group(1, strict, session_timeout_s=3)
    daemon.start().complains("refuse session_timeout_s=3; it must lie between their group.min")


def until_ids_expire(broker):
    with closing(broker.admin()) as admin:
        until(lambda: not any(admin.list_transactions().values()))


@pytest.mark.chaos
def test_an_expired_transactional_id_costs_no_request_and_no_replay(strict, fleet):
    [daemon], records = fleet.group(1, strict, session_timeout_s=6, shards=1), make_records(240)
    daemon.start().ready().post(records[:120])
    until(lambda: daemon.metric("billhook_checkpoint_seconds_count") == 1)
    until_ids_expire(strict)
    assert daemon.post(records[120:]).status_code == 200
    until(lambda: daemon.metric("billhook_checkpoint_seconds_count") == 2, explain=daemon.log)
    assert_exactly_once([daemon], records)
    assert daemon.metric("billhook_records_total", outcome="learned") == 240
    assert "shard 0:" not in daemon.log()


@pytest.mark.chaos
def test_an_owner_whose_id_expired_cannot_write_over_a_later_one(strict):
    group = unique("group")
    settings = GroupSettings(group, [], 1, 6, pytest.fail, Introduction("test", {}))
    cluster = Cluster(KafkaAccess(strict.address))
    with closing(cluster), closing(KafkaState(cluster, settings)) as state:
        state.start()
        until(state.owned, explain=state.problems)
        with closing(state.claim(0)) as old, closing(state.claim(0)):
            until_ids_expire(strict)
            with pytest.raises(Unavailable, match="went to another daemon"):
                old.write({"name": b"stale"})
        assert state.blobs(0).names() == []
