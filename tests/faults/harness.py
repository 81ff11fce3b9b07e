"""Real daemon processes to kill, pause and question, and a producer to feed them."""

import multiprocessing
import os
import random
import signal
import time
import uuid
from contextlib import closing

import httpx
import orjson
import psutil
from kafka import KafkaConsumer, KafkaProducer
from prometheus_client.parser import text_string_to_metric_families

from billhook.cli import main
from tests.broker import free_ports
from tests.faults.oracle import SMALL_MODEL, outcome_of, undisturbed, until

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["tests.faults.child"])
QUICK = {"checkpoint_interval_s": 0.3, "session_timeout_s": 3, "shards": 3}


def _enter(*arguments):
    from tests.faults.child import run

    run(*arguments)


def billhook(*words):
    """Run a command in this process, and return its exit code."""
    return main([str(word) for word in words])


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


def as_flags(settings):
    flags = {f"--{name.replace('_', '-')}": value for name, value in settings.items()}
    return [flag if value is True else f"{flag}={value}" for flag, value in flags.items()]


class Process:
    """`billhook run` with the same settings and port at each start."""

    def __init__(self, folder, settings):
        [port] = free_ports(1)
        self.settings = settings | {"port": port}
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        self._log_path = folder / f"daemon-{port}.log"
        self._process = None

    def start(self, *faults, **changes):
        """Each fault names a function in `tests.faults.child`, then its arguments."""
        arguments = ["run", *as_flags(self.settings | changes)]
        self._process = FORKS.Process(target=_enter, args=(arguments, self._log_path, faults))
        self._process.start()
        return self

    @property
    def pid(self):
        return self._process.pid

    def alive(self):
        return bool(self._process and self._process.is_alive())

    def paused(self):
        return psutil.Process(self.pid).status() == psutil.STATUS_STOPPED

    def signal(self, number):
        if self.alive():
            os.kill(self.pid, number)

    def wait(self):
        """Return the exit code."""
        until(lambda: not self.alive(), explain=self.log)
        return self._process and self._process.exitcode

    def kill(self):
        self.signal(signal.SIGKILL)
        self.wait()

    def stop(self):
        self.signal(signal.SIGTERM)
        assert self.wait() == 0, self.log()

    def log(self):
        return self._log_path.read_text() if self._log_path.exists() else ""

    def get(self, path):
        """Return the answer's JSON, or None if nothing is listening."""
        try:
            return self.http.get(path).json()
        except httpx.TransportError:
            return None

    def ready(self):
        until(lambda: (self.get("/readyz") or {}).get("ready"), explain=self.log)
        return self

    def complains(self, words):
        until(lambda: words in str(self.get("/readyz")), explain=self.log)

    def models(self):
        return self.get("/v1/models") or []

    def learned(self):
        return sum(each["learned"] for each in self.models() if each["owned"])

    def metric(self, name, **labels):
        for family in text_string_to_metric_families(self.http.get("/metrics").text):
            for sample in family.samples:
                if sample.name == name and sample.labels == labels:
                    return sample.value
        raise LookupError(name)

    def post(self, records, key=None):
        headers = {"Idempotency-Key": key} if key else {}
        return self.http.post("/v1/learn", content=orjson.dumps(records), headers=headers)


class Fleet:
    """Makes daemons, and kills whichever are left when the `with` ends."""

    def __init__(self, folder, defaults=SMALL_MODEL | QUICK):
        self._folder, self._defaults, self._made = folder, defaults, []

    def one(self, **settings):
        state = {"state": self._folder / "state", "group": unique("group")}
        self._made.append(Process(self._folder, self._defaults | state | settings))
        return self._made[-1]

    def group(self, size, broker, **settings):
        shared = {"state": "kafka", "kafka": broker.address, "group": unique("group")} | settings
        return [self.one(**shared) for _ in range(size)]

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for each in self._made:
            each.kill()
            each.http.close()


def produce(broker, topic, records, keyed=True, **options):
    """One message a record. Keyed by tenant, a tenant's records have one possible order."""
    producer = KafkaProducer(bootstrap_servers=broker.address, linger_ms=20, batch_size=2**17)
    with closing(producer):
        sent = [producer.send(topic, *_value_and_key(each, keyed), **options) for each in records]
        producer.flush()
        assert all(each.succeeded() for each in sent)


def _value_and_key(record, keyed):
    if not isinstance(record, dict):
        return record, b"raw"
    return orjson.dumps(record), record["tenant"].encode() if keyed else None


def post_until_accepted(daemons, records, key=None):
    """As a careful client would: the same key at every try, whichever daemon it goes to."""
    key = key or unique("batch")

    def accepted():
        try:
            return random.choice(daemons).post(records, key).status_code == 200
        except httpx.TransportError:
            return False

    until(accepted, 120, daemons[0].log)


def read_topic(broker, topic, **options):
    options |= {"auto_offset_reset": "earliest", "consumer_timeout_ms": 1000}
    with closing(KafkaConsumer(topic, bootstrap_servers=broker.address, **options)) as consumer:
        return list(consumer)


def owned_outcome(daemons):
    return outcome_of(each for daemon in daemons for each in daemon.models() if each["owned"])


def settle(daemons, count, timeout_s=90):
    """Return the owners' models once `count` labels are learned and nothing more is coming."""

    def logs():
        return "\n".join(f"{each.models()}\n{each.log()[-3000:]}" for each in daemons)

    def quiet():
        outcome = owned_outcome(daemons)
        if sum(learned for learned, _ in outcome.values()) < count:
            return None
        time.sleep(0.3)
        return outcome == owned_outcome(daemons) and outcome

    for each in daemons:
        each.ready()
    return until(quiet, timeout_s, logs)


def assert_exactly_once(daemons, records, settings=SMALL_MODEL):
    outcome, expected = settle(daemons, len(records)), undisturbed(records, settings)
    assert outcome == expected, f"{outcome} is not the undisturbed {expected}"


def balanced(daemons):
    """Wait until every daemon is ready and has its part of the shards."""

    def even():
        shares = [each.ready().metric("billhook_owned_shards") for each in daemons]
        return sum(shares) == daemons[0].settings["shards"] and max(shares) - min(shares) <= 1

    until(even, explain=lambda: "\n".join(each.log() for each in daemons))


def generation_of(broker, group):
    """Something that changes with each rebalance: the epoch of the first appender's id."""
    with closing(broker.admin()) as admin:
        [found] = admin.describe_transactions([f"{group}-append-0"]).values()
    return found.producer_epoch
