"""What a reader sees of a message's body."""

import re
from dataclasses import dataclass, field

from billhook.connectors.mail.encodings import to_text
from billhook.connectors.mail.html_text import visible_text
from billhook.connectors.mail.mime import Part

MAX_PART_BYTES = 2**20
MAX_TEXT_BYTES = 2 * MAX_PART_BYTES
"""In all text parts together."""
MAX_ENCODED_BYTES = 4 * MAX_PART_BYTES

# It starts at the colon, which is several times faster to find than letters of either case.
_LINK = re.compile(
    r"://(?:(?<=http://)|(?<=https://))(?:[^\s/@<>\"']{0,100}@)?([\w.-]{1,100})", re.IGNORECASE
)
_INVISIBLE = re.compile("[\xad\u034f\u200b-\u200f\u2060\ufeff]+")


@dataclass
class Body:
    text: str = ""
    links: list[str] = field(default_factory=list)
    """The host of each link, seen or not."""
    hidden: list[str] = field(default_factory=list)
    """The ways in which text was hidden from the reader."""


def read_body(message: Part, *, without: Part | None = None) -> Body:
    reader = _Reader(without)
    text = " ".join(text for text, _ in reader.texts(message))
    reader.body.text = " ".join((text if text.isascii() else _INVISIBLE.sub("", text)).split())
    return reader.body


class _Reader:
    def __init__(self, without: Part | None) -> None:
        self.body = Body()
        self._without = without
        self._bytes_left = MAX_TEXT_BYTES

    def texts(self, part: Part) -> list[tuple[str, bool]]:
        """Return each text that is shown, and whether it was HTML."""
        if part is self._without:
            return []
        if not part.children:
            # A multipart whose boundary is missing or wrong is shown as plain text.
            is_text = part.content_type.startswith(("text/", "multipart/"))
            return [self._text(part)] if is_text and self._bytes_left else []
        texts = [text for child in part.children for text in self.texts(child)]
        if part.content_type != "multipart/alternative":
            return texts
        # Of alternatives, a reader sees the HTML. The plain one may be a decoy.
        return [(text, is_html) for text, is_html in texts if is_html and text] or texts

    def _text(self, part: Part) -> tuple[str, bool]:
        data = part.decoded(MAX_ENCODED_BYTES)[: min(MAX_PART_BYTES, self._bytes_left)]
        self._bytes_left -= len(data)
        text = to_text(data, part.charset)
        self.body.links += _LINK.findall(text)
        if part.content_type != "text/html":
            return text, False
        text, ways = visible_text(text)
        self.body.hidden += ways
        return text, True
