"""Has a release store one of everything, which every later release must open.

    python -m tests.releases.make_samples NAME CHECKOUT

CHECKOUT holds the release's source. It is driven only as its manual allows, in processes of its
own. Run this once for each release that changes a format, and never again for the same one.
"""

import json
import subprocess
import sys
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.broker import Broker, free_ports
from tests.core.streams import numeric, untidy
from tests.faults.harness import as_flags, produce
from tests.faults.oracle import SMALL_MODEL, make_records, until
from tests.programs import environment, get_json, started

SAMPLES = Path(__file__).with_name("samples")
TABLE = numeric(1_330).round(3).to_dict("records")
MIXED = [record | {"label": label} for record, label in zip(*untidy(470), strict=True)]
MODELS = {
    "empty": ({}, []),
    "numbers": ({"pool_size": 20, "k": 8, "max_false_positives": 0.1, "good_label": True}, TABLE),
    "mixed": ({"pool_size": 12, "k": 6}, MIXED),
    "specialists": ({"pool_size": 8, "k": 4, "specialists": 2}, TABLE[:640]),
    "paper": ({"preset": "paper", "pool_size": 6, "k": 3}, TABLE[:850]),
    "idle-settings": ({"pool_size": 8, "k": 3, "budget": 0.005}, TABLE[:20]),
}
ASKED = [
    {name: value for name, value in record.items() if name != "label"}
    for record in (*numeric(20, seed=1).to_dict("records"), *untidy(20, seed=1)[0])
]
SAVE_MODELS = """
import json, sys
from billhook import Classifier, Group
models, asked, folder = json.load(sys.stdin)
group, expected = Group(pool_size=8, k=4), {}
made = {name: (Classifier(**options), records) for name, (options, records) in models.items()}
made["lender"] = group["lender"], models["mixed"][1][:330]
made["borrower"] = group["borrower"], models["mixed"][1][330:]
for name, (model, records) in made.items():
    for record in map(dict, records):
        model.learn_one(record, record.pop("label"))
    model.save(f"{folder}/{name}.model")
    expected[name] = [model.learned, model.report().scored, model.probabilities(asked).tolist()]
json.dump(expected, sys.stdout)
"""

DAEMON = SMALL_MODEL | {"max_dead_letters": 6, "retention_hours": 87_600}
ON_KAFKA = {"state": "kafka", "group": "sample", "shards": 2, "topic": "input"}
POINTS = [{"x": x / 4, "y": y / 4} for x in range(5) for y in range(5)]
MAIL = b"From: a@example.com\nSubject: %s\n\n%s, as we said\n"
RETRIED = json.dumps(
    [each | {"id": n} for n, each in enumerate(make_records(3, tenants=2, first=900), 900)]
).encode()
"""The samples hold a hash of these very bytes."""


def save_models(checkout, folder):
    given = json.dumps([MODELS, ASKED, str(folder)])
    options = {"input": given, "cwd": checkout, "text": True}
    return json.loads(subprocess.check_output([sys.executable, "-c", SAVE_MODELS], **options))


@contextmanager
def daemon(checkout, settings, log, stop):
    """Yield a client. Afterwards the daemon is stopped if `stop`, and otherwise killed."""
    [port] = free_ports(1)
    command = [sys.executable, "-m", "billhook", "run", *as_flags(settings | {"port": port})]
    with (
        started(command, log, cwd=checkout, env=environment()) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as http,
    ):
        until(lambda: get_json(f"{http.base_url}/readyz"), 180, log.read_text)
        yield http
        if stop:
            process.terminate()
            assert process.wait() == 0


def post(http, path, body=None, **options):
    http.post(path, json=body, **options).raise_for_status()
    until(lambda: not http.get("/v1/status").json()["backlog"])


