"""Request bodies in, within limits on their size, pace and number; and JSON out."""

import asyncio
from collections import Counter
from typing import Any

import orjson
from fastapi import HTTPException, Request, Response
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from billhook.daemon.ingest.intake import Full
from billhook.daemon.ingest.refusal_log import RefusalLog
from billhook.daemon.refusals import NOBODY

PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}

BODIES_IN_MEMORY = 2
"""All the bodies in a pool may add up to this many of the largest allowed."""
SMALL_BYTES = 2**20
"""Bodies up to this size have a pool of their own, which large ones cannot fill."""
STALL_S = 20.0
"""How long a client may go without sending what it owes, or taking what it is sent."""
LEAST_RATE = 500
"""Bytes a second. A body that comes more slowly uses up `STALL_S` in the end."""


def to_json(content: Any) -> bytes:
    return orjson.dumps(content, default=_plain, option=orjson.OPT_SERIALIZE_NUMPY)


def json_response(content: Any, status_code: int = 200, **headers: str) -> Response:
    return Response(to_json(content), status_code, PRIVATE | headers, "application/json")


def _plain(value: Any) -> Any:
    return value._asdict()


async def body_of(request: Request) -> bytes:
    return b"".join([piece async for piece in request.stream()])


class BodyLimits:
    """Predictions have pools apart from the other routes', so a stalled log holds up none."""

    def __init__(self, app: ASGIApp, max_request_mb: int, refusals: RefusalLog) -> None:
        self._app, self._max_mb, self._refusals = app, max_request_mb, refusals
        self._pools = Counter[tuple[bool, bool]]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] == "GET":
            return await self._app(scope, receive, send)
        stated = int(Headers(scope=scope).get("content-length", 0))
        predicts, size, patience_s = scope["path"] == "/v1/predict", 0, STALL_S
        is_whole, clock = False, asyncio.get_running_loop().time

        async def receive_within_limits() -> Message:
            nonlocal size, patience_s, is_whole
            if is_whole:  # Only the client's going can follow.
                return await receive()
            self._check_size(stated)
            deadline = clock() + patience_s
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, "the body stalled", {"Connection": "close"}) from None
            before, more = size, len(message.get("body", b""))
            size, is_whole = size + more, not message.get("more_body")
            patience_s = min(STALL_S, deadline - clock() + more / LEAST_RATE)
            self._count(predicts, before, size)
            self._check_size(size)
            if self._pools[predicts, size > SMALL_BYTES] > BODIES_IN_MEMORY * self._max_mb * 2**20:
                raise Full("too many large requests are in progress")
            return message

        try:
            await self._app(scope, receive_within_limits, send)
        finally:
            self._count(predicts, size, 0)

    def _count(self, predicts: bool, old_size: int, new_size: int) -> None:
        self._pools[predicts, old_size > SMALL_BYTES] -= old_size
        self._pools[predicts, new_size > SMALL_BYTES] += new_size

    def _check_size(self, size: int) -> None:
        if size > self._max_mb * 2**20:
            reason = f"the request is larger than max_request_mb={self._max_mb}"
            self._refusals.note([(NOBODY, reason)])
            raise HTTPException(413, reason)
