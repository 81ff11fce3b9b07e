"""The HTTP routes. docs/http.md describes them."""

from functools import partial
from importlib.metadata import version
from typing import Annotated

from fastapi import APIRouter, FastAPI, Header, HTTPException, Query, Request, Response
from prometheus_client import generate_latest
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import ClientDisconnect

from billhook.connectors.log import Unavailable
from billhook.connectors.messages import Envelope, envelope_of
from billhook.core.report import Report
from billhook.daemon import operations, page, schemas
from billhook.daemon.bodies import PRIVATE, Lane, json_response
from billhook.daemon.daemon import Daemon
from billhook.daemon.guard import Guard
from billhook.daemon.intake import Full
from billhook.daemon.predictions import predict
from billhook.daemon.tenant import Tenant
from billhook.errors import BadModel, BadRecord, BillhookError


class _AnyText(PathConvertor):
    regex = r"[\s\S]+"  # A tenant's name may hold slashes and line breaks.


register_url_convertor("text", _AnyText())


def create_app(daemon: Daemon) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from a CDN.
    app = FastAPI(title="billhook", version=version("billhook"), docs_url=None, redoc_url=None)
    app.add_middleware(Guard, settings=daemon.settings, metrics=daemon.metrics)
    app.add_exception_handler(BillhookError, _refuse)
    app.add_exception_handler(ClientDisconnect, lambda *_: Response(status_code=400))
    writes = Lane(4, daemon.settings.max_request_mb)
    _add_records(app.router, daemon, writes)
    _add_models(app.router, daemon, writes)
    _add_letters(app.router, daemon)
    _add_probes(app.router, daemon)
    page.mount(app)
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    detail = {"detail": str(error)}
    if isinstance(error, BadRecord | BadModel):
        return json_response(detail, 400)
    return json_response(detail, 429 if isinstance(error, Full) else 503, **{"Retry-After": "1"})


def _require_kernels(daemon: Daemon) -> None:
    if not daemon.compiled.is_set():
        raise Unavailable("the daemon is starting")


def _envelope(request: Request) -> Envelope | None:
    return envelope_of(request.headers.get("content-type", ""), request.query_params)


def _add_records(router: APIRouter, daemon: Daemon, writes: Lane) -> None:
    predictions = Lane(8, daemon.settings.max_request_mb)

    @router.post("/v1/learn", response_model=schemas.Learned, openapi_extra=schemas.RECORDS)
    async def learn(request: Request, idempotency_key: Annotated[str, Header()] = "") -> Response:
        """Log labelled records. The answer comes once the accepted ones are durable."""

        def work(body: bytes) -> Response:
            batch = daemon.learn(body, idempotency_key, _envelope(request))
            refused = sorted((each.item, each.reason) for each in batch.refused)
            rejected = [{"index": index, "reason": reason} for index, reason in refused]
            return json_response({"accepted": len(batch.rows), "rejected": rejected})

        return await writes.run(request, work)

    def answer(envelope: Envelope | None, body: bytes) -> Response:
        _require_kernels(daemon)
        decoded = daemon.decoder.decode(body, envelope)
        answers = predict(daemon.shards, decoded)
        if not answers and decoded.skipped:
            raise BadRecord("the request holds no record")
        if decoded.single and answers[0].get("rejected"):
            raise BadRecord(answers[0]["reason"])
        return json_response(answers[0] if decoded.single else answers)

    shape = schemas.Prediction | list[schemas.Prediction]

    @router.post("/v1/predict", response_model=shape, openapi_extra=schemas.RECORDS)
    async def predict_records(request: Request) -> Response:
        """Answer a record with an object, and an array or several lines with an array."""
        return await predictions.run(request, partial(answer, _envelope(request)))


def _add_models(router: APIRouter, daemon: Daemon, writes: Lane) -> None:
    def find(name: str) -> Tenant:
        _require_kernels(daemon)
        if (tenant := daemon.shards.home_of(name).tenants.get(name)) is None:
            raise HTTPException(404, f"tenant {name!r} has no model")
        return tenant

    @router.get("/v1/models", response_model=list[schemas.Model])
    def list_models() -> Response:
        """List every tenant, idle ones too."""
        return json_response(daemon.models())

    @router.get("/v1/models/{tenant:text}", response_model=Report)
    def report(tenant: str) -> Response:
        """Give a model's error, history and members."""
        found, report = find(tenant).report()
        return json_response({"tenant": tenant, "version": found, **vars(report)})

    @router.get("/v1/export", response_class=Response)
    def export_model(tenant: str = "default") -> Response:
        """Give a model as the bytes that `Classifier.load` reads."""
        return Response(find(tenant).to_bytes(), 200, PRIVATE, "application/octet-stream")

    @router.post("/v1/import", response_model=schemas.Imported, openapi_extra=schemas.MODEL)
    async def import_model(
        request: Request, tenant: str = "default", replace: bool = False
    ) -> Response:
        """Start a tenant from an exported model."""

        def work(body: bytes) -> Response:
            _require_kernels(daemon)
            if not replace and tenant in daemon.shards.home_of(tenant).tenants:
                raise HTTPException(409, f"tenant {tenant!r} has a model; set replace to drop it")
            return json_response(operations.import_model(daemon, tenant, body, replace))

        return await writes.run(request, work)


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
