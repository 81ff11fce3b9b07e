"""Hash strings into tokens: whole values, words, word pairs and runs of four characters."""

import numpy as np

from billhook.core.batch import GRAM, VALUE, WORD
from billhook.core.kernel import Ints, Keys, Scalar, kernel, scramble, step

VALUE_CHARS = 64
"""A string up to this long is also a category of its field."""

LINE_CHARS = 160
"""Up to this long, a text's words also count under its field's name: a subject, a sender."""

GRAM_CHARS = 1_024
"""Runs of characters come from this much of a text. They are most of its tokens."""

_PAIR, _RUN = np.uint64(0x51ED270B1), np.uint64(0xA3B195354A39B70D)


@step
def _key(digest: np.uint64, kind: int) -> np.uint32:
    return np.uint32((scramble(digest) >> np.uint64(34) << np.uint64(2)) | np.uint64(kind))


@step
def _stir(digest: np.uint64, char: np.uint32) -> np.uint64:
    small = char + 32 if 65 <= char <= 90 else char + 0
    return (digest + np.uint64(small)) * np.uint64(0x100000001B3)


@step
def _in_word(char: np.uint32) -> Scalar:
    if char < 128:
        return 97 <= char <= 122 or 65 <= char <= 90 or 48 <= char <= 57
    # Signs, emoji and the scripts that put no space between words go one character at a time.
    return 0xC0 <= char < 0xE00 or 0x10A0 <= char < 0x1780 or 0x1E00 <= char < 0x2000


@step
def _string_tokens(chars: Keys, field: np.uint64, out: Keys, n: int) -> int:
    """Write one string's tokens at `out[n:]`, and return where they end."""
    is_text = len(chars) > VALUE_CHARS
    if not is_text:
        whole = field
        for char in chars:
            whole = _stir(whole, char)
            is_text |= char <= 32 or char == 64 or char >= 0xE00
        out[n] = _key(whole, VALUE)
        n += 1
    previous, i = np.uint64(0), 0
    while i < len(chars):
        first, word = chars[i], _stir(np.uint64(0), chars[i])
        i += 1
        if first <= 32:
            continue
        lettered = (_in_word(first) and first > 57) or first >= 0xE00
        while _in_word(first) and i < len(chars) and _in_word(chars[i]):
            word, lettered = _stir(word, chars[i]), lettered or chars[i] > 57
            i += 1
        out[n] = _key(word, WORD if is_text and lettered else GRAM)
        n += 1
        if is_text:
            out[n] = _key(previous * _PAIR + word + _PAIR, GRAM)
            n += 1
            previous = scramble(word)
            if len(chars) <= LINE_CHARS:
                out[n] = _key(previous + field, GRAM)
                n += 1
    run = np.uint64(32)
    for i in range(min(len(chars), GRAM_CHARS) if is_text else 0):
        char = np.uint64(max(chars[i], 32) & 0xFFFF)
        if char != 32 or run & np.uint64(0xFFFF) != 32:
            run = run << np.uint64(16) | char
            out[n] = _key(run ^ _RUN, GRAM)
            n += 1
    return n


@kernel
def tokenise(chars: Keys, ends: Ints, fields: Keys, starts: Ints) -> tuple[Ints, Keys]:
    """Return each record's distinct tokens, in order of first appearance.

    String `s` is the code points `chars[ends[s]:ends[s + 1]]` and belongs to `fields[s]`.
    Record `r` has the strings `starts[r]:starts[r + 1]`.
    """
    n_records = len(starts) - 1
    out = np.empty(4 * len(chars) + len(fields), np.uint32)
    token_starts = np.zeros(n_records + 1, np.int64)
    for r in range(n_records):
        kept = n = token_starts[r]
        for s in range(starts[r], starts[r + 1]):
            n = _string_tokens(chars[ends[s] : ends[s + 1]], np.uint64(fields[s]), out, n)
        size = 8
        while size < 3 * (n - kept):
            size *= 2
        # Tokens that differ only in kind are one token. The set holds them plus one; 0 is free.
        seen = np.zeros(size, np.uint32)
        for i in range(kept, n):
            name = (out[i] >> 2) + 1
            slot = name & (size - 1)
            while seen[slot] != 0 and seen[slot] != name:
                slot = (slot + 1) & (size - 1)
            out[kept] = out[i]
            kept += seen[slot] == 0
            seen[slot] = name
        token_starts[r + 1] = kept
    return token_starts, out[: token_starts[n_records]].copy()
