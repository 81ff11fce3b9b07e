"""The services of compose.yaml as local processes. Only addresses and paths are changed."""

import re
import shutil
import subprocess
from contextlib import ExitStack

import yaml

from tests.broker import Broker, free_ports, java
from tests.programs import ROOT, environment, needs, started


def compose_services(*flags, **variables):
    """The services as Compose itself validates and resolves them. This needs no engine."""
    docker = shutil.which("docker")
    plugin = (
        docker
        and not subprocess.run([docker, "compose", "version"], capture_output=True).returncode
    )
    compose = [docker, "compose"] if plugin else [needs("docker-compose")]
    command = [*compose, "-f", ROOT / "compose.yaml", *flags, "config"]
    return yaml.safe_load(subprocess.check_output(command, env=environment(**variables)))[
        "services"
    ]


def as_written():
    return yaml.safe_load((ROOT / "compose.yaml").read_text())


class Stack(ExitStack):
    def __init__(self, folder, variables):
        super().__init__()
        self._folder, self._variables = folder, variables
        self._services = as_written()["services"]
        listeners = self._services["kafka"]["environment"]["KAFKA_LISTENERS"]
        inside = {("kafka", port) for port in re.findall(r":(\d+)", listeners)}
        for name, service in self._services.items():
            inside |= {(name, ports.split(":")[-1]) for ports in service.get("ports", ())}
        self._ports = dict(zip(inside, free_ports(len(inside)), strict=True))

    def address(self, name, port):
        return f"127.0.0.1:{self._ports[name, str(port)]}"

    def published(self, name):
        [ports] = self._services[name]["ports"]
        return self.address(name, ports.split(":")[-1])

    def localise(self, name, text):
        """Rewrite what the service `name` is told. An address that no service has is an error."""

        def address(match):
            return self.address(name if match[1] in ("", "127.0.0.1") else match[1], match[2])

        for volume in self._services[name].get("volumes", ()):
            source, target = volume.split(":")[:2]
            text = re.sub(rf"(^|=){target}", rf"\g<1>{self._folder / source}", text)
        text = re.sub(r"(?<=/dev/tcp/)(.+)/(\d+)", lambda at: address(at).replace(":", "/"), text)
        return re.sub(r"([\w.-]*):(\d{4,5})\b", address, text)

    def logs(self):
        return "\n".join(f"{log}\n{log.read_text()[-2000:]}" for log in self._folder.glob("*.log"))

    def start_kafka(self, service):
        """As the image does: each KAFKA_A_B becomes the property a.b, and then it formats."""
        variables, properties = service["environment"], self._folder / "server.properties"
        properties.write_text(
            "".join(
                f"{key[6:].lower().replace('_', '.')}={self.localise('kafka', value)}\n"
                for key, value in variables.items()
                if key.startswith("KAFKA_")
            )
        )
        tool = ["kafka.tools.StorageTool", "format", "-t", variables["CLUSTER_ID"]]
        subprocess.run([*java(), *tool, "-c", properties], check=True)
        port = int(self.published("kafka").split(":")[1])
        self.enter_context(Broker(self._folder, port=port))

    def start_billhook(self, name, service):
        variables = {k: self.localise(name, v) for k, v in service.get("environment", {}).items()}
        if "ports" in service:
            variables["BILLHOOK_PORT"] = str(self._ports[name, "8000"])
        self._start(name, ["billhook", *service["command"]], variables)

    def start_prometheus(self, service):
        shutil.copytree(ROOT / "deploy", self._folder / "deploy")
        config = self._folder / "deploy/prometheus/prometheus.yml"
        text = self.localise("prometheus", config.read_text())
        config.write_text(re.sub(r"scrape_interval: \w+", "scrape_interval: 1s", text))
        self._start("prometheus", [needs("prometheus"), *service["command"]], {})

    def _start(self, name, command, variables):
        options = {"env": self._variables | variables, "cwd": self._folder}
        command = [self.localise(name, word) for word in command]
        self.enter_context(started(command, self._folder / f"{name}.log", **options))

    def run(self, name, command, **options):
        """Run a command as if in the service's container, and return whether it passed."""
        command = [self.localise(name, word) for word in command]
        done = subprocess.run(command, env=self._variables, cwd=self._folder, **options)
        return done.returncode == 0
