"""Postgres, Kafka Connect, Apicurio and an old Kafka, each run for real on loopback."""

import os
import shutil
import signal
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.broker import (
    JVM_FLAGS,
    Broker,
    fetch_jars,
    free_ports,
    is_listening,
    java,
    write_properties,
)
from tests.faults.oracle import until
from tests.programs import get_json, started

JARS = Path(__file__).with_name("jars")
START_S = 180


def _postgres_programs():
    on_debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = shutil.which("initdb") or (on_debian and on_debian[-1])
    return Path(found).resolve().parent if found else pytest.skip("Postgres is not installed")


class Postgres:
    def __init__(self, programs, port):
        self._programs, self.port = programs, port

    def run(self, statements):
        address = ["-h", "127.0.0.1", "-p", str(self.port), "-U", "postgres"]
        command = [self._programs / "psql", "-X", "-q", "-v", "ON_ERROR_STOP=1", *address]
        subprocess.run(command, input=statements, text=True, check=True)


@contextmanager
def postgres(log):
    programs, [port] = _postgres_programs(), free_ports(1)
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        options = {"user": user, "cwd": folder}
        create = [programs / "initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8"]
        subprocess.run([*create, "--no-locale", "-N"], capture_output=True, check=True, **options)
        serve = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        with started([*serve, "-c", "wal_level=logical"], log, **options) as process:
            try:
                until(lambda: "ready to accept" in log.read_text(), START_S, log.read_text)
                yield Postgres(programs, port)
            finally:
                process.send_signal(signal.SIGQUIT)  # Unlike a kill, this ends its children too.
                process.wait()


@contextmanager
def connect(folder, broker):
    """Run a Connect worker whose converters have their defaults. Yield a way to add connectors."""
    [port], log = free_ports(1), folder / "connect.log"
    url = f"http://127.0.0.1:{port}"
    settings = {
        "bootstrap.servers": broker.address,
        "listeners": url,
        "key.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "offset.storage.file.filename": folder / "offsets",
        "plugin.discovery": "service_load",
    }
    properties = write_properties(folder / "connect.properties", settings)
    worker = "org.apache.kafka.connect.cli.ConnectStandalone"

    def add(name, config):
        address = f"{url}/connectors/{name}/config"
        answer = httpx.put(address, json=config, timeout=START_S, trust_env=False)
        assert answer.is_success, answer.text

    with started([*java(JARS / "connect.xml"), worker, properties], log):
        until(lambda: get_json(f"{url}/health"), START_S, log.read_text)
        yield add


@contextmanager
def apicurio(folder):
    """Yield the URL of its interface that imitates Confluent's."""
    [archive], [port] = fetch_jars(JARS / "apicurio.xml").glob("*.tar.gz"), free_ports(1)
    with tarfile.open(archive) as opened:
        opened.extractall(folder, filter="data")
    [jar], log = folder.glob("*-runner.jar"), folder / "apicurio.log"
    address = ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"]
    url = f"http://127.0.0.1:{port}/apis/ccompat/v6"
    with started(["java", *JVM_FLAGS, *address, "-jar", jar], log, cwd=folder):
        until(lambda: get_json(f"{url}/subjects") is not None, START_S, log.read_text)
        yield url


class OldBroker(Broker):
    """One that keeps its metadata in ZooKeeper. Change `pom` while it is stopped, to upgrade it."""

    def __init__(self, folder, zookeeper):
        super().__init__(folder, settings={"zookeeper.connect": zookeeper, "broker.id": 1})
        self.pom = JARS / "kafka-2.5.xml"
        self.settings["listeners"] = f"PLAINTEXT://{self.address}"
        for name in ("process.roles", "node.id", "controller.listener.names"):
            del self.settings[name]

    def format_storage(self, properties, log):
        """It needs none."""


@contextmanager
def old_broker(folder):
    [port], log = free_ports(1), folder / "zookeeper.log"
    settings = {
        "dataDir": folder / "zookeeper",
        "clientPortAddress": "127.0.0.1",
        "clientPort": port,
        "admin.enableServer": "false",
    }
    server = "org.apache.zookeeper.server.ZooKeeperServerMain"
    properties = write_properties(folder / "zookeeper.properties", settings)
    with started([*java(JARS / "kafka-2.5.xml"), server, properties], log):
        until(lambda: is_listening(f"127.0.0.1:{port}"), START_S, log.read_text)
        with OldBroker(folder / "broker", f"127.0.0.1:{port}") as broker:
            yield broker
