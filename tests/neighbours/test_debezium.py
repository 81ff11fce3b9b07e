"""A Postgres table, through Debezium and Kafka Connect with their defaults, into a daemon."""

import random
from datetime import date, timedelta

import orjson
import pytest

from tests.faults.harness import assert_exactly_once, read_topic, settle, unique
from tests.faults.oracle import until
from tests.neighbours.servers import START_S, connect, postgres

pytestmark = pytest.mark.chaos

TABLE = """
CREATE TABLE orders (
    id integer PRIMARY KEY, price numeric(8, 2), rate numeric, day date, note text, label text
);
ALTER TABLE orders ALTER note SET STORAGE EXTERNAL;
"""


def orders(count):
    rng, words = random.Random(0), ["refund", "gift", "urgent", "thanks", "invoice", "again"]
    for number in range(count):
        price = rng.randrange(100, 9_999) / 100
        yield {
            "id": number,
            "price": price,
            "rate": rng.randrange(1, 999) / 1000,
            "day": str(date(2024, 5, 1) + timedelta(number % 7)),
            "note": " ".join(rng.choices(words, k=2_000 if number >= 200 else 5)),
            "label": "fraud" if price > 60 else "fine",
        }


def inserted(rows):
    values = (", ".join("NULL" if e is None else f"'{e}'" for e in row.values()) for row in rows)
    return "".join(f"INSERT INTO orders VALUES ({each});\n" for each in values)


def outcome_over_http(daemon, labelled, late):
    """A late label is scored by the answer that was served, which only a daemon knows."""
    daemon.start().ready().post(labelled)
    settle([daemon], len(labelled))
    daemon.http.post("/v1/predict", json=[each | {"label": None} for each in late])
    daemon.http.post("/v1/label", json=[{"id": e["id"], "label": e["label"]} for e in late])
    return settle([daemon], len(labelled + late))


def test_a_tables_rows_and_later_labels_are_learned_as_they_were_written(fleet, broker, tmp_path):
    rows, prefix = list(orders(220)), unique("shop")
    topic, replies, late = f"{prefix}.public.orders", unique("replies"), rows[200:]
    daemon = fleet.one(
        kafka=broker.address, topic=topic, wrapper="debezium", prediction_topic=replies
    ).start()
    with postgres(tmp_path / "postgres.log") as database, connect(tmp_path, broker) as add:
        database.run(TABLE + inserted(rows[:100]))
        add(
            prefix,
            {
                "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
                "plugin.name": "pgoutput",
                "topic.prefix": prefix,
                "database.hostname": "127.0.0.1",
                "database.port": str(database.port),
                "database.user": "postgres",
                "database.dbname": "postgres",
            },
        )
        until(lambda: daemon.learned() == 100, START_S, (tmp_path / "connect.log").read_text)
        database.run(inserted(rows[100:200]))
        assert_exactly_once([daemon], rows[:200])

        # The last rows have long notes, which Postgres leaves out when an UPDATE labels them.
        labels = (f"UPDATE orders SET label = '{e['label']}' WHERE id = {e['id']};" for e in late)
        database.run(inserted(each | {"label": None} for each in late))
        until(lambda: daemon.get("/v1/feedback")["late"]["kept"] == len(late), explain=daemon.log)
        database.run("DELETE FROM orders WHERE id = 0;" + "".join(labels))
        outcome = settle([daemon], len(rows))

    assert outcome == outcome_over_http(fleet.one(state=tmp_path / "plain"), rows[:200], late)
    events = [each.value or b"" for each in read_topic(broker, topic)]
    assert sum(b"__debezium_unavailable_value" in each for each in events) == len(late)
    answered = [orjson.loads(each.value)["id"] for each in read_topic(broker, replies)]
    assert answered == [str(each["id"]) for each in late]
    assert daemon.get("/v1/dead-letters") == []
    assert daemon.metric("billhook_records_total", outcome="skipped") == 2  # With its tombstone.
