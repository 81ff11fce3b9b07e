"""The spellings behind a model's hashes, gleaned from one record in every few."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from billhook.arrays import Keys
from billhook.core.data.batch import Batch
from billhook.core.features.normalise import plain
from billhook.core.features.tokens import WORD_PATTERN
from billhook.core.storage.tags import stored

MAX_NAMES, MAX_NAME_CHARS = 500, 128
MAX_WORDS, MAX_WORD_CHARS, WORDS_FROM_CHARS = 8_000, 30, 1_500
FIRST_ROWS = 50
"""All of a model's first records are looked at, and then one in `STRIDE`, or in `TEXT_STRIDE`."""
STRIDE, TEXT_STRIDE = 97, 11

ASKED_ROWS, ASKED_STRIDE, ASKED_AT_ONCE = 50, 20, 5


@stored("field-names")
@dataclass
class FieldNames:
    """It depends on how records were batched, so a model's digest leaves it out."""

    paths: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._known = set(self.paths)
        self.words: dict[str, None] = {}
        """The latest distinct words. They are not stored, so that a model holds no message text."""

    def glean(
        self, records: Sequence[Any], kept: Sequence[int], learned: int, is_text: bool
    ) -> None:
        """Look at some of the records at the places `kept`, which follow `learned` others."""
        stride = 1 if learned < FIRST_ROWS else TEXT_STRIDE if is_text else STRIDE
        for place in kept[-learned % stride : FIRST_ROWS * stride : stride]:
            leaves = list(islice(leaves_of(records[place]), MAX_NAMES))
            self.add(path for path, _ in leaves)
            if is_text:
                self._add_words(value for _, value in leaves if isinstance(value, str))

    def add(self, paths: Iterable[str]) -> None:
        new = [path for path in paths if path not in self._known and len(path) <= MAX_NAME_CHARS]
        if new:
            self.paths = [*self.paths, *dict.fromkeys(new[:MAX_NAMES])][-MAX_NAMES:]
            self._known = set(self.paths)

    def _add_words(self, texts: Iterable[str]) -> None:
        text = " ".join(text[:WORDS_FROM_CHARS] for text in islice(texts, 20))
        for word in set(WORD_PATTERN.findall(plain(text).lower())):
            if len(word) <= MAX_WORD_CHARS:
                self.words[word] = self.words.pop(word, None)
        if len(self.words) > MAX_WORDS:
            self.words = dict.fromkeys(list(self.words)[MAX_WORDS // 4 :])


def leaves_of(record: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Name values as the encoder does: tags by their list, and a vector's numbers by place."""
    for name, value in islice(record.items(), MAX_NAMES) if len(prefix) < MAX_NAME_CHARS else ():
        path = f"{prefix}{name}"
        if type(value) in (str, float, int):
            yield path, value
        elif isinstance(value, Mapping):
            yield from leaves_of(value, f"{path}.")
        elif isinstance(value, list | tuple | set | np.ndarray):
            yield from _items(value, path)
        else:
            yield path, value


def _items(items: Any, path: str) -> Iterator[tuple[str, Any]]:
    for place, item in enumerate(islice(getattr(items, "flat", items), MAX_NAMES // 10)):
        if isinstance(item, str | Mapping):
            yield from leaves_of({path: item})
        else:
            yield f"{path}.{place}", item


class AskedFields:
    """The keys of the fields in a sample of the latest predicted records. Any thread may note."""

    def __init__(self) -> None:
        self.rows: deque[Keys] = deque(maxlen=ASKED_ROWS)
        self._credit = 0

    def note(self, batch: Batch) -> None:
        n_rows = len(batch.starts) - 1
        self._credit += n_rows
        is_full = len(self.rows) == ASKED_ROWS
        if is_full and self._credit < ASKED_STRIDE:
            return
        wanted = min(self._credit // ASKED_STRIDE, ASKED_AT_ONCE) if is_full else ASKED_ROWS
        self._credit = 0
        for r in range(0, n_rows, max(1, n_rows // max(1, wanted))):
            keys = batch.fields[batch.starts[r] : batch.starts[r + 1]]
            owners = batch.owners[batch.token_starts[r] : batch.token_starts[r + 1]]
            keys = np.concatenate([keys, np.unique(owners) if len(owners) > 100 else owners])
            self.rows.append(keys[: 2 * MAX_NAMES].copy())
