"""Bad requests, and clients that stall or send too much."""

import os
import socket
import time
import zlib
from contextlib import ExitStack, suppress

import httpx
import pytest

from billhook.daemon.spamd import connection, server
from tests.daemon.spamd.client import mail, read_all, request, serving
from tests.faults.oracle import until

MIB = 2**20
RAW = mail("spam", 1)
PACKED = zlib.compress(RAW)
BAD = {
    "command": (request("LEARN", RAW), b"76 this port speaks"),
    "version": (request("CHECK", RAW, version="1.0"), b"76 the protocol's version"),
    "header": (request("CHECK", RAW, "no colon"), b"76 a header must"),
    "long line": (b"C" * MIB, b"76 the request's headers are longer"),
    "many headers": (request("CHECK", RAW, *["A: b"] * 5000), b"76 the request's headers"),
    "length": (b"CHECK SPAMC/1.5\r\nContent-length: -1\r\n\r\n", b"76 Content-length must"),
    "short": (request("PROCESS", RAW)[:-1], b"76 the message is shorter"),
    "long": (request("PROCESS", RAW) + b"more", b"76 the message is longer"),
    "large": (request("CHECK", RAW * 30_000), b"65 the message is larger"),
    "endless": (b"CHECK SPAMC/1.5\r\n\r\n" + RAW * 30_000, b"65 the message is larger"),
    "compression": (request("CHECK", RAW, "Compress: lz4"), b"76 Compress must"),
    "not zlib": (request("CHECK", RAW, "Compress: zlib"), b"76 the message is not in zlib"),
    "cut zlib": (request("CHECK", PACKED[:-9], "Compress: zlib"), b"76 the compressed message"),
    "large zlib": (
        request("CHECK", zlib.compress(bytes(50 * MIB)), "Compress: zlib"),
        b"65 the message is larger",
    ),
}


def is_closed(client):
    with suppress(ConnectionResetError):
        return read_all(client) == b""
    return True


def is_open(client):
    client.setblocking(False)
    try:
        client.recv(1)
    except BlockingIOError:
        return True
    return False


@pytest.mark.parametrize("name", BAD)
def test_a_bad_request_gets_one_line_that_says_why(spamd, name):
    (sent, said), before = BAD[name], spamd.count("refused")
    [line] = spamd.exchange(sent).splitlines()
    assert line.startswith(b"SPAMD/1.0 " + said)
    assert spamd.count("refused") == before + 1


def test_spamc_knows_a_refusal_for_a_failure(spamd):
    assert spamd.spamc(RAW * 10_000, "-s", "5000000", "-L", "spam") == (os.EX_IOERR, b"")


@pytest.mark.parametrize("method", ["POST", "TELL"])
def test_a_web_page_cannot_teach(spamd, method):
    before = spamd.http.learned()
    told = {"Set": "local", "Message-class": "spam"}
    body = b"\r\n" + request("TELL", RAW, "Set: local", "Message-class: spam")
    url = f"http://127.0.0.1:{spamd.port}/ SPAMC/1.5"
    with pytest.raises(httpx.RemoteProtocolError):
        httpx.request(method, url, content=body, headers=told, trust_env=False)
    spamd.http.settle()
    assert spamd.http.learned() == before


@pytest.mark.parametrize("sent", [b"", b"CHECK SPAMC/1.5\r\nUs", request("CHECK", RAW)[:-1]])
def test_a_stalled_client_is_dropped(spamd, monkeypatch, sent):
    monkeypatch.setattr(connection, "IDLE_S", 0.2)
    before = spamd.count("dropped")
    with spamd.connect(sent) as client:
        assert is_closed(client)
    assert spamd.count("dropped") == before + 1


def test_a_client_that_does_not_read_its_reply_is_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "IDLE_S", 0.5)
    raw = RAW + b"x" * 24 * MIB  # It is more than the system will buffer.
    with serving(tmp_path) as spamd, spamd.connect(request("PROCESS", raw)) as client:
        until(lambda: spamd.count("dropped"), 20)
        assert 0 < len(read_all(client)) < len(raw)


def test_a_client_that_trickles_is_dropped_too(spamd, monkeypatch):
    monkeypatch.setattr(server, "CONNECTION_S", 0.3)
    with spamd.connect(b"CHECK SPAMC/1.5\r\n\r\n") as client, pytest.raises(ConnectionError):
        for _ in range(500):
            client.sendall(b"x")
            time.sleep(0.02)


def test_idle_clients_cannot_keep_mail_out(spamd, monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 8)
    with ExitStack() as stack:
        clients = [stack.enter_context(spamd.connect()) for _ in range(20)]
        assert spamd.spamc(RAW, "--check")[0] == 1
        assert [is_open(each) for each in clients] == [False] * 13 + [True] * 7


def test_large_messages_cannot_keep_mail_out(spamd):
    whole, before = request("CHECK", RAW.ljust(MIB)), spamd.count("dropped")

    def drops_one():
        assert spamd.spamc(RAW, "--check")[0] == 1
        return spamd.count("dropped") > before

    with spamd.connect(whole[:-1]) as one, spamd.connect(whole[:-1]) as other:
        until(drops_one, 20)
        assert sorted(is_answered(each, whole[-1:]) for each in (one, other)) == [False, True]


def is_answered(client, rest):
    with suppress(ConnectionError):
        client.sendall(rest)
        return b"Spam: True" in read_all(client)
    return False


def test_stopping_waits_for_no_stalled_client_and_frees_the_port(tmp_path):
    with serving(tmp_path) as spamd:
        client = spamd.connect(b"CHECK SPAMC/1.5\r\n")
        assert spamd.spamc(b"", "-K")[0] == 0
        started = time.monotonic()
    assert time.monotonic() - started < connection.IDLE_S / 3
    with client, socket.create_server(("127.0.0.1", spamd.port)):
        assert is_closed(client)
