"""`billhook classify`: ask a running daemon about the mail message on standard input.

A mail server starts this once for every message, so it loads only the standard library.
"""

import argparse
import json
import os
import sys
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from billhook.cli import drop_output
from billhook.connectors.bearer import bearer_header
from billhook.connectors.mail import MAIL_TYPE, MAX_RAW_BYTES
from billhook.connectors.mail.headers import with_headers
from billhook.core.data.labels import label_key
from billhook.errors import ConfigError

SPAM, NOT_SPAM, UNSURE, TRY_LATER = 0, 1, 2, os.EX_TEMPFAIL
HEADER = "X-Billhook"

_NEVER_ANSWERED = (400, 413)
"""Statuses that blame the message. Trying later would only end in a bounce."""


class _Unanswered(Exception):
    pass


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Exit status: 0 spam, 1 not spam, 2 no verdict, 75 try again later. "
        "With --pass-through: 0, or 75. BILLHOOK_TOKEN, if set, is sent as a bearer token."
    )
    add = parser.add_argument
    add("--url", default="http://127.0.0.1:8000", help="the daemon (default: %(default)s)")
    add("--tenant", metavar="NAME", help="whose model to ask (default: default)")
    add("--id", help="an id that the sender cannot choose, such as the queue id")
    add("-p", "--pass-through", action="store_true", help="write the message, with X-Billhook")
    add("--spam-label", default="spam", metavar="LABEL", help="label that exits 0 (default: spam)")
    add("--timeout", type=float, default=30, metavar="SECONDS", help="wait for it (default: 30)")


def execute(arguments: argparse.Namespace) -> int:
    raw = sys.stdin.buffer.read()
    try:
        verdict, status = _judge(_ask(raw[:MAX_RAW_BYTES], arguments), arguments.spam_label)
    except (OSError, HTTPException, ValueError, ConfigError, _Unanswered) as error:
        print(f"billhook: no answer from the daemon: {error}", file=sys.stderr)
        verdict, status = "unsure", TRY_LATER
    # Written even on failure: in a pipeline, the next program would deliver an empty message.
    passes = arguments.pass_through
    output = with_headers(raw, {HEADER: verdict}) if passes else f"{verdict}\n".encode()
    try:
        sys.stdout.buffer.write(output)
        sys.stdout.buffer.flush()
    except OSError:
        drop_output()
        return TRY_LATER
    return 0 if passes and status != TRY_LATER else status


def _ask(raw: bytes, arguments: argparse.Namespace) -> dict[str, Any]:
    url = urlsplit(arguments.url if "://" in arguments.url else f"http://{arguments.url}")
    if url.scheme not in ("http", "https") or not url.hostname:
        raise _Unanswered("--url must be an address such as http://127.0.0.1:8000")
    given = {"tenant": arguments.tenant, "id": arguments.id}
    query = urlencode({name: value for name, value in given.items() if value})
    headers = {"Content-Type": MAIL_TYPE} | bearer_header()
    connect = HTTPSConnection if url.scheme == "https" else HTTPConnection
    with closing(connect(url.hostname, url.port, timeout=arguments.timeout)) as connection:
        connection.request("POST", f"{url.path.rstrip('/')}/v1/predict?{query}", raw, headers)
        response = connection.getresponse()
        status, body = response.status, response.read()
    said = f"it answered {status}: {body[:200].decode(errors='replace')!r}"
    if status in _NEVER_ANSWERED:
        return {"label": None, "reason": said}
    answer = json.loads(body) if status == 200 else None
    if not isinstance(answer, dict) or "label" not in answer:
        raise _Unanswered(said)
    return answer


def _judge(answer: dict[str, Any], spam_label: str) -> tuple[str, int]:
    """The daemon's `label` decides, even where another class is likelier."""
    if answer["label"] is None:
        return _unsure(answer.get("reason", "the model has no answer"))
    label, spam = label_key(answer["label"]), label_key(spam_label)
    chances = {label_key(name): chance for name, chance in answer.get("probabilities", {}).items()}
    if len(chances) < 2:
        return _unsure("the model has learned only one class")
    if spam not in chances:
        return _unsure(f"the model has no class {spam_label!r}; see --spam-label")
    verdict = f"{quote(label)}; spam-probability={chances[spam]:.4f}"
    return verdict, SPAM if label == spam else NOT_SPAM


def _unsure(reason: str) -> tuple[str, int]:
    print(f"billhook: no verdict: {reason}", file=sys.stderr)
    return "unsure", UNSURE
