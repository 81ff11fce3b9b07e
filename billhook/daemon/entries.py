"""The kinds of log entry, and what each one's body holds."""

import hashlib
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import orjson

from billhook.connectors.letters import Letter
from billhook.connectors.log import Entry
from billhook.connectors.records import DEFAULT_TENANT, Layout

LABELS = "labels"
"""A JSON array of rows, in the order that they arrived."""
DEAD = "dead"
"""A JSON array of dead letters."""
FORGET = "forget"
"""A JSON array of the ids of dead letters that were sent again."""
IMPORT = "import"
"""A JSON line of a tenant and whether its model may be replaced, then a model."""

ENTRY_ROWS = 2_000
"""A checkpoint can fall only between entries, so none holds more rows than this."""

Row = Sequence[Any]
"""A `Record`'s fields, then a `Letter`'s source, offset and item. Plain, because it is hot."""
TENANT, FEATURES, LABEL, ID, WEIGHT, SOURCE, OFFSET, ITEM = range(8)

Routed = tuple[int, Entry]

_dump = partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY)


def owner_of(tenant: str) -> str:
    """The unit of learning: tenants with one owner share a shard and learn in the log's order."""
    return tenant


def shard_of(tenant: str, shard_count: int) -> int:
    return zlib.crc32(owner_of(tenant).encode()) % shard_count


def token_of(*parts: bytes) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(b"%d:" % len(part))
        digest.update(part)
    return digest.digest()[:16]


def _entry(kind: str, records: int, body: bytes, token: bytes = b"", part: int = 0) -> Entry:
    own_token = token and token_of(token, kind.encode(), b"%d" % part)
    return Entry(kind, time.time_ns() // 10**6, records, body, own_token)


def label_entries(rows: Sequence[Row], shard_count: int, token: bytes = b"") -> list[Routed]:
    routed = []
    for shard, mine in _by_shard(rows, shard_count).items():
        for start in range(0, len(mine), ENTRY_ROWS):
            part = mine[start : start + ENTRY_ROWS]
            routed.append((shard, _entry(LABELS, len(part), _dump(part), token, start)))
    return routed


def _by_shard(rows: Sequence[Row], shard_count: int) -> dict[int, Any]:
    if shard_count == 1:
        return {0: rows}
    homes = {tenant: shard_of(tenant, shard_count) for tenant in {row[TENANT] for row in rows}}
    found = defaultdict(list)
    for row in rows:
        found[homes[row[TENANT]]].append(row)
    return found


def dead_entries(letters: Iterable[Letter], shard_count: int, token: bytes = b"") -> list[Routed]:
    """A source's letters all go to one shard, so that they stay in order."""
    found = defaultdict(list)
    for letter in letters:
        found[zlib.crc32(letter.source.encode()) % shard_count].append(letter.to_json())
    return [
        (shard, _entry(DEAD, len(mine), orjson.dumps(mine), token)) for shard, mine in found.items()
    ]


def forget_entry(shard: int, ids: Sequence[str]) -> Routed:
    return shard, _entry(FORGET, 0, orjson.dumps(ids))


def import_entry(tenant: str, model: bytes, replace: bool, shard_count: int) -> Routed:
    body = orjson.dumps([tenant, replace]) + b"\n" + model
    return shard_of(tenant, shard_count), _entry(IMPORT, 1, body)


def read_import(body: bytes) -> tuple[str, bytes, bool]:
    header, _, model = body.partition(b"\n")
    tenant, replace = orjson.loads(header)
    return tenant, model, replace


def letter_for(row: Row, reason: str, layout: Layout) -> Letter:
    """Set aside a record whose own bytes are no longer at hand, by writing it out again."""
    record = row[FEATURES]
    for path, value, implied in (
        (layout.label, row[LABEL], None),
        (layout.id, row[ID], None),
        (layout.tenant, row[TENANT], DEFAULT_TENANT),
        (layout.sample_weight, row[WEIGHT], 1.0),
    ):
        if path and value != implied:
            record = _with(record, path, value)
    return Letter(row[SOURCE], row[OFFSET], row[ITEM], reason, _dump(record), rebuilt=True)


def _with(record: dict[str, Any], path: str, value: Any) -> dict[str, Any]:
    head, _, rest = path.partition(".")
    inner = record.get(head, {})
    if rest and isinstance(inner, dict):
        return record | {head: _with(inner, rest, value)}
    return record | {path: value}
