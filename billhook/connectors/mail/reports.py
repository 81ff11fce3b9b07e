"""Find the message that a report is about, where the report does no more than wrap it.

Anyone can send mail that looks like a report. So a wrapper that has something of its own to say,
such as a stranger's link or a second attachment, is the message itself.
"""

import re
from collections.abc import Iterator

from billhook.connectors.mail.body import read_body
from billhook.connectors.mail.mime import Part
from billhook.connectors.mail.subject import subject_of

MAX_NOTE_CHARS = 500
MAX_RECIPIENT_NOTE_CHARS = 2_000
"""With room for a signature and a firm's legal notice."""

_FEEDBACK_REPORT = "message/feedback-report"
_NOTE_TYPES = (
    "text/plain",
    "text/html",
    "text/vcard",
    "text/x-vcard",
    "application/pgp-signature",
    "application/pkcs7-signature",
    "application/x-pkcs7-signature",
    _FEEDBACK_REPORT,
)
_RECIPIENT_HEADERS = ("to", "cc", "delivered-to", "x-original-to", "envelope-to", "received")
_WORD = re.compile(r"[^\s<>(),;:\"]+")


def reported(message: Part) -> Part:
    """Take off every wrapper: a user may forward what a filter has wrapped."""
    while original := _wrapped(message):
        message = original
    return message


def _wrapped(wrapper: Part) -> Part | None:
    parts = list(_own_parts(wrapper))
    holders = [part for part in parts if part.holds_message]
    if len(holders) != 1 or not holders[0].children or not holders[0].children[0].is_mail:
        return None
    [holder] = holders
    [original] = holder.children
    note = [part for part in parts if part is not holder]
    extras = [part.content_type for part in note if part.content_type not in _NOTE_TYPES]
    if _repeats_headers(wrapper, original):
        return None if extras else original
    is_feedback = any(part.content_type == _FEEDBACK_REPORT for part in note)
    # SpamAssassin's mark without the headers that it copies is an imitation.
    if "x-spam-type" in holder.parameters or (_is_bounce(wrapper, original) and not is_feedback):
        return None
    body = read_body(wrapper, without=holder)
    if _is_from_recipient(wrapper, original) or is_feedback:
        are_logos = all(kind.startswith("image/") for kind in extras)
        return original if are_logos and len(body.text) <= MAX_RECIPIENT_NOTE_CHARS else None
    is_bare = not extras and not body.links and len(body.text) <= MAX_NOTE_CHARS
    return original if is_bare else None


def _own_parts(part: Part) -> Iterator[Part]:
    """Yield the parts that are not multiparts, without looking into attached messages."""
    if part.holds_message or not part.children:
        yield part
    else:
        for child in part.children:
            yield from _own_parts(child)


def _repeats_headers(wrapper: Part, original: Part) -> bool:
    """A filter's wrapper has the original's sender and subject, perhaps with a tag of its own."""
    sender = wrapper.header("from")
    return sender == original.header("from") and subject_of(original) in subject_of(wrapper)


def _is_bounce(wrapper: Part, original: Part) -> bool:
    """It holds mail that the user sent, which is not what they report."""
    goes_back = _addresses(wrapper.header("to")) & _addresses(original.header("from"))
    return bool(goes_back) or "mailer-daemon" in wrapper.header("from").lower()


def _is_from_recipient(wrapper: Part, original: Part) -> bool:
    senders = _addresses(wrapper.header("from"))
    values = (value for name in _RECIPIENT_HEADERS for value in original.headers.get(name, ()))
    return any(senders & _addresses(value) for value in values)


def _addresses(value: str) -> set[str]:
    return {word for word in _WORD.findall(value.lower()) if "@" in word}
