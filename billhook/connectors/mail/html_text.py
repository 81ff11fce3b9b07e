"""What a reader sees of an HTML body.

Not `html.parser`, which raises on some damaged pages and takes quadratic time on others.
"""

import re
from html import unescape

# Whatever is opened may run to the end, so that nothing is scanned twice.
_MARKUP = re.compile(
    r"<(?:!--.*?(?:-->|\Z)|(script|style)\b.*?(?:</\1[^>]*>?|\Z)|/?([a-z]\w*)[^>]*>?|[!?/][^>]*>?)",
    re.DOTALL | re.IGNORECASE,
)
_BREAKS = re.compile(
    r"br|p|div|t[drh]|table|li|h[1-6r]|title|center|blockquote|img|option", re.IGNORECASE
)
_ENDLESS_ENTITY = re.compile(r"&#\d{100,}")


def visible_text(html: str) -> str:
    """Inline tags and comments do not split a word.

    >>> visible_text("<p>V<!-- x -->ia<b></b>gra &amp; more</p><p>now</p>")
    'Viagra & more now'
    """
    text = _MARKUP.sub(lambda found: " " if _BREAKS.fullmatch(found[2] or "") else "", html)
    return " ".join(unescape(_ENDLESS_ENTITY.sub("", text)).split())
