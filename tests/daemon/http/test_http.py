import json
import threading
from base64 import b64decode

import pytest
from prometheus_client.parser import text_string_to_metric_families

from billhook import Classifier
from billhook.connectors.records import Layout, read_record
from billhook.core.data.limits import MAX_CLASSES
from tests.daemon.embedded import running
from tests.faults.oracle import SMALL_MODEL, features_of, make_records, undisturbed, until


@pytest.fixture
def stalled(monkeypatch):
    """Holds the learner inside the model from `set` until the test ends or clears it."""
    stall, inside, learn = threading.Event(), threading.Event(), Classifier.learn_records

    def learn_slowly(*arguments):
        while stall.is_set():
            inside.set()
            threading.Event().wait(0.01)
        return learn(*arguments)

    monkeypatch.setattr(Classifier, "learn_records", learn_slowly)
    stall.inside = inside
    yield stall
    stall.clear()


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}


def test_models_are_the_librarys_however_requests_cut_the_records(client):
    records = make_records(5_300, tenants=3)
    for start, end in [(0, 1), (1, 77), (77, 5_077), (5_077, 5_300)]:
        assert client.learn(records[start:end]) == {"accepted": end - start, "rejected": []}
    assert client.outcome() == undisturbed(records)
    assert all(each["owned"] for each in client.get("/v1/models").json())


def test_a_prediction_is_the_librarys_and_includes_the_unfinished_chunk(client):
    records = make_records(333)
    client.learn(records[:330])
    client.learn(records[330:])
    model = Classifier(**SMALL_MODEL)
    model.learn_records([features_of(each) for each in records], [r["label"] for r in records])
    asked = {"x": 0.9, "y": 0.8}
    answer = client.post("/v1/predict", json=asked).json()
    assert answer == {
        "label": "spam",
        "probabilities": pytest.approx(model.predict_proba_one(asked)),
        "version": 333,
    }
    assert client.post("/v1/predict", json=[asked]).json() == [answer]
    assert client.post("/v1/predict", json=[]).json() == []


def test_an_unknown_tenant_gets_no_label_and_no_model(client):
    answer = client.post("/v1/predict", json={"tenant": "nobody", "x": 1}).json()
    assert answer["label"] is None and "no model" in answer["reason"]
    assert client.get("/v1/models").json() == []
    assert client.get("/v1/models/nobody").status_code == 404


def test_bad_records_are_named_and_their_neighbours_learned(client):
    body = b'{"x": 1, "label": "a"}\n{"x": 2}\n{oops\n7\n{"x": 3, "label": "b"}\n'
    answer = client.post("/v1/learn", content=body).json()
    assert answer["accepted"] == 2
    assert [each["index"] for each in answer["rejected"]] == [1, 2, 3]
    assert "no label in the field 'label'" in answer["rejected"][0]["reason"]
    client.settle()
    answers = client.post("/v1/predict", content=body).json()
    assert [each.get("rejected", False) for each in answers] == [False, False, True, True, False]
    assert client.post("/v1/predict", content=b"{oops").status_code == 400
    assert client.post("/v1/predict", content=b"").status_code == 400


def test_depth_that_a_repeated_name_hides_does_not_stall_the_log(client):
    for depth in (999, 1_023):
        body = b'{"x": %s%s, "x": 1, "label": "a"}' % (b"[" * depth, b"]" * depth)
        assert client.post("/v1/learn", content=body).json()["accepted"] == 1
    client.settle()
    assert client.outcome()["default"][0] == 2


def test_the_class_limit_names_the_label_field(tmp_path):
    with running(tmp_path, label="price") as client:
        client.learn([{"x": 1, "price": n} for n in range(MAX_CLASSES + 2)])
        letters = client.get("/v1/dead-letters").json()
        assert [each["item"] for each in letters] == [MAX_CLASSES, MAX_CLASSES + 1]
        assert "'price'" in letters[0]["reason"]
        assert json.loads(b64decode(letters[0]["payload"])) == {"x": 1, "price": MAX_CLASSES}
        assert client.outcome()["default"][0] == MAX_CLASSES


@pytest.mark.parametrize("tenant", ["a/b/", "../../x", "<script>\"'\\", "=1\n+ü", "50%?#"])
def test_any_tenant_name_stays_text(client, tenant):
    client.learn([each | {"tenant": tenant} for each in make_records(120)])
    escaped = "".join(f"%{byte:02X}" for byte in tenant.encode())
    report = client.get(f"/v1/models/{escaped}").json()
    assert (report["tenant"], report["learned"]) == (tenant, 120)
    assert report["history"][0].keys() >= {"learned", "error"}
    assert samples(client)["billhook_learned_total", tenant] == 120


def test_a_retried_batch_counts_once_even_after_a_restart(tmp_path):
    records = [each | {"id": None} for each in make_records(2_500, tenants=2)]
    key = {"Idempotency-Key": "a"}
    for _ in range(2):
        with running(tmp_path) as client:
            assert client.learn(records, headers=key) == client.learn(records, headers=key)
            assert client.outcome() == undisturbed(records)
    with running(tmp_path) as client:
        client.learn(records[:9], headers=key)  # The same key on other records loses nothing.
        client.learn(records[:9])
        assert client.outcome() == undisturbed(records + records[:9] * 2)


