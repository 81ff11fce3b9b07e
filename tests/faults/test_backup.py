"""Backing up state on Kafka and restoring it elsewhere, and how a backup reaches the disk."""

import os
import sqlite3
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest
from kafka import TopicPartition

from billhook.connectors.kafka.positions import Position
from billhook.connectors.state.backup import replacing
from billhook.connectors.state.kafka import restore
from billhook.connectors.state.kafka.archive import SCHEMA, Archive
from billhook.connectors.state.kafka.changelog import PageAssembler, messages_of
from billhook.connectors.state.kafka.claim import send_entry
from billhook.connectors.state.kafka.log_copier import LogCopier
from billhook.connectors.state.pages import Pages
from billhook.connectors.state.sqlite import Database
from billhook.daemon.shards.replay import APPLYING
from billhook.errors import Unavailable
from tests.broker import Broker
from tests.faults.harness import (
    assert_exactly_once,
    balanced,
    billhook,
    produce,
    read_topic,
    settle,
)
from tests.faults.oracle import make_records, until


def on_kafka(command, file, daemon, *more):
    where = "--kafka", daemon.settings["kafka"], "--group", daemon.settings["group"]
    return billhook(command, file, "--state", "kafka", *where, *more)


def letters_of(daemon):
    return {each["id"]: each["payload"] for each in daemon.get("/v1/dead-letters")}


@pytest.mark.chaos
def test_a_busy_groups_backup_goes_on_exactly_once_in_a_new_group(
    fleet, broker, topic, tmp_path, backups=8
):
    daemons, records, done = fleet.group(2, broker, topic=topic), [], threading.Event()
    balanced([each.start() for each in daemons])

    def feed():
        while not done.is_set():
            records.extend(more := make_records(60, tenants=9, first=len(records)))
            produce(broker, topic, more)

    (feeder := threading.Thread(target=feed)).start()
    files = [tmp_path / f"backup-{number}" for number in range(backups)]
    try:
        until(lambda: daemons[0].metric("billhook_checkpoint_seconds_count") > 3)
        assert [on_kafka("backup", file, daemons[0]) for file in files] == [0] * backups
    finally:
        done.set()
        feeder.join()
    for daemon in daemons:
        daemon.kill()
    for file in files:
        [new] = fleet.group(1, broker, topic=topic, shards=7)
        assert file.stat().st_mode & 0o077 == 0 and on_kafka("restore", file, new) == 0
        assert_exactly_once([new.start()], records)
        assert new.metric("billhook_records_total", outcome="accepted") < len(records)
        new.kill()


def test_kept_records_letters_and_the_log_after_a_checkpoint_are_restored(
    fleet, broker, topic, tmp_path, capsys
):
    old, new, third = (fleet.group(1, broker, topic=topic, shards=2)[0] for _ in range(3))
    records, file = make_records(300), tmp_path / "backup"
    large = {"id": "large", "text": os.urandom(1_500_000).hex()}
    for part, interval_s in ((0, 0.3), (1, 3_600)):  # The second part is only in the log.
        old.start(checkpoint_interval_s=interval_s).ready()
        produce(broker, topic, [b"bad %d" % part], partition=0)
        old.post(records[100 * part : 100 * part + 100])
        old.http.post(
            "/v1/predict", json=[large | {"id": f"large {part}"}, {"id": part - 9, "x": 1}]
        )
        until(lambda part=part: len(letters_of(old)) > part)
        until(lambda: old.metric("billhook_backlog_records") == 0)
        letters = letters_of(old)
        old.kill() if part else old.stop()
    assert on_kafka("backup", file, old) == on_kafka("restore", file, new) == 0

    assert_exactly_once([new.start()], records[:200])
    until(lambda: letters_of(new) == letters)
    new.post(records[200:])
    produce(broker, topic, [b"bad 2"], partition=0)
    until(lambda: len(letters_of(new)) == 3 and new.metric("billhook_backlog_records") == 0)
    assert_exactly_once([new], records)
    new.stop()
    assert on_kafka("backup", file, new) == on_kafka("restore", file, third) == 0
    assert_exactly_once([third.start()], records)
    labels = [{"id": name, "label": "ham"} for name in ("large 0", "large 1", -9, -8)]
    answer = third.http.post("/v1/label", json=labels).json()
    assert [each["outcome"] for each in answer["labels"]] == ["learned"] * 4

    capsys.readouterr()
    [unused], folder = fleet.group(1, broker), tmp_path / "folder"
    assert on_kafka("restore", file, new) == on_kafka("backup", file, unused) == 2
    assert billhook("restore", file, "--state", folder) == 2
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("UPDATE shard_pages SET page = substr(page, 1, length(page) - 9)")
    assert on_kafka("restore", file, unused) == 2
    words = "already holds state", "holds no state", "a backup of state on Kafka", "is damaged"
    for line, wanted in zip(capsys.readouterr().err.splitlines(), words, strict=True):
        assert wanted in line


