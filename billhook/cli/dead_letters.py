"""`billhook dead-letters`: list what was set aside, or send it again."""

import argparse
import json
import sys
from base64 import b64decode

from billhook.cli.remote import add_url, ask


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("list", "resend"), default="list")
    parser.add_argument("ids", nargs="*", metavar="ID", help="which letters (default: all)")
    parser.add_argument("--json", action="store_true", help="list JSON Lines, payloads in base64")
    add_url(parser)


def execute(arguments: argparse.Namespace) -> int:
    if arguments.action == "resend":
        return _resend(arguments.url, arguments.ids)
    letters = ask(arguments.url, "GET", "/v1/dead-letters").json()
    letters = [each for each in letters if each["id"] in arguments.ids or not arguments.ids]
    for letter in letters:
        print(json.dumps(letter) if arguments.json else _line(letter))
    print(f"{len(letters):,} dead letters", file=sys.stderr)
    return 0


def _line(letter: dict) -> str:
    offset = "" if letter["offset"] is None else f"@{letter['offset']}"
    # repr, so that a payload cannot drive the terminal.
    start = repr(b64decode(letter["payload"])[:60].decode(errors="backslashreplace"))
    place = f"{letter['source']}{offset}[{letter['item']}]"
    return "\t".join((letter["id"], place, letter["reason"], start))


def _resend(url: str, ids: list[str]) -> int:
    answer = ask(url, "POST", "/v1/dead-letters/resend", json={"ids": ids or None}).json()
    for failure in answer["failed"]:
        print(f"{failure['id']}\t{failure['reason']}", file=sys.stderr)
    print(f"Sent {answer['resent']:,} again; {len(answer['failed']):,} could not be read")
    return 1 if answer["failed"] else 0
