"""Damaged, newer, huge and unwritable state."""

import re
import resource
import sqlite3
import time
from contextlib import closing

import orjson
import pytest
from kafka import KafkaProducer, OffsetSpec, TopicPartition

from billhook.connectors.kafka.topics import REQUIRED
from billhook.connectors.state.checkpoints import name_of
from tests.broker import Broker
from tests.faults.harness import (
    assert_exactly_once,
    post_until_accepted,
    produce,
    read_topic,
    settle,
)
from tests.faults.oracle import SMALL_MODEL, make_records, undisturbed, until


def sql(daemon, query, *values):
    with closing(sqlite3.connect(daemon.settings["state"] / "state.sqlite")) as db, db:
        return db.execute(query, values).fetchall()


def heads(daemon):
    rows = sql(daemon, "SELECT name, blob FROM blobs WHERE name LIKE 'head-%' ORDER BY name")
    return [(name, orjson.loads(blob)) for name, blob in rows]


@pytest.fixture
def checkpointed(fleet):
    """A stopped daemon that has written three checkpoints, and what it learned."""
    daemon, records = fleet.one(checkpoint_interval_s=0).start().ready(), make_records(390)
    for number in (1, 2, 3):
        daemon.post(records[130 * number - 130 : 130 * number])
        until(lambda n=number: daemon.metric("billhook_checkpoint_seconds_count") == n)
    daemon.stop()
    return daemon, records


@pytest.mark.parametrize(
    ("part", "harm"),
    [("head", "UPDATE blobs SET blob = substr(blob, 2)"), ("model", "DELETE FROM blobs")],
)
def test_a_damaged_checkpoint_costs_a_replay_and_no_data(checkpointed, part, harm):
    daemon, records = checkpointed
    name, head = heads(daemon)[-1]
    sql(daemon, f"{harm} WHERE name = ?", name if part == "head" else head["tenants"]["default"][0])
    assert_exactly_once([daemon.start()], records)
    assert daemon.metric("billhook_records_total", outcome="learned") == 130


def test_only_two_checkpoints_and_the_log_between_them_are_kept(checkpointed):
    daemon, _ = checkpointed
    assert sql(daemon, "SELECT count(*) FROM blobs") == [(7,)]  # 2 heads, 2 ledgers, 3 versions.
    assert sql(daemon, "SELECT records FROM log") == [(130,)]


def test_with_both_checkpoints_damaged_start_up_stops_and_gives_the_way_out(checkpointed):
    daemon, _ = checkpointed
    sql(daemon, "UPDATE blobs SET blob = x'00'")
    assert daemon.start().wait() == 2
    assert "damaged; restore a backup" in daemon.log().splitlines()[-1]
    assert_exactly_once([daemon.start(accept_loss=True)], make_records(390)[260:])


def test_accepting_a_loss_accepts_no_later_one(checkpointed):
    def damage_both_checkpoints():
        daemon.post(make_records(10))
        daemon.http.post("/v1/resume")
        daemon.http.post("/v1/resume")
        daemon.stop()
        sql(daemon, "UPDATE blobs SET blob = x'00' WHERE name LIKE 'head-%'")

    def named():
        return re.findall(r"--accept-loss=(\w+)", daemon.log())[-1]

    daemon, _ = checkpointed
    daemon.start(accept_loss=True).ready()
    until(lambda: sql(daemon, "SELECT 1 FROM blobs WHERE name LIKE 'note-accept%'"))
    damage_both_checkpoints()
    assert daemon.start(accept_loss=True).wait() == 2  # The flag was left in a script.
    first = named()
    daemon.start(accept_loss=first).ready()
    assert daemon.metric("billhook_losses_total") >= 1 and f"name='{first}'" in daemon.log()


def test_an_idle_tenants_only_copy_is_never_replaced_silently(checkpointed):
    daemon, _ = checkpointed
    other = [each | {"tenant": "other"} for each in make_records(10)]
    daemon.start().ready().post(other)
    settle([daemon], 400)
    daemon.stop()
    blob, *_ = heads(daemon)[-1][1]["tenants"]["default"]
    sql(daemon, "DELETE FROM blobs WHERE name = ?", blob)
    assert daemon.start().ready().http.post("/v1/predict", json={"x": 1}).json()["version"] == 260
    assert "is missing" in daemon.models()[0]["quarantine"]
    daemon.stop()
    daemon.start(accept_loss=True).ready().stop()
    assert "the stored model of tenant 'default' is missing" in daemon.log()
    # It is back at its newest whole version, which lacks the labels after that.
    daemon.start().ready().post(make_records(390)[260:])
    assert_exactly_once([daemon], other + make_records(390))


def test_accepting_a_damaged_model_keeps_its_older_versions_and_its_freeze(checkpointed):
    daemon, records = checkpointed
    daemon.start().ready().http.post("/v1/freeze")
    daemon.stop()
    sql(daemon, "DELETE FROM blobs WHERE name = ?", heads(daemon)[-1][1]["tenants"]["default"][0])
    assert_exactly_once([daemon.start(accept_loss=True)], records[:260])
    assert daemon.models()[0]["frozen"]
    assert daemon.http.post("/v1/rollback?version=130").json()["applied"]
    assert_exactly_once([daemon], records[:130])


def test_the_log_can_be_json_with_a_line_for_each_event(fleet):
    daemon = fleet.one(log_format="json").start().ready()
    daemon.post([each | {"text": "private words"} for each in make_records(10)])
    settle([daemon], 10)
    daemon.http.post("/v1/freeze")
    daemon.stop()
    lines = [orjson.loads(line) for line in daemon.log().splitlines()]
    events = [(each["event"], each.get("tenant")) for each in lines if "event" in each]
    assert events == [("owner", None), ("order", "default")] and "private" not in daemon.log()


