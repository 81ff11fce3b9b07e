"""Tell a stream of texts, such as mail, from a table whose categories are spelled in words."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from billhook.arrays import Keys, empty
from billhook.core.data.batch import GRAM, VALUE, WORD, Batch
from billhook.core.features.clocks import age_columns
from billhook.core.features.derived import AGE, MAX_GAPPED, UTC_HOUR, WEEKDAY, gap_key
from billhook.core.features.keys import KEY_BITS
from billhook.core.storage.tags import stored

PERIOD_ROWS = 300
"""The first period settles the question. A later one can only turn a table into text."""

WORDS_PER_VALUE, LATER_WORDS_PER_VALUE = 1.5, 4.0
"""Texts have at least this many words for each number and short string."""

SURE_WORDS_PER_VALUE = 10.0
"""With this many, the words cannot be those of categories. With fewer, they must also vary."""


@stored("text-detector")
@dataclass
class TextDetector:
    is_text: bool = False
    is_first_period: bool = True
    # The period so far, which starts with the first record that has a string.
    n_rows: int = 0
    n_words: int = 0
    n_values: int = 0
    vocabulary: Keys = empty(np.uint32)
    """Its distinct words and short strings."""

    def watch(self, batch: Batch) -> None:
        """Take in a chunk's records."""
        if (self.is_text and not self.is_first_period) or not (self.n_rows or len(batch.tokens)):
            return
        kinds = batch.tokens & 3
        self.n_rows += len(batch)
        self.n_words += (n_words := int(np.count_nonzero(kinds == WORD)))
        self.n_values += int(np.count_nonzero(kinds == VALUE)) + len(batch.numbers)
        self.n_values -= _n_derived(batch) if n_words else 0
        ratio = self.n_words / max(1, self.n_values)
        is_wordy = ratio >= (WORDS_PER_VALUE if self.is_first_period else LATER_WORDS_PER_VALUE)
        if is_wordy and ratio < SURE_WORDS_PER_VALUE:
            self.vocabulary = np.union1d(self.vocabulary, batch.tokens[kinds != GRAM])
        varies = ratio >= SURE_WORDS_PER_VALUE or 2 * len(self.vocabulary) > self.n_values
        if self.is_first_period or self.n_rows >= PERIOD_ROWS:
            self.is_text = is_wordy and varies
        if self.n_rows >= PERIOD_ROWS:
            vars(self).update(vars(TextDetector(self.is_text, is_first_period=False)))


def _n_derived(batch: Batch) -> int:
    """Count what timestamps give beyond one value each, lest they make short texts a table."""
    keys = np.unique(batch.fields)
    times = (keys[age_columns(keys)] - np.uint32(AGE)).tolist()
    parts = [(key + part) & KEY_BITS for key in times for part in (UTC_HOUR, WEEKDAY, AGE)]
    gaps = [gap_key(*pair) for pair in combinations(sorted(times)[:MAX_GAPPED], 2)]
    codes = np.isin(batch.owners, np.intersect1d(times, keys)) & (batch.tokens & 3 == VALUE)
    return int(np.isin(batch.fields, parts + gaps).sum() + codes.sum())
