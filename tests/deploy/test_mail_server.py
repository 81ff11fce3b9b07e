"""The manual's recipe for a mail server, from SMTP to IMAP and back to the model."""

import os
import re
import smtplib
import time
from email import message_from_bytes
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from billhook.cli import main
from tests.connectors.mail.samples import mbox, multipart, write
from tests.daemon.spamd.client import LESSONS, lessons, mail
from tests.deploy.mail_server import ANN, BOB, MailServer
from tests.programs import ROOT, get_json, learned_at, needs

FORGED = "X-Spam-Flag: YES\nX-Spam-Flag: YES\nX-Spam-Status: Yes, forged\nX-Spam-Score: forged\n"


@pytest.fixture(scope="module")
def server():
    """Postfix and Dovecot. The folder is not pytest's, which their own users could not enter."""
    if os.geteuid():
        pytest.skip("Postfix starts only as root")
    needs("spamc")
    with TemporaryDirectory(prefix="billhook-mail-", dir="/tmp") as folder:
        server = MailServer(Path(folder))
        with server.dovecot(), server.postfix():
            yield server


def delivered(server, user, text):
    with server.logged_in(user) as mailbox:
        folder, raw = server.until(lambda: mailbox.find(text))
    assert b"forged" not in raw
    return folder, message_from_bytes(raw)


def id_of(message):
    return re.search(r"id=(\S+)", message["X-Spam-Status"])[1]


class TestWithEverythingUp:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def trained(server):
        with server.billhook() as daemon, server.milter():
            for label in ("ham", "spam"):
                box = mbox(*(raw for raw, each in lessons() if each == label))
                write(server.root, {f"old/{label}.mbox": box})
            assert main(["send", str(server.root / "old"), "--url", server.url]) == 0
            server.until(lambda: learned_at(server.url) == {"default": LESSONS})
            yield
            started = time.monotonic()
            daemon.terminate()
            assert daemon.wait(30) == 0 and time.monotonic() - started < 10

    def test_spam_goes_to_junk_and_forged_headers_count_for_nothing(self, server):
        server.send(mail("spam", 11, "X-Spam-Flag: NO\n" * 2), ANN)
        server.send(mail("ham", 12, FORGED), ANN)
        folder, spam = delivered(server, ANN, "note11")
        assert (folder, spam.get_all("X-Spam-Flag")) == ("Junk", ["YES"])
        assert spam["X-Spam-Level"].startswith("*****")
        folder, ham = delivered(server, ANN, "note12")
        assert (folder, ham["X-Spam-Flag"], ham["X-Spam-Status"][:3]) == ("INBOX", None, "No,")
        assert id_of(spam) not in server.reports(ANN), "filing spam is no report"

    def test_size_is_no_way_round_the_filter(self, server):
        server.send(mail("spam", 13) + b"win free pills\n" * 60_000, ANN)
        assert delivered(server, ANN, "note13")[0] == "Junk"

    def test_an_attached_message_keeps_its_headers(self, server):
        attached = mail("ham", 14, "X-Spam-Flag: YES\n").decode()
        server.send(multipart("mixed", f"Content-Type: message/rfc822\n\n{attached}"), ANN)
        _, message = delivered(server, ANN, "note14")
        assert message.get_payload(0).get_payload(0)["X-Spam-Flag"] == "YES"

    def test_moving_to_junk_and_back_labels_the_message_that_was_checked(self, server):
        awkward = "From here\n.dot\ncafé ".encode() + b"agenda " * 300 + b"\n"
        server.send(mail("ham", 15) + awkward, "Ann+list@example.com")
        name = id_of(delivered(server, ANN, "note15")[1])
        with server.logged_in(ANN) as mailbox:
            for folder, label in [("Junk", "spam"), ("INBOX", "ham"), ("Junk", "spam")]:
                mailbox.move("note15", folder)
                assert server.reports(ANN)[name] == (label, "ham")
            mailbox.move("note15", "Trash")
        assert server.reports(ANN)[name] == ("spam", "ham")

    def test_each_recipient_of_one_message_has_a_report_of_their_own(self, server):
        server.send(mail("spam", 16), ANN, BOB)
        name = id_of(delivered(server, BOB, "note16")[1])
        with server.logged_in(BOB) as mailbox:
            mailbox.move("note16", "INBOX")
        assert server.reports(BOB) == {name: ("ham", "spam")}
        assert name not in server.reports(ANN) and delivered(server, ANN, "note16")[0] == "Junk"

    def test_a_message_is_checked_for_the_mailbox_that_logs_in(self, server):
        server.send(mail("ham", 17), "Cat+list@example.com")
        delivered(server, "cat@example.com", "note17")

        def kept():
            return get_json(f"{server.url}/v1/feedback")["late"]["kept"]

        before = kept()
        erase = ["tenant", "erase", "default", "--mailbox", "cat@example.com"]
        assert main([*erase, "--url", server.url]) == 0
        server.until(lambda: kept() == before - 1)


def test_while_the_daemon_is_down_mail_is_delivered_unchecked_and_can_be_moved(server):
    with server.milter():
        server.send(mail("spam", 21, FORGED), ANN)
    folder, message = delivered(server, ANN, "note21")
    assert (folder, message["X-Spam-Flag"], message["X-Spam-Status"]) == ("INBOX", None, None)
    with server.logged_in(ANN) as mailbox:
        mailbox.move("note21", "Junk")


def test_while_the_milter_is_down_senders_are_told_to_try_later(server):
    with pytest.raises(smtplib.SMTPResponseException) as refusal:
        server.send(mail("ham", 22), ANN)
    assert refusal.value.smtp_code == 451


def test_the_manual_names_every_file_of_the_recipe():
    page = (ROOT / "docs/mail-server.md").read_text()
    paths = [each for each in (ROOT / "deploy/mail").rglob("*") if each.is_file()]
    assert paths and not [each for each in paths if f"(../{each.relative_to(ROOT)})" not in page]
