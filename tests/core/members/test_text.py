"""Against a slow, plain version of the same thing."""

import math
from collections import defaultdict

import numpy as np

from billhook.core.data.batch import Rows
from billhook.core.features.encode import encode
from billhook.core.members.text import token_table
from billhook.core.members.text.scorers import Scorers
from tests.core.members.plain import plain_softmax
from tests.core.streams import untidy


def test_the_logistic_scorer_matches_adagrad_over_a_dictionary():
    records, labels = untidy(520)
    batch, y = encode(records[400:]), np.array(["abc".index(label) for label in labels[400:]])
    scorers = Scorers(np.arange(2))
    scorers.resize(0, 3)
    scorers.make_room(10_000, 200_000)
    rows = Rows(np.zeros((120, 0), np.float32), batch.token_starts, batch.tokens)
    got = scorers.follow(rows, y, np.ones(120, np.float32))[0]

    counts, weights = defaultdict(lambda: np.zeros(3)), defaultdict(lambda: np.zeros(3))
    squares, mass, bias = defaultdict(float), np.zeros(3), np.zeros(3)
    for r, tokens in enumerate(np.split(batch.tokens | 3, batch.token_starts[1:-1])):
        fraction, power = np.frexp([1 + counts[t] * (mass + 1).sum() / (mass + 1) for t in tokens])
        values = 0.3 + np.ptp((power + 2 * fraction - 2) * math.log(2), axis=1)
        values /= np.linalg.norm(values)
        p = plain_softmax(values @ [weights[token] for token in tokens] + bias)
        np.testing.assert_allclose(got[r], p, atol=2e-3)
        if p[y[r]] > 0.99 and np.mean([counts[token][y[r]] < 8 for token in tokens]) < 0.2:
            continue
        miss = np.eye(3)[y[r]] - p
        bias, mass[y[r]] = bias + 0.03 * miss, mass[y[r]] * 0.9999 + len(tokens)
        for token, value in zip(tokens, values, strict=True):
            counts[token][y[r]] = counts[token][y[r]] * 0.999 + 1
            squares[token] = squares[token] * 0.999 + miss @ miss / 2 * value**2
            weights[token] += 0.25 * miss * value / math.sqrt(squares[token] + 1e-6)


def test_a_crowded_lexicon_keeps_its_common_tokens_and_mixes_none_up():
    tokens = np.random.default_rng(0).integers(2**32, size=1_000).astype(np.uint32) | 3
    keys, cells = np.zeros(2**14, np.uint32), np.zeros((2**14, 4), np.float32)
    for number, token in enumerate(tokens):
        slot = int(token) & (len(keys) - token_table.WAYS)
        slot = next(s for s in range(slot, slot + token_table.WAYS) if not keys[s])
        keys[slot], cells[slot] = token, (1_000 if number < 20 else 1, 0, 0, number)
    roomy, keys, cells = (keys, cells), np.zeros(256, np.uint32), np.zeros((256, 4), np.float32)
    token_table.rehash(*roomy, keys, cells)
    assert (tokens[cells[:, 3].astype(int)] == keys)[keys > 0].all()
    assert np.isin(tokens[:20], keys).all()
