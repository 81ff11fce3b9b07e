"""The style that an HTML element has, as far as it bears on whether its text is seen.

Only rules for a tag, a class or an id are applied. Any other rule, such as one for small screens,
makes the properties that it sets `UNKNOWN`, so that text counts if some reader may see it.
"""

import re
from collections.abc import Iterable, Iterator
from html import unescape

UNKNOWN = "?"
MAX_VALUE_CHARS = 100
MAX_SELECTORS = 5_000

_READ = (
    "display visibility opacity font-size color background-color background-image text-shadow "
    "overflow height max-height width max-width clip clip-path transform position left top "
    "margin-left margin-top text-indent"
)
_PROPERTIES = {name: name for name in _READ.split()} | {
    "font": "font-size",
    "background": "background-color",
    "overflow-y": "overflow",
}
_ATTRIBUTES = {
    "color": "color",
    "text": "color",
    "bgcolor": "background-color",
    "background": "background-image",
}
_TAKE_COLOR = {"color": ("font",), "text": ("body",)}
_TAKE_BACKGROUND = ("body", "table", "tbody", "thead", "tfoot", "tr", "td", "th", "marquee")

_ATTRIBUTE = re.compile(r"""([^\s=/"']+)(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S*)))?""")
_MAY_STYLE = re.compile("style|color|text|background|size|hidden")
_BARE_HEX = re.compile("[0-9a-f]{6}")
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->", re.DOTALL)
_ESCAPE = re.compile(r"\\([0-7][0-9a-f](?![0-9a-f]) ?|[g-z-])")
_SIMPLE_SELECTOR = re.compile(r"[a-z0-9]*(?:[.#][\w-]+)?")
_LAST_NAME = re.compile(r"[.#][\w-]+|^[a-z0-9]+")
_CONDITION = re.compile(r"\[[^\[\]]*\]|\([^()]*\)")

Style = tuple[tuple[str, str], ...]
"""Properties and their values."""
Rank = tuple[int, int, int]
"""Importance, specificity and place in the sheet. The highest wins."""
Ranked = dict[str, tuple[Rank, str]]

_INLINE = 1_000
_UNSURE: Rank = (2, 0, 0)


class StyleSheet:
    """
    >>> StyleSheet([".a { display: none; color: red }"]).style("p", 'class=a style="color:#fff"')
    (('display', 'none'), ('color', '#fff'))
    """

    def __init__(self, sheets: Iterable[str]) -> None:
        self._rules: dict[str, Ranked] = {}
        for place, (selector, declared, is_nested) in enumerate(_rules(" ".join(sheets))):
            if place == MAX_SELECTORS:
                self._rules["*"] = dict.fromkeys(_PROPERTIES.values(), (_UNSURE, UNKNOWN))
                break
            if not is_nested and _SIMPLE_SELECTOR.fullmatch(selector):
                specificity = 100 * ("#" in selector) + 10 * ("." in selector)
                ranked = _ranked(declared, specificity + selector[:1].isalpha(), place)
            else:
                selector, ranked = _subject(selector), dict.fromkeys(declared, (_UNSURE, UNKNOWN))
            _cascade(self._rules.setdefault(selector, {}), ranked)

    def style(self, tag: str, attributes: str) -> Style:
        attributes = attributes.lower()
        if not self._rules and not _MAY_STYLE.search(attributes):
            return ()
        given = {name: a or b or c for name, a, b, c in reversed(_ATTRIBUTE.findall(attributes))}
        ranked: Ranked = {}
        if self._rules:
            names = [f".{name}" for name in given.get("class", "").split()]
            for name in ("*", "", f"#{given.get('id', '')}", *names):
                for selector in (name, tag + name):
                    if selector in self._rules:
                        _cascade(ranked, self._rules[selector])
        if "style" in given:
            _cascade(ranked, _ranked(_declarations(_plain(unescape(given["style"]))), _INLINE, 0))
        style = _from_attributes(tag, given)
        for name, (_, value) in ranked.items():
            style[name] = value
        return tuple(style.items())


def _from_attributes(tag: str, given: dict[str, str]) -> dict[str, str]:
    """What HTML said before there was CSS."""
    style = {"display": "none"} if "hidden" in given else {}
    if tag == "font" and "size" in given:
        style["font-size"] = "medium"
    for name, value in given.items():
        if name in _ATTRIBUTES and value and tag in _TAKE_COLOR.get(name, _TAKE_BACKGROUND):
            is_bare_hex = _BARE_HEX.fullmatch(value)
            style[_ATTRIBUTES[name]] = f"#{value}" if is_bare_hex else value[:MAX_VALUE_CHARS]
    return style


def _plain(css: str) -> str:
    def unescaped(found: re.Match[str]) -> str:
        return found[1] if len(found[1]) == 1 else chr(int(found[1], 16))

    return _ESCAPE.sub(unescaped, _COMMENT.sub("", css)).lower()


def _rules(sheet: str) -> Iterator[tuple[str, dict[str, str], bool]]:
    """Yield each selector, its declarations, and whether it lies in a block such as @media."""
    pieces, blocks = re.split("([{}])", _plain(sheet)), []
    for text, brace in zip(pieces[::2], pieces[1::2], strict=False):
        if brace == "{":
            blocks.append(text.rpartition(";")[2])
        elif blocks:
            selectors = blocks.pop()
            if not selectors.lstrip().startswith("@") and (declared := _declarations(text)):
                for selector in filter(None, map(str.strip, selectors.split(","))):
                    yield selector, declared, bool(blocks)


def _declarations(text: str) -> dict[str, str]:
    declared: dict[str, str] = {}
    for declaration in text.split(";"):
        written, _, value = declaration.partition(":")
        name = _PROPERTIES.get(written.strip())
        if name and ("!" in value or "!" not in declared.get(name, "")):
            declared[name] = value.strip()[:MAX_VALUE_CHARS]
    return declared


def _ranked(declared: dict[str, str], specificity: int, place: int) -> Ranked:
    """An exclamation mark starts `!important`."""
    return {
        name: (("!" in value, specificity, place), value.partition("!")[0].rstrip())
        for name, value in declared.items()
    }


def _cascade(ranked: Ranked, more: Ranked) -> None:
    for name, stated in more.items():
        if name not in ranked or stated[0] >= ranked[name][0]:
            ranked[name] = stated


def _subject(selector: str) -> str:
    """Return a simple selector that matches all that this one does.

    >>> _subject("td > a.button:hover"), _subject("div[title='a b']"), _subject("p *")
    ('.button', 'div', '*')
    """
    last = re.split(r"[\s>+~]", _CONDITION.sub("", selector))[-1]
    return ["*", *_LAST_NAME.findall(last)][-1]
