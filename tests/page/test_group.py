"""The page against a real broker: a group of daemons, and what comes by Kafka."""

from playwright.sync_api import expect

from tests.faults.harness import balanced, produce, unique
from tests.faults.oracle import make_records, until
from tests.page.served import button, expect_health, visit


def test_any_daemon_of_a_group_shows_and_controls_labels_that_come_by_kafka(page, fleet, broker):
    broker.create_topic(topic := unique("mail"))
    daemons = [each.start() for each in fleet.group(2, broker, topic=topic, shards=2)]
    balanced(daemons)
    cut_off = [b'{"text": "' + b"a" * size for size in range(200)]
    produce(broker, topic, [*make_records(400), *cut_off, *[b"[7]"] * 12])
    owner = until(lambda: next((each for each in daemons if each.learned() == 400), None))
    [other] = set(daemons) - {owner}

    visit(page, other, "default")
    expect_health(page, "Healthy")
    expect(page.locator("#age")).to_contain_text("the daemon that owns this tenant")
    expect(page.locator("#unnamed")).to_contain_text(
        "212 records. Why: not valid JSON (200); a record"
    )

    button(page, "Freeze").click()
    expect(page.locator("#outcome")).to_contain_text("is frozen")
    assert owner.get("/v1/report")["frozen"]
    produce(broker, topic, make_records(30, first=400))
    expect(page.locator("#held-count")).to_contain_text("30 labels came during a freeze")
    button(page, "Resume").click()
    expect_health(page, "Holds labels")
    button(page, "Learn them").click()
    expect_health(page, "Healthy")
    assert owner.learned() == 430

    other.post([{"x": 1}])
    until(lambda: owner.models()[0]["health"] == "refusing")
    expect_health(page, "Records refused")
