"""The commands that check a message, through Debian's spamc and as other clients spell them."""

import random
import re
import threading
import zlib
from email import message_from_bytes

import pytest

from billhook.connectors.mail.features import read_mail
from billhook.daemon.ingest.intake import Full
from billhook.daemon.spamd import commands
from billhook.daemon.spamd.verdict import verdict_of
from billhook.errors import Unavailable
from tests.daemon.spamd.client import mail, read_all, request, serving

FORGED = "X-Spam-Flag: YES\nx-spam-status: No,\n\tforged\nX-Spam-Flag: NO\nX-Spam-Score: forged\n"
OURS = re.compile(rb"(?:X-Spam-.*\n(?:\t.*\n)*)+")


def test_ping_and_skip(spamd):
    assert spamd.spamc(b"", "-K") == (0, b"SPAMD/1.5 0\n")
    assert spamd.exchange(b"PING SPAMC/1.2\r\n", half_close=False) == b"SPAMD/1.5 0 PONG\r\n"
    assert spamd.exchange(b"SKIP SPAMC/1.5\r\n\r\n") == b""
    assert (spamd.count("ping"), spamd.count("skip")) == (2, 1)


@pytest.mark.parametrize("label", ["spam", "ham"])
def test_every_way_to_check_agrees(spamd, label):
    raw, is_spam, test = mail(label, 1), label == "spam", f"BILLHOOK_{label.upper()}".encode()
    before = spamd.count(label)
    status, scores = spamd.spamc(raw, "--check")
    score, threshold = map(float, scores.split(b"/"))
    assert (status, score >= threshold, threshold) == (is_spam, is_spam, 5)
    assert spamd.spamc(raw, "--tests") == (0, test)
    _, report = spamd.spamc(raw, "--full")
    assert report.startswith(scores) and test in report
    assert spamd.spamc(raw, "--full-spam") == (0, report if is_spam else b"")
    assert spamd.count(label) == before + 4


@pytest.mark.parametrize("flags", [[], ["--headers"]])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
@pytest.mark.parametrize("label", ["spam", "ham"])
def test_a_message_comes_back_with_our_headers_and_no_forged_ones(spamd, label, newline, flags):
    tail = b"\nX-Spam-Flag: text \xff\n"
    sent, clean = ((mail(label, 2, each) + tail).replace(b"\n", newline) for each in (FORGED, ""))
    status, output = spamd.spamc(sent, "--exitcode", *flags)
    assert (status, output[OURS.match(output).end() :]) == (label == "spam", clean)
    found = message_from_bytes(output)
    word, score = re.match(r"(\w+), score=(\S+) required=5.0 ", found["X-Spam-Status"]).groups()
    assert (word, found["X-Spam-Flag"]) == (("Yes", "YES") if label == "spam" else ("No", None))
    assert found["X-Spam-Level"] == "*" * int(float(score))
    assert found["X-Spam-Checker-Version"].startswith("billhook ")
    assert found["X-Spam-Status"].endswith(f"id={read_mail(sent, is_report=False).id}")


def test_a_large_message_is_judged_and_comes_back_whole(spamd):
    raw = mail("spam", 3) + b"win free pills\n" * 60_000
    status, output = spamd.spamc(raw, "--exitcode", "-s", "2000000")
    assert (status, output[OURS.match(output).end() :]) == (1, raw)


def test_a_message_may_be_compressed(spamd):
    """Debian builds spamc without zlib. This is what `spamc -z` sends where it has it."""
    raw = mail("spam", 3) + random.Random(0).randbytes(300_000)
    reply = spamd.ask("PROCESS", zlib.compress(raw, 3), "Compress: zlib")
    assert reply == spamd.ask("PROCESS", raw) and reply.endswith(raw)


def test_exim_gets_the_score_as_the_only_header(spamd):
    raw = b"From a@example.com Fri Mar  1 10:00:00 2024\nX-Envelope-To: b\n" + mail("spam", 4)
    reply = spamd.ask("REPORT", raw, "User: nobody", version="1.2")
    assert re.fullmatch(rb"SPAMD/1.1 0 EX_OK\r\nSpam: True ; [\d.]+ / 5.0\r\n\r\n\S.*\n", reply)


