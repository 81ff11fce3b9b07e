"""What an operator can ask of a running daemon: import a model, and send dead letters again."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

import orjson

from billhook.connectors.letters import Letter
from billhook.connectors.messages import Decoded
from billhook.connectors.records import MAX_TENANT_CHARS, Record
from billhook.core.classifier import Classifier
from billhook.daemon import entries
from billhook.daemon.daemon import Daemon
from billhook.daemon.intake import Batch
from billhook.errors import BadRecord


def import_model(daemon: Daemon, tenant: str, blob: bytes) -> dict[str, Any]:
    """Log a model that replaces the tenant's own. Records logged after it go on from there."""
    if not tenant.strip() or len(tenant) > MAX_TENANT_CHARS:
        raise BadRecord(f"a tenant's name has 1 to {MAX_TENANT_CHARS} characters")
    model = Classifier.from_bytes(blob)
    if reason := daemon.intake.admit(tenant):
        raise BadRecord(reason)
    daemon.intake.append([entries.import_entry(tenant, blob, daemon.intake.shard_count())])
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
    routed, resent = [], defaultdict(list)
    for shard, letter in (kept[each] for each in wanted if each in kept):
        batch = _read_again(daemon, letter)
        token = entries.token_of(f"{letter.id}@{letter.timestamp_ms}".encode())
        own = daemon.intake.route(batch, token, keep_refused=True)
        if batch.refused and not batch.rows:
            failed.append({"id": letter.id, "reason": batch.refused[0].reason})
        else:
            routed += own
            resent[shard].append(letter.id)
    daemon.intake.append(routed + [entries.forget_entry(*each) for each in resent.items()])
    return {"resent": sum(map(len, resent.values())), "failed": failed}


def _read_again(daemon: Daemon, letter: Letter) -> Batch:
    if letter.decoded:
        decoded = _with_label(daemon, Record(**orjson.loads(letter.payload)))
    else:
        decoded = daemon.decoder.decode(letter.payload)
    batch = Batch()
    daemon.intake.collect(batch, decoded, letter.source, letter.offset, letter.payload)
    return batch


def _with_label(daemon: Daemon, record: Record) -> Decoded:
    """A record refused for want of a label may have it in a field that the settings now name."""
    if record.label is None:
        for _, again in daemon.decoder.decode(orjson.dumps(record.features)).records:
            record = record._replace(features=again.features, label=again.label)
    return Decoded([(0, record)])
