"""The HTTP routes. docs/http.md describes them."""

from contextlib import suppress
from functools import partial
from importlib.metadata import version
from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, FastAPI, Header, Query, Request, Response
from prometheus_client import generate_latest
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import ClientDisconnect

from billhook.connectors.messages import ENVELOPE_FIELDS, Envelope, envelope_of
from billhook.connectors.mime import MAIL_TYPE
from billhook.daemon import model_routes, operations, page, schemas
from billhook.daemon.bodies import Lane, json_response
from billhook.daemon.daemon import Daemon
from billhook.daemon.guard import Guard
from billhook.daemon.intake import Full
from billhook.daemon.keeper import Keeper
from billhook.daemon.predictions import predict, row_to_keep
from billhook.daemon.rows import Row
from billhook.daemon.tenant import NotAtHand
from billhook.errors import BadModel, BadRecord, BillhookError

KEEPERS = 64
"""Predictions with an id that may wait for the log at once. They hold up none without one."""
SMALL_BYTES = 16 * 1024
"""One record of at most this size is answered on the event loop."""

Answered = tuple[Response, list[Row]]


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
    model_routes.add_views(app.router, daemon)
    model_routes.add_transfers(app.router, daemon, writes)
    model_routes.add_controls(app.router, daemon)
    _add_letters(app.router, daemon)
    _add_probes(app.router, daemon)
    page.mount(app, daemon)
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    detail = {"detail": str(error)}
    if isinstance(error, BadRecord | BadModel):
        return json_response(detail, 400)
    return json_response(detail, 429 if isinstance(error, Full) else 503, **{"Retry-After": "1"})


def _flag(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise BadRecord("explain must be true or false")
    return text.lower() in ("true", "1")


def _envelope(request: Request) -> Envelope | None:
    query = request.query_params
    envelope = envelope_of(request.headers.get("content-type", ""), query)
    # Ignoring them would teach, or ask, another tenant's model than the caller means.
    if envelope is None and (named := [name for name in ENVELOPE_FIELDS if name in query]):
        raise BadRecord(
            f"?{named[0]}= is for raw mail (Content-Type: {MAIL_TYPE}); "
            f"in JSON, each record holds its own {named[0]}"
        )
    return envelope


def _add_records(router: APIRouter, daemon: Daemon, writes: Lane) -> None:
    predictions = Lane(8, daemon.settings.max_request_mb)
    keeper, keepers = Keeper(daemon.intake), CapacityLimiter(KEEPERS)

    @router.post("/v1/learn", response_model=schemas.Learned, openapi_extra=schemas.RECORDS)
    async def learn(request: Request, idempotency_key: Annotated[str, Header()] = "") -> Response:
        """Log labelled records. The answer comes once the accepted ones are durable."""

        def work(body: bytes) -> Response:
            batch = daemon.learn(body, idempotency_key, _envelope(request))
            refused = sorted((each.item, each.reason) for each in batch.refused)
            rejected = [{"index": index, "reason": reason} for index, reason in refused]
            return json_response({"accepted": len(batch.rows), "rejected": rejected})

        return await writes.run(request, work)

    def answer(
        envelope: Envelope | None, explain: bool, body: bytes, fetch: bool = True
    ) -> Answered:
        daemon.require_kernels()
        decoded = daemon.decoder.decode(body, envelope)
        if decoded.skipped and not decoded.records and not decoded.rejected:
            raise BadRecord("the request holds no record")
        found = predict(daemon.shards, decoded, daemon.settings.serving_budget, explain, fetch)
        answers = [found[item] for item in sorted(found)]
        if decoded.single and answers[0].get("rejected"):
            raise BadRecord(answers[0]["reason"])
        rows = (row_to_keep(each, ("http", None, at), found[at]) for at, each in decoded.records)
        return json_response(answers[0] if decoded.single else answers), list(filter(None, rows))

    def answer_at_once(body: bytes) -> Answered | None:
        """Going to a thread and back means waiting twice more for a busy interpreter."""
        if len(body) <= SMALL_BYTES and body.startswith(b"{") and b"}\n" not in body[:-1]:
            with suppress(NotAtHand):
                return answer(None, False, body, fetch=False)
        return None

    shape = schemas.Prediction | list[schemas.Prediction]

    @router.post("/v1/predict", response_model=shape, openapi_extra=schemas.ASKED)
    async def predict_records(request: Request) -> Response:
        """Answer a record with an object, and an array or several lines with an array."""
        # Read here, since a declared parameter would be validated on every request.
        explain = _flag(request.query_params.get("explain", "false"))
        envelope = _envelope(request)
        at_once = answer_at_once if envelope is None and not explain else None
        response, rows = await predictions.run(request, partial(answer, envelope, explain), at_once)
        if rows and keepers.statistics().tasks_waiting >= 16 * KEEPERS:
            raise Full("too many predictions with an id are waiting for the log")
        if rows:
            await to_thread.run_sync(keeper.keep, rows, limiter=keepers)
        return response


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
