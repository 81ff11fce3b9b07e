import random
import re

import pytest

from billhook.connectors.mail import features
from billhook.connectors.mail.features import read_mail
from billhook.connectors.mail.identity import CONTENT_ID_PREFIX
from tests.connectors.mail.samples import mbox, message, multipart

ATTACHMENT = "Content-Type: application/pdf\nContent-Transfer-Encoding: base64\n\nJVBERg=="
SENT = b"To: bo@example.org, cy@example.org\nMessage-ID: <1@example.com>\n" + multipart(
    "mixed", "\nHi\n\nFrom here on\n>From there", ATTACHMENT
)


def id_of(raw, more_headers=""):
    return read_mail(raw, more_headers, is_report=False).id


def test_an_id_never_changes_between_releases():
    assert id_of(SENT) == CONTENT_ID_PREFIX + "ac50efddab67d859633d26ae456f5927"


@pytest.mark.parametrize(
    "stored",
    [
        b"Return-Path: <a@example.com>\nDelivered-To: bo@example.org\nReceived: from a\n" + SENT,
        b"X-Billhook: spam\nX-Mozilla-Status: 0001\nAuthentication-Results: a; dkim=pass\n" + SENT,
        SENT.replace(b"\n\n", b"\nStatus: RO\nContent-Length: 9\nX-Spam-Flag: YES\n\n", 1),
        SENT.replace(b"Hello", b"[SUSPECTED SPAM] Hello"),
        SENT.replace(b"Hello", b"=?utf-8?q?***SPAM***_Hello?="),
        SENT.replace(b", cy", b",\n\tcy").replace(b"; boundary", b";\n  boundary"),
        SENT.replace(b"Message-ID: ", b"Message-Id:\n "),
        SENT.replace(b"\n", b"\r\n"),
        SENT + b"\n\n",
        SENT.rstrip(),
        b"\xef\xbb\xbf" + SENT,
        mbox(SENT),
        mbox(SENT, escape=rb"^(From )"),
    ],
    ids=range(13),
)
def test_delivery_and_storage_do_not_change_the_id(stored):
    assert stored != SENT
    assert id_of(stored) == id_of(stored, "X-Spam-Flag,Status") == id_of(SENT)


def test_a_long_header_may_be_refolded():
    names = [f"reader{n}@example.org" for n in range(300)]
    one, other = (message(headers=f"To: {gap.join(names)}\n") for gap in (", ", ",\n        "))
    assert id_of(one) == id_of(other)


def test_every_header_that_a_sender_makes_a_feature_of_changes_the_id():
    names = {*features.READ.split(), *features.NOTED.split(), "subject", "date"} - {"return-path"}
    heads = [f"{name}:{value}\n" for name in names for value in (" a b", " ab")]
    heads += [f"{name}:\n" for name in features.NOTED.split()]
    heads += ["", "Content-Disposition: inline; filename=a\n"]
    assert len({id_of(f"Received: a\n{head}\nHi".encode()) for head in heads}) == len(heads)


@pytest.mark.parametrize("filler", ["", "AAAA\n" * 2**21], ids=["small", "large"])
def test_the_last_byte_of_an_attachment_counts(filler):
    one, other = (SENT.replace(b"JVBERg", filler.encode() + end) for end in (b"AA", b"AQ"))
    assert id_of(one) != id_of(other)


def test_messages_with_one_id_have_the_same_features():
    draw, known, repeats = random.Random(0), {}, 0
    start = SENT.replace(b"=cut", b'="c t"').replace(b"--cut", b"--c t")
    edits = [b"", b" ", b"\n", b"\n ", b"\r", b"\t", b">", b":", b"\x1c", b"\nX: y\n", b"\nodd\n"]
    gaps = [found.start() for found in re.finditer(rb"\W", start)]
    for _ in range(3_000):
        raw = bytearray(start)
        for at in draw.sample(gaps[2:], draw.randint(1, 2)):
            raw[at : at + draw.randint(0, 1)] = draw.choice(edits)
        mail = read_mail(bytes(raw), is_report=False)
        repeats += mail.id in known
        assert known.setdefault(mail.id, mail.features) == mail.features, bytes(raw)
    assert repeats > 300
