"""How large a record or a model may be. Past a limit, the record is refused."""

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
