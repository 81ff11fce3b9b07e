"""Keeps out foreign web pages and callers with no token, and times requests.

A page on another site can make a browser send requests here. Its `Origin` gives it away. If it
points its own domain name at this machine instead, its `Host` does. A form needs no
permission to post, so the types that a form can send are refused from any browser.
"""

import socket
import time
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from billhook.config import split
from billhook.connectors.bearer import TOKEN_VARIABLE
from billhook.daemon.access import Role, is_loopback, role_needed
from billhook.daemon.metrics import Metrics
from billhook.daemon.settings import Settings

_FORM_TYPES = ("", "application/x-www-form-urlencoded", "multipart/form-data", "text/plain")
_BROWSER_HEADERS = ("origin", "referer", "sec-fetch-site")


def _is_address(host: str) -> bool:
    try:
        return bool(ip_address(host))
    except ValueError:
        return False


def _form_post(headers: Headers, method: str) -> str | None:
    """`curl -d` also sends a form's type, but none of a browser's headers."""
    if method in ("GET", "HEAD") or not any(name in headers for name in _BROWSER_HEADERS):
        return None
    kind = headers.get("content-type", "").partition(";")[0].strip().lower()
    return "a browser must send Content-Type: application/json" if kind in _FORM_TYPES else None


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics
        self._keys = settings.keys
        self._local = is_loopback(settings.host)
        self._allowed = set(split(settings.allowed_hosts.lower()))
        self._own_names = {settings.host.lower(), socket.gethostname().lower()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = time.perf_counter()
        await self._handler(scope)(scope, receive, send)
        timers = self._metrics.request_seconds
        route = scope["path"].removeprefix("/v1/").partition("/")[0]
        timers.get(route, timers["other"]).observe(time.perf_counter() - started)

    def _handler(self, scope: Scope) -> ASGIApp:
        headers, method, path = Headers(scope=scope), scope["method"], scope["path"]
        if refusal := self._foreign(headers, path) or _form_post(headers, method):
            return JSONResponse({"detail": refusal}, 403)
        role = scope["auth"] = self._keys.role_of(headers.get("authorization", ""))
        if role >= (needed := role_needed(method, path)):
            return self._app
        detail = f"this needs a token with the {needed.name.lower()} role; commands read "
        answer = {"detail": detail + TOKEN_VARIABLE}
        if role == Role.NOBODY:
            return JSONResponse(answer, 401, {"WWW-Authenticate": "Bearer"})
        return JSONResponse(answer, 403)

    def _foreign(self, headers: Headers, path: str) -> str | None:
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
        if self._keys.required and not self._local:
            return True  # A page that borrows the address still has no token.
        # Nobody else can register an address, or a name with no dot such as a container's.
        return not self._local and ("." not in name or _is_address(name) or name in self._own_names)
