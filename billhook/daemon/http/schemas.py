"""The shapes of requests and answers, for the OpenAPI document. No request is parsed by them."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

from billhook.connectors.formats.decoder import ENVELOPE_FIELDS
from billhook.core.data.labels import Label
from billhook.core.inspection.explain import Explanation
from billhook.core.report.types import Report
from billhook.daemon.feedback.outcomes import Outcome
from billhook.daemon.tenants.challenger import Scorecard

_RECORD = {
    "type": "object",
    "description": "all but label, id, tenant, mailbox and sample_weight are features",
    "examples": [{"subject": "Lunch?", "text": "Noon at the usual place", "label": "ham"}],
}


def body_of(content: dict[str, Any]) -> dict[str, Any]:
    schemas = {media_type: {"schema": schema} for media_type, schema in content.items()}
    return {"requestBody": {"required": True, "content": schemas}}


RECORDS = body_of(
    {
        "application/json": {"anyOf": [_RECORD, {"type": "array", "items": _RECORD}]},
        "application/x-ndjson": {"type": "string"},
        "message/rfc822": {"type": "string", "format": "binary"},
    }
) | {
    "parameters": [
        {"name": name, "in": "query", "description": "For raw mail.", "schema": {"type": "string"}}
        for name in ENVELOPE_FIELDS
    ]
}
_EXPLAIN = {"name": "explain", "in": "query", "schema": {"type": "boolean", "default": False}}
_KEEP = {"name": "keep", "in": "query", "schema": {"type": "boolean", "default": True}}
ASKED = RECORDS | {"parameters": [*RECORDS["parameters"], _EXPLAIN, _KEEP]}
MODEL = body_of({"application/octet-stream": {"type": "string", "format": "binary"}})


class Rejection(BaseModel):
    index: int
    reason: str


class Learned(BaseModel):
    accepted: int
    rejected: list[Rejection]


class LabelOutcome(BaseModel):
    index: int
    id: str
    known: bool | None
    outcome: Outcome | Literal["pending"]


class Labelled(Learned):
    labels: list[LabelOutcome]


class Prediction(BaseModel):
    label: str | int | float | bool | None
    probabilities: dict[str, float]
    version: int
    id: str | None = None
    reason: str | None = None
    rejected: bool = False
    explanation: Explanation | None = None


class ModelSummary(BaseModel):
    tenant: str
    learned: int
    version: int
    digest: str | None = None
    owned: bool
    frozen: bool
    group: str | None
    error: float | None
    trend: float | None
    quarantine: str | None
    health: str
    health_level: str
    last_label_ms: int | None


class HealthFinding(BaseModel):
    state: str
    level: str
    title: str
    summary: str
    advice: str


class RefusedRecords(BaseModel):
    tenant: str
    reason: str
    records: int
    last_ms: int


class LateCounts(BaseModel):
    kept: int
    waiting: int
    matched: int
    unmatched: int
    expired: int


@dataclass(frozen=True)
class Feedback:
    late: LateCounts
    labels: dict[str, int]
    held: int
    evicted: int
    kept_bytes: int


class MailboxLabel(BaseModel):
    id: str
    label: Label
    answer: Label | None
    timestamp_ms: int
    record: dict[str, Any]


class HeldLabel(BaseModel):
    id: str | None
    label: Label | None
    mailbox: str | None
    timestamp_ms: int
    source: str
    record: dict[str, Any]


@dataclass(frozen=True)
class TenantReport(Report, Feedback):
    tenant: str
    version: int
    frozen: bool
    group: str | None
    owned: bool
    as_of_ms: int
    is_text: bool
    trend: float | None
    quarantine: str | None
    health: str
    health_level: str
    findings: list[HealthFinding]
    refused: list[RefusedRecords]
    last_label_ms: int | None
    rolled_back_at: list[int]
    error_note: str | None
    challenger: Scorecard | None


class VersionSummary(BaseModel):
    version: int
    learned: int
    timestamp_ms: int
    error: float | None
    kept_for: list[str]


class Controlled(BaseModel):
    tenant: str
    applied: bool


class Withdrawn(Controlled):
    found: int


class DeleteResult(Controlled):
    had_model: bool


class HeldSettled(Controlled):
    held: int


class Readiness(BaseModel):
    ready: bool
    problems: list[str]


class DeadLetter(BaseModel):
    id: str
    timestamp_ms: int
    source: str
    offset: int | None
    item: int
    reason: str
    payload: str
    headers: dict[str, str]
    rebuilt: bool
    tenant: str


class Resend(BaseModel):
    ids: list[str] | None


class Unsent(BaseModel):
    id: str
    reason: str


class Resent(BaseModel):
    resent: int
    failed: list[Unsent]


class Imported(Controlled):
    learned: int
    digest: str
