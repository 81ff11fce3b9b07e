"""`billhook import`: start a tenant of a running daemon from a saved model."""

import argparse
from pathlib import Path

from billhook.cli.remote import add_url, ask
from billhook.errors import BillhookError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="from export or Classifier.save")
    parser.add_argument("--tenant", default="default", help="who gets it (default: default)")
    parser.add_argument("--replace", action="store_true", help="drop the model that it has")
    add_url(parser)


def execute(arguments: argparse.Namespace) -> None:
    try:
        model = arguments.file.read_bytes()
    except OSError as error:
        raise BillhookError(f"cannot read {arguments.file}: {error.strerror}") from None
    query = {"tenant": arguments.tenant, "replace": arguments.replace}
    answer = ask(arguments.url, "POST", "/v1/import", params=query, content=model).json()
    print(f"Tenant {arguments.tenant!r} starts from a model of {answer['learned']:,} labels")