def feed_back(http, mark):
    """Kept records, some with labels and corrections; early labels; mail. Ids start with `mark`."""
    kept = [point | {"id": f"{mark}{n}", "tenant": "t0"} for n, point in enumerate(POINTS)]
    post(http, "/v1/predict", kept)
    labels = [{"id": f"{mark}{n}", "tenant": "t0", "label": "ham"} for n in range(10)]
    post(http, "/v1/learn", [*labels, labels[0], labels[1] | {"label": "spam", "by": "ann"}])
    post(http, "/v1/learn", {"id": f"{mark}-early", "tenant": "t0", "label": "spam"})
    for label, words in (("spam", b"Cheap pills for you"), ("ham", b"Lunch is at noon")):
        options = {"content": MAIL % (mark.encode(), words)}
        options["headers"] = {"Content-Type": "message/rfc822"}
        post(http, f"/v1/learn?tenant=mail&label={label}", **options)


def before_checkpoint(http, broker, topic):
    """Leaves t1 frozen, with three labels among the dead letters and seven held."""
    produce(broker, topic, [*make_records(260, tenants=2), b"{oops"])
    until(lambda: http.get("/v1/dead-letters").json())
    post(http, "/v1/learn", content=RETRIED, headers={"Idempotency-Key": "sample"})
    feed_back(http, "old")
    post(http, "/v1/predict", [{"id": f"f{n}", "tenant": "t1", **POINTS[n]} for n in range(5)])
    post(http, "/v1/freeze?tenant=t1")
    late = [{"id": f"f{n}", "tenant": "t1", "label": "ham"} for n in range(5)]
    whole = [each | {"tenant": "t1"} for each in make_records(5, first=700)]
    produce(broker, topic, [late[0], *whole, *late[1:]])
    until(lambda: http.get("/v1/report?tenant=t1").json()["held"] >= 7)


def after_checkpoint(http):
    post(http, "/v1/learn", [each | {"tenant": "t0"} for each in make_records(70, first=300)])
    feed_back(http, "new")
    post(http, "/v1/learn", {"id": "old12", "tenant": "t0", "label": "spam"})
    post(http, "/v1/learn", [each | {"tenant": "t2"} for each in make_records(9, first=400)])
    names = [each["tenant"] for each in http.get("/v1/models").json()]
    asked = {name: [point | {"tenant": name} for point in POINTS] for name in names}
    return {
        "reports": {name: http.get(f"/v1/report?tenant={name}").json() for name in names},
        "versions": {name: http.get(f"/v1/versions?tenant={name}").json() for name in names},
        "answers": {name: http.post("/v1/predict", json=asked[name]).json() for name in names},
        "letters": http.get("/v1/dead-letters").json(),
    }


def store_state(checkout, broker, settings, log, while_running=lambda: None):
    """A checkpoint, then a log to replay after it, and then `kill -9`."""
    settings = DAEMON | settings | {"kafka": broker.address}
    broker.create_topic(settings["topic"], configs={"retention.ms": "-1"})
    with daemon(checkout, settings, log, stop=True) as http:
        before_checkpoint(http, broker, settings["topic"])
    with daemon(checkout, settings | {"checkpoint_interval_s": 86_400}, log, stop=False) as http:
        expected = after_checkpoint(http)
        while_running()
    return expected


def make(checkout, folder, scratch):
    state, log = folder / "folder", scratch / "log"
    backup = [sys.executable, "-m", "billhook", "backup", folder / "backup", "--state", state]
    expected = {"models": save_models(checkout, folder)}
    with Broker(scratch / "broker") as broker:
        expected["folder"] = store_state(
            checkout,
            broker,
            {"state": state, "topic": "for-folder"},
            log,
            lambda: subprocess.check_call(backup, cwd=checkout),
        )
        expected["kafka"] = store_state(checkout, broker, ON_KAFKA, log)
        broker.stop()
    # The broker's own files, because stored state names topics' ids and offsets.
    (scratch / "broker/data").rename(folder / "kafka")
    (folder / "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (made := Path(scratch, "sample")).mkdir()
        make(sys.argv[2], made, Path(scratch))
        with tarfile.open(SAMPLES / f"{sys.argv[1]}.tar.xz", "x:xz") as archive:
            for path in sorted(made.iterdir()):
                archive.add(path, path.name)
