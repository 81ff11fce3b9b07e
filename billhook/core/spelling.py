"""Undo the tricks that make one word look like another to a computer but not to a reader."""

import unicodedata

# Capitals are folded with their small letters, so Russian and Greek words stay one word each.
_LOOK_ALIKES = dict(
    zip(
        "авекмнорстухѕіјԁԛԝαβεζηικμορτυχνıɡ",
        "abekmhopctyxsijdqwabezhikmoptyxvig",
        strict=True,
    )
)
_CAPITALS = {"\N{GREEK CAPITAL LETTER NU}": "N"}


class _Folds(dict[int, str]):
    def __missing__(self, code: int) -> str:
        folded = self[code] = "".join(map(_fold, unicodedata.normalize("NFKD", chr(code))))
        return folded


def _fold(char: str) -> str:
    if char.isascii():
        return char
    category = unicodedata.category(char)
    if category == "Cf" or "\u0300" <= char <= "\u036f" or "\ufe00" <= char <= "\ufe0f":
        return ""
    if category.startswith("Z"):
        return " "
    small = char.lower()
    twin = _CAPITALS.get(char) or _LOOK_ALIKES.get(small, small)
    return twin.upper() if twin.isascii() and char != small else twin


_FOLDS = _Folds()


def plain(text: str) -> str:
    r"""Drop invisible characters and accents, and spell look-alikes in Latin letters.

    >>> plain("V\u200b\u0456\u00e4gr\uff41")
    'Viagra'
    """
    return text if text.isascii() else text.translate(_FOLDS)
