"""The tokens of a shard's latest entries, by which a retried request counts once."""

from collections import OrderedDict

MAX_TOKENS = 100_000
TOKEN_BYTES = 16


class Tokens:
    """
    >>> tokens = Tokens(None)
    >>> tokens.add(b"0123456789abcdef"), Tokens(tokens.to_bytes()).add(b"0123456789abcdef")
    (True, False)
    """

    def __init__(self, blob: bytes | None) -> None:
        blob = blob or b""
        self.changes = 0
        self._seen = OrderedDict.fromkeys(
            blob[at : at + TOKEN_BYTES] for at in range(0, len(blob), TOKEN_BYTES)
        )

    def add(self, token: bytes) -> bool:
        """Remember a token, and return whether it is new."""
        if token in self._seen:
            return False
        self._seen[token] = None
        self.changes += 1
        if len(self._seen) > MAX_TOKENS:
            self._seen.popitem(last=False)
        return True

    def to_bytes(self) -> bytes:
        return b"".join(self._seen)
