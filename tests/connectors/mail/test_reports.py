import base64

import pytest

from billhook.connectors.mail.features import read_mail
from tests.connectors.mail.samples import multipart, wrapper

ORIGINAL = b"Received: from a.example\nTo: Bo <bo@example.org>\n" + multipart(
    "alternative", "\nClaim your prize", "Content-Type: text/html\n\n<p>Claim your prize</p>"
)
RECIPIENT = "From: BO@example.org\nSubject: Fwd: this got through"
STRANGER = "From: cy@example.net\nSubject: Fwd: Hello"
FILTER = "From: ann@example.com\nSubject: ((tagged)) Hello"
MARKED = "message/rfc822; x-spam-type=original"
IN_BASE64 = "\nContent-Transfer-Encoding: base64"
ENCODED = base64.encodebytes(ORIGINAL.replace(b"\n", b"\r\n"))
LINK = "See https://example.net/offer"

REPORTS = {
    "a forward": wrapper(ORIGINAL, RECIPIENT),
    "a forward by someone else": wrapper(ORIGINAL, STRANGER),
    "a signature": wrapper(ORIGINAL, RECIPIENT, LINK * 40, extra="Content-Type: image/png\n\nx"),
    "no note": f"{STRANGER}\nContent-Type: message/rfc822\n\n".encode() + ORIGINAL,
    "an envelope line": wrapper(b"From a@example.com Fri Mar  1 10:00:00\n" + ORIGINAL, RECIPIENT),
    "base64": wrapper(ENCODED, RECIPIENT, holder="message/global" + IN_BASE64),
    "a file": wrapper(
        ENCODED, RECIPIENT, holder="application/octet-stream; name=a.EML" + IN_BASE64
    ),
    "SpamAssassin": wrapper(ORIGINAL, FILTER, LINK * 200, MARKED),
    "another filter": wrapper(ORIGINAL, FILTER, LINK),
    "a feedback loop": wrapper(
        ORIGINAL, STRANGER, LINK, extra="Content-Type: message/feedback-report\n\nVersion: 1"
    ),
    "both": wrapper(wrapper(ORIGINAL, FILTER, LINK, MARKED), RECIPIENT, cut="outermost"),
}
NO_REPORTS = {
    "a stranger's link": wrapper(ORIGINAL, STRANGER, LINK),
    "a stranger's picture": wrapper(ORIGINAL, STRANGER, extra="Content-Type: image/png\n\nx"),
    "a stranger's text": wrapper(ORIGINAL, STRANGER, "Send money. " * 50),
    "a letter": wrapper(ORIGINAL, RECIPIENT, "I disagree. " * 200),
    "an attachment": wrapper(ORIGINAL, FILTER, extra="Content-Type: application/zip\n\nx"),
    "two messages": wrapper(ORIGINAL, RECIPIENT, extra="Content-Type: message/rfc822\n\nTo: a\n"),
    "an imitation": wrapper(ORIGINAL, STRANGER, "Send money.", MARKED),
    "a bounce": wrapper(ORIGINAL, STRANGER, extra="Content-Type: message/delivery-status\n\nA: b"),
    "an old bounce": wrapper(ORIGINAL, "From: MAILER-DAEMON@example.org"),
    "a bounce by another name": wrapper(ORIGINAL, f"{STRANGER}\nTo: <ann@example.com>"),
    "no message": wrapper(b"\nOnly text", RECIPIENT),
}


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_teaches_the_message_that_it_wraps(name):
    assert read_mail(REPORTS[name], is_report=True) == read_mail(ORIGINAL, is_report=False)


@pytest.mark.parametrize("name", NO_REPORTS)
def test_a_wrapper_with_something_of_its_own_is_the_message(name):
    raw = NO_REPORTS[name]
    assert read_mail(raw, is_report=True) == read_mail(raw, is_report=False)


def test_when_judged_a_wrapper_has_its_own_id_and_hides_nothing():
    judged = [read_mail(raw, is_report=False) for raw in (ORIGINAL, *REPORTS.values())]
    assert len({mail.id for mail in judged}) == len(judged)
    assert all(mail.features["text"].endswith("Claim your prize") for mail in judged)
    imitation = read_mail(wrapper(ORIGINAL, FILTER, LINK, MARKED), is_report=False)
    assert imitation.features["text"] == f"{LINK} Claim your prize"


def test_the_html_of_an_attached_message_does_not_hide_the_plain_text_beside_it():
    own = "Content-Type: multipart/alternative; boundary=own\n\n--own\n\nSend money\n--own--"
    mail = read_mail(wrapper(ORIGINAL, STRANGER, "", extra=own), is_report=False)
    assert mail.features["text"] == "Send money Claim your prize"
