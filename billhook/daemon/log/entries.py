"""The kinds of log entry, and what each one's body holds."""

import hashlib
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import orjson

from billhook.connectors.records import Layout
from billhook.connectors.state.dead_letters import Letter
from billhook.connectors.state.log import Entry, now_ms
from billhook.daemon.log.rows import ITEM, TENANT, Row, dump, pack

LABELS = "labels"
"""Packed rows, in the order that they arrived.

A row with no label is a prediction to keep. One with an id and no features is a late label."""
PARTIAL = "partial"
"""A JSON line of tenants whose records were rejected from a keyed batch, then its other rows."""
DEAD = "dead"
"""A JSON array of dead letters."""
FORGET = "forget"
"""A JSON array of the ids of dead letters that were sent again."""
IMPORT = "import"
"""A JSON line of a tenant and whether its model may be replaced, then a model."""
ROLLBACK = "rollback"
"""As an import, of a model that the tenant had before."""
FREEZE, RESUME, DELETE = "freeze", "resume", "delete"
"""A JSON string, the tenant. A deletion goes to every shard."""
RELEASE = "release"
"""A JSON string, the tenant whose held labels are now to be learned."""
SWEEP = "sweep"
"""Nothing. Its time lets old text expire in a shard that has no other entries."""
CONTROLS = (ROLLBACK, FREEZE, RESUME, DELETE)

ENTRY_ROWS = 500
"""Parsing an entry holds the interpreter, and so holds up predictions. None has more rows."""

Routed = tuple[int, Entry]

_SHARED = re.compile(r"shared:([^/]+)/.", re.DOTALL)


def group_of(tenant: str) -> str | None:
    """The group is part of the name, so it never changes and every daemon routes it alike.

    >>> group_of("shared:acme/alice"), group_of("acme/alice")
    ('acme', None)
    """
    found = _SHARED.match(tenant)
    return found[1] if found else None


def owner_of(tenant: str) -> str:
    """The unit of learning: tenants with one owner share a shard and learn in the log's order."""
    group = group_of(tenant)
    return f"shared:{group}" if group else tenant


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
    return Entry(kind, now_ms(), records, body, own_token)


def label_entries(rows: Sequence[Row], layout: Layout, shard_count: int) -> list[Routed]:
    routed = []
    for shard, mine in _by_shard(rows, shard_count).items():
        for start in range(0, len(mine), ENTRY_ROWS):
            part = mine[start : start + ENTRY_ROWS]
            routed.append((shard, _entry(LABELS, len(part), pack(part, layout))))
    return routed


def keyed_entries(
    rows: Sequence[Row], layout: Layout, rejected: Iterable[Letter], shard_count: int, token: bytes
) -> list[Routed]:
    """Cut one message by place, so that a row has the same token whatever else was rejected."""
    left_out = defaultdict(set)
    for letter in rejected:
        if letter.tenant:
            place = shard_of(letter.tenant, shard_count), letter.item // ENTRY_ROWS
            left_out[place].add(letter.tenant)
    routed = []
    for shard, mine in _by_shard(rows, shard_count).items():
        for number, run in groupby(mine, key=lambda row: row[ITEM] // ENTRY_ROWS):
            part = list(run)
            entry = _entry(LABELS, len(part), pack(part, layout), token, number)
            if owed := left_out[shard, number] - {row[TENANT] for row in part}:
                entry = entry._replace(kind=PARTIAL, body=dump(sorted(owed)) + b"\n" + entry.body)
            routed.append((shard, entry))
    return routed


def _by_shard(rows: Sequence[Row], shard_count: int) -> dict[int, Any]:
    if shard_count == 1:
        return {0: rows}
    homes = {tenant: shard_of(tenant, shard_count) for tenant in set(map(itemgetter(TENANT), rows))}
    if len(shards := set(homes.values())) == 1:
        return {shards.pop(): rows}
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


def control_entry(kind: str, tenant: str = "") -> Entry:
    return _entry(kind, 0, orjson.dumps(tenant))


def model_entry(kind: str, tenant: str, model: bytes, replace: bool = True) -> Entry:
    return _entry(kind, 1, orjson.dumps([tenant, replace]) + b"\n" + model)


def read_model(body: bytes) -> tuple[str, bytes, bool]:
    header, _, model = body.partition(b"\n")
    tenant, replace = orjson.loads(header)
    return tenant, model, replace
