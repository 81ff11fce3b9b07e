"""Against a slow, plain version of the same thing."""

import numpy as np

from billhook.core.data.batch import WORD
from billhook.core.features.encode import encode
from billhook.core.features.schema import Schema
from tests.core.streams import untidy


def test_a_batch_is_laid_out_as_dictionary_lookups_would():
    batch = encode(untidy(300)[0])
    keys = np.concatenate(
        [np.unique(batch.fields)[:2], np.unique(batch.tokens[batch.tokens & 3 == WORD])[:9]]
    )
    rows = Schema(keys).lay_out(batch)
    for r in range(300):
        one = batch.slice(r, r + 1)
        values = dict(zip(one.fields, one.numbers, strict=True)) | dict.fromkeys(one.tokens, 1)
        expected = [values.get(key, 0 if key & 3 else np.nan) for key in keys]
        np.testing.assert_array_equal(rows.x[r], np.float32(expected))
        strays = sum(key not in keys and values[key] != 0 for key in one.fields)
        assert np.diff(rows.token_starts)[r] == len(one.tokens) + strays
