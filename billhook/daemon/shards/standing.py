"""How a tenant stands, gathered from its shard without loading its model."""

from contextlib import suppress
from typing import Any, NamedTuple

from billhook.core.inspection.vitals import Vitals
from billhook.daemon.log.entries import group_of
from billhook.daemon.refusals import RefusalCount
from billhook.daemon.shards.shard import Shard
from billhook.daemon.tenants.health import REFUSAL_MS, Check, Finding, Signs, diagnose
from billhook.daemon.tenants.tenant import Tenant
from billhook.errors import Lost, Unavailable

_NO_VITALS = Vitals()


class Standing(NamedTuple):
    tenant: Tenant
    is_owned: bool
    signs: Signs
    checks: list[Check]

    def findings(self) -> list[Finding]:
        return [check.finding(self.signs) for check in self.checks]

    def to_json(self) -> dict[str, Any]:
        tenant, worst = self.tenant, self.checks[0]
        return {
            "tenant": tenant.name,
            "learned": tenant.learned,
            "version": tenant.version,
            "owned": self.is_owned,
            "frozen": tenant.frozen,
            "group": group_of(tenant.name),
            "error": self.signs.error,
            "trend": self.signs.trend,
            "quarantine": tenant.fault or None,
            "health": worst.state,
            "health_level": worst.level,
            "last_label_ms": tenant.pace.last_ms or None,
        }


def refusals_in(shard: Shard, tenant: str | None = None) -> list[RefusalCount]:
    """Return one tenant's counts, or all. Another daemon's checkpoint may just have gone."""
    with suppress(Lost, Unavailable):
        return shard.refusals.all() if tenant is None else shard.refusals.of(tenant)
    return []


def standing_of(tenant: Tenant, shard: Shard, is_owned: bool, now_ms: int) -> Standing:
    vitals = tenant.vitals()
    refused = [e for e in refusals_in(shard, tenant.name) if now_ms - e.last_ms < REFUSAL_MS]
    held = shard.figures_of(tenant.name).get("held", 0)
    facts = tenant.error, tenant.fault, tenant.frozen, held, refused
    signs = Signs(vitals or _NO_VITALS, *facts, is_checked=vitals is not None)
    return Standing(tenant, is_owned, signs, diagnose(signs))
