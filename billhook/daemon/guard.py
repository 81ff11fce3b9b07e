"""Keeps foreign web pages out, and times requests.

A page on another site can make a browser send requests here. Its `Origin` gives it away. If it
points its own domain name at this machine instead, its `Host` does.
"""

import socket
import time
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from billhook.daemon.metrics import Metrics
from billhook.daemon.settings import Settings, split


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _is_address(host: str) -> bool:
    try:
        return bool(ip_address(host))
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics
        self._local = is_loopback(settings.host)
        self._allowed = set(split(settings.allowed_hosts.lower()))
        self._own_names = {settings.host.lower(), socket.gethostname().lower()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = time.perf_counter()
        refusal = self._refusal(Headers(scope=scope), scope["path"])
        app = JSONResponse({"detail": refusal}, 403) if refusal else self._app
        await app(scope, receive, send)
        timers = self._metrics.request_seconds
        route = scope["path"].removeprefix("/v1/").partition("/")[0]
        timers.get(route, timers["other"]).observe(time.perf_counter() - started)

    def _refusal(self, headers: Headers, path: str) -> str | None:
        host, origin = headers.get("host", "localhost").lower(), headers.get("origin")
        try:
            name, page = urlsplit(f"//{host}").hostname or "", urlsplit((origin or "").lower())
        except ValueError:
            return "the Host or Origin header is malformed"
        if not self._is_ours(name):
            return "this Host is not known; add it to allowed_hosts (--allowed-hosts)"
        if origin is not None and page.netloc != host and page.hostname not in self._allowed:
            return "requests from other sites are refused"
        if headers.get("sec-fetch-site") in ("cross-site", "same-site") and path != "/":
            return "requests from other sites are refused"
        return None

    def _is_ours(self, name: str) -> bool:
        if name in self._allowed or is_loopback(name):
            return True
        # Nobody else can register an address, or a name with no dot such as a container's.
        return not self._local and ("." not in name or _is_address(name) or name in self._own_names)
