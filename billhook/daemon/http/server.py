"""Runs a daemon and its app in the foreground, until SIGTERM or Ctrl-C."""

import gc
import logging
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI

from billhook.connectors.worker import explain
from billhook.daemon.access import is_loopback
from billhook.daemon.daemon import Daemon
from billhook.daemon.http.uvicorn_internals import Server
from billhook.errors import ConfigError

REPEAT_S = 60.0
SWITCH_INTERVAL_S = 0.0002
"""How long a request may wait, each time, for a learning thread to give up the interpreter."""

log = logging.getLogger("billhook")


def serve(daemon: Daemon, app: FastAPI, on_listening: Callable[[str], None] | None = None) -> None:
    """Start the daemon, answer requests, and checkpoint on the way out.

    `on_listening` is called with the URL once the port is bound and the daemon is started.
    """
    configure_logging()
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    # A full collection would walk all that importing and compiling made, and stall requests.
    daemon.on_compiled = gc.freeze
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=3,
        http="httptools",
        ws="none",
    )
    server = Server(config)
    if threading.current_thread() is threading.main_thread():
        # uvicorn raises the signal again when it has finished, which by default would kill us.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
    try:
        with _listen(daemon.settings.host, daemon.settings.port) as listener:
            host, port = listener.getsockname()[:2]
            url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
            log.info("listening on %s", url)
            if not (daemon.settings.keys.required or is_loopback(host)):
                log.warning("anyone who can reach this port can read and change the models")
            daemon.start()
            if on_listening:
                on_listening(url)
            server.run([listener])
    finally:
        daemon.stop()


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise ConfigError(f"cannot listen on host={host} port={port}: {error.strerror}") from None
    # Accepted sockets inherit this. Without it a small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _Discreet(logging.Filter):
    """Keeps exceptions' text out of the log, and lets a library repeat itself once a minute."""

    def __init__(self) -> None:
        super().__init__()
        self._said_at: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.exc_info and record.exc_info[1]:
            record.msg = f"{record.getMessage().strip()}: {explain(record.exc_info[1])}"
            record.args = record.exc_info = None
        if record.name == log.name:
            return True
        place, now = (record.pathname, record.lineno), time.monotonic()
        if now - self._said_at.get(place, -REPEAT_S) < REPEAT_S:
            return False
        self._said_at[place] = now
        return True


def configure_logging() -> None:
    """Log to standard error, unless the program has set logging up itself."""
    handler = logging.StreamHandler()
    handler.addFilter(_Discreet())
    layout = "%(asctime)s %(levelname)s %(name)s: %(message)s"
    logging.basicConfig(level=logging.WARNING, format=layout, handlers=[handler])
    log.setLevel(logging.INFO)
    logging.getLogger("kafka.net.selector").setLevel(logging.ERROR)  # It warns of any busy CPU.
