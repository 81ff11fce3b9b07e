"""Untidy input gives one model, whether it comes by the library, a file, HTTP or Kafka."""

import csv
import json
import uuid
from contextlib import closing
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from kafka import KafkaProducer
from pyarrow import parquet

from billhook import Classifier
from billhook.cli import main
from billhook.connectors.files import read_records
from billhook.connectors.records import Layout
from billhook.core.data.labels import label_key
from billhook.core.data.limits import MAX_CLASSES
from billhook.errors import BadRecord
from tests.daemon.embedded import running
from tests.faults.oracle import SMALL_MODEL, until
from tests.inputs.cases import CASES, learned, points

DEFAULTS = dict.fromkeys(SMALL_MODEL)
TENANT = "<script>'\"../=%s"


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    with running(tmp_path_factory.mktemp("http"), **DEFAULTS) as client:
        yield client


@pytest.fixture(scope="module")
def kafka(broker, tmp_path_factory):
    topic = broker.create_topic("agreement", 2)
    state = tmp_path_factory.mktemp("kafka")
    with (
        running(state, kafka=broker.address, topic=topic, **DEFAULTS) as client,
        closing(KafkaProducer(bootstrap_servers=broker.address, linger_ms=20)) as producer,
    ):
        client.produce = lambda tenant, text: producer.send(topic, text.encode(), tenant.encode())
        yield client


def model_of(client, tenant, count):
    until(lambda: client.outcome().get(tenant, [0])[0] >= count, explain=client.daemon.problems)
    return Classifier.from_bytes(client.get("/v1/export", params={"tenant": tenant}).content)


def by_frame(records, request):
    frame, model = pd.DataFrame(records), Classifier()
    labels = pd.Series([record["label"] for record in records], dtype=object, name="label")
    model.learn_many(frame.drop(columns="label"), labels)
    return model


def names_in(records):
    return list(dict.fromkeys(name for record in records for name in record))


def write_csv(records, path):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, names_in(records))
        writer.writeheader()
        writer.writerows(records)


def write_jsonl(records, path):
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))


def write_parquet(records, path):
    columns = {name: [record.get(name) for record in records] for name in names_in(records)}
    parquet.write_table(pa.table(columns), path)


def by_file(suffix, write):
    def route(records, request):
        path = request.getfixturevalue("tmp_path") / f"data.{suffix}"
        write(records, path)
        return learned([r.features | {"label": r.label} for r in read_records(path, Layout())])

    return route


def by_http(records, request):
    client, tenant = request.getfixturevalue("http"), TENANT % uuid.uuid4()
    body = json.dumps([record | {"tenant": tenant} for record in records])
    assert client.post("/v1/learn", content=body).json()["rejected"] == []
    return model_of(client, tenant, len(records))


def by_kafka(records, request):
    client, tenant = request.getfixturevalue("kafka"), TENANT % uuid.uuid4()
    for record in records:
        client.produce(tenant, json.dumps(record | {"tenant": tenant}))
    return model_of(client, tenant, len(records))


ROUTES = {
    "frame": by_frame,
    "csv": by_file("csv", write_csv),
    "parquet": by_file("parquet", write_parquet),
    "jsonl": by_file("jsonl", write_jsonl),
    "http": by_http,
    "kafka": by_kafka,
}


@cache
def by_library(name, rows):
    return learned(CASES[name].records()[:rows])


@pytest.mark.parametrize("name", CASES)
def test_the_library_gives_the_stated_result(name):
    CASES[name].holds(by_library(name, None))


@pytest.mark.parametrize(
    ("name", "route"),
    [
        pytest.param(name, route, marks=[pytest.mark.kafka] * (route == "kafka"))
        for name, case in CASES.items()
        for route in (*case.tables, "jsonl", "http", "kafka")
    ],
)
def test_every_route_gives_the_library_s_model(name, route, request):
    case = CASES[name]
    records, expected = case.records()[: case.routed], by_library(name, case.routed)
    model = ROUTES[route](records, request)
    if route == "csv" and not isinstance(expected.classes[0], str):
        # A CSV file spells every label as a string, and a model remembers the spelling.
        assert list(map(label_key, model.classes)) == list(map(label_key, expected.classes))
        assert np.array_equal(model.probabilities(records), expected.probabilities(records))
    else:
        assert (model.learned, model.digest()) == (len(records), expected.digest())


def prices():
    return points(lambda record, n, draw: record | {"label": n + 0.99}, rows=300)


def test_prices_as_labels_are_refused_by_name_in_the_library_and_in_files(tmp_path, capsys):
    with pytest.raises(BadRecord, match=f"'label'.*{MAX_CLASSES}"):
        by_frame(prices(), None)
    for suffix, write in (("csv", write_csv), ("jsonl", write_jsonl)):
        write(prices(), tmp_path / f"prices.{suffix}")
        assert main(["evaluate", str(tmp_path / f"prices.{suffix}"), "--json"]) == 2
        said = capsys.readouterr().err
        assert "'label'" in said and str(MAX_CLASSES) in said


@pytest.mark.parametrize("route", ["http", pytest.param("kafka", marks=pytest.mark.kafka)])
def test_prices_as_labels_are_refused_by_name_in_the_daemon(route, request):
    client = request.getfixturevalue(route)
    body = json.dumps([record | {"tenant": "prices"} for record in prices()])
    if route == "http":
        refused = client.post("/v1/learn", content=body).json()["rejected"]
    else:
        refused = client.produce("prices", body) and []
    assert model_of(client, "prices", MAX_CLASSES).learned == MAX_CLASSES
    until(lambda: len(refused + client.get("/v1/dead-letters").json()) == 300 - MAX_CLASSES)
    for each in refused + client.get("/v1/dead-letters").json():
        assert "'label'" in each["reason"] and str(MAX_CLASSES) in each["reason"]


def test_a_prediction_before_any_label_is_null_and_creates_no_model(http):
    assert Classifier().predict_one({"x": 1}) is None
    answer = http.post("/v1/predict", json={"x": 1, "tenant": "unknown"}).json()
    assert answer["label"] is None and answer["reason"]
    assert "unknown" not in http.outcome()
