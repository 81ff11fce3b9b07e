"""Proxies on loopback, to put between the tests' own daemons and brokers."""

import socket
import threading
from contextlib import suppress

from kafka.protocol.api_key import ApiKey


def _in_background(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


class Proxy:
    """Passes bytes to and from `target` for the length of a `with`."""

    def __init__(self, target):
        self._target = int(target.rpartition(":")[2])
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._port = self._listener.getsockname()[1]
        self._sockets = {self._listener}
        self.address = f"127.0.0.1:{self._port}"

    def __enter__(self):
        _in_background(self._accept)
        return self

    def __exit__(self, *error):
        self._close(*self._sockets.copy())

    def _close(self, *sockets):
        for each in sockets:
            self._sockets.discard(each)
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                _in_background(self._connect, self._listener.accept()[0])

    def _connect(self, client):
        with socket.socket() as server, suppress(OSError, EOFError):
            self._sockets |= {client, server}
            server.connect(("127.0.0.1", self._target))
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.serve(client, server)
        self._close(client, server)

    def serve(self, client, server):
        raise NotImplementedError


class Link(Proxy):
    """As a network does, it delivers late what it held while it was cut.

    `watch(port)` is told which port a connection came from, and returns a function that waits
    for as long as that connection is cut.
    """

    def __init__(self, target, watch):
        super().__init__(target)
        self._watch = watch

    def serve(self, client, server):
        wait_if_cut = self._watch(client.getpeername()[1])
        _in_background(self._copy, server, client, wait_if_cut)
        self._copy(client, server, wait_if_cut)

    def _copy(self, source, sink, wait_if_cut):
        with suppress(OSError):
            while True:
                data = source.recv(2**16)
                wait_if_cut()
                if not data:
                    break
                sink.sendall(data)
        self._close(source, sink)


class Gateway(Proxy):
    """Stands for a broker, with some answers of its own.

    `answer(kind, request)` gets each request's bytes, and returns a response or else None.
    """

    def __init__(self, broker, answer):
        super().__init__(broker.address)
        self._answer = answer

    def serve(self, client, server):
        true, own = (b"127.0.0.1" + port.to_bytes(4) for port in (self._target, self._port))
        while request := _frame(client):
            response = self._answer(ApiKey(int.from_bytes(request[:2])), request)
            if response is None:
                server.sendall(len(request).to_bytes(4) + request)
                response = _frame(server).replace(true, own)
            client.sendall(len(response).to_bytes(4) + response)


def _frame(connection):
    if len(size := connection.recv(4, socket.MSG_WAITALL)) < 4:
        raise EOFError
    return connection.recv(int.from_bytes(size), socket.MSG_WAITALL)


def decoded(kind, request):
    return kind.decode(request, version=int.from_bytes(request[2:4]), header=True)


def encoded(response, request):
    response.API_VERSION = int.from_bytes(request[2:4])
    response.with_header(correlation_id=int.from_bytes(request[4:8]))
    return bytes(response.encode(header=True))
