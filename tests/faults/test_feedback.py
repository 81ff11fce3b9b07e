"""Late labels, replies and control under kill -9, with a real broker and each kind of state."""

import signal
from contextlib import closing, suppress
from random import Random

import httpx
import orjson
import pytest
from kafka import KafkaConsumer

from billhook import Group
from billhook.cli import main
from tests.daemon.mailroom import asked, labels, messages, outcome, taught, teach
from tests.faults.harness import assert_exactly_once, balanced, produce, settle, unique
from tests.faults.oracle import SMALL_MODEL, make_records, until

FIRST, LATER = messages(100), messages(240, first=100)
POINTS = {
    "before-append": ("daemon.ingest.intake:Intake.append", "before"),
    "after-append": ("daemon.ingest.intake:Intake.append", "after"),
    "mid-join": ("daemon.feedback.joiner:Joiner.relabel", "after", 150),
    "pages-ahead": ("daemon.shards.shard:Shard.save", "before"),
    "mid-checkpoint": ("connectors.state.checkpoints:CheckpointWriter.commit", "after"),
}


def replies(broker, topic):
    options = {"auto_offset_reset": "earliest", "isolation_level": "read_committed"}
    consumer = KafkaConsumer(
        topic, bootstrap_servers=broker.address, consumer_timeout_ms=2000, **options
    )
    with closing(consumer):
        return [(each.key, orjson.loads(each.value)) for each in consumer]


def killed(daemon, *point, **changes):
    daemon.start(("signal_at", *point), **changes)
    assert daemon.wait() == -signal.SIGKILL, daemon.log()


def command(daemon, *words):
    return main(["tenant", *words, "--url", daemon.url])


@pytest.mark.parametrize(
    "point",
    [
        pytest.param(e, marks=[] if e in ("mid-join", "pages-ahead") else pytest.mark.chaos)
        for e in POINTS
    ],
)
def test_a_kill_loses_no_reply_and_doubles_no_late_label(reader, point, broker, topic):
    output = reader.settings["prediction_topic"] = unique("replies")
    produce(broker, topic, FIRST)
    settle([reader.start()], 100)
    reader.stop()
    produce(broker, topic, labels(LATER[:40]) + asked(LATER) + labels(LATER) * 2)
    killed(reader, *POINTS[point], checkpoint_interval_s=0.05)
    found = settle([reader.start()], 340)
    sent = replies(broker, output)
    latest = {reply["id"]: reply for _, reply in sent}
    assert {key for key, _ in sent} == {b"default"} and len(latest) == 240
    assert len(sent) == 240 or reader.settings["state"] != "kafka"
    answers = [latest[each["id"]] for each in LATER]
    assert found == {"default": outcome(teach(taught(FIRST), LATER, answers))}
    assert reader.get("/v1/report")["late"]["matched"] == 240


def test_a_prediction_that_http_answered_survives_a_kill(reader):
    reader.start(checkpoint_interval_s=3600).ready()
    answers = reader.http.post("/v1/predict", json=asked(LATER)).json()
    reader.kill()
    reader.start().ready().post(labels(LATER))
    assert settle([reader], 240) == {"default": outcome(teach(taught([]), LATER, answers))}


def test_control_survives_a_kill_between_its_entry_and_its_checkpoint(
    reader, broker, topic, capsys
):
    def order_and_die(*words):
        reader.stop()
        reader.start(("signal_at", f"daemon.shards.applier:Applier.{words[0]}", "after")).ready()
        command(reader, *words[1:])
        assert reader.wait() == -signal.SIGKILL
        reader.start().ready()

    produce(broker, topic, FIRST)
    settle([reader.start()], 100)
    order_and_die("_freeze", "freeze", "default")
    produce(broker, topic, LATER)
    until(lambda: reader.get("/v1/report")["held"] == 240)
    assert command(reader, "resume", "default") == 0
    assert main(["dead-letters", "resend", "--url", reader.url]) == 0
    assert settle([reader], 340) == {"default": outcome(taught(FIRST + LATER))}
    order_and_die("_roll_back", "rollback", "default", "100")
    produce(broker, topic, LATER[:30])
    until(lambda: reader.learned() == 130)
    assert settle([reader], 130) == {"default": outcome(taught(FIRST + LATER[:30]))}
    assert command(reader, "list") == command(reader, "versions", "default") == 0
    assert "'default'\t130\t371\tlearning" in capsys.readouterr().out
    order_and_die("_delete", "delete", "default")
    until(lambda: not reader.models())
    assert command(reader, "delete", "default") == 1
    produce(broker, topic, LATER[:20])
    assert settle([reader], 20) == {"default": outcome(taught(LATER[:20]))}


