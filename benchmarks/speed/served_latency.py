"""How long a prediction takes, with the learner idle and with it saturated."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import islice

import numpy as np
import orjson

from benchmarks.daemon_load import daemons_for, messages, own_broker, withheld
from billhook.demo.mail import MailStream
from tests.faults.harness import FORKS
from tests.faults.oracle import until

PAUSE_S = 0.004
WARM_RECORDS = 10_000
IDLE_REQUESTS = 600
LOADS = [
    # The records, their route, how many a message or request holds, and how many there are.
    ("numbers", "Kafka", 1, 250_000),
    ("numbers", "Kafka", 500, 400_000),
    ("numbers", "HTTP", 1, 15_000),
    ("numbers", "HTTP", 500, 400_000),
    ("mail", "Kafka", 1, 40_000),
    ("mail", "HTTP", 500, 40_000),
]
HEADER = [
    "Records",
    "Fed over",
    "At a time",
    "Learned a second",
    "Idle: median ms",
    "Idle: p99 ms",
    "Loaded: median ms",
    "Loaded: p99 ms",
    "Loaded: slowest ms",
    "p99, times idle",
]


def latency(options):
    share = 4 if getattr(options, "quick", False) else 1
    streams = {
        "numbers": lambda count: map(orjson.loads, messages(count, 1, 1)),
        "mail": lambda count: (each | {"tenant": "t0"} for each in islice(MailStream(), count)),
    }
    rows = []
    with own_broker() as broker:
        for kind, route, at_a_time, count in LOADS:
            records = list(streams[kind](WARM_RECORDS + count // share))
            rows.append([kind, route, at_a_time, *measure(broker, records, route, at_a_time)])
    yield "latency", HEADER, rows


def measure(broker, records, route, at_a_time):
    warm, load = records[:WARM_RECORDS], records[WARM_RECORDS:]
    bodies = [
        orjson.dumps(load[at : at + at_a_time] if at_a_time > 1 else load[at])
        for at in range(0, len(load), at_a_time)
    ]
    questions = [orjson.dumps(each | {"label": None}) for each in warm[-1_000:]]
    with (
        withheld(broker, bodies if route == "Kafka" else []) as (topic, reveal),
        daemons_for(broker, topic, "folder") as [daemon],
        closing(HTTPConnection("127.0.0.1", daemon.settings["port"])) as connection,
    ):
        daemon.start().ready().post(warm)
        until(lambda: daemon.learned() == len(warm))
        asking = _ask(connection, questions)
        idle = [seconds for seconds, _ in islice(asking, IDLE_REQUESTS)]
        with _poster(daemon.settings["port"], bodies if route == "HTTP" else []) as post:
            post() if route == "HTTP" else reveal()
            started, loaded = time.monotonic(), []
            for seconds, version in asking:
                loaded.append(seconds)
                if version == len(records):
                    break
            rate = len(load) / (time.monotonic() - started)
    ms = 1000 * np.array([*np.quantile(idle, [0.5, 0.99]), *np.quantile(loaded, [0.5, 0.99, 1])])
    return [f"{round(rate, -2):,.0f}", *(f"{each:.1f}" for each in ms), f"{ms[3] / ms[1]:.1f}"]


def _ask(connection, questions):
    """Yield how long each prediction took, and the version that answered."""
    while True:
        for question in questions:
            time.sleep(PAUSE_S)
            started = time.perf_counter()
            status, answer = _post(connection, "/v1/predict", question)
            assert status == 200, answer
            yield time.perf_counter() - started, answer["version"]


def _post(connection, path, body):
    connection.request("POST", path, body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    return response.status, orjson.loads(response.read())


@contextmanager
def _poster(port, bodies):
    """Yield what sets a client going. It has a process of its own, so it slows no timed call."""
    ready, go = FORKS.Event(), FORKS.Event()
    process = FORKS.Process(target=_post_all, args=(port, bodies, ready, go))
    process.start()
    try:
        ready.wait()
        yield go.set
    finally:
        process.kill()


def _post_all(port, bodies, ready, go, connections=4):
    def post(mine):
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            for body in mine:
                while _post(connection, "/v1/learn", body)[0] == 429:
                    time.sleep(0.1)

    ready.set()
    go.wait()
    with ThreadPoolExecutor(connections) as threads:
        list(threads.map(post, (bodies[first::connections] for first in range(connections))))
