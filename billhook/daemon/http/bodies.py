"""Request bodies in and JSON out, within limits on size and on how many are handled at once."""

from collections.abc import Callable
from typing import Any, TypeVar

import orjson
from anyio import CapacityLimiter, to_thread
from fastapi import HTTPException, Request, Response

from billhook.daemon.ingest.intake import Full

PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}

BODIES_IN_MEMORY = 2
"""All the bodies in a lane may add up to this many of the largest allowed."""

T = TypeVar("T")


def json_response(content: Any, status_code: int = 200, **headers: str) -> Response:
    body = orjson.dumps(content, default=_plain, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(body, status_code, PRIVATE | headers, media_type="application/json")


def _plain(value: Any) -> Any:
    return value._asdict()


class Lane:
    """Threads and memory for one kind of request, so that a stalled kind holds up no other."""

    def __init__(self, threads: int, max_request_mb: int) -> None:
        self._threads = CapacityLimiter(threads)
        self._max_mb = max_request_mb
        self._held_bytes = 0

    async def run(
        self,
        request: Request,
        work: Callable[[bytes], T],
        at_once: Callable[[bytes], T | None] | None = None,
    ) -> T:
        """`at_once` is tried first, on the event loop, so it must be quick or else give None."""
        pieces: list[bytes] = []
        size = 0
        try:
            self._check(int(request.headers.get("content-length", 0)))
            async for piece in request.stream():
                pieces.append(piece)
                size += len(piece)
                self._held_bytes += len(piece)
                self._check(size)
            body, pieces = b"".join(pieces), []
            if at_once and (result := at_once(body)) is not None:
                return result
            return await to_thread.run_sync(work, body, limiter=self._threads)
        finally:
            self._held_bytes -= size

    def _check(self, size: int) -> None:
        if size > self._max_mb * 2**20:
            raise HTTPException(413, f"the request is larger than max_request_mb={self._max_mb}")
        if self._held_bytes > BODIES_IN_MEMORY * self._max_mb * 2**20:
            raise Full("too many large requests are in progress")
