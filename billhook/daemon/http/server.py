"""Runs a daemon and its app in the foreground, until SIGTERM or Ctrl-C."""

import gc
import logging
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import uvicorn
from fastapi import FastAPI

from billhook.daemon.access import is_loopback
from billhook.daemon.daemon import Daemon
from billhook.daemon.events import configure_logging
from billhook.daemon.http.uvicorn_internals import Server
from billhook.daemon.spamd.server import SpamdServer
from billhook.errors import ConfigError

SWITCH_INTERVAL_S = 0.0002
"""How long a request may wait, each time, for a learning thread to give up the interpreter."""

log = logging.getLogger("billhook")


def serve(daemon: Daemon, app: FastAPI, on_listening: Callable[[str], None] | None = None) -> None:
    """Start the daemon, answer requests, and checkpoint on the way out.

    `on_listening` is called with the URL once the port is bound and the daemon is started.
    """
    configure_logging(daemon.settings.log_format)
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
        with _listen(daemon.settings.host, daemon.settings.port) as listener, _spamd(daemon):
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


def _spamd(daemon: Daemon) -> AbstractContextManager[object]:
    host, port = daemon.settings.spamd_address
    return SpamdServer(daemon, _listen(host, port)) if port else nullcontext()


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise ConfigError(f"cannot listen on host={host} port={port}: {error.strerror}") from None
    # Accepted sockets inherit this. Without it a small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
