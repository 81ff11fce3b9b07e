"""The features of a raw mail message.

Only listed headers are read. A filter, or a mail program that files a message as junk, adds
headers under names that nobody can list, and a model would learn to copy them.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any

from billhook.connectors.mail.html_text import visible_text
from billhook.connectors.mail.mime import Part, body_text, header_text, parse
from billhook.core.data.limits import MAX_TEXT_CHARS

MAX_PART_BYTES = 2**20
MAX_LINE_CHARS = 300
MAX_TAGS = 30

READ = (
    "subject from to cc reply-to return-path sender organization list-id precedence message-id "
    "in-reply-to x-mailer user-agent x-priority content-type content-transfer-encoding"
)
NOTED = (
    "cc reply-to sender organization list-id list-unsubscribe errors-to precedence in-reply-to "
    "references mime-version x-mailer user-agent x-priority x-msmail-priority x-mimeole importance"
)
"""Headers whose presence is a feature."""

_VERDICT_IN_SUBJECT = re.compile(r"^(?:[\[{(*]+ ?spam\??[ \d.:-]*[\]})*]+:? ?)+", re.IGNORECASE)
_LINK = re.compile(r"https?://(?:[^\s/@<>\"']{0,100}@)?([\w.-]{1,100})", re.IGNORECASE)
_RELAY = re.compile(r"\s*from\s+\[?([\w.:-]{1,100})", re.IGNORECASE)
_ZONE = re.compile(r"[+-]\d{4}|[A-Z]{3}$")
_INVISIBLE = re.compile("[\xad\u034f\u200b-\u200f\u2060\ufeff]+")


def mail_features(raw: bytes, more_headers: str = "") -> dict[str, Any]:
    r"""Raises `NotMail`. `more_headers` names further ones to read, separated by commas.

    >>> mail_features(b"Subject: [SPAM] Hi\r\nX-Spam-Flag: YES\r\n\r\nSee http://a.example/b\r\n")
    {'subject': 'Hi', 'text': 'See http://a.example/b', 'links': ['a.example'], 'parts': ['text/plain']}
    """  # noqa: E501
    parts = parse(raw)
    message = parts[0]
    charset = next(filter(None, (part.get_content_charset() for part in parts)), None)

    def line(value: str | None) -> str:
        return header_text(value or "", charset)[:MAX_LINE_CHARS]

    def headers(names: str) -> dict[str, str]:
        return {name: line(message[name]) for name in names.lower().replace(",", " ").split()}

    features: dict[str, Any] = headers(READ) | _body(parts, line)
    features["subject"] = _VERDICT_IN_SUBJECT.sub("", features["subject"])
    relays = (_RELAY.match(each) for each in message.get_all("received", []))
    features |= {
        "headers": [name for name in NOTED.split() if name in message],
        "relays": _tags(found[1] for found in relays if found),
        "zone": "".join(f"utc{zone}" for zone in _ZONE.findall(line(message["date"]))[:1]),
        "more": {name: value for name, value in headers(more_headers).items() if value},
    }
    return {name: value for name, value in features.items() if value}


def _body(parts: list[Part], line: Callable[[str | None], str]) -> dict[str, Any]:
    """Of alternatives, a reader sees the HTML. The plain one may be a decoy."""
    shown, links = [], []
    alternatives: list[str] = []
    for part in parts:
        kind = part.get_content_type()
        # A multipart whose boundary is missing or wrong is shown as plain text.
        if kind.startswith(("text/", "multipart/")) and not part.is_multipart():
            text = body_text(part, MAX_PART_BYTES)
            links += _LINK.findall(text)
            if kind == "text/html":
                shown.append(visible_text(text))
            else:
                (alternatives if part.is_alternative else shown).append(text)
    has_html = any(part.is_alternative and part.get_content_type() == "text/html" for part in parts)
    texts = shown if has_html and any(shown) else alternatives + shown
    return {
        "text": " ".join(_INVISIBLE.sub("", " ".join(texts)).split())[:MAX_TEXT_CHARS],
        "links": _tags(links),
        "parts": _tags(line(part.get_content_type()) for part in parts),
        "files": _tags(line(part.get_filename()) for part in parts),
    }


def _tags(values: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(value.lower() for value in values if value))[:MAX_TAGS]