def test_predictions_do_not_wait_for_training(client, stalled):
    client.learn(make_records(200))
    stalled.set()
    client.post("/v1/learn", json=make_records(10, first=200))
    assert stalled.inside.wait(30)
    assert client.post("/v1/predict", json={"x": 1, "y": 1}).json()["version"] == 200
    assert samples(client)["billhook_backlog_records",] == 10
    stalled.clear()


def test_an_import_does_not_replace_labels_that_were_still_in_the_log(client, stalled):
    client.learn([{"tenant": "old", "x": 1, "label": "a"}])
    model, records = client.get("/v1/export?tenant=old").content, make_records(5)
    stalled.set()
    client.post("/v1/learn", json={"tenant": "old", "x": 1, "label": "a"})
    assert stalled.inside.wait(30)
    client.post("/v1/learn", json=records)
    assert client.post("/v1/import", content=model).status_code == 200
    stalled.clear()
    client.settle()
    assert client.outcome()["default"] == undisturbed(records)["default"]
    assert "without replace" in client.get("/v1/dead-letters").json()[0]["reason"]


def test_a_full_backlog_answers_429_and_then_recovers(tmp_path, stalled):
    records = make_records(400)
    with running(tmp_path, max_backlog=300) as client:
        stalled.set()
        answers = [client.post("/v1/learn", json=records[n : n + 100]) for n in range(0, 400, 100)]
        assert [each.status_code for each in answers] == [200, 200, 200, 429]
        assert answers[-1].headers["Retry-After"] == "1"
        stalled.clear()
        client.settle()
        client.learn(records[300:])
        assert client.outcome() == undisturbed(records)


def test_submit_waits_for_room(tmp_path, stalled):
    records = make_records(200)
    parsed = [read_record(each, Layout()) for each in records]
    with running(tmp_path, max_backlog=400) as client:
        stalled.set()
        client.daemon.submit(parsed[:100])
        second = threading.Thread(target=client.daemon.submit, args=[parsed[100:]])
        second.start()
        second.join(0.3)
        assert second.is_alive()
        stalled.clear()
        until(lambda: not second.is_alive())
        client.settle()
        assert client.outcome() == undisturbed(records)


def test_limits_on_tenants_and_request_size_survive_a_restart(tmp_path):
    def batch(*tenants):
        return [{"tenant": each, "x": 1, "label": "a"} for each in tenants]

    with running(tmp_path, max_tenants=2) as client:
        assert client.learn(batch("a", "b", "c", "a"))["accepted"] == 3
    with running(tmp_path, max_tenants=2, max_request_mb=1) as client:
        [refusal] = client.learn(batch("c", "b"))["rejected"]
        assert refusal["index"] == 0 and "max_tenants=2" in refusal["reason"]
        assert client.post("/v1/learn", content=b" " * (2**20 + 1)).status_code == 413
        assert client.post("/v1/learn", content=iter([b" " * 2**20] * 2)).status_code == 413


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "filter.example", "Origin": "https://filter.example"}, 200),
        ({"Host": "other.example:8000", "Origin": "http://other.example:8000"}, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:9000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_a_foreign_page_can_neither_read_nor_post(tmp_path, headers, status):
    with running(tmp_path, allowed_hosts="filter.example") as client:
        assert client.get("/v1/dead-letters", headers=headers).status_code == status
        posted = client.post("/v1/learn", json=make_records(1), headers=headers)
        assert posted.status_code == status
        client.settle()
        assert bool(client.outcome()) == (status == 200)


def test_off_loopback_container_names_pass_and_foreign_domains_do_not(tmp_path):
    with running(tmp_path, host="0.0.0.0", no_auth=True) as client:
        for host, status in {"billhook:8000": 200, "192.0.2.7": 200, "other.example": 403}.items():
            assert client.get("/healthz", headers={"Host": host}).status_code == status


def test_metrics_exist_from_the_start_and_their_series_are_bounded(tmp_path):
    def names():
        return {each.name for each in text_string_to_metric_families(client.get("/metrics").text)}

    with running(tmp_path, metric_tenants=2) as client:
        at_start = names()
        client.learn([*make_records(1500, tenants=5), {"text": "private words"}])
        found = samples(client)
        assert names() == at_start
        assert "private" not in client.get("/metrics").text
    assert found["billhook_records_total", "learned"] == 1500
    assert found["billhook_records_total", "rejected"] == 1
    assert found["billhook_prune_seconds_count",] > 0
    assert found["billhook_request_seconds_count", "learn"] == 1
    assert sum(name == "billhook_error_rate" for name, *_ in found) == 2


def test_openapi_lists_every_route_and_no_page_needs_a_cdn(client):
    paths = client.get("/openapi.json").json()["paths"]
    assert {"/v1/learn", "/v1/predict", "/v1/models", "/v1/models/{tenant}"} <= paths.keys()
    assert client.get("/docs").status_code == 404
    assert client.get("/").status_code == 200


def test_a_deleted_row_keeps_its_place_among_the_answers(tmp_path):
    rows = [{"op": "d", "before": {"x": 1}, "after": None}, {"op": "c", "after": {"x": 1}}]
    with running(tmp_path, wrapper="debezium") as client:
        answers = client.post("/v1/predict", json=rows).json()
    assert [answer.get("rejected", False) for answer in answers] == [True, False]
