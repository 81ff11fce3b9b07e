"""The HTTP routes that learn and predict."""

from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Header, Request, Response

from billhook.connectors.formats.decoder import ENVELOPE_FIELDS, Envelope, envelope_of
from billhook.connectors.mail import MAIL_TYPE
from billhook.daemon.access import Role
from billhook.daemon.daemon import Daemon
from billhook.daemon.feedback.outcomes import RECORD_UNKNOWN, Outcome
from billhook.daemon.http import schemas
from billhook.daemon.http.bodies import Lane, json_response
from billhook.daemon.ingest.intake import Delivery, Full
from billhook.daemon.ingest.predictions import predict, row_to_keep
from billhook.daemon.log.rows import ID, ITEM, PREDICTED, READ_ONLY, Row
from billhook.daemon.tenants.tenant import NotAtHand
from billhook.errors import BadRecord

WAITERS = 64
"""Requests to learn, and again predictions with an id, that may wait for the log at once."""
SMALL_BYTES = 16 * 1024
"""One record of at most this size is answered on the event loop."""

Answered = tuple[Response, list[Row]]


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


def _accepted(delivery: Delivery) -> dict[str, Any]:
    aside = [*delivery.set_aside.items()]
    refused = aside + [(each.item, each.reason) for each in delivery.refused]
    rejected = [{"index": index, "reason": reason} for index, reason in sorted(refused)]
    return {"accepted": len(delivery.rows) - len(aside), "rejected": rejected}


def _told(row: Row, outcome: Outcome | None) -> dict[str, Any]:
    known = outcome and outcome not in RECORD_UNKNOWN
    return {"index": row[ITEM], "id": row[ID], "known": known, "outcome": outcome or "pending"}


def add(router: APIRouter, daemon: Daemon) -> None:
    writes, labels, predictions = (
        Lane(n, daemon.settings.max_request_mb) for n in (WAITERS, WAITERS, 8)
    )
    keepers = CapacityLimiter(WAITERS)

    @router.post("/v1/learn", response_model=schemas.Learned, openapi_extra=schemas.RECORDS)
    async def learn(request: Request, idempotency_key: Annotated[str, Header()] = "") -> Response:
        """Log labelled records. The answer comes once the accepted ones are durable."""

        def work(body: bytes) -> Response:
            delivery = daemon.learn(body, idempotency_key, _envelope(request))
            return json_response(_accepted(delivery))

        return await writes.run(request, work)

    @router.post("/v1/label", response_model=schemas.Labelled, openapi_extra=schemas.RECORDS)
    async def label(request: Request, idempotency_key: Annotated[str, Header()] = "") -> Response:
        """Log labels for records that were sent before, and say what became of each."""

        def work(body: bytes) -> Response:
            delivery = daemon.label(body, idempotency_key, _envelope(request))
            told = [_told(row, delivery.outcomes.get(row[ITEM])) for row in delivery.rows]
            answer = _accepted(delivery)
            return json_response(answer | {"labels": told})

        return await labels.run(request, work)

    def answer(
        envelope: Envelope | None, explain: bool, kind: str, body: bytes, fetch: bool = True
    ) -> Answered:
        daemon.require_kernels()
        decoded = daemon.decoder.decode(body, envelope)
        if decoded.skipped and not decoded.records and not decoded.rejected:
            raise BadRecord("the request holds no record")
        found = predict(daemon.shards, decoded, daemon.settings.serving_budget, explain, fetch)
        for at, record in decoded.records if envelope is not None else ():
            found[at] = found[at] | {"id": record.id}
        answers = [found[item] for item in sorted(found)]
        if decoded.single and answers[0].get("rejected"):
            raise BadRecord(answers[0]["reason"])
        rows = (
            row_to_keep(each, ("http", None, at), found[at], kind) for at, each in decoded.records
        )
        return json_response(answers[0] if decoded.single else answers), list(filter(None, rows))

    def answer_at_once(kind: str, body: bytes) -> Answered | None:
        """Going to a thread and back means waiting twice more for a busy interpreter."""
        if len(body) <= SMALL_BYTES and body.startswith(b"{") and b"}\n" not in body[:-1]:
            with suppress(NotAtHand):
                return answer(None, False, kind, body, fetch=False)
        return None

    shape = schemas.Prediction | list[schemas.Prediction]

    @router.post("/v1/predict", response_model=shape, openapi_extra=schemas.ASKED)
    async def predict_records(request: Request) -> Response:
        """Answer a record with an object, and an array or several lines with an array."""
        explain, keep = _flag(request, "explain", "false"), _flag(request, "keep", "true")
        envelope = _envelope(request)
        kind = PREDICTED if request.auth >= Role.LEARN else READ_ONLY
        at_once = partial(answer_at_once, kind) if envelope is None and not explain else None
        response, rows = await predictions.run(
            request, partial(answer, envelope, explain, kind), at_once
        )
        rows = rows if keep else []
        if rows and keepers.statistics().tasks_waiting >= 16 * WAITERS:
            raise Full("too many predictions with an id are waiting for the log")
        if rows:
            await to_thread.run_sync(
                daemon.intake.commit, Delivery(rows, kept=len(rows)), limiter=keepers
            )
        return response