def test_the_length_or_else_the_half_close_ends_a_message(spamd):
    raw = mail("spam", 5)
    expected = spamd.ask("PROCESS", raw)
    assert expected.endswith(raw)
    assert spamd.exchange(b"PROCESS SPAMC/1.5\nUnknown: header\n\n" + raw) == expected
    assert spamd.exchange(request("PROCESS", raw) + b"\r\n", half_close=False) == expected
    with spamd.connect() as client:
        for byte in request("PROCESS", raw):
            client.sendall(bytes([byte]))
        assert read_all(client) == expected


@pytest.mark.parametrize("raw", [b"", b"X-Spam-Flag: YES\n\nno usual header\n"])
def test_what_is_not_mail_gets_no_verdict(spamd, raw):
    reply = spamd.ask("PROCESS", raw)
    assert b"Spam: False ; 0.0 / 5.0" in reply and b"tests=BILLHOOK_UNSURE" in reply
    assert b"X-Spam-Flag" not in reply


def test_a_daemon_with_no_model_says_why_it_has_no_verdict(tmp_path):
    with serving(tmp_path) as spamd:
        report = b"0.0/5.0\n0.0 BILLHOOK_UNSURE: this tenant has no model yet\n"
        assert spamd.spamc(mail("spam", 1), "--full", "--exitcode") == (0, report)


@pytest.mark.parametrize("chance", [0, 1e-12, 0.3, 0.499, 0.9, 0.9929, 0.9933, 0.9999, 1])
@pytest.mark.parametrize("label", ["Spam", "ham", "newsletter", None])
def test_the_score_follows_the_label_whatever_the_probability(label, chance):
    chances = {"ham": 1 - chance, "Spam": chance}
    verdict = verdict_of({"label": label, "probabilities": chances, "reason": "it is too young"})
    assert verdict.is_spam == (float(f"{verdict.score:.1f}") >= 5) == (label == "Spam")
    assert abs(verdict.score) < 21


def test_a_model_with_other_classes_gives_no_verdict():
    assert verdict_of({"label": 1, "probabilities": {"0": 0.1, "1": 0.9}}).outcome == "unsure"


@pytest.mark.parametrize("error", [Full(), Unavailable("the disk failed")])
def test_mail_is_judged_while_nothing_can_be_logged(spamd, monkeypatch, caplog, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(spamd.daemon.state, "append", fail)
    assert spamd.spamc(mail("spam", 6), "--check")[0] == 1
    assert f"not being kept: {error}" in caplog.text
    refusal = spamd.ask("TELL", mail("spam", 6), "Message-class: spam", "Set: local")
    assert refusal == f"SPAMD/1.0 75 {error}\r\n".encode()


def test_mail_is_judged_while_the_disk_hangs(spamd, monkeypatch):
    recovered, calls = threading.Event(), []
    monkeypatch.setattr(
        spamd.daemon.intake, "keep", lambda rows: (calls.append(rows), recovered.wait())
    )
    monkeypatch.setattr(commands, "KEEP_S", 0.05)
    monkeypatch.setattr(commands, "MAX_UNKEPT", 2)
    try:
        assert [spamd.spamc(mail("spam", n), "--check")[0] for n in range(4)] == [1] * 4
        assert len(calls) == 2
    finally:
        recovered.set()


def test_a_check_waits_for_a_daemon_that_is_starting(spamd):
    spamd.daemon.compiled.clear()
    threading.Timer(0.3, spamd.daemon.compiled.set).start()
    assert spamd.spamc(mail("spam", 7), "--check")[0] == 1


def test_a_model_that_is_on_disk_is_fetched(tmp_path):
    with serving(tmp_path) as spamd:
        spamd.train()
    with serving(tmp_path) as spamd:
        assert spamd.spamc(mail("spam", 8), "--check")[0] == 1
