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
from billhook.connectors.state.checkpoints import Lineage
from billhook.connectors.state.dead_letters import Letter
from billhook.connectors.state.log import Entry, now_ms
from billhook.daemon.log.rows import ITEM, TENANT, Row, dump, pack
from billhook.daemon.refusals import RefusalCount

LABELS = "labels"
"""Packed rows, in the order that they arrived."""
PARTIAL = "partial"
"""A JSON line of tenants whose records were rejected from a keyed batch, then its other rows."""
DEAD = "dead"
"""A JSON array of dead letters."""
REFUSED = "refused"
"""A JSON array of counts of the records that were refused before the log."""
FORGET = "forget"
"""A JSON array of the ids of dead letters that were sent again, or erased."""
IMPORT = "import"
"""A JSON line of a tenant and whether its model may be replaced, then a model."""
ROLLBACK = "rollback"
"""As an import, of a model that the tenant had before. The line also has its lineage."""
FREEZE, RESUME, DELETE = "freeze", "resume", "delete"
"""A JSON string, the tenant. A deletion goes to every shard."""
RELEASE, DISCARD = "release", "discard"
"""A JSON string, the tenant whose held labels are to be learned, or thrown away."""
WITHDRAW = "withdraw"
"""A JSON array of a tenant and the mailbox whose labels are to be taken back."""
ERASE = "erase"
"""A JSON array of a tenant, a record's id or null, and a mailbox or null. It goes to every
shard."""
CHALLENGE = "challenge"
"""A JSON array of a tenant and all the settings of its challenger."""
PROMOTE, DROP_CHALLENGER = "promote", "drop-challenger"
"""A JSON string, the tenant."""
SWEEP = "sweep"
"""A JSON object with the steps of a sweep, the implied label, and the age at which letters go."""
CONTROLS = (
    *(IMPORT, ROLLBACK, FREEZE, RESUME, DELETE, RELEASE, DISCARD, WITHDRAW, ERASE),
    *(CHALLENGE, PROMOTE, DROP_CHALLENGER),
)
"""An operator waits for the checkpoint after one of these."""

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
    return Entry(kind, now_ms(), max(1, records), body, own_token)


def label_entries(
    rows: Sequence[Row], layout: Layout, shard_count: int, receipt: str
) -> list[Routed]:
    routed = []
    for shard, mine in _by_shard(rows, shard_count).items():
        for start in range(0, len(mine), ENTRY_ROWS):
            part = mine[start : start + ENTRY_ROWS]
            routed.append((shard, _entry(LABELS, len(part), pack(part, layout, receipt))))
    return routed


def keyed_entries(
    rows: Sequence[Row],
    layout: Layout,
    rejected: Iterable[Letter],
    shard_count: int,
    token: bytes,
    receipt: str,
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
            entry = _entry(LABELS, len(part), pack(part, layout, receipt), token, number)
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


def refusal_entries(counts: Iterable[RefusalCount], shard_count: int) -> list[Routed]:
    found = defaultdict(list)
    for each in counts:
        found[shard_of(each.tenant, shard_count)].append(each)
    return [(shard, control_entry(REFUSED, mine)) for shard, mine in found.items()]


def forget_entry(shard: int, ids: Sequence[str]) -> Routed:
    return shard, _entry(FORGET, 0, orjson.dumps(ids))


def control_entry(kind: str, about: Any) -> Entry:
    return _entry(kind, 0, orjson.dumps(about, default=tuple))


def tenant_of(control: Entry) -> str:
    about = orjson.loads(control.body.partition(b"\n")[0])
    return about if isinstance(about, str) else about[0]


def model_entry(
    kind: str, tenant: str, model: bytes, replace: bool = True, lineage: Lineage | None = None
) -> Entry:
    return _entry(kind, 1, orjson.dumps([tenant, replace, lineage], default=tuple) + b"\n" + model)


def read_model(body: bytes) -> tuple[str, bytes, bool, Lineage | None]:
    """There is no lineage for an import, or in format 1."""
    header, _, model = body.partition(b"\n")
    tenant, replace, *lineage = orjson.loads(header)
    return tenant, model, replace, Lineage.from_json(*lineage) if any(lineage) else None
