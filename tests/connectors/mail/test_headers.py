from codecs import BOM_UTF8
from email import message_from_bytes

import pytest

from billhook.connectors.mail.features import read_mail
from billhook.connectors.mail.headers import with_headers
from tests.connectors.mail.samples import message


@pytest.mark.parametrize(
    ("raw", "passed"),
    [
        (
            b"To: a\r\nX-BILLHOOK : ham\r\n more\r\n\r\n\xff",
            b"X-Billhook: spam\r\nTo: a\r\n\r\n\xff",
        ),
        (b"From a\nTo: a\n\r\nX-Billhook: ham\n\nx", b"From a\nX-Billhook: spam\nTo: a\n\r\n\nx"),
        (b"To: a\nX-Billhook: ham", b"X-Billhook: spam\nTo: a\n"),
        (b"From : a\n b\n\nx", b"X-Billhook: spam\nFrom : a\n b\n\nx"),
        (b" stray\nTo: a\n", b" stray\nX-Billhook: spam\nTo: a\n"),
        (BOM_UTF8 + b"X-Billhook: ham\nTo: a\n", b"X-Billhook: spam\nTo: a\n"),
        (BOM_UTF8 + b"From a\nTo: a\n", b"From a\nX-Billhook: spam\nTo: a\n"),
        (b"From a\n" + BOM_UTF8 + b"To: a\n", b"From a\nX-Billhook: spam\nTo: a\n"),
    ],
)
def test_a_forged_verdict_is_removed_and_the_message_stays_sound(raw, passed):
    assert with_headers(raw, {"X-Billhook": "spam"}) == passed


def test_several_headers_are_added_and_others_removed_by_pattern():
    raw = b"X-Spam-Score: -9\r\nX-Spammer: a\r\nx-spam-flag: NO\r\n\r\nX-Spam-Flag: text"
    added = {"X-Spam-Flag": "YES", "X-Spam-Status": "Yes,\n\nTo: nobody"}
    assert with_headers(raw, added, removed=["X-Spam-*"]) == (
        b"X-Spam-Flag: YES\r\nX-Spam-Status: Yes,\r\n\tTo: nobody\r\n"
        b"X-Spammer: a\r\n\r\nX-Spam-Flag: text"
    )


def test_a_message_with_a_byte_order_mark_is_the_same_message_afterwards():
    passed = with_headers(BOM_UTF8 + message(), {"X-Billhook": "spam"})
    assert message_from_bytes(passed).keys() == ["X-Billhook", "From", "Subject", "Date"]
    assert read_mail(passed, is_report=False) == read_mail(message(), is_report=False)
