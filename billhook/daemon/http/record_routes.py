"""The HTTP routes that learn and predict."""

from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Header, Request, Response
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect

from billhook.connectors.formats.decoder import ENVELOPE_FIELDS, Envelope, envelope_of
from billhook.connectors.mail import MAIL_TYPE
from billhook.daemon.access import Role
from billhook.daemon.daemon import Daemon
from billhook.daemon.feedback.outcomes import RECORD_UNKNOWN, Outcome
from billhook.daemon.http import schemas
from billhook.daemon.http.bodies import PRIVATE, body_of, json_response
from billhook.daemon.http.reply import Reply
from billhook.daemon.ingest.intake import Full
from billhook.daemon.ingest.uploads import Uploaded
from billhook.daemon.log.rows import EXAMPLE, LABEL_ONLY, PREDICTED, READ_ONLY
from billhook.daemon.tenants.tenant import NotAtHand
from billhook.errors import BadRecord

WAITERS = 64
"""Requests of each route that may wait for the log at once."""
PREDICTORS, EXPLAINERS = 8, 2
"""Threads. Explanations are slow, so they have their own."""
SMALL_BYTES = 16 * 1024
"""One record of at most this size is answered on the event loop."""
STREAM_BYTES = 16 * 2**20
"""An answer that grows past this is sent as it is made."""


def _flag(request: Request, name: str, default: str) -> bool:
    """Read here, since a declared parameter would be validated on every request."""
    text = request.query_params.get(name, default).lower()
    if text not in ("true", "false", "1", "0"):
        raise BadRecord(f"{name} must be true or false")
    return text in ("true", "1")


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


def _accepted(uploaded: Uploaded) -> dict[str, Any]:
    rejected = [{"index": at, "reason": why} for at, why in sorted(uploaded.rejected.items())]
    return {"accepted": uploaded.accepted, "rejected": rejected}


def _told(index: int, record_id: str | None, outcome: Outcome | None) -> dict[str, Any]:
    known = outcome and outcome not in RECORD_UNKNOWN
    return {"index": index, "id": record_id, "known": known, "outcome": outcome or "pending"}


def add_learning(router: APIRouter, daemon: Daemon) -> None:
    threads = {kind: CapacityLimiter(WAITERS) for kind in (EXAMPLE, LABEL_ONLY)}

    async def upload(request: Request, kind: str, key: str) -> Uploaded:
        given = await body_of(request), kind, _envelope(request), key
        work = partial(daemon.uploads.log, *given, wait=kind == LABEL_ONLY)
        return await to_thread.run_sync(work, limiter=threads[kind])

    @router.post("/v1/learn", response_model=schemas.Learned, openapi_extra=schemas.RECORDS)
    async def learn(request: Request, idempotency_key: Annotated[str, Header()] = "") -> Response:
        """Log labelled records. The answer comes once the accepted ones are durable."""
        return json_response(_accepted(await upload(request, EXAMPLE, idempotency_key)))

    @router.post("/v1/label", response_model=schemas.Labelled, openapi_extra=schemas.RECORDS)
    async def label(request: Request, idempotency_key: Annotated[str, Header()] = "") -> Response:
        """Log labels for records that were sent before, and say what became of each."""
        uploaded = await upload(request, LABEL_ONLY, idempotency_key)
        told = [_told(at, name, uploaded.outcomes.get(at)) for at, name in uploaded.ids.items()]
        return json_response(_accepted(uploaded) | {"labels": told})


def add_predicting(router: APIRouter, daemon: Daemon) -> None:
    predictors, explainers, keepers = map(CapacityLimiter, (PREDICTORS, EXPLAINERS, WAITERS))

    def at_once(body: bytes, kind: str | None) -> Reply | None:
        """Going to a thread and back means waiting twice more for a busy interpreter."""
        if len(body) <= SMALL_BYTES and body.startswith(b"{") and b"}\n" not in body[:-1]:
            with suppress(NotAtHand):
                (reply := Reply(daemon, body, None, kind, fetch=False)).step()
                return reply
        return None

    async def texts(
        request: Request, reply: Reply, threads: CapacityLimiter
    ) -> AsyncIterator[bytes]:
        """Yield the answer. No part of it is yielded before its records have been kept."""
        has_begun = False
        while True:
            is_due = reply.is_done or len(reply.text) >= STREAM_BYTES
            if rows := reply.take_rows(regardless=is_due):
                if not has_begun and keepers.statistics().tasks_waiting >= 16 * WAITERS:
                    raise Full("too many predictions with an id are waiting for the log")
                await to_thread.run_sync(daemon.intake.keep, rows, has_begun, limiter=keepers)
            has_begun |= is_due or bool(rows)
            if is_due:
                yield reply.take_text()
            if reply.is_done:
                return
            if reply.text and await request.is_disconnected():
                raise ClientDisconnect
            await to_thread.run_sync(reply.step, limiter=threads)

    shape = schemas.Prediction | list[schemas.Prediction]

    @router.post("/v1/predict", response_model=shape, openapi_extra=schemas.ASKED)
    async def predict_records(request: Request) -> Response:
        """Answer a record with an object, and an array or several lines with an array."""
        explain, keep = _flag(request, "explain", "false"), _flag(request, "keep", "true")
        kind = (PREDICTED if request.auth >= Role.LEARN else READ_ONLY) if keep else None
        envelope, body = _envelope(request), await body_of(request)
        reply = at_once(body, kind) if envelope is None and not explain else None
        reply = reply or Reply(daemon, body, envelope, kind, explain)
        rest = texts(request, reply, explainers if explain else predictors)
        first = await anext(rest)
        if reply.is_done:
            await anext(rest, None)
            return Response(first, 200, PRIVATE, "application/json")
        return StreamingResponse(_chained(first, rest), 200, PRIVATE, "application/json")


async def _chained(first: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield first
    with suppress(ClientDisconnect):
        async for text in rest:
            yield text
