"""The routes behind the page's box: check a message, teach it a label, or teach a file."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import batched, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Depends, HTTPException, Request, Response

from billhook.connectors.files import BadFile, FileOptions, read_records
from billhook.connectors.files.compression import decompressed
from billhook.connectors.files.source import SUFFIXES, list_names
from billhook.connectors.formats.decoder import Decoded
from billhook.connectors.formats.parts import MAX_MESSAGE_RECORDS
from billhook.connectors.records import DEFAULT_TENANT, Record, tenant_of
from billhook.core.data.labels import check_label
from billhook.core.report.names import MAX_NAMES, leaves_of
from billhook.daemon.daemon import Daemon
from billhook.daemon.feedback.outcomes import Outcome
from billhook.daemon.http.bodies import body_of, json_response
from billhook.daemon.http.pasted import Form, form_of, read_pasted
from billhook.daemon.ingest.predictions import predict
from billhook.errors import BadRecord, ConfigError

SOURCE = "page"
MAX_FILE_BYTES = 16 * 2**20
BATCH_RECORDS = 500
SHOWN_REASONS, SHOWN_CHARS = 3, 30
_USE_SEND = "send it with `billhook send`"


@dataclass
class Box:
    """What the page says of the text in its box."""

    tenant: str
    form: Form | Literal["auto"] = "auto"
    field: str = "text"


def add(router: APIRouter, daemon: Daemon) -> None:
    checkers, teachers, files = CapacityLimiter(2), CapacityLimiter(8), CapacityLimiter(1)

    @router.post("/v1/trial", include_in_schema=False)
    async def check(request: Request, box: Annotated[Box, Depends()]) -> Response:
        given = daemon, await body_of(request), box
        return json_response(await to_thread.run_sync(_check, *given, limiter=checkers))

    @router.post("/v1/trial/teach", include_in_schema=False)
    async def teach(request: Request, box: Annotated[Box, Depends()], label: str) -> Response:
        given = daemon, await body_of(request), box, label
        return json_response(
            {"outcome": await to_thread.run_sync(_teach, *given, limiter=teachers)}
        )

    @router.post("/v1/trial/file", include_in_schema=False)
    async def teach_file(request: Request, file: Annotated[File, Depends()]) -> Response:
        given = daemon, await body_of(request), file
        return json_response(await to_thread.run_sync(_teach_file, *given, limiter=files))


def _read(
    daemon: Daemon, pasted: bytes, box: Box, label: str | None = None
) -> tuple[Record, dict[str, Any]]:
    """Return the record, and how it was read."""
    daemon.require_kernels()
    name = tenant_of(box.tenant)
    tenant = daemon.shards.home_of(name).tenants.get(name)
    vitals = tenant and tenant.vitals()
    is_text = not vitals or vitals.is_text
    form = form_of(pasted, is_table=not is_text) if box.form == "auto" else box.form
    record = read_pasted(pasted, form, box.field, daemon.settings.layout, label)
    values = {path: str(value)[:SHOWN_CHARS] for path, value in leaves_of(record.features)}
    known = tenant.field_names() if tenant and not is_text else []
    # A text model reads the words of any field, and a very wide table's names are not all kept.
    unknown = [path for path in values if path not in known] if 0 < len(known) < MAX_NAMES else []
    if len(unknown) == len(values) > 0 and (label is None or form == "text"):
        raise BadRecord(
            f"Nothing was read. This model takes records with the fields {list_names(known)}. "
            "Fill in its form, or give JSON, or a CSV row under its header."
        )
    read = {"form": form, "is_text": is_text, "fields": list(values), "values": values}
    return record._replace(tenant=name), read | {"unknown": unknown}


def _check(daemon: Daemon, pasted: bytes, box: Box) -> dict[str, Any]:
    record, read = _read(daemon, pasted, box)
    answers = predict(daemon.shards, Decoded([(0, record)]), daemon.settings.verdicts, reasons=True)
    return {"read": read, "answer": answers[0]}


def _teach(daemon: Daemon, pasted: bytes, box: Box, label: str) -> str:
    check_label(label)
    record, _ = _read(daemon, pasted, box, label)
    # Once logged, a mistyped label would stand between the message's last label and its next.
    tenant = daemon.shards.home_of(record.tenant).tenants.get(record.tenant)
    if tenant and (reason := tenant.objection_to(label)):
        raise BadRecord(reason)
    uploaded = daemon.uploads.log_record(record, SOURCE)
    if uploaded.rejected:
        raise BadRecord(uploaded.rejected[0])
    outcome = uploaded.outcomes.get(0, "pending")
    if outcome == Outcome.REPEATED:  # So is a label that the model refused the first time.
        served = daemon.shards.home_of(record.tenant).tenants.serve(record.tenant)
        if served is None or served.snapshot.place_of(label) < 0:
            raise BadRecord("the model has refused this label; see its refused records")
    return outcome


@dataclass
class File:
    tenant: str
    name: str
    label: str
    """The column that holds the labels."""
    label_as: str = ""


@dataclass
class Taught:
    accepted: int = 0
    rejected: int = 0
    reasons: list[str] = field(default_factory=list)
    """The first few."""
    stopped: str = ""
    """Why the rest of the file was not read."""

    def reject(self, reason: str) -> None:
        self.rejected += 1
        self.reasons = [*self.reasons, reason][:SHOWN_REASONS]


def _teach_file(daemon: Daemon, content: bytes, file: File) -> Taught:
    """Parquet and compressed files can unpack to any size, so they are left to `billhook send`."""
    daemon.require_kernels()
    suffix, taught = Path(file.name).suffix.lower(), Taught()
    kind = next((kind for kind in ("csv", "jsonl", "mail") if suffix in SUFFIXES[kind]), None)
    if kind is None:
        raise BadRecord(f"the name is not that of a CSV, JSON Lines or mail file; {_USE_SEND}")
    if len(content) > MAX_FILE_BYTES:
        raise HTTPException(413, f"the file is over {MAX_FILE_BYTES // 2**20} MiB; {_USE_SEND}")
    if kind == "mail" and not file.label_as:
        raise BadRecord("say which label this mail is to get")
    with TemporaryDirectory(prefix="billhook-") as folder:
        (path := Path(folder, f"file{suffix}")).write_bytes(content)
        with path.open("rb") as raw:
            if decompressed(raw) is not raw:
                raise BadRecord(f"the file is compressed; {_USE_SEND}")
        options = FileOptions(format=kind, label_as=file.label_as if kind == "mail" else "")
        for batch in batched(
            _records(daemon, path, options, file, taught), BATCH_RECORDS, strict=False
        ):
            delivery = daemon.submit(batch)
            taught.accepted += len(delivery.rows)
            for letter in delivery.refused:
                taught.reject(letter.reason)
    return taught


def _records(
    daemon: Daemon, path: Path, options: FileOptions, file: File, taught: Taught
) -> Iterator[Record]:
    tenant = tenant_of(file.tenant)

    def reject(line: int, reason: str) -> None:
        taught.reject(f"Line {line}: {reason}")
        daemon.intake.refusals.note([(tenant, reason)])

    try:
        layout = replace(daemon.settings.layout, label=file.label)
        records = read_records(path, layout, options, reject=reject)
        for record in islice(records, MAX_MESSAGE_RECORDS):
            if record.tenant in (DEFAULT_TENANT, tenant):
                yield record._replace(tenant=tenant)
            else:
                taught.reject("A record names another tenant")
        if next(records, None):
            taught.stopped = f"the file has over {MAX_MESSAGE_RECORDS:,} records; {_USE_SEND}"
    except (BadFile, ConfigError) as error:
        taught.stopped = str(error).replace(str(path), file.name)
