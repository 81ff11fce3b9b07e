"""What a reader sees of an HTML body.

Not `html.parser`, which raises on some damaged pages and takes quadratic time on others.
"""

import re
from collections import defaultdict
from functools import cache
from html import unescape

from billhook.connectors.mail.appearance import HAS_OWN_APPEARANCE, TAKE_ROOM, Appearance, inherit
from billhook.connectors.mail.css import StyleSheet

MAX_TITLE_CHARS = 200
"""A title repeats the subject. A longer one is a place to hide words."""

# Whatever is opened may run to the end, so that nothing is scanned twice.
_MARKUP = re.compile(
    r"<(?:(?i:script\b.*?(?:</script[^>]*>?|\Z)|style\b([^>]*>?.*?)(?:</style[^>]*>?|\Z))"
    r"""|(/?[a-zA-Z]\w{0,20})([^>=]*(?:=(?:"[^"]*"|'[^']*'|)[^>=]*){0,100}[^>]*)>?"""
    r"|!--(?:-?>|.*?(?:-->|\Z))|[!?/][^>]*>?)",
    re.DOTALL,
)
_ENDLESS_ENTITY = re.compile(r"&#\d{100,}")
_SOME_MEDIA = re.compile(r"""media=(?!["']?(?:all|screen)(?:["']|$))""", re.IGNORECASE)
_LETTER = re.compile(r"\w")


def _tags(names: str) -> frozenset[str]:
    return frozenset(names.split())


_BREAKS = _tags(
    "br p div td tr th table li h1 h2 h3 h4 h5 h6 hr title center blockquote img option"
)
_VOID = _tags("area base br col embed hr img input link meta param source track wbr")
_BLOCKS = _tags(
    "p div table ul ol dl li dd dt h1 h2 h3 h4 h5 h6 hr center blockquote pre form section article"
)
_ALSO_ENDS = dict.fromkeys(_BLOCKS, ("p",)) | {
    "li": ("p", "li"),
    "dd": ("p", "dd", "dt"),
    "dt": ("p", "dd", "dt"),
    "a": ("a",),
    "option": ("option",),
    "body": ("head",),
}
"""The open elements that a start tag ends, since their own end tags may be left out."""
_LISTS = ("ul", "ol", "dl")
_SECTIONS = _tags("thead tbody tfoot")
_GRID = _SECTIONS | {"table", "tr"}
_PARENTS = {
    **dict.fromkeys(("td", "th"), _GRID),
    "tr": _SECTIONS | {"table"},
    **dict.fromkeys((*_SECTIONS, "caption"), _tags("table")),
}
"""Where each part of a table belongs. Whatever else is open in the table ends at its start."""


def visible_text(html: str) -> tuple[str, list[str]]:
    """Return the text, and the ways in which more is hidden. Inline markup splits no word.

    >>> visible_text("<p>V<!-- x -->ia<b hidden>ble</b>gra &amp; more</p><p>now</p>")
    ('Viagra & more  now', ['display'])
    """
    pieces = _MARKUP.split(html)
    sheets, tags, attributes, texts = (pieces[first::4] for first in (1, 2, 3, 4))
    elements = _OpenElements(StyleSheet(map(_sheet, filter(None, sheets))))
    shown, ways, hidden_by = [pieces[0]], {}, ""
    for tag, given, text in zip(tags, attributes, texts, strict=True):
        if tag:
            tag, before = tag.lower(), hidden_by
            if tag[0] == "/":
                hidden_by = elements.end(name := tag[1:])
            else:
                hidden_by = elements.start(name := tag, given)
            if name in _BREAKS and "display" not in (before, hidden_by):
                shown.append(" ")
        if not text:
            continue
        way = "title" if tag == "title" and len(text.strip()) > MAX_TITLE_CHARS else hidden_by
        if way and _LETTER.search(_unescaped(text)):
            ways[way] = True
            text = " " if way in TAKE_ROOM else ""
        shown.append(text)
    return _unescaped("".join(shown)).strip(), list(ways)


def _sheet(element: str) -> str:
    """A sheet that is only for some media, such as print, is as good as an @media block."""
    attributes, _, rules = element.partition(">")
    return f"@media {{ {rules} }}" if _SOME_MEDIA.search(attributes) else rules


def _unescaped(text: str) -> str:
    return unescape(_ENDLESS_ENTITY.sub("", text))


class _OpenElements:
    """The elements around a place in the page. Each method says how text there is hidden."""

    def __init__(self, sheet: StyleSheet) -> None:
        self._style = cache(sheet.style)
        self._stack = [("", Appearance(), "")]
        self._depths: defaultdict[str, list[int]] = defaultdict(list)
        """Where in the stack the elements with each tag are."""
        self._tables = self._depths["table"]

    def start(self, tag: str, attributes: str) -> str:
        stack = self._stack
        for ended in _ALSO_ENDS.get(tag, ()):
            if self._depths[ended] and not self._holds_list(ended):
                self.end(ended)
        if tag in _VOID or (tag in _PARENTS and not self._tables):
            return stack[-1][2]
        if tag in _PARENTS:
            while stack[-1][0] not in _PARENTS[tag]:
                self._depths[stack.pop()[0]].pop()
        # What lies in a table but in none of its cells is shown before the table.
        is_stray = stack[-1][0] in _GRID and tag not in _PARENTS
        _, appearance, hidden_by = stack[self._tables[-1] - 1 if is_stray else -1]
        style = self._style(tag, attributes)
        if style or tag in HAS_OWN_APPEARANCE or tag in _PARENTS:
            appearance, hidden_by = inherit(appearance, tag, style)
        self._depths[tag].append(len(stack))
        if tag in _GRID:  # So is its own text.
            hidden_by = stack[self._tables[-1] - 1][2]
        stack.append((tag, appearance, hidden_by))
        return hidden_by

    def end(self, tag: str) -> str:
        """No tag inside a table ends an element around it, and the body never ends."""
        stack, depths, tables = self._stack, self._depths[tag], self._tables
        if depths and not (tables and tables[-1] > depths[-1]) and tag not in ("body", "html"):
            depth = depths[-1]
            while len(stack) > depth:
                self._depths[stack.pop()[0]].pop()
        return stack[-1][2]

    def _holds_list(self, tag: str) -> bool:
        """An item of an inner list does not end the item that the list is in."""
        depth = self._depths[tag][-1]
        return any(self._depths[name][-1] > depth for name in _LISTS if self._depths[name])
