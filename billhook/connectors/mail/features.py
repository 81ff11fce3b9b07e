"""The features of a raw mail message.

Only listed headers are read. A filter, or a mail program that files a message as junk, adds
headers under names that nobody can list, and a model would learn to copy them.
"""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from billhook.connectors.mail.body import read_body
from billhook.connectors.mail.encodings import header_text
from billhook.connectors.mail.identity import content_id
from billhook.connectors.mail.mime import Part, parse
from billhook.connectors.mail.reports import reported
from billhook.connectors.mail.subject import subject_of
from billhook.core.data.limits import MAX_TEXT_CHARS

MAX_LINE_CHARS = 300
MAX_TAGS = 30

READ = (
    "from to cc reply-to return-path sender organization list-id precedence message-id "
    "in-reply-to x-mailer user-agent x-priority content-type content-transfer-encoding"
)
NOTED = (
    "cc reply-to sender organization list-id list-unsubscribe errors-to precedence in-reply-to "
    "references mime-version x-mailer user-agent x-priority x-msmail-priority x-mimeole importance"
)
"""Headers whose presence is a feature."""

_RELAY = re.compile(r"\s*from\s+\[?([\w.:-]{1,100})", re.IGNORECASE)
_ZONE = re.compile(r"[+-]\d{4}|[A-Z]{3}$")


class Mail(NamedTuple):
    features: dict[str, Any]
    id: str
    """The same for one message, however it was delivered and stored."""


def read_mail(raw: bytes, more_headers: str = "", *, is_report: bool) -> Mail:
    r"""Raises `NotMail`. `more_headers` names further ones to read, separated by commas.

    `is_report` is for mail that comes with a label: if it only wraps a message, that one is read.

    >>> raw = b"Subject: [SPAM] Hi\r\nX-Spam-Flag: YES\r\n\r\nAt noon\r\n"
    >>> read_mail(raw, is_report=False).features
    {'subject': 'Hi', 'text': 'At noon', 'parts': ['text/plain']}
    """
    message = reported(parse(raw)) if is_report else parse(raw)
    return Mail(_features(message, more_headers), content_id(message))


def mail_features(raw: bytes, more_headers: str = "") -> dict[str, Any]:
    """The features of a message that is to be judged, where its id is not needed."""
    return _features(parse(raw), more_headers)


def _features(message: Part, more_headers: str) -> dict[str, Any]:
    parts, charset, body = list(message.walk()), message.first_charset(), read_body(message)

    def line(value: str) -> str:
        return header_text(value, charset)[:MAX_LINE_CHARS]

    def headers(names: str) -> dict[str, str]:
        present = (name for name in names.split() if name in message.headers)
        return {name: value for name in present if (value := line(message.header(name)))}

    relays = map(_RELAY.match, message.headers.get("received", ()))
    features = {
        "subject": subject_of(message)[:MAX_LINE_CHARS],
        **headers(READ),
        "text": body.text[:MAX_TEXT_CHARS],
        "links": _tags(body.links),
        "hidden": _tags(body.hidden),
        "parts": _tags(line(part.content_type) for part in parts),
        "files": _tags(line(part.filename) for part in parts),
        "headers": [name for name in NOTED.split() if name in message.headers],
        "relays": _tags(found[1] for found in relays if found),
        "zone": "".join(f"utc{zone}" for zone in _ZONE.findall(line(message.header("date")))[:1]),
        "more": headers(more_headers.lower().replace(",", " ")),
    }
    return {name: value for name, value in features.items() if value}


def _tags(values: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(value.lower() for value in values if value))[:MAX_TAGS]
