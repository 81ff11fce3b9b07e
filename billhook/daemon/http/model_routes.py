"""The HTTP routes that show, move and control models."""

import heapq
from dataclasses import asdict
from typing import Annotated, Any

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response

from billhook.connectors.json_text import parse_json
from billhook.connectors.state.log import now_ms
from billhook.core.report.types import Anatomy, FieldReport
from billhook.daemon import operations
from billhook.daemon.daemon import Daemon
from billhook.daemon.http import feedback_routes, schemas
from billhook.daemon.http.bodies import PRIVATE, body_of, json_response
from billhook.daemon.log import entries
from billhook.daemon.settings import changed_model
from billhook.daemon.shards.standing import refusals_in, standing_of
from billhook.daemon.tenants.challenger import Challenger
from billhook.daemon.tenants.tenant import Tenant
from billhook.daemon.tenants.trends import ONLY_MISTAKES
from billhook.errors import ConfigError


def _find(daemon: Daemon, name: str) -> Tenant:
    daemon.require_kernels()
    if (tenant := daemon.shards.home_of(name).tenants.get(name)) is None:
        raise HTTPException(404, f"tenant {name!r} has no model")
    return tenant


def add_views(router: APIRouter, daemon: Daemon) -> None:
    def report_on(name: str) -> Response:
        tenant, home = _find(daemon, name), daemon.shards.home_of(name)
        version, report = tenant.report()
        is_owned, now = daemon.shards.owns(home.index), now_ms()
        standing = standing_of(tenant, home, is_owned, now)
        is_unmeasured = any(check.state == "unmeasured" for check in standing.checks)
        as_of_ms = now if version == tenant.version else tenant.reported_ms
        if tenant.versions and not is_owned:
            as_of_ms = tenant.versions[-1].timestamp_ms
        about = {
            "version": version,
            "as_of_ms": as_of_ms,
            "is_text": standing.signs.vitals.is_text,
            "findings": standing.findings(),
            "refused": refusals_in(home, name),
            "rolled_back_at": tenant.rolled_back_at,
            "challenger": tenant.scorecard(),
            "error_note": ONLY_MISTAKES if is_unmeasured else None,
            # A lender that was deleted has no say, though its borrower has yet to notice.
            "loans": [loan for loan in report.loans if loan.lender in home.tenants],
        } | feedback_routes.counts(home.figures_of(name))
        return json_response(standing.to_json() | vars(report) | about)

    @router.get("/v1/models", response_model=list[schemas.ModelSummary])
    def list_models(digest: bool = True) -> Response:
        """List every tenant, idle ones too."""
        return json_response(daemon.models(digest))

    @router.get("/v1/models/{tenant:text}", response_model=schemas.TenantReport)
    def report_by_path(tenant: str) -> Response:
        """Give a model's error, history and members."""
        return report_on(tenant)

    @router.get("/v1/report", response_model=schemas.TenantReport)
    def report(tenant: str = "default") -> Response:
        """Give a model's error, history and members."""
        return report_on(tenant)

    @router.get("/v1/refusals", response_model=list[schemas.RefusedRecords])
    def list_refusals(
        tenant: str | None = None, limit: Annotated[int, Query(ge=1)] = 100
    ) -> Response:
        """Count the refused records by tenant and kind of reason, the commonest first."""
        counts = (each for shard in daemon.shards.all() for each in refusals_in(shard, tenant))
        return json_response(heapq.nlargest(limit, counts, key=lambda each: each.records))

    @router.get("/v1/anatomy", response_model=list[Anatomy])
    def anatomy(tenant: str = "default") -> Response:
        """Give the lives, prunes and shared errors of each ensemble's members."""
        return json_response(_find(daemon, tenant).anatomy())

    @router.get("/v1/fields", response_model=FieldReport)
    def fields(tenant: str = "default") -> Response:
        """Tell how each field is read, how much it matters, and what moved at the latest drift."""
        return json_response(_find(daemon, tenant).fields())

    @router.get("/v1/versions", response_model=list[schemas.VersionSummary])
    def list_versions(tenant: str = "default") -> Response:
        """List the versions that the tenant can be rolled back to, oldest first."""
        shown, versions = schemas.VersionSummary.model_fields, _find(daemon, tenant).versions
        return json_response([{name: getattr(each, name) for name in shown} for each in versions])


