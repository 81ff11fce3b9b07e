"""Large, slow and abandoned requests, against a real daemon whose memory is watched."""

import random
import socket
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import orjson
import pytest

from tests.faults.harness import settle
from tests.faults.oracle import make_records, until

MIB = 2**20
QUICK = [("expanding", 12), ("long names", 12), ("numbers", 5), ("too many values", 5)]


def peak_mib(daemon):
    lines = Path(f"/proc/{daemon.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


def words(rng, count):
    return " ".join(f"w{rng.getrandbits(20):x}" for _ in range(count))


SHAPES = {
    "expanding": lambda rng: {f"f{n}": "\ufdfa" * 900 + words(rng, 1) for n in range(1500)},
    "text": lambda rng: {"text": words(rng, 300)},
    "short strings": lambda rng: {"tags": [words(rng, 15) for _ in range(1000)]},
    "numbers": lambda rng: {"x": [rng.randrange(10) for _ in range(90_000)]},
    "too many values": lambda rng: {"x": [{}] * 1_000_000},
    "long names": lambda rng: {words(rng, 15_000): 1},
}


def body_of(shape, mib, **fields):
    rng, lines, size = random.Random(0), [], 0
    while size < mib * MIB:
        record = (
            SHAPES[shape](rng)
            | {"label": ("ham", "spam")[len(lines) % 2], "id": f"r{len(lines)}"}
            | fields
        )
        lines.append(orjson.dumps(record))
        size += len(lines[-1])
    return b"[%s]" % b",".join(lines), len(lines)


@pytest.mark.parametrize(
    ("shape", "mib"),
    [*QUICK, *(pytest.param(shape, 120, marks=pytest.mark.chaos) for shape in SHAPES)],
)
def test_memory_stays_in_proportion_to_any_request(fleet, shape, mib):
    daemon = fleet.one(chunk_size=100, pool_size=60, k=25, checkpoint_interval_s=10).start().ready()
    daemon.post(make_records(200))
    settle([daemon], 200)
    idle, (body, count) = peak_mib(daemon), body_of(shape, mib)
    answers = daemon.http.post("/v1/predict", content=body, timeout=600).json()
    learned = daemon.http.post("/v1/learn", content=body, timeout=600).json()
    assert len(answers) == count == learned["accepted"] + len(learned["rejected"])
    assert learned["accepted"] == (0 if shape == "too many values" else count)
    until(lambda: daemon.metric("billhook_backlog_records") == 0, 900)
    daemon.http.post("/v1/resume")
    assert daemon.learned() == 200 + learned["accepted"]
    assert peak_mib(daemon) - idle < 300 + 6 * mib


def test_new_field_names_in_each_request_leave_nothing_behind(fleet):
    def ask(numbers):
        for number in numbers:
            names = (f"{number}/{n}".ljust(100_000, "x") for n in range(3))
            record = dict(zip(names, (1, "a b", {"c": 2}), strict=True))
            assert daemon.http.post("/v1/predict", json=record | {"id": number}).json()["label"]
        until(lambda: daemon.metric("billhook_backlog_records") == 0)
        return daemon.metric("process_resident_memory_bytes") / MIB

    daemon = fleet.one().start().ready()
    daemon.post(make_records(200))
    settle([daemon], 200)
    warm = ask(range(150))
    assert ask(range(150, 450)) - warm < 30  # They hold 90 MiB of names.


@pytest.mark.parametrize("count", [20_000, pytest.param(100_000, marks=pytest.mark.chaos)])
def test_a_long_answer_is_sent_as_it_is_made(fleet, count):
    daemon = fleet.one().start().ready()
    daemon.post([{"x": n % 256, "label": f"class {n % 256}"} for n in range(512)])
    settle([daemon], 512)
    idle, body = peak_mib(daemon), orjson.dumps([{"x": n} for n in range(count)])
    with daemon.http.stream("POST", "/v1/predict", content=body, timeout=600) as response:
        ends = [piece[-1:] for piece in response.iter_raw()]
    assert response.status_code == 200 and ends[-1] == b"]"
    assert response.num_bytes_downloaded > 256 * 12 * count
    assert peak_mib(daemon) - idle < 300 + count / 200
    answers = daemon.http.post("/v1/predict", json=[{"x": 1, "id": n} for n in range(3_000)]).json()
    assert len(answers) == 3_000 and answers[0] == answers[-1]
    labelled = daemon.http.post("/v1/label", json=[{"id": 2_999, "label": "class 1"}]).json()
    assert labelled["labels"][0]["known"]


def begin(daemon, path, length, sent):
    connection = socket.create_connection(("127.0.0.1", daemon.settings["port"]))
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n"
    with suppress(ConnectionError):
        connection.sendall(head.encode() + sent)
    return connection


def test_stalled_clients_hold_up_no_small_request_and_are_dropped(fleet):
    daemon = fleet.one(max_request_mb=4).start(("hurry_clients", 2)).ready()
    with ExitStack() as stack:
        stalled = [begin(daemon, "/v1/predict", 4 * MIB, b" " * (4 * MIB - 1)) for _ in range(2)]
        silent = socket.create_connection(("127.0.0.1", daemon.settings["port"]))
        for each in (*stalled, silent):
            stack.enter_context(each).settimeout(20)
        assert daemon.http.post("/v1/predict", json={"x": 1}).status_code == 200
        assert [each.recv(12) for each in stalled] == [b"HTTP/1.1 408"] * 2
        with suppress(ConnectionResetError):
            assert silent.recv(1) == b""
    assert daemon.http.post("/v1/predict", content=b'{"x": 1}'.ljust(3 * MIB)).status_code == 200


def test_a_slow_client_that_keeps_sending_is_served(fleet):
    def slowly():
        for _ in range(6):
            time.sleep(0.4)
            yield b'{"x": 1}'.ljust(1000) + b"\n"

    daemon = fleet.one().start(("hurry_clients", 1)).ready()
    assert len(daemon.http.post("/v1/predict", content=slowly()).json()) == 6


def test_explanations_stop_when_their_callers_go(fleet):
    daemon = fleet.one().start(("delay", "daemon.ingest.predictions:explain", 0.2)).ready()
    daemon.post(make_records(200))
    settle([daemon], 200)
    body = orjson.dumps([{"x": 1}] * 100)  # Sixteen of these would take minutes.
    callers = [begin(daemon, "/v1/predict?explain=true", len(body), body) for _ in range(16)]
    assert len(daemon.http.post("/v1/predict", content=body, timeout=10).json()) == 100
    for each in callers:
        each.close()
    until(lambda: daemon.metric("billhook_request_seconds_count", route="predict") == 17, 15)
    with pytest.raises(httpx.TimeoutException):
        daemon.http.post("/v1/predict?explain=true", content=body, timeout=0.5)
    with begin(daemon, "/v1/predict?explain=true", len(body), body):
        began = time.monotonic()
        daemon.stop()
        assert time.monotonic() - began < 15
