"""`billhook export`: save models from a running daemon."""

import argparse
import json
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from billhook.cli.remote import add_url, ask

TENANTS = "tenants.json"
"""In a ZIP file of models, maps each tenant to its member. A tenant's name is never a path."""


def add_tenant_arguments(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--tenant", default="default", help="whose model (default: default)")
    which.add_argument("--all", action="store_true", help="every tenant's; FILE is a ZIP file")
    add_url(parser)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="where to write the model")
    add_tenant_arguments(parser)


def execute(arguments: argparse.Namespace) -> None:
    from billhook.connectors.state.backup import replacing

    def model_of(tenant: str) -> bytes:
        return ask(arguments.url, "GET", "/v1/export", params={"tenant": tenant}).content

    with replacing(arguments.file) as draft:
        if arguments.all:
            ask(arguments.url, "GET", "/readyz")  # A daemon that is starting lists only some.
            models = ask(arguments.url, "GET", "/v1/models").json()
            members = {each["tenant"]: f"{number}.model" for number, each in enumerate(models)}
            with ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1) as archive:
                archive.writestr(TENANTS, json.dumps(members))
                for tenant, member in members.items():
                    archive.writestr(member, model_of(tenant))
        else:
            draft.write_bytes(model_of(arguments.tenant))
    whose = f"{len(members):,} tenants" if arguments.all else f"tenant {arguments.tenant!r}"
    print(f"Wrote {whose} to {arguments.file}")
