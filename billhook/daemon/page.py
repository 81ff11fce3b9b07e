"""The live page: `GET /`, its static files, and notes on where each tenant's records come from."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

STATIC = Path(__file__).with_name("static")

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    # File names carry no version, so a browser has to ask whether an upgrade changed them.
    "Cache-Control": "no-cache",
}


class _Assets(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers.update(HEADERS)
        return response


def mount(app: FastAPI) -> None:
    """Add the page to `app`. It holds no data: its scripts read the same API as any client."""
    describe_sources(app, dict)

    @app.get("/", include_in_schema=False)
    async def index() -> FileResponse:
        return FileResponse(STATIC / "index.html", headers=HEADERS)

    @app.get("/v1/sources", include_in_schema=False)
    async def sources() -> Response:
        return JSONResponse(app.state.sources())

    app.mount("/static", _Assets(directory=STATIC))


def describe_sources(app: FastAPI, sources: Callable[[], Mapping[str, Any]]) -> None:
    """Have the page show the `about`, `warning` and `ended` of each tenant in `sources()`."""
    app.state.sources = sources