def test_a_newer_checkpoint_or_database_is_refused_and_left_alone(checkpointed):
    daemon, _ = checkpointed
    blob = orjson.dumps(heads(daemon)[-1][1] | {"format": 99})
    sql(daemon, "INSERT INTO blobs VALUES (?, ?)", name_of(blob, f"head-{4:012d}-"), blob)
    before = sql(daemon, "SELECT * FROM blobs")
    assert daemon.start(accept_loss=True).wait() == 2
    sql(daemon, "PRAGMA user_version = 99")
    assert daemon.start().wait() == 2
    assert daemon.log().count("a later release") == 2
    assert sql(daemon, "SELECT * FROM blobs") == before


def test_changed_settings_apply_to_new_tenants_and_the_log_says_so(checkpointed):
    daemon, records = checkpointed
    more = make_records(200, first=390)
    newcomer = [each | {"tenant": "new"} for each in more]
    daemon.start(k=2).ready().post(more + newcomer)
    expected = undisturbed(records + more) | undisturbed(newcomer, SMALL_MODEL | {"k": 2})
    assert settle([daemon], 790) == expected
    assert "tenant 'default' keeps its own settings (k=3)" in daemon.log()


def test_a_second_daemon_on_one_folder_is_refused(fleet):
    first, second = fleet.one().start().ready(), fleet.one()
    assert second.start().wait() == 2
    assert "is in use by another daemon" in second.log()
    assert first.post(make_records(1)).status_code == 200


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_refuses_writes_keeps_predicting_and_recovers(fleet):
    daemon, records = fleet.one().start(("limit_file_size", 400_000)).ready(), []
    while (answer := daemon.post(more := make_records(200, first=len(records)))).is_success:
        records += more
        assert len(records) < 100_000
    assert answer.status_code == 503 and "state.sqlite" in answer.json()["detail"]
    daemon.complains("state.sqlite")
    until(lambda: daemon.learned() == len(records))
    assert daemon.http.post("/v1/predict", json={"x": 1, "y": 1}).json()["label"]
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    post_until_accepted([daemon], more)
    assert_exactly_once([daemon], records + more)
    daemon.kill()
    assert_exactly_once([daemon.start()], records + more)


def test_a_model_and_a_record_far_above_the_message_limit_pass_through_kafka(fleet, broker):
    words = [f"w{number}" for number in range(300_000)]
    records = [
        {"text": " ".join(words[at::200]), "label": ("ham", "spam")[at % 2]} for at in range(200)
    ]
    records.append({"text": " ".join(words), "label": "spam"})
    [daemon] = fleet.group(1, broker, shards=1)
    assert daemon.start().ready().post(records).json()["accepted"] == 201
    assert_exactly_once([daemon], records)
    daemon.stop()
    assert_exactly_once([daemon.start()], records)
    model = daemon.http.get("/v1/export").content
    assert len(model) > 3 * 2**20
    daemon.http.post("/v1/import", params={"tenant": "copy"}, content=model)
    outcome = settle([daemon], 402)
    assert outcome["copy"] == outcome["default"]


def test_internal_topics_are_created_right_or_checked(fleet, broker):
    [daemon] = fleet.group(1, broker)
    for role, settings in REQUIRED.items():
        wrong = {"retention.ms": "86400000"} if role == "log" else {}
        broker.create_topic(f"{daemon.settings['group']}-{role}", 2, settings | wrong)
    daemon.start().complains("has retention.ms=86400000; it needs -1")
    assert daemon.post(make_records(1)).status_code == 503


@pytest.mark.chaos
def test_damage_on_kafka_costs_a_replay_and_a_deleted_topic_stops_the_daemon(fleet, broker):
    [daemon], records = fleet.group(1, broker, shards=1), make_records(260)
    group = daemon.settings["group"]
    daemon.start().ready().post(records)
    assert_exactly_once([daemon], records)
    daemon.stop()
    with closing(broker.admin()) as admin:
        with closing(KafkaProducer(bootstrap_servers=broker.address)) as producer:
            key = max(m.key for m in read_topic(broker, f"{group}-state") if b"head-" in m.key)
            producer.send(f"{group}-state", b"[1, 0, 1]", key, partition=0).get()
        assert_exactly_once([daemon.start()], records)
        assert "replaying the log" in daemon.log()
        admin.delete_topics([f"{group}-blobs"])
        daemon.complains(f"topic '{group}-blobs' was deleted")


@pytest.mark.chaos
def test_state_survives_compaction_and_the_log_is_trimmed(fleet, kafka_tools, tmp_path):
    eager = {"segment.ms": "500", "delete.retention.ms": "100", "min.cleanable.dirty.ratio": "0.01"}
    with Broker(tmp_path / "broker", settings={"log.cleaner.backoff.ms": 200}) as broker:
        topic, records = broker.create_topic("input"), make_records(6_000, tenants=4)
        [daemon] = fleet.group(1, broker, topic=topic, shards=1)
        group = daemon.settings["group"]
        for role, settings in REQUIRED.items():
            broker.create_topic(f"{group}-{role}", 1, settings | eager)
        for start in range(0, len(records), 1_000):
            daemon.start()
            for at in range(start, start + 1_000, 250):
                produce(broker, topic, records[at : at + 250])
                time.sleep(0.6)
            assert_exactly_once([daemon], records[: start + 1_000])
            daemon.kill()
        checkpoints = {m.key for m in read_topic(broker, f"{group}-blobs") if b"head-" in m.key}
        assert len(checkpoints) < 12
        with closing(broker.admin()) as admin:
            log = TopicPartition(f"{group}-log", 0)
            assert admin.list_partition_offsets({log: OffsetSpec.EARLIEST})[log].offset > 0
