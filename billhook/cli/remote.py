"""How the operations commands talk to a running daemon."""

import argparse
from functools import cache
from typing import Any

import httpx

from billhook.connectors.bearer import bearer_header
from billhook.errors import BillhookError

DEFAULT_URL = "http://127.0.0.1:8000"


def add_url(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--url", default=DEFAULT_URL, help=f"the daemon (default: {DEFAULT_URL})")


@cache
def _client() -> httpx.Client:
    return httpx.Client(timeout=120, limits=httpx.Limits(max_keepalive_connections=0))


def ask(url: str, method: str, path: str, **options: Any) -> httpx.Response:
    root = (url if "://" in url else f"http://{url}").rstrip("/")
    try:
        response = _client().request(method, root + path, headers=bearer_header(), **options)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise BillhookError(f"the daemon did not answer ({error}); check --url") from None
    if response.is_success:
        return response
    try:
        detail = response.json().get("detail") or "; ".join(response.json()["problems"])
    except ValueError, LookupError, AttributeError:
        detail = response.reason_phrase
    raise BillhookError(f"the daemon answered {response.status_code}: {detail}")
