"""`billhook import`: start tenants of a running daemon from saved models."""

import argparse
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from zipfile import BadZipFile, ZipFile, is_zipfile

from billhook.cli.export import TENANTS, add_tenant_arguments
from billhook.cli.remote import ask
from billhook.errors import BillhookError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="from export or Classifier.save")
    parser.add_argument("--replace", action="store_true", help="drop the model that a tenant has")
    add_tenant_arguments(parser)


def execute(arguments: argparse.Namespace) -> None:
    for tenant, model in _models(arguments):
        query = {"tenant": tenant, "replace": arguments.replace}
        answer = ask(arguments.url, "POST", "/v1/import", params=query, content=model).json()
        print(f"Tenant {tenant!r} starts from a model of {answer['learned']:,} labels")


def _models(arguments: argparse.Namespace) -> Iterator[tuple[str, bytes]]:
    try:
        if not arguments.all:
            if is_zipfile(arguments.file):
                raise BillhookError(f"{arguments.file} is a ZIP file of models; give --all")
            yield arguments.tenant, arguments.file.read_bytes()
            return
        with ZipFile(arguments.file) as archive:
            for tenant, member in json.loads(archive.read(TENANTS)).items():
                yield tenant, archive.read(member)
    except OSError as error:
        raise BillhookError(f"cannot read {arguments.file}: {error.strerror}") from None
    except BadZipFile, KeyError, ValueError, zlib.error:
        raise BillhookError(f"{arguments.file} is damaged, or is not from export --all") from None
