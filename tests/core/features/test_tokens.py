"""Against a slow, plain version of the same thing."""

import re

import numpy as np
import pytest

from billhook.core.data.batch import WORD
from billhook.core.features.encode import encode
from billhook.core.features.tokens import WORD_PATTERN


def test_texts_share_exactly_the_tokens_that_plain_splitting_says():
    def pieces(text):
        words = re.findall(r"[a-z0-9]+|\S", text.lower())
        spaced = "\0\0 " + re.sub(r"\s+", " ", text)
        found = {(kind, word) for word in words for kind in ("word", "in field")}
        found |= {("pair", *pair) for pair in zip(["", *words], words, strict=False)}
        found |= {("run", spaced[i : i + 4]) for i in range(len(spaced) - 3)}
        return found | {("whole", text.lower())}

    texts = ["Win a FREE prize, now!", "win  a free\tprize now", "Lunch at 12, or now?", "a a a a"]
    batch = encode([{"text": text} for text in texts])
    tokens = np.split(batch.tokens, batch.token_starts[1:-1])
    for text, mine in zip(texts, tokens, strict=True):
        assert (mine & 3 == WORD).sum() == len(set(re.findall("[a-z]+", text.lower())))
        for other, theirs in zip(texts, tokens, strict=True):
            assert np.isin(mine, theirs).sum() == len(pieces(text) & pieces(other))


@pytest.mark.parametrize("text", ["Don't pay_now, 4you!", "привет мир", "你好 สวัสดี", "a\xd7b ✓ok"])
def test_the_words_shown_to_a_person_are_those_that_are_hashed(text):
    def hashed(spelled):
        return {key for key in encode([{"t": f"x {spelled}"}]).tokens.tolist() if key & 3 == WORD}

    each_alone = [hashed(word) - hashed("x") for word in WORD_PATTERN.findall(text)]
    assert {len(keys) for keys in each_alone} == {1}
    assert set().union(*each_alone) == hashed(text) - hashed("x")
