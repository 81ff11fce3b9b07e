"""`billhook export`: save a tenant's model from a running daemon."""

import argparse
from pathlib import Path

from billhook.cli.remote import add_url, ask
from billhook.connectors.backup import replacing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="where to write the model")
    parser.add_argument("--tenant", default="default", help="whose model (default: default)")
    add_url(parser)


def execute(arguments: argparse.Namespace) -> None:
    model = ask(arguments.url, "GET", "/v1/export", params={"tenant": arguments.tenant}).content
    with replacing(arguments.file) as draft:
        draft.write_bytes(model)
    print(f"Wrote the model of tenant {arguments.tenant!r} to {arguments.file}")
