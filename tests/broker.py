"""A real, single-node Apache Kafka on loopback. `python -m tests.broker [PORT]` runs one."""

import fcntl
import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from kafka import KafkaAdminClient

POM = Path(__file__).parent / "kafka-broker" / "pom.xml"
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
CLUSTER_ID = "YmlsbGhvb2stdGVzdHMtMQ"
JVM_FLAGS = [
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
]
SETTINGS = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 500,
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    # A killed broker may register again only once its old session has lapsed.
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 6000,
    "log.cleaner.dedupe.buffer.size": 8 * 2**20,
    "log.index.size.max.bytes": 2**20,
    "num.network.threads": 2,
    "num.io.threads": 2,
    "background.threads": 2,
}


def jars_folder(pom=POM):
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "billhook" / f"kafka-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"


def missing_tools():
    """The programs that a broker needs and this machine lacks."""
    needed = ["java"] if jars_folder().is_dir() else ["java", "mvn"]
    return [tool for tool in needed if not shutil.which(tool)]


def fetch_jars(pom=POM):
    folder = jars_folder(pom)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(folder.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.is_dir():
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            options = ["-DincludeScope=runtime", f"-DoutputDirectory={partial}"]
            subprocess.run(["mvn", "-B", "-q", "-f", pom, COPY_JARS, *options], check=True)
            partial.rename(folder)
    return folder


def java(pom=POM):
    """The start of a command that runs a class from the jars that `pom` names."""
    return ["java", *JVM_FLAGS, "-cp", f"{fetch_jars(pom)}/*"]


def write_properties(path, settings):
    path.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    return path


def is_listening(address):
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


class Broker:
    """Keeps its data in `folder` and its ports across restarts. Starts and stops in a `with`.

    `listeners` maps the names of further listeners to their security protocols, and `settings`
    adds to the broker's properties. `data` is the data folder of an earlier broker, to go on from.
    """

    def __init__(self, folder, *, port=None, listeners=None, settings=None, data=None):
        self.folder = Path(folder)
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        ports = dict(zip(protocols, free_ports(len(protocols)), strict=True))
        ports["PLAINTEXT"] = port or ports["PLAINTEXT"]
        self.addresses = {name: f"127.0.0.1:{number}" for name, number in ports.items()}
        self.address = self.addresses["PLAINTEXT"]
        self.process, self.pom, self.jvm_flags = None, POM, []
        self.settings = SETTINGS | {
            "log.dirs": data or self.folder / "data",
            "listeners": ",".join(f"{name}://{at}" for name, at in self.addresses.items()),
            "listener.security.protocol.map": ",".join(f"{n}:{p}" for n, p in protocols.items()),
            "controller.quorum.bootstrap.servers": self.addresses["CONTROLLER"],
            **(settings or {}),
        }

    def start(self):
        """Start, or start again after `kill` or `stop`, and return once clients are served."""
        return self.launch().wait_until_serving()

    def launch(self):
        properties = self.folder / "server.properties"
        self.folder.mkdir(parents=True, exist_ok=True)
        with open(self.folder / "broker.log", "ab") as log:
            if not properties.exists():
                self.format_storage(write_properties(properties, self.settings), log)
            command = [*java(self.pom), *self.jvm_flags, "kafka.Kafka", properties]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        return self

    def format_storage(self, properties, log):
        alone = [] if "controller.quorum.voters" in self.settings else ["--standalone"]
        tool = ["kafka.tools.StorageTool", "format", *alone, "-t", CLUSTER_ID]
        subprocess.run([*java(), *tool, "-g", "-c", properties], stdout=log, check=True)

    def wait_until_serving(self, timeout_s=120):
        deadline = time.monotonic() + timeout_s
        try:
            while self.process.poll() is None and time.monotonic() < deadline:
                if is_listening(self.address):
                    self.admin().close()
                    return self
                time.sleep(0.1)
            log = (self.folder / "broker.log").read_text()[-4000:]
            raise RuntimeError(f"the broker did not start:\n{log}")
        except BaseException:
            self.kill()
            raise

    def kill(self):
        """As `kill -9`."""
        self._end(signal.SIGKILL)

    def stop(self):
        """An orderly shutdown."""
        self._end(signal.SIGTERM)

    def _end(self, signal_number):
        if self.process:
            self.process.send_signal(signal_number)
            self.process.wait()

    def admin(self):
        return KafkaAdminClient(bootstrap_servers=self.address)

    def create_topic(self, name, partitions=1, configs=None):
        """Create a topic and return its name."""
        topic = {"num_partitions": partitions, "replication_factor": 1, "configs": configs or {}}
        with closing(self.admin()) as admin:
            admin.create_topics({name: topic}, wait_for_metadata=True)
        return name

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.kill()


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    port = int(sys.argv[1]) if sys.argv[1:] else None
    with tempfile.TemporaryDirectory() as folder, Broker(folder, port=port) as broker:
        print(f"Kafka is listening on {broker.address}; Ctrl-C stops it", flush=True)
        try:
            broker.process.wait()
        except KeyboardInterrupt:
            print("Stopping")


if __name__ == "__main__":
    main()
