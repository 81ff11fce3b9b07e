"""The live page: `GET /`, its static files, and the routes that only it uses."""

from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from billhook.daemon.daemon import Daemon
from billhook.daemon.http.bodies import json_response

STATIC = Path(__file__).with_name("static")
SHOWN_REASONS = 8
_GAUGES = {
    "tenants": "tenants",
    "lag": "consumer_lag",
    "backlog": "backlog_records",
    "dead_letters": "dead_letters",
}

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


def mount(app: FastAPI, daemon: Daemon) -> None:
    """Add the page to `app`. It holds no data: its scripts read the same API as any client."""
    describe_sources(app, dict)

    @app.get("/", include_in_schema=False)
    async def index() -> FileResponse:
        return FileResponse(STATIC / "index.html", headers=HEADERS)

    @app.get("/v1/status", include_in_schema=False)
    def status(request: Request) -> Response:
        caller = {"role": request.auth.name.lower(), "sources": app.state.sources()}
        return json_response(_status(daemon) | caller)

    @app.get("/v1/dead-letters/reasons", include_in_schema=False)
    def reasons() -> Response:
        found = Counter(letter.reason for letter in daemon.shards.letters())
        common = found.most_common(SHOWN_REASONS)
        return json_response([{"reason": reason, "letters": count} for reason, count in common])

    app.mount("/static", _Assets(directory=STATIC))


def _status(daemon: Daemon) -> dict[str, Any]:
    gauges, layout = daemon.metrics.gauges, daemon.settings.layout
    figures = {
        name: next(iter(gauges[gauge].collect())).samples[0].value
        for name, gauge in _GAUGES.items()
    }
    fields = {"label": layout.label, "id": layout.id, "tenant": layout.tenant}
    return figures | {"problems": daemon.problems(), "fields": fields}


def describe_sources(app: FastAPI, sources: Callable[[], Mapping[str, Any]]) -> None:
    """Have the page show the `about`, `warning` and `ended` of each tenant in `sources()`."""
    app.state.sources = sources
