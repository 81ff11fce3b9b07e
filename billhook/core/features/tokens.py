"""Hash strings into tokens: whole values, words, word pairs and runs of four characters."""

import re

import numpy as np
from numpy.typing import NDArray

from billhook.arrays import Ints, Keys
from billhook.core.data.batch import GRAM, VALUE, WORD
from billhook.core.data.limits import MAX_RECORD_TOKENS
from billhook.core.features.keys import KEY_BITS
from billhook.jit.compile import Scalar, kernel, step
from billhook.jit.maths import scramble
from billhook.jit.numba_internals import leading_zeros

Digests = NDArray[np.uint64]

VALUE_CHARS = 64
"""A string up to this long is also a category of its field."""

LINE_CHARS = 160
"""Up to this long, a text's words also count under its field's name: a subject, a sender."""

GRAM_CHARS = 1_024
"""Runs of characters come from this much of a text. They are most of its tokens."""

_PAIR, _RUN = np.uint64(0x51ED270B1), np.uint64(0xA3B195354A39B70D)

_SEEN, _JOINS, _LETTER = 1, 2, 4
"""A character's traits: it is not blank; it forms a word with its neighbours; it is a letter."""


_DIGITS = (48, 58)
_ALPHABETS = ((65, 91), (97, 123), (0xC0, 0xE00), (0x10A0, 0x1780), (0x1E00, 0x2000))
"""Ranges of letters that join into words."""
_UNSPACED = 0xE00
"""Any other character from here on is a word by itself, as in Thai, Chinese or emoji."""

_JOINING = "".join(f"{chr(first)}-{chr(stop - 1)}" for first, stop in (_DIGITS, *_ALPHABETS))
WORD_PATTERN = re.compile(f"[{_JOINING}]+|[{chr(_UNSPACED)}-\U0010ffff]")
"""Finds the words that `tokenise` hashes, but for punctuation, for showing them to a person."""


def _traits() -> NDArray[np.uint8]:
    """The last entry stands for every later character."""
    traits = np.full(0x2001, _SEEN, np.uint8)
    traits[:33], traits[_UNSPACED:], traits[slice(*_DIGITS)] = 0, _SEEN | _LETTER, _SEEN | _JOINS
    for first, stop in _ALPHABETS:
        traits[first:stop] = _SEEN | _JOINS | _LETTER
    return traits


_TRAITS = _traits()


@step
def _key(digest: np.uint64, kind: Scalar) -> np.uint32:
    return np.uint32((scramble(digest) >> np.uint64(34) << np.uint64(2)) | np.uint64(kind))


@step
def _stir(digest: np.uint64, char: np.uint32) -> np.uint64:
    small = np.uint64(char + 32 * (np.uint32(char - 65) < 26))
    return (digest + small) * np.uint64(0x100000001B3)


@step
def _words(chars: Keys, words: Digests) -> int:
    """Hash each word, with its lowest bit set if it has a letter, and return how many there are.
    There is no branch here, as none could be foreseen."""
    n: Scalar = 0
    word, lettered, before = np.uint64(0), 0, 0
    for char in chars:
        traits: Scalar = np.int64(_TRAITS[min(char, np.uint32(0x2000))])
        # `goes_on` is all ones while a word continues, and else zero, which starts a new hash.
        goes_on, before = -((traits & before & _JOINS) >> 1), traits
        n += traits & _SEEN & ~goes_on
        word, lettered = _stir(word & np.uint64(goes_on), char), lettered & goes_on | traits >> 2
        words[np.uint64(n + 1 - (traits & _SEEN))] = word << np.uint64(1) | np.uint64(lettered)
    return n


