"""Undo the tricks that make one word look like another to a computer but not to a reader."""

import re
import unicodedata

# Capitals are folded with their small letters, so Russian and Greek words stay one word each.
_LOOK_ALIKES = dict(
    zip(
        "авекмнорстухѕіјԁԛԝαβεζηικμορτυχνıɡһӏօսոɑᴀᴄᴇᴏᴠ",
        "abekmhopctyxsijdqwabezhikmoptyxvighlounaaceov",
        strict=True,
    )
)
_UNSEEN = re.compile(
    r"[\u0300-\u036f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\ufe00-\ufe0f\U000e0100-\U000e01ef]"
)
"""Accents, fillers and variation selectors."""
_CAPITALS = {"\N{GREEK CAPITAL LETTER NU}": "N"}


class _Folds(dict[int, str]):
    def __missing__(self, code: int) -> str:
        folded = self[code] = "".join(map(_fold, unicodedata.normalize("NFKD", chr(code))))
        return folded


def _fold(char: str) -> str:
    if char.isascii():
        return char
    category = unicodedata.category(char)
    if category == "Cf" or _UNSEEN.match(char):
        return ""
    if category.startswith("Z"):
        return " "
    small = char.lower()
    twin = _CAPITALS.get(char) or _LOOK_ALIKES.get(small, small)
    return twin.upper() if twin.isascii() and char != small else twin


_FOLDS = _Folds()
_FOREIGN = re.compile(r"[^\0-\x7f][^a-z]*")
"""Folding is slow, so plain English in between is skipped."""


def plain(text: str) -> str:
    r"""Drop invisible characters and accents, and spell look-alikes in Latin letters.

    >>> plain("V\u200b\u0456\u00e4gr\uff41")
    'Viagra'
    """
    return text if text.isascii() else _FOREIGN.sub(lambda run: run[0].translate(_FOLDS), text)
