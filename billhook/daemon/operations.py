"""What an operator can ask of a running daemon: import a model, and send dead letters again."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from billhook.connectors.letters import Letter
from billhook.connectors.records import MAX_TENANT_CHARS
from billhook.core.classifier import Classifier
from billhook.daemon import entries
from billhook.daemon.daemon import Daemon
from billhook.daemon.intake import Batch
from billhook.daemon.rows import first_seen
from billhook.errors import BadRecord


def import_model(daemon: Daemon, tenant: str, blob: bytes, replace: bool) -> dict[str, Any]:
    """Log a model for the tenant. Records logged after it go on from there."""
    if not tenant.strip() or len(tenant) > MAX_TENANT_CHARS:
        raise BadRecord(f"a tenant's name has 1 to {MAX_TENANT_CHARS} characters")
    model = Classifier.from_bytes(blob)
    if reason := daemon.intake.admit(tenant):
        raise BadRecord(reason)
    shard = entries.shard_of(tenant, daemon.intake.shard_count())
    daemon.intake.append([(shard, entries.model_entry(entries.IMPORT, tenant, blob, replace))])
    return {"tenant": tenant, "learned": model.learned, "digest": model.digest()}


def resend(daemon: Daemon, ids: Collection[str] | None) -> dict[str, Any]:
    """Read letters again under today's settings. Each counts once, however often it is resent."""
    kept = {
        letter.id: (shard.index, letter)
        for shard in daemon.shards.all()
        for letter in shard.letters.all()
    }
    wanted = dict.fromkeys(kept if ids is None else ids)
    failed = [{"id": each, "reason": "no such letter"} for each in wanted if each not in kept]
    routed, resent, released = [], defaultdict(list), 0
    for shard, letter in (kept[each] for each in wanted if each in kept):
        batch = _read_again(daemon, letter)
        if batch.refused and not batch.rows:
            failed.append({"id": letter.id, "reason": batch.refused[0].reason})
        else:
            token = entries.token_of(f"{letter.id}@{letter.timestamp_ms}".encode())
            routed += daemon.intake.route(batch, token, keep_refused=True)
            resent[shard].append(letter.id)
    routed += [entries.forget_entry(*each) for each in resent.items()]
    for home in daemon.shards.all() if ids is None else ():
        for tenant, count in home.held.counts().items():
            if not home.tenants.is_frozen(tenant):
                routed.append((home.index, entries.control_entry(entries.RELEASE, tenant)))
                released += count
    daemon.intake.append(routed)
    return {"resent": sum(map(len, resent.values())) + released, "failed": failed}


def _read_again(daemon: Daemon, letter: Letter) -> Batch:
    batch, decoder = Batch(), daemon.decoder
    decoded = decoder.decode(letter.payload, decoder.envelope(letter.headers))
    if letter.rebuilt:  # It may have been mail, whose tenant has no field in the layout.
        decoded.records = [(at, e._replace(tenant=letter.tenant)) for at, e in decoded.records]
        decoded.originals = {}
    daemon.intake.collect(batch, decoded, letter.source, letter.offset, letter.headers)
    daemon.intake.refuse_frozen(batch)
    batch.rows = [first_seen(row, letter.timestamp_ms) for row in batch.rows]
    return batch