@step
def _string_tokens(chars: Keys, field: np.uint64, words: Digests, out: Keys, n: int) -> int:
    """Write one string's tokens at `out[n:]`, and return where they end.

    They are, in order: the whole string if it is short; its words; and for a text, its pairs of
    words, its words under the field's name, and its runs of four characters. A string is a text if
    it is long, or has a space, an @ or an unspaced script. A field marked as a category has
    only its whole string.
    """
    is_category, field = field > KEY_BITS, field & np.uint64(KEY_BITS)
    is_text = len(chars) > VALUE_CHARS
    if is_category or not is_text:
        whole = field
        for char in chars:
            whole = _stir(whole, char)
            is_text |= (char <= 32) | (char == 64) | (char >= _UNSPACED)
        out[n] = _key(whole, VALUE)
        n += 1
    if is_category:
        return n
    words[0], n_words = 0, _words(chars, words)
    singles = out[n:]
    for i in range(n_words):
        singles[i] = _key(
            words[i + 1], WORD if is_text & bool(words[i + 1] & np.uint64(1)) else GRAM
        )
    if not is_text:
        return n + n_words
    pairs, in_field = singles[n_words:], singles[2 * n_words :]
    for i in range(n_words):
        pairs[i] = _key(scramble(words[i]) * _PAIR + words[i + 1] + _PAIR, GRAM)
    n_in_field = n_words if len(chars) <= LINE_CHARS else 0
    for i in range(n_in_field):
        in_field[i] = _key(scramble(words[i + 1]) + field, GRAM)
    # `words` is reused for the characters, with each stretch of blanks as one space.
    runs, n_chars, before = in_field[n_in_field:], 3, np.uint32(32)
    words[0], words[1], words[2] = 0, 0, 32
    for char in chars[:GRAM_CHARS]:
        words[np.uint64(n_chars)] = max(char, 32) & 0xFFFF
        n_chars, before = n_chars + int(max(char, before) > 32), char
    for i in range(n_chars - 3):
        run = words[i] << np.uint64(48) | words[i + 1] << np.uint64(32)
        runs[i] = _key((run | words[i + 2] << np.uint64(16) | words[i + 3]) ^ _RUN, GRAM)
    return n + 2 * n_words + n_in_field + n_chars - 3


@step
def _distinct(tokens: Keys, seen: Keys, slots: Keys, out: Keys, n: int) -> int:
    """Copy to `out[n:]` the tokens that are new, and return where they end. Tokens that differ only
    in kind are one. `seen` is a sparse set of them, and `slots` says where each is in it."""
    last = np.uint32(len(seen) - 1)
    for token in tokens:
        name, slot = token | np.uint32(3), np.uint32(token >> 2) & last
        while min(seen[slot], seen[slot] ^ name):
            slot = np.uint32(slot + 1) & last
        out[np.uint64(n)], slots[np.uint64(n)] = token, slot
        n += seen[slot] == 0
        seen[slot] = name
    return n


@step
def _thinned(tokens: Keys, owners: Keys) -> int:
    """Keep the tokens with the lowest hashes, which are a fair share of each field's, and the same
    ones in similar records. Return how many there are."""
    n, bound = len(tokens), np.int64(KEY_BITS)
    while n > MAX_RECORD_TOKENS:
        held, n, bound = n, 0, bound * 7 // 8
        for i in range(held):
            token = tokens[i]
            tokens[n], owners[n] = token, owners[i]
            n += token <= bound
    return n


@kernel
def tokenise(chars: Keys, ends: Ints, fields: Ints, starts: Ints) -> tuple[Ints, Keys, Keys]:
    """Return each record's distinct tokens, and the field in which each first appears.

    String `s` is the code points `chars[ends[s]:ends[s + 1]]` and belongs to `fields[s]`.
    Record `r` has the strings `starts[r]:starts[r + 1]`.
    """
    n_records, longest, size = len(starts) - 1, 0, 64
    for r in range(n_records):
        longest = max(longest, ends[starts[r + 1]] - ends[starts[r]] + starts[r + 1] - starts[r])
    while size < 8 * longest:
        size *= 2
    seen, words = np.empty(size, np.uint32), np.empty(longest + 4, np.uint64)
    for i in range(size):
        seen[i] = 0
    found, slots = np.empty(4 * longest, np.uint32), np.empty(4 * longest + 1, np.uint32)
    out = np.empty(4 * len(chars) + len(fields) + 1, np.uint32)
    owners, stops = np.empty(len(out), np.uint32), np.empty(longest + 1, np.int64)
    token_starts = np.empty(n_records + 1, np.int64)
    token_starts[0], stops[0] = 0, 0
    for r in range(n_records):
        first, n_strings = starts[r], starts[r + 1] - starts[r]
        for i in range(n_strings):
            text, field = chars[ends[first + i] : ends[first + i + 1]], np.uint64(fields[first + i])
            stops[i + 1] = _string_tokens(text, field, words, found, stops[i])
        mine = seen[: min(size, 16 << 64 - leading_zeros(stops[n_strings]))]
        kept, kept_owners, n = out[token_starts[r] :], owners[token_starts[r] :], 0
        for i in range(n_strings):
            before, n = n, _distinct(found[stops[i] : stops[i + 1]], mine, slots, kept, n)
            owned, owner = kept_owners[before:n], np.uint32(fields[first + i])
            for j in range(len(owned)):
                owned[j] = owner
        for i in range(n):
            mine[slots[i]] = 0
        token_starts[r + 1] = token_starts[r] + _thinned(kept[:n], kept_owners)
    n = token_starts[n_records]
    return token_starts, out[:n].copy(), owners[:n].copy()
