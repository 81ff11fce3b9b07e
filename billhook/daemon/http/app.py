"""The HTTP routes. docs/http.md describes them."""

from importlib.metadata import version
from typing import Annotated

from fastapi import APIRouter, FastAPI, Query, Request, Response
from prometheus_client import generate_latest
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import ClientDisconnect

from billhook.daemon import operations
from billhook.daemon.daemon import Daemon
from billhook.daemon.http import feedback_routes, model_routes, page, record_routes, schemas
from billhook.daemon.http.bodies import BodyLimits, json_response
from billhook.daemon.http.guard import Guard
from billhook.daemon.ingest.intake import Full
from billhook.errors import BadModel, BadRecord, BillhookError


class _AnyText(PathConvertor):
    regex = r"[\s\S]+"  # A tenant's name may hold slashes and line breaks.


register_url_convertor("text", _AnyText())


def create_app(daemon: Daemon) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from a CDN.
    app = FastAPI(title="billhook", version=version("billhook"), docs_url=None, redoc_url=None)
    app.add_middleware(BodyLimits, daemon.settings.max_request_mb, daemon.intake.refusals)
    app.add_middleware(Guard, settings=daemon.settings, metrics=daemon.metrics)
    app.add_exception_handler(BillhookError, _refuse)
    app.add_exception_handler(ClientDisconnect, lambda *_: Response(status_code=400))
    record_routes.add_learning(app.router, daemon)
    record_routes.add_predicting(app.router, daemon)
    model_routes.add_views(app.router, daemon)
    model_routes.add_transfers(app.router, daemon)
    model_routes.add_controls(app.router, daemon)
    model_routes.add_challenges(app.router, daemon)
    feedback_routes.add(app.router, daemon)
    _add_letters(app.router, daemon)
    _add_probes(app.router, daemon)
    page.mount(app, daemon)
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    detail = {"detail": str(error)}
    if isinstance(error, BadRecord | BadModel):
        return json_response(detail, 400)
    return json_response(detail, 429 if isinstance(error, Full) else 503, **{"Retry-After": "1"})


def _add_letters(router: APIRouter, daemon: Daemon) -> None:
    @router.get("/v1/dead-letters", response_model=list[schemas.DeadLetter])
    def list_dead_letters(limit: Annotated[int | None, Query(ge=1)] = None) -> Response:
        """List the dead letters, or the latest `limit` of them, oldest first."""
        letters = daemon.shards.letters()
        return json_response([letter.to_json() for letter in letters[-(limit or 0) :]])

    @router.post("/v1/dead-letters/resend", response_model=schemas.Resent)
    def resend_dead_letters(which: schemas.Resend) -> Response:
        """Read dead letters again; `ids: null` means all of them."""
        return json_response(operations.resend(daemon, which.ids))


def _add_probes(router: APIRouter, daemon: Daemon) -> None:
    @router.get("/healthz")
    async def health() -> dict[str, bool]:
        """Pass for as long as the process serves requests."""
        return {"alive": True}

    @router.get("/readyz", response_model=schemas.Readiness)
    async def readiness() -> Response:
        """Pass when the daemon can learn and predict; otherwise name each problem."""
        problems = daemon.problems()
        return json_response(
            {"ready": not problems, "problems": problems}, 503 if problems else 200
        )

    @router.get("/metrics", response_class=Response)
    def metrics() -> Response:
        """Give the metrics in Prometheus's text format."""
        text = generate_latest(daemon.metrics.registry)
        return Response(text, media_type="text/plain; version=0.0.4")
