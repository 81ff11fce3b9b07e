"""What an operator can ask of a running daemon: each order is an entry in the log."""

import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from billhook.connectors.records import MAX_TENANT_CHARS
from billhook.connectors.state.checkpoints import Version
from billhook.connectors.state.dead_letters import Letter
from billhook.core.classifier import Classifier
from billhook.daemon.daemon import Daemon
from billhook.daemon.ingest.intake import Delivery
from billhook.daemon.log import entries
from billhook.daemon.log.entries import Routed
from billhook.daemon.log.rows import EXAMPLE, LABEL_ONLY, ROUTE, first_seen
from billhook.daemon.shards.shard import Shard
from billhook.errors import BadRecord


def import_model(daemon: Daemon, tenant: str, blob: bytes, replace: bool) -> dict[str, Any]:
    """Log a model for the tenant. Records logged after it go on from there."""
    if not tenant.strip() or len(tenant) > MAX_TENANT_CHARS:
        raise BadRecord(f"a tenant's name has 1 to {MAX_TENANT_CHARS} characters")
    model = Classifier.from_bytes(blob)
    if reason := daemon.intake.admit(tenant):
        raise BadRecord(reason)
    shard = entries.shard_of(tenant, daemon.intake.shard_count())
    entry = entries.model_entry(entries.IMPORT, tenant, blob, replace)
    answer = _order(daemon, tenant, [(shard, entry)], regardless=False)
    return answer | {"learned": model.learned, "digest": model.digest()}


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
        delivery = _read_again(daemon, letter)
        if delivery.refused and not delivery.rows:
            failed.append({"id": letter.id, "reason": delivery.refused[0].reason})
        else:
            token = entries.token_of(f"{letter.id}@{letter.timestamp_ms}".encode())
            routed += daemon.intake.route(delivery, token, keep_refused=True)
            resent[shard].append(letter.id)
    routed += [entries.forget_entry(*each) for each in resent.items()]
    for home in daemon.shards.all() if ids is None else ():
        for tenant, figures in home.figures().items():
            if (count := figures.get("held", 0)) and not home.tenants.is_frozen(tenant):
                routed.append((home.index, entries.control_entry(entries.RELEASE, tenant)))
                released += count
    daemon.intake.append(routed)
    return {"resent": sum(map(len, resent.values())) + released, "failed": failed}


def _read_again(daemon: Daemon, letter: Letter) -> Delivery:
    delivery, decoder = Delivery(), daemon.decoder
    decoded = decoder.decode(letter.payload, decoder.envelope(letter.headers), letter.topic)
    if letter.rebuilt:  # It may have been mail, whose tenant has no field in the layout.
        decoded.records = [(at, e._replace(tenant=letter.tenant)) for at, e in decoded.records]
        decoded.originals = {}
    kind = LABEL_ONLY if ROUTE in letter.headers else EXAMPLE
    daemon.intake.collect(delivery, decoded, letter.source, letter.offset, letter.headers, kind)
    delivery.rows = [first_seen(row, letter.timestamp_ms) for row in delivery.rows]
    return delivery


WAIT_S = 5.0


def order(daemon: Daemon, kind: str, tenant: str, *details: Any) -> dict[str, Any]:
    """Give an order that concerns only the tenant's own shard."""
    entry = entries.control_entry(kind, [tenant, *details] if details else tenant)
    return _order(daemon, tenant, [(daemon.shards.home_of(tenant).index, entry)])


def erase(
    daemon: Daemon, tenant: str, record_id: str | None, mailbox: str | None
) -> dict[str, Any]:
    """Remove the stored text of a record or a mailbox. Its dead letters may be in any shard."""

    def is_meant(letter: Letter) -> bool:
        decoded = daemon.decoder.decode(
            letter.payload, daemon.decoder.envelope(letter.headers), letter.topic
        )
        return any(
            each.mailbox == mailbox if mailbox else record_id in (each.id, each.content_id)
            for _, each in decoded.records
        )

    routed = []
    for shard in daemon.shards.all():
        mine = (letter for letter in shard.letters.all() if letter.tenant == tenant)
        routed.append(entries.forget_entry(shard.index, [e.id for e in mine if is_meant(e)]))
        routed.append(
            (shard.index, entries.control_entry(entries.ERASE, [tenant, record_id, mailbox]))
        )
    return _order(daemon, tenant, routed)


def roll_back(daemon: Daemon, tenant: str, version: Version) -> dict[str, Any]:
    """The entry carries the model, so a replay does not depend on which versions are still kept."""
    shard = daemon.shards.home_of(tenant)
    model = shard.tenants.loader.read(tenant, version.blob)
    entry = entries.model_entry(entries.ROLLBACK, tenant, model, lineage=version.lineage)
    return _order(daemon, tenant, [(shard.index, entry)])


def delete(daemon: Daemon, tenant: str) -> dict[str, Any]:
    """A tenant with no model may yet have kept records, and dead letters in any shard."""
    had_model = tenant in daemon.shards.home_of(tenant).tenants
    entry = entries.control_entry(entries.DELETE, tenant)
    answer = _order(daemon, tenant, [(n, entry) for n in range(daemon.intake.shard_count())])
    daemon.intake.forget(tenant)
    return answer | {"had_model": had_model}


def _order(
    daemon: Daemon, tenant: str, routed: Sequence[Routed], regardless: bool = True
) -> dict[str, Any]:
    """Log entries, by default however full the backlog, and wait a little for their checkpoints."""
    positions = daemon.intake.append(routed, regardless=regardless)
    wanted = {shard: position for (shard, _), position in zip(routed, positions, strict=True)}

    def is_past(shard: Shard) -> bool:
        return shard.checkpoint.position > wanted.get(shard.index, -1)

    deadline = time.monotonic() + WAIT_S
    while not (applied := all(map(is_past, daemon.shards.all()))):
        if time.monotonic() > deadline or daemon.stopping.wait(0.01):
            break
    return {"tenant": tenant, "applied": applied}
