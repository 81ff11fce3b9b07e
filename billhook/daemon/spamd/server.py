"""Accepts spamd's clients on a thread of its own, and shares memory and sockets among them."""

import asyncio
import logging
import os
import socket
import threading
import time
from contextlib import suppress
from typing import Self

from billhook.connectors.worker import explain
from billhook.daemon.access import is_loopback
from billhook.daemon.daemon import Daemon
from billhook.daemon.spamd.commands import Commands, Reply
from billhook.daemon.spamd.connection import Connection
from billhook.daemon.spamd.protocol import PONG, WITHOUT_MESSAGE, Refusal

MAX_CONNECTIONS = 512
"""Half of the 1,024 files that a process may usually have open."""
MESSAGES_IN_MEMORY = 2
"""All the messages in progress may add up to this many of the largest allowed."""
CONNECTION_S = 300.0
"""The longest that a client may stay, however steadily it sends."""
STOP_S = 1.0
"""How long requests in progress get to finish."""
ACCEPT_RETRY_S = 0.1

log = logging.getLogger("billhook.spamd")


def _announce(host: str, port: int, may_teach: bool) -> None:
    log.info("listening on %s port %d", host, port)
    if not may_teach:
        log.warning("tokens are set, so this port checks mail but refuses TELL; see spamd_no_auth")
    elif not is_loopback(host):
        log.warning("anyone who can reach this port can teach the tenant default")


class SpamdServer:
    """Serves inside a `with`, and then closes the listener."""

    def __init__(self, daemon: Daemon, listener: socket.socket) -> None:
        self._listener, self._commands = listener, Commands(daemon)
        self._metrics, self._max_mb = daemon.metrics, daemon.settings.max_request_mb
        self._tasks: dict[Connection, asyncio.Task[None]] = {}
        self._answering: set[Connection] = set()
        self._held_bytes = 0
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = self._runner.get_loop()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="spamd", daemon=True)

    def __enter__(self) -> Self:
        host, port = self._listener.getsockname()[:2]
        _announce(host, port, self._commands.may_teach)
        self._listener.setblocking(False)
        self._listener.listen(MAX_CONNECTIONS)
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()
        self._commands.close()

    def _run(self) -> None:
        with self._runner:  # It cancels whatever is left.
            self._runner.run(self._serve())

    async def _serve(self) -> None:
        with self._listener:
            accepting = asyncio.create_task(self._accept())
            await self._stopping.wait()
            accepting.cancel()
            await asyncio.wait([accepting])
        if self._tasks:
            await asyncio.wait(self._tasks.values(), timeout=STOP_S)

    async def _accept(self) -> None:
        while True:
            try:
                client, _ = await self._loop.sock_accept(self._listener)
            except OSError as error:
                log.warning("cannot accept a client: %s", error.strerror)
                await asyncio.sleep(ACCEPT_RETRY_S)
                continue
            if len(self._tasks) >= MAX_CONNECTIONS:
                self._drop(min(self._tasks, key=lambda each: each.heard_at))
            self._admit(client)
            await asyncio.sleep(0)  # While clients are queuing, accepting never waits.

    def _admit(self, client: socket.socket) -> None:
        def close(_: object) -> None:
            client.close()
            self._release(connection)
            self._tasks.pop(connection, None)

        connection = Connection(client, self._max_mb, self._hold)
        self._tasks[connection] = asyncio.create_task(self._converse(connection))
        self._tasks[connection].add_done_callback(close)

    def _hold(self, more_bytes: int) -> None:
        """Past the limit the largest message goes, so that it cannot keep ordinary mail out."""
        self._held_bytes += more_bytes
        if self._held_bytes > MESSAGES_IN_MEMORY * self._max_mb * 2**20:
            # A thread cannot be stopped, so dropping its client would free nothing.
            waiting = self._tasks.keys() - self._answering
            self._drop(max(waiting, key=lambda each: each.held_bytes))

    def _release(self, connection: Connection) -> None:
        self._held_bytes -= connection.held_bytes
        connection.held_bytes = 0

    def _drop(self, connection: Connection) -> None:
        log.warning("dropped a client to make room for others")
        self._release(connection)
        task = self._tasks.pop(connection)
        task.cancel()
        if task is asyncio.current_task():
            raise asyncio.CancelledError

    async def _converse(self, connection: Connection) -> None:
        started, outcome = time.perf_counter(), "dropped"
        with suppress(OSError):
            async with asyncio.timeout(CONNECTION_S):
                try:
                    outcome = await self._respond(connection)
                    self._metrics.request_seconds["spamd"].observe(time.perf_counter() - started)
                finally:
                    self._metrics.spamd_requests[outcome].inc()
                self._release(connection)
                await connection.finish()

    async def _respond(self, connection: Connection) -> str:
        try:
            reply = await self._answer(connection)
        except Refusal as refusal:
            log.warning("refused a request: %s", refusal)
            reply = Reply("refused", refusal.reply())
        await connection.write(reply.head, reply.body)
        return reply.outcome

    async def _answer(self, connection: Connection) -> Reply:
        request = await connection.read_request()
        if request.command in WITHOUT_MESSAGE:
            return Reply("ping", PONG) if request.command == "PING" else Reply("skip")
        message = await connection.read_message(request)
        carry_out = self._commands.tell if request.command == "TELL" else self._commands.check
        self._answering.add(connection)
        try:
            return await carry_out(request, message)
        except Refusal:
            raise
        except Exception as error:
            raise Refusal(explain(error), os.EX_TEMPFAIL) from None
        finally:
            self._answering.discard(connection)
