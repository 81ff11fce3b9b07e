"""The operations commands, against real daemons."""

import json
import threading

from billhook import Classifier
from tests.faults.harness import assert_exactly_once, billhook, produce, settle, unique
from tests.faults.oracle import make_records, undisturbed, until


def test_a_backup_of_a_busy_daemon_restores_a_prefix_of_what_it_learned(fleet, tmp_path, capsys):
    daemon, records = fleet.one(checkpoint_interval_s=0).start().ready(), make_records(3_000)
    daemon.post(records[:500])
    batches = [records[at : at + 50] for at in range(500, 3_000, 50)]
    feeder = threading.Thread(target=lambda: [daemon.post(batch) for batch in batches])
    feeder.start()
    backup, folder = tmp_path / "backup", tmp_path / "restored"
    assert billhook("backup", backup, "--state", daemon.settings["state"]) == 0
    feeder.join()
    assert backup.stat().st_mode & 0o077 == 0
    assert billhook("restore", backup, "--state", folder) == 0
    restored = fleet.one(state=folder).start().ready()
    until(lambda: restored.metric("billhook_backlog_records") == 0)
    assert restored.learned() >= 500
    assert_exactly_once([restored], records[: restored.learned()])

    restored.stop()
    assert billhook("restore", backup, "--state", folder) == 2
    backup.write_bytes(backup.read_bytes()[:-5000])
    assert billhook("restore", backup, "--state", tmp_path / "third") == 2
    assert billhook("backup", backup, "--state", tmp_path / "third") == 2
    refusals = capsys.readouterr().err.splitlines()
    for line, words in zip(refusals, ["already holds", "is damaged", "no state"], strict=True):
        assert words in line


def test_export_and_import_move_a_tenant_from_a_folder_to_kafka(fleet, broker, tmp_path, capsys):
    topic, records = broker.create_topic(unique("input")), make_records(660)
    file = tmp_path / "model"
    old = fleet.one(kafka=broker.address, topic=topic)
    produce(broker, topic, records[:330])
    assert_exactly_once([old.start()], records[:330])
    old.stop()
    produce(broker, topic, records[330:])

    offline = fleet.one().start().ready()
    assert billhook("export", file, "--url", offline.url) == 0
    assert (330, Classifier.load(file).digest()) == undisturbed(records[:330])["default"]
    assert billhook("import", file, "--url", offline.url, "--tenant", "../copy") == 0
    settle([offline], 660)
    assert billhook("export", tmp_path / "all.zip", "--all", "--url", offline.url) == 0
    [new] = fleet.group(1, broker, group=old.settings["group"])
    assert billhook("import", tmp_path / "all.zip", "--all", "--url", new.start().ready().url) == 0
    settle([new], 660)
    assert billhook("import", file, "--url", new.url) == 2
    file.write_bytes(file.read_bytes()[:-1])
    assert billhook("import", file, "--url", new.url, "--replace") == 2
    assert billhook("export", file, "--url", new.url, "--tenant", "nobody") == 2
    assert [line.split()[4] for line in capsys.readouterr().err.splitlines()] == [
        "409:",
        "400:",
        "404:",
    ]
    new.stop()
    copied = [each | {"tenant": "../copy"} for each in records[:330]]
    assert_exactly_once([new.start(topic=topic, start="group")], records + copied)


def test_dead_letters_are_bounded_listed_and_learned_once_when_resent(fleet, broker, capsys):
    topic, records = broker.create_topic(unique("input")), make_records(7)
    wrapped = [json.dumps({"schema": {}, "payload": each}).encode() for each in records]
    produce(broker, topic, [*wrapped, b"\x1b[2J"])
    daemon = fleet.one(kafka=broker.address, topic=topic, max_dead_letters=6).start()
    until(lambda: len(daemon.get("/v1/dead-letters") or ()) == 6)
    assert billhook("dead-letters", "--url", daemon.url) == 0
    lines = capsys.readouterr().out.splitlines()
    assert f"kafka:{topic}/0@2[0]" in lines[0] and "--wrapper" in lines[0]
    assert "\x1b" not in lines[-1]
    daemon.stop()

    # The learner is slow, so the second command still finds the letters that the first resent.
    daemon.start(("delay", "daemon.tenants.tenant:Tenant.learn", 1), wrapper="connect").ready()
    assert billhook("dead-letters", "resend", lines[0].split()[0], "--url", daemon.url) == 0
    assert billhook("dead-letters", "resend", "--url", daemon.url) == 1
    assert "Sent 5 again; 1 could not be read" in capsys.readouterr().out
    assert_exactly_once([daemon], records[2:])
    billhook("dead-letters", "--json", "--url", daemon.url)
    assert json.loads(capsys.readouterr().out)["offset"] == 7
