"""How large a record or a model may be. Past a limit, the record is refused."""

from collections.abc import Mapping
from typing import Any

from billhook.errors import BadRecord

MAX_DEPTH = 32
"""Objects and lists inside one another, counting the record itself."""

MAX_FIELDS = 100_000
"""Values in one record, counting those in nested objects and lists."""

MAX_CLASSES = 256
"""Distinct labels in one model."""

MAX_LABEL_CHARS = 256

MAX_WEIGHT = 1e6

MAX_TEXT_CHARS = 16_384
"""How much of one string is read. A longer one is not refused: its start is learned."""

MAX_RECORD_CHARS, MAX_STRINGS = 32_768, 4_096
"""How much text of one record is read. Its fields get equal shares."""

MAX_RECORD_TOKENS, MAX_CODES, MAX_NUMBERS = 16_384, 1_024, 16_384
"""What is kept of one record: pieces of its text, exact codes, and numbers other than zero. A list
is read as far as `MAX_NUMBERS` items."""

TOO_DEEP = f"the record is nested more than {MAX_DEPTH} deep"
TOO_MANY = f"the record has more than {MAX_FIELDS:,} values"


def check_features(record: Mapping[Any, Any]) -> None:
    """Raise `BadRecord` if a model would refuse these JSON features for their depth or number."""
    level, n_values = list(record.values()), 0
    for _ in range(MAX_DEPTH):
        nested = [value for value in level if type(value) in (dict, list)]
        n_values += len(level) - sum(map(bool, nested))
        if n_values > MAX_FIELDS:
            raise BadRecord(TOO_MANY)
        if not nested:
            return
        level = [v for inner in nested for v in (inner.values() if type(inner) is dict else inner)]
    raise BadRecord(TOO_DEEP)