@pytest.mark.chaos
def test_the_note_of_a_crash_is_no_part_of_a_backup(fleet, broker, tmp_path):
    [old], [new] = (fleet.group(1, broker, shards=1) for _ in range(2))
    records, file = make_records(60), tmp_path / "backup"
    old.start(("delay", "daemon.tenants.tenant:Tenant.learn", 100)).ready().post(records)
    old.kill()
    assert old.start(("signal_at", "daemon.tenants.tenant:Tenant.learn")).wait() == -9
    keys = [each.key for each in read_topic(broker, f"{old.settings['group']}-state")]
    assert f"blob/{APPLYING}".encode() in keys
    assert on_kafka("backup", file, old) == on_kafka("restore", file, new) == 0
    assert_exactly_once([new.start(("signal_at", "daemon.tenants.tenant:Tenant.try_out"))], records)


def test_no_daemon_uses_a_restore_that_was_cut_short(fleet, broker, tmp_path, monkeypatch):
    def fail(*arguments):
        raise Unavailable("the broker went away")

    [old], [new] = fleet.group(1, broker), fleet.group(1, broker)
    old.start().ready().post(make_records(5))
    assert on_kafka("backup", tmp_path / "backup", old) == 0
    monkeypatch.setattr(restore, "_padded", fail)
    assert on_kafka("restore", tmp_path / "backup", new) == 2
    new.start().complains("has not finished")


@pytest.mark.chaos
def test_a_backup_is_restored_on_another_cluster(fleet, broker, topic, tmp_path, capsys):
    [old], records, file = fleet.group(1, broker, topic=topic), make_records(900, 6), tmp_path / "b"
    produce(broker, topic, records[:600])
    settle([old.start()], 600)
    assert on_kafka("backup", file, old) == 0
    with Broker(tmp_path / "other") as other:
        produce(other, other.create_topic(topic, 2), records[500:600])
        [new] = fleet.group(1, other, topic=topic, group=old.settings["group"])
        assert on_kafka("restore", file, new) == 2
        assert "give --forget-positions" in capsys.readouterr().err
        assert on_kafka("restore", file, new, "--forget-positions") == 0
        new.start(start="latest").ready()
        produce(other, topic, records[600:])
        assert_exactly_once([new], records)


def test_the_logs_are_cut_to_agree_with_the_positions_that_were_read(tmp_path):
    def send(topic, value, key, headers=(), partition=None):
        log.append(SimpleNamespace(offset=len(log), key=key, value=value, headers=headers))

    def moved(**offsets):
        return {TopicPartition(name, 0): Position("id", at) for name, at in offsets.items()}

    log, large = [], b"l" * 600_000
    for data, positions in [
        (b"before the checkpoint", None),
        (b"early", moved(a=1)),
        (large, None),  # It has two pieces, and only the first lies before the end.
        (b"half seen", moved(a=2, b=2)),
        (b"unseen", moved(c=2)),
        (b"seen", moved(d=2)),
        (b"later", moved(a=3, b=3)),
    ]:
        send_entry(SimpleNamespace(send=send), "log", 0, data, positions)
    with closing(Archive(tmp_path / "backup")) as archive:
        with archive.transaction() as connection:
            connection.executescript(SCHEMA)
        mirror = SimpleNamespace(topics=SimpleNamespace(log="log", shards=1), base=lambda _: 0)
        copier = LogCopier(SimpleNamespace(offsets=dict.fromkeys), mirror, archive)
        copier.is_near_the_end = True
        copier._store(0, log)
        copier.cut({0: 1}, [3], moved(a=2, b=1, c=1, d=2))
        assert [e[2] for e in archive.log_messages(0)] == [b"early", b"half seen", b"seen"]
        assert dict(archive.rows("SELECT topic, offset FROM inputs")) == {
            "a": 2,
            "b": 2,
            "c": 1,
            "d": 2,
        }


def test_pieces_that_compaction_left_behind_make_no_page():
    old, new = (messages_of((1, 2), letter * 1_200_000) for letter in (b"o", b"n"))
    assembler, gone = PageAssembler(), messages_of((1, 3), None, had=2)
    changes = [assembler.add(*each) for each in [*old[1:], *old[:2], *new, old[2], *gone]]
    assert [*filter(None, changes)] == [((1, 2), b"n" * 1_200_000), ((1, 3), None)]


def test_a_file_is_on_disk_before_it_is_renamed_and_its_folder_after(tmp_path, monkeypatch):
    path, synced = tmp_path / "backup", []
    monkeypatch.setattr(os, "fsync", lambda e: synced.append((os.fstat(e).st_ino, path.exists())))
    with replacing(path) as draft:
        draft.write_bytes(b"whole")
    assert synced == [(path.stat().st_ino, False), (tmp_path.stat().st_ino, True)]


def test_both_databases_ask_for_a_full_sync(tmp_path):
    with closing(Database(tmp_path / "a")) as database, closing(Pages(tmp_path / "b")) as pages:
        assert database.rows("PRAGMA fullfsync") == pages._rows("PRAGMA fullfsync") == [(1,)]
