"""Freeze, resume, roll back and delete a tenant. Each is an entry, applied in the log's order."""

import time
from collections.abc import Sequence
from typing import Any

from billhook.connectors.checkpoints import Version
from billhook.daemon import entries
from billhook.daemon.daemon import Daemon
from billhook.daemon.entries import Routed
from billhook.daemon.shard import Shard

WAIT_S = 5.0


def set_frozen(daemon: Daemon, tenant: str, frozen: bool) -> dict[str, Any]:
    entry = entries.control_entry(entries.FREEZE if frozen else entries.RESUME, tenant)
    return _order(daemon, tenant, [(daemon.shards.home_of(tenant).index, entry)])


def roll_back(daemon: Daemon, tenant: str, version: Version) -> dict[str, Any]:
    """The entry carries the model, so a replay does not depend on which versions are still kept."""
    shard = daemon.shards.home_of(tenant)
    model = shard.tenants.shelf.read(tenant, version.blob)
    return _order(
        daemon, tenant, [(shard.index, entries.model_entry(entries.ROLLBACK, tenant, model))]
    )


def delete(daemon: Daemon, tenant: str) -> dict[str, Any]:
    """A tenant with no model may yet have kept records, and dead letters in any shard."""
    had_model = tenant in daemon.shards.home_of(tenant).tenants
    entry = entries.control_entry(entries.DELETE, tenant)
    answer = _order(daemon, tenant, [(n, entry) for n in range(daemon.intake.shard_count())])
    daemon.intake.forget(tenant)
    return answer | {"had_model": had_model}


def _order(daemon: Daemon, tenant: str, routed: Sequence[Routed]) -> dict[str, Any]:
    """Log entries, however full the backlog, and wait a little for checkpoints that hold them."""
    positions = daemon.intake.append(routed, regardless=True)
    wanted = {shard: position for (shard, _), position in zip(routed, positions, strict=True)}

    def is_past(shard: Shard) -> bool:
        return shard.checkpoint.position > wanted.get(shard.index, -1)

    deadline = time.monotonic() + WAIT_S
    while not (applied := all(map(is_past, daemon.shards.all()))):
        if time.monotonic() > deadline or daemon.stopping.wait(0.01):
            break
    return {"tenant": tenant, "applied": applied}
