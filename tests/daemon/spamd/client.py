"""A daemon with its spamd port in the test's own process, mail for it, and ways to call it."""

import random
import socket
import subprocess
from contextlib import contextmanager

from billhook.daemon.log.rows import EXAMPLE
from billhook.daemon.spamd.server import SpamdServer
from tests.connectors.mail.samples import message
from tests.daemon.embedded import running
from tests.daemon.mailroom import WORDS
from tests.programs import needs

LESSONS = 600
"""Enough that no model is too young to give a verdict."""


def mail(label, number, headers=""):
    words = random.Random(f"{label}/{number}").choices(WORDS[label].split(), k=14)
    return message(" ".join(words[:2]), " ".join([*words[2:], f"note{number}"]), headers=headers)


def lessons():
    return [(mail(label, f"-{n}"), label) for n in range(LESSONS // 2) for label in WORDS]


class Spamd:
    def __init__(self, http, port):
        self.http, self.daemon, self.port = http, http.daemon, port

    def train(self):
        for raw, label in lessons():
            self.daemon.uploads.log(raw, EXAMPLE, {"label": label})
        self.http.settle()
        return self

    def spamc(self, raw, *flags):
        """Return the exit status and the output of Debian's spamc."""
        place = ["-F", "/dev/null", "-d", "127.0.0.1", "-p", str(self.port), "-t", "20"]
        command = [needs("spamc"), *place, "--no-safe-fallback", *flags]
        done = subprocess.run(command, input=raw, capture_output=True, timeout=30)
        return done.returncode, done.stdout

    def connect(self, sent=b""):
        client = socket.create_connection(("127.0.0.1", self.port), timeout=20)
        client.sendall(sent)
        return client

    def exchange(self, sent, half_close=True):
        with self.connect(sent) as client:
            if half_close:
                client.shutdown(socket.SHUT_WR)
            return read_all(client)

    def ask(self, command, raw, *headers, version="1.5"):
        return self.exchange(request(command, raw, *headers, version=version))

    def count(self, result):
        registry = self.daemon.metrics.registry
        return registry.get_sample_value("billhook_spamd_requests_total", {"result": result})

    def reports(self, mailbox):
        self.http.settle()
        found = self.http.get("/v1/mailbox", params={"mailbox": mailbox}).json()
        return [(each["label"], each["answer"]) for each in found]


def request(command, raw, *headers, version="1.5"):
    lines = [f"{command} SPAMC/{version}", *headers, f"Content-length: {len(raw)}", "", ""]
    return "\r\n".join(lines).encode() + raw


def read_all(client):
    with client.makefile("rb") as stream:
        return stream.read()


@contextmanager
def serving(state, ready=True, **flags):
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    with (
        running(state, ready, spamd_port=port, **flags) as http,
        SpamdServer(http.daemon, listener),
    ):
        yield Spamd(http, port)
