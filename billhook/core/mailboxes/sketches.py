"""Sketches of messages, and whether a message is of a kind with some sketches.

A sketch is a few of a message's short strings and words, as 16-bit keys. What the sketches of one
mailing list have in common is its headers and its footer, and little else.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from billhook.arrays import Bools, Keys
from billhook.core.data.batch import GRAM, VALUE, Rows

Sketches = NDArray[np.uint16]
Weights = NDArray[np.uint8]

N_KEYS, SKETCH_KEYS = 2**16, 64

SAMPLE_MESSAGES = 500
"""Keys are weighed by how rare they are in this many messages."""
COMMON_SHARE = 0.25
"""A key that is in more of the site's mail than this weighs nothing."""
WORD_WEIGHT, VALUE_WEIGHT = 16, 32
"""The weights of a rare word, and of a rare short string such as a sender or a list's id."""
RARE_SHARE = 0.02

COVERAGE = 0.75
"""A message is of a kind with sketches if it has this share of what they all have."""
LEAST_KIND, KIND_WEIGHT = 3, 96
"""It takes this many sketches to show a kind, and this much common weight for each but the first.
Fewer show only their own near copies."""
LIKE_WEIGHT = 80
"""A message resembles a sketch with which it shares this much weight."""


def keys_of(tokens: Keys) -> Sketches:
    """Return the keys of a message's words and short strings. The latter are the odd ones."""
    tokens = tokens[tokens & 3 != GRAM]
    return (tokens >> 17 << 1 | (tokens & 3 == VALUE)).astype(np.uint16)


def weigh_keys(messages: Rows) -> Weights:
    """Return each key's weight, given the site's mail."""
    spans = list(pairwise(messages.token_starts.tolist()))
    spans = spans[:: 1 + len(spans) // SAMPLE_MESSAGES]
    keys = np.concatenate([keys_of(messages.tokens[first:stop]) for first, stop in spans])
    shares = np.bincount(keys, minlength=N_KEYS) / len(spans)
    rarity = np.log(shares.clip(RARE_SHARE, 1)) / np.log(RARE_SHARE) * (shares < COMMON_SHARE)
    rarity[0] = 0  # It pads the sketches.
    return (rarity * np.tile([WORD_WEIGHT, VALUE_WEIGHT], N_KEYS // 2)).astype(np.uint8)


def sketch(keys: Sketches, weights: Weights) -> Sketches:
    """Keep the short strings, and the words at both ends, where tags and footers are."""
    keys = keys[weights[keys] > 0]
    values, words = keys[keys & 1 == 1][: SKETCH_KEYS // 2], keys[keys & 1 == 0]
    room = SKETCH_KEYS - len(values)
    if len(words) > room:
        words = np.delete(words, slice(room // 2, room // 2 + len(words) - room))
    return np.concatenate([values, words, np.zeros(room - len(words), np.uint16)])


def shared_weights(keys: Sketches, sketches: Sketches, weights: Weights) -> NDArray[np.int64]:
    """Return (sketches, `SKETCH_KEYS`): the weight of each key that the message has too."""
    is_present = np.zeros(N_KEYS, np.bool_)
    is_present[keys] = True
    return (weights[sketches] * is_present[sketches]).astype(np.int64)


def kind_of(keys: Sketches, sketches: Sketches, weights: Weights) -> Bools:
    """Mark the sketches that the message is of a kind with; often none."""
    shared = shared_weights(keys, sketches, weights)
    order = np.argsort(-shared.sum(axis=1), kind="stable")
    nearest, sizes = sketches[order[0]], np.arange(1, len(order) + 1)
    # Line n marks the keys that the n nearest sketches all have.
    common = np.logical_and.accumulate((sketches[order, :, None] == nearest).any(axis=1))
    whole, covered = common @ weights[nearest].astype(np.int64), common @ shared[order[0]]
    is_shown = whole * np.where(sizes < LEAST_KIND, sizes == 1, sizes - 1) >= KIND_WEIGHT
    n_matched = sizes[is_shown & (covered >= COVERAGE * whole)].max(initial=0)
    return order.argsort() < n_matched
