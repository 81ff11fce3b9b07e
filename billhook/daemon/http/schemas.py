"""The shapes of requests and answers, for the OpenAPI document. No request is parsed by them."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from billhook.core.inspection.explain import Explanation
from billhook.core.report.types import Report

_RECORD = {
    "type": "object",
    "description": "label, id, tenant and sample_weight are reserved; the rest are features",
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
        for name in ("label", "id", "tenant")
    ]
}
_EXPLAIN = {"name": "explain", "in": "query", "schema": {"type": "boolean", "default": False}}
ASKED = RECORDS | {"parameters": [*RECORDS["parameters"], _EXPLAIN]}
MODEL = body_of({"application/octet-stream": {"type": "string", "format": "binary"}})


class Rejection(BaseModel):
    index: int
    reason: str


class Learned(BaseModel):
    accepted: int
    rejected: list[Rejection]


class Prediction(BaseModel):
    label: str | int | float | bool | None
    probabilities: dict[str, float]
    version: int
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


class LateCounts(BaseModel):
    kept: int
    waiting: int
    matched: int
    unmatched: int
    expired: int


@dataclass(frozen=True)
class TenantReport(Report):
    tenant: str
    version: int
    frozen: bool
    group: str | None
    rolled_back_at: list[int]
    late: LateCounts
    held: int


class VersionSummary(BaseModel):
    version: int
    learned: int
    timestamp_ms: int


class Controlled(BaseModel):
    tenant: str
    applied: bool


class DeleteResult(Controlled):
    had_model: bool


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


class Imported(BaseModel):
    tenant: str
    learned: int
    digest: str