def add_transfers(router: APIRouter, daemon: Daemon) -> None:
    imports = CapacityLimiter(2)

    @router.get("/v1/export", response_class=Response)
    def export_model(tenant: str = "default") -> Response:
        """Give a model as the bytes that `Classifier.load` reads."""
        return Response(_find(daemon, tenant).to_bytes(), 200, PRIVATE, "application/octet-stream")

    @router.post("/v1/import", response_model=schemas.Imported, openapi_extra=schemas.MODEL)
    async def import_model(
        request: Request, tenant: str = "default", replace: bool = False
    ) -> Response:
        """Start a tenant from an exported model."""

        def work(body: bytes) -> Response:
            daemon.require_kernels()
            if not replace and tenant in daemon.shards.home_of(tenant).tenants:
                raise HTTPException(409, f"tenant {tenant!r} has a model; set replace to drop it")
            return json_response(operations.import_model(daemon, tenant, body, replace))

        return await to_thread.run_sync(work, await body_of(request), limiter=imports)


def add_controls(router: APIRouter, daemon: Daemon) -> None:
    shape: dict[str, Any] = {"response_model": schemas.Controlled}

    @router.post("/v1/freeze", **shape)
    def freeze(tenant: str = "default") -> Response:
        """Stop learning. The tenant goes on answering."""
        return json_response(operations.order(daemon, entries.FREEZE, _find(daemon, tenant).name))

    @router.post("/v1/resume", **shape)
    def resume(tenant: str = "default") -> Response:
        """Learn again after a freeze."""
        return json_response(operations.order(daemon, entries.RESUME, _find(daemon, tenant).name))

    @router.post("/v1/rollback", **shape)
    def roll_back(version: int, tenant: str = "default") -> Response:
        """Return to one of the versions that /v1/versions lists."""
        kept = {each.version: each for each in _find(daemon, tenant).versions}
        if version not in kept:
            raise HTTPException(404, f"version {version} is not kept; these are: {list(kept)}")
        return json_response(operations.roll_back(daemon, tenant, kept[version]))

    @router.post("/v1/delete", response_model=schemas.DeleteResult)
    def delete(tenant: str = "default") -> Response:
        """Remove a tenant's model, versions, kept records, dead letters and metric series."""
        return json_response(operations.delete(daemon, tenant))


def add_challenges(router: APIRouter, daemon: Daemon) -> None:
    shape: dict[str, Any] = {"response_model": schemas.Controlled}

    def challenger_of(name: str) -> Challenger:
        if (challenger := _find(daemon, name).challenger) is None:
            raise HTTPException(404, f"tenant {name!r} has no challenger")
        return challenger

    @router.post("/v1/challenge", **shape)
    def challenge(body: Annotated[bytes, Depends(body_of)], tenant: str = "default") -> Response:
        """Start a second model. The body is a JSON object of the settings to change."""
        if not isinstance(changes := parse_json(body), dict):
            raise HTTPException(400, "the body must be a JSON object of settings")
        found = _find(daemon, tenant)
        if found.fault:
            raise HTTPException(409, f"tenant {tenant!r} is in quarantine: {found.fault}")
        if found.challenger and not found.challenger.fault:
            raise HTTPException(409, f"tenant {tenant!r} has a challenger; promote or drop it")
        try:
            new = changed_model(old := found.settings(), changes)
        except ConfigError as error:
            raise HTTPException(400, str(error)) from None
        if new == old:
            raise HTTPException(400, "name a setting that differs from the tenant's own")
        return json_response(operations.order(daemon, entries.CHALLENGE, tenant, asdict(new)))

    @router.post("/v1/promote", **shape)
    def promote(tenant: str = "default") -> Response:
        """Serve the challenger from now on. The old model stays as a version."""
        if fault := challenger_of(tenant).fault:
            raise HTTPException(409, f"the challenger has failed: {fault}")
        return json_response(operations.order(daemon, entries.PROMOTE, tenant))

    @router.post("/v1/drop-challenger", **shape)
    def drop_challenger(tenant: str = "default") -> Response:
        """Throw the challenger away."""
        challenger_of(tenant)
        return json_response(operations.order(daemon, entries.DROP_CHALLENGER, tenant))
