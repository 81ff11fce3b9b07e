"""Whether a reader can see the text of an HTML element, given its style and its parent's."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from tinycss2.color4 import Color, parse_color

from billhook.connectors.mail.css import Style

DEFAULT_FONT_PX = 16.0
MIN_FONT_PX = 3
MIN_BOX_PX = 2
MIN_OPACITY = 0.1
MIN_CONTRAST = 0.07
"""In the channel where text and background differ most. #eee on white is just under it."""
OFF_SCREEN_PX = -900

TAKE_ROOM = ("visibility", "opacity", "color")
"""Text that is hidden in these ways leaves a gap."""

_NEVER_SHOWN = ("template", "datalist", "noembed", "noframes", "iframe")
_OWN_LOOK = ("table", "button", "select", "textarea")
"""Mail programs may not pass a colour or a font size on to these."""
_OWN_COLOR = ("a", "mark")
HAS_OWN_APPEARANCE = frozenset(_NEVER_SHOWN + _OWN_LOOK + _OWN_COLOR)
"""Any other element that has no style looks like its parent."""

_PX = {"px": 1, "pt": 4 / 3, "pc": 16, "in": 96, "cm": 37.8, "mm": 3.78, "rem": DEFAULT_FONT_PX}
_LENGTH = re.compile(r"(?<![^ ])([+-]?(?:\d+\.?\d*|\.\d+))(px|pt|pc|in|cm|mm|r?em|%|)(?![^ /])")
_CLIPPED = re.compile(r"rect\((?:[01](?:px)?[ ,]*){4}\)|inset\((?:50|100)%\)|scale[xy]?\(0\)")

Rgb = tuple[float, ...]
_TRANSPARENT: Rgb = ()


class Appearance(NamedTuple):
    """What an element passes on to those inside it. A colour that cannot be known is None."""

    removed_by: str = ""
    """A way of hiding that nothing inside can undo."""
    is_invisible: bool = False
    font_px: float = DEFAULT_FONT_PX
    color: Rgb | None = None
    background: Rgb | None = (1, 1, 1)

    def hidden_by(self) -> str:
        """Name the way in which its text is hidden, or return ""."""
        if self.removed_by:
            return self.removed_by
        if self.is_invisible:
            return "visibility"
        if self.font_px < MIN_FONT_PX:
            return "font"
        return "color" if _blends_in(self.color, self.background) else ""


@lru_cache(maxsize=4_096)
def inherit(parent: Appearance, tag: str, declared: Style) -> tuple[Appearance, str]:
    """Return an element's appearance, and the way in which its text is hidden, if any."""
    style = dict(declared)
    _, is_invisible, font_px, color, background = parent
    if tag in _OWN_LOOK:
        font_px, color = DEFAULT_FONT_PX, None
    if tag in _OWN_COLOR:
        color = None
    if style.get("visibility", "inherit") != "inherit":
        is_invisible = style["visibility"] in ("hidden", "collapse")
    if style.get("font-size", "inherit") != "inherit":
        size = _pixels(style["font-size"], font_px)
        font_px = DEFAULT_FONT_PX if size is None or size < 0 else size
    if style.get("color", "inherit") != "inherit":
        color = _rgb(style["color"])
    if (painted := _rgb(style.get("background-color", "transparent"))) != _TRANSPARENT:
        background = painted
    # A picture, a shadow or another element may lie behind the text.
    behind = (style.get(name, "none") for name in ("background-image", "text-shadow"))
    if set(behind) != {"none"} or style.get("position") in ("absolute", "fixed"):
        background = None
    removed_by = parent.removed_by or _removed_by(tag, style)
    own = Appearance(removed_by, is_invisible, font_px, color, background)
    return own, own.hidden_by()


def _removed_by(tag: str, style: dict[str, str]) -> str:
    def is_under(limit: float, *names: str) -> bool:
        lengths = (_pixels(style[name], DEFAULT_FONT_PX) for name in names if name in style)
        return any(length is not None and length < limit for length in lengths)

    if tag in _NEVER_SHOWN or style.get("display") == "none":
        return "display"
    with suppress(ValueError):
        opacity = style.get("opacity", "1")
        if float(opacity.removesuffix("%")) < MIN_OPACITY * (100 if "%" in opacity else 1):
            return "opacity"
    # A table's cells grow to fit their text.
    is_cut_off = style.get("overflow") in ("hidden", "clip") and tag not in ("table", "tr", "td")
    if is_cut_off and is_under(MIN_BOX_PX, "height", "max-height", "width", "max-width"):
        return "size"
    if any(
        _CLIPPED.match(style[name]) for name in style.keys() & {"clip", "clip-path", "transform"}
    ):
        return "size"
    offsets = ("left", "top") if style.get("position") in ("absolute", "fixed", "relative") else ()
    if is_under(OFF_SCREEN_PX, "text-indent", "margin-left", "margin-top", *offsets):
        return "position"
    return ""


def _pixels(value: str, em: float) -> float | None:
    """Read the first length in a value. A number with no unit is one only if it is 0.

    >>> _pixels("700 9pt/1 serif", 16), _pixels("50%", 10), _pixels("0/0 a", 16), _pixels("a", 16)
    (12.0, 5.0, 0.0, None)
    """
    for number, unit in _LENGTH.findall(value):
        if unit or not float(number):
            return float(number) * {"em": em, "%": em / 100}.get(unit, _PX.get(unit, 1))
    return None


@lru_cache(maxsize=1_024)
def _rgb(value: str) -> Rgb | None:
    color = parse_color("transparent" if value == "none" else value)
    if not isinstance(color, Color) or color.space not in ("srgb", "hsl", "hwb"):
        return None
    if color.alpha < MIN_OPACITY:
        return _TRANSPARENT
    return color.to("srgb").coordinates if color.alpha == 1 else None


def _blends_in(color: Rgb | None, background: Rgb | None) -> bool:
    if color is None or background is None:
        return False
    pairs = zip(color, background, strict=False)  # A transparent colour has none.
    return all(abs(ink - paper) < MIN_CONTRAST for ink, paper in pairs)
