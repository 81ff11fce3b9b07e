"""The tokens of a shard's latest entries, by which a retried request counts once."""

from collections import OrderedDict

import orjson

from billhook.connectors.state.log import Entry
from billhook.daemon.log.entries import LABELS, PARTIAL, token_of
from billhook.daemon.log.rows import TENANT, only_for, unpack

MAX_TOKENS = 100_000
TOKEN_BYTES = 16


class IdempotencyKeys:
    """
    >>> tokens = IdempotencyKeys(None)
    >>> tokens.add(b"0123456789abcdef"), IdempotencyKeys(tokens.to_bytes()).add(b"0123456789abcdef")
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

    def unseen(self, entry: Entry) -> Entry | None:
        """Return what is new in an entry: of a repeat, the rows of tenants that it first lacked."""
        owed = []
        if entry.kind == PARTIAL:
            header, _, body = entry.body.partition(b"\n")
            owed, entry = orjson.loads(header), entry._replace(kind=LABELS, body=body)
        if not entry.token or self.add(entry.token):
            for tenant in owed:
                self.add(token_of(entry.token, tenant.encode()))
            return entry
        rows = unpack(entry)[0] if entry.kind == LABELS else []
        names = {row[TENANT] for row in rows}
        due = {name for name in names if self._take(token_of(entry.token, name.encode()))}
        if not due:
            return None
        records, body = only_for(due, entry.body)
        return entry._replace(records=records, body=body)

    def _take(self, token: bytes) -> bool:
        if found := token in self._seen:
            del self._seen[token]
            self.changes += 1
        return found

    def to_bytes(self) -> bytes:
        return b"".join(self._seen)