@pytest.mark.chaos
def test_a_kill_after_models_were_put_away_loses_and_doubles_nothing(reader, broker, topic):
    by_tenant = {f"t{n}": messages(25, f"t{n}") for n in range(30)}
    produce(broker, topic, [each for mine in by_tenant.values() for each in mine])
    killed(reader, "daemon.tenants.tenants:Tenants.put_away", "after", 3, max_loaded_tenants=3)
    found = settle([reader.start(max_loaded_tenants=3)], 750)
    assert found == {name: outcome(taught(mine)) for name, mine in by_tenant.items()}


@pytest.mark.chaos
def test_any_daemon_takes_late_labels_and_orders_and_a_group_has_one_owner(fleet, broker):
    one, other = daemons = [each.start() for each in fleet.group(2, broker)]
    balanced(daemons)
    group, names = Group(**SMALL_MODEL), [f"shared:acme/{n}" for n in range(5)]
    for name in names:
        mine = messages(60, name)
        answers = one.http.post("/v1/predict", json=asked(mine)).json()
        other.post(labels(mine))
        teach(group[name], mine, answers)
    expected = {name: outcome(group[name]) for name in names}
    assert settle(daemons, 300) == expected
    idle, owner = sorted(daemons, key=lambda each: each.learned())
    assert idle.learned() == 0
    until(lambda: len(idle.models()) == 5)
    assert command(idle, "freeze", names[0]) == command(idle, "delete", names[1]) == 0
    owner.kill()
    del expected[names[1]]
    assert settle([idle], 240) == expected
    assert [each["frozen"] for each in idle.models()] == [True, False, False, False]


@pytest.mark.chaos
def test_labels_held_in_a_freeze_survive_kills_as_they_are_stored_and_released(
    reader, broker, topic
):
    records = make_records(900)
    reader.settings["max_dead_letters"] = 10
    produce(broker, topic, records[:100])
    settle([reader.start()], 100)
    reader.http.post("/v1/freeze")
    reader.stop()
    produce(broker, topic, records[100:])
    reader.start(("signal_at", "daemon.shards.shard:Shard.save", "after")).wait()
    reader.start(("signal_at", "daemon.shards.teacher:Teacher.carry_out", "after")).ready()
    until(lambda: reader.get("/v1/report").get("held") == 800, explain=reader.log)
    reader.http.post("/v1/resume")
    with suppress(httpx.TransportError):
        reader.http.post("/v1/dead-letters/resend", json={"ids": None})
    reader.wait()
    reader.start().ready().http.post("/v1/dead-letters/resend", json={"ids": None})
    assert_exactly_once([reader], records)


def test_a_label_topic_gives_labels_alone_and_any_daemon_of_a_group_says_if_they_are_known(
    fleet, broker
):
    topic = broker.create_topic(unique("labels"))
    daemons = [each.start() for each in fleet.group(2, broker, label_topic=topic)]
    balanced(daemons)
    big = LATER[-1] | {"text": Random(0).randbytes(700_000).hex()}  # Its page has two pieces.
    later = [*LATER[:-1], big]
    answers = daemons[0].http.post("/v1/predict", json=asked(later)).json()
    for daemon, mine in zip(daemons, (later[:5], later[5:10]), strict=True):
        answer = daemon.http.post("/v1/label", json=[*labels(mine), {"id": "x", "label": "a"}])
        assert [each["known"] for each in answer.json()["labels"]] == [True] * 5 + [False]
    idle, owner = sorted(daemons, key=lambda each: each.learned())
    until(lambda: idle.get("/v1/feedback")["late"]["matched"] == 10)
    owner.kill()
    produce(broker, topic, [each | {"text": "a reviewer's note"} for each in later])
    assert settle([idle], 240) == {"default": outcome(teach(taught([]), later, answers))}


@pytest.mark.parametrize("point", ["orders:Orders.erase", "journals:Journals.overwrite"])
@pytest.mark.chaos
def test_an_erasure_survives_a_kill(reader, point):
    reader.start(("signal_at", f"daemon.feedback.{point}", "after")).ready()
    reader.http.post("/v1/predict", json=asked(LATER))
    with suppress(httpx.TransportError):
        reader.http.post("/v1/erase?id=m101")
    reader.wait()
    answer = reader.start().ready().http.post("/v1/label", json=labels(LATER[:3])).json()
    assert [each["known"] for each in answer["labels"]] == [True, False, True]


@pytest.mark.chaos
def test_implied_labels_are_learned_once_through_a_kill(reader):
    answers = reader.start().ready().http.post("/v1/predict", json=asked(LATER)).json()
    reader.stop()
    reader.settings |= {"implied_after_hours": 0.0001, "implied_label": "ham"}
    killed(reader, "daemon.feedback.joiner:Joiner.relabel", "after", 100)
    expected = teach(taught([]), [each | {"label": "ham"} for each in LATER], answers)
    assert settle([reader.start()], 240) == {"default": outcome(expected)}
