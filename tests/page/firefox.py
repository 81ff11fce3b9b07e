"""Drives Debian's Firefox, which Playwright cannot, through Firefox's own Marionette protocol."""

import json
import socket
from contextlib import contextmanager
from itertools import takewhile

from tests.broker import free_ports, is_listening
from tests.faults.oracle import until
from tests.programs import environment, needs, started


class Firefox:
    """Each message is its length, a colon and JSON. The commands are WebDriver's."""

    def __init__(self, stream):
        self._stream = stream
        self._receive()
        self.send("NewSession")

    def _receive(self):
        digits = takewhile(bytes.isdigit, iter(lambda: self._stream.read(1), b""))
        return json.loads(self._stream.read(int(b"".join(digits))))

    def send(self, command, **parameters):
        message = json.dumps([0, 0, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert not error, error
        return result and result.get("value")

    def evaluate(self, function, argument=None):
        return self.send(
            "ExecuteScript", script=f"return ({function})(...arguments)", args=[argument]
        )

    def _on(self, selector, command, **parameters):
        [found] = self.send("FindElement", using="css selector", value=selector).values()
        return self.send(command, id=found, **parameters)

    def click(self, selector):
        self._on(selector, "ElementClick")

    def type(self, selector, text):
        self._on(selector, "ElementSendKeys", text=text)

    def wait_for(self, selector, words):
        def shown():
            return self._on(selector, "GetElementText")

        until(lambda: words in shown(), explain=shown)


@contextmanager
def running_firefox(folder):
    [port] = free_ports(1)
    # Marionette turns off updates and telemetry itself. With no DNS, nothing else can be fetched.
    preferences = {"marionette.port": port, "network.dns.disabled": True}
    (folder / "user.js").write_text(
        "".join(
            f'user_pref("{name}", {json.dumps(value)});\n' for name, value in preferences.items()
        )
    )
    command = [
        needs("firefox-esr"),
        "--headless",
        "--marionette",
        "--no-remote",
        "--profile",
        folder,
    ]
    with started(command, log := folder / "log", env=environment(HOME=str(folder))):
        until(lambda: is_listening(f"127.0.0.1:{port}"), 120, log.read_text)
        with (
            socket.create_connection(("127.0.0.1", port), 120) as link,
            link.makefile("rwb") as stream,
        ):
            yield Firefox(stream)
