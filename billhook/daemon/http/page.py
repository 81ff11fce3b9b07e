"""The live page: `GET /`, its static files, and the routes that only it uses."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from billhook.connectors.state.log import now_ms
from billhook.daemon.daemon import Daemon
from billhook.daemon.http import overview, trial_routes
from billhook.daemon.http.bodies import json_response
from billhook.daemon.refusals import NOBODY
from billhook.daemon.shards.standing import refusals_in
from billhook.daemon.tenants.health import REFUSAL_MS

STATIC = Path(__file__).with_name("static")
_GAUGES = {"tenants": "tenants", "backlog": "backlog_records", "dead_letters": "dead_letters"}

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

    @app.get("/v1/progress", include_in_schema=False)
    async def progress(tenant: str) -> Response:
        """Whatever this daemon has accepted for the tenant is in force once the two are level."""
        home = daemon.shards.home_of(tenant)
        logged = daemon.intake.appended.get(home.index, -1) + 1
        return json_response({"logged": logged, "applied": home.position})

    overview.add(app.router, daemon)
    trial_routes.add(app.router, daemon)
    app.mount("/static", _Assets(directory=STATIC))


def _status(daemon: Daemon) -> dict[str, Any]:
    gauges, now = daemon.metrics.gauges, now_ms()
    figures = {
        name: next(iter(gauges[gauge].collect())).samples[0].value
        for name, gauge in _GAUGES.items()
    }
    unnamed = (each for shard in daemon.shards.all() for each in refusals_in(shard, NOBODY))
    return figures | {
        "now_ms": now,
        "lag": daemon.lag(),
        "problems": daemon.problems(),
        "in_group": daemon.settings.in_group,
        "label_field": daemon.settings.layout.label,
        "unnamed": [each for each in unnamed if now - each.last_ms < REFUSAL_MS],
    }


def describe_sources(app: FastAPI, sources: Callable[[], Mapping[str, Any]]) -> None:
    """Have the page show the `about`, `warning` and `ended` of each tenant in `sources()`."""
    app.state.sources = sources
