"""The HTTP routes for an operator who looks after kept records and labels."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response

from billhook.connectors.records import id_of, mailbox_of
from billhook.connectors.state.checkpoints import Lineage
from billhook.daemon import operations
from billhook.daemon.daemon import Daemon
from billhook.daemon.feedback.kept import Kept, mailbox_name
from billhook.daemon.feedback.ledger import Ledgers
from billhook.daemon.feedback.outcomes import LABEL_COUNTS, LATE_COUNTS
from billhook.daemon.http import schemas
from billhook.daemon.http.bodies import json_response
from billhook.daemon.log import entries
from billhook.daemon.log.rows import FEATURES, FIRST_MS, ID, LABEL, MAILBOX, SOURCE, Row

MAX_LISTED = 1_000


def counts(figures: Mapping[str, int]) -> dict[str, Any]:
    return {
        "late": {name: figures.get(name, 0) for name in LATE_COUNTS},
        "labels": {name: figures.get(name, 0) for name in LABEL_COUNTS},
        "held": figures.get("held", 0),
        "evicted": figures.get("evicted", 0),
        "kept_bytes": figures.get("kept_bytes", 0),
    }


def add(router: APIRouter, daemon: Daemon) -> None:
    shape: dict[str, Any] = {"response_model": schemas.Controlled}

    def figures_of(tenant: str) -> Mapping[str, int]:
        return daemon.shards.home_of(tenant).figures_of(tenant)

    def settle_held(kind: str, tenant: str) -> Response:
        held = figures_of(tenant).get("held", 0)
        return json_response(operations.order(daemon, kind, tenant) | {"held": held})

    @router.get("/v1/feedback", response_model=schemas.Feedback)
    def feedback(tenant: str = "default") -> Response:
        """Count a tenant's kept records and what became of its labels. It need not have a model."""
        return json_response(counts(figures_of(tenant)))

    @router.get("/v1/held", response_model=list[schemas.HeldLabel])
    def list_held(
        tenant: str = "default", limit: Annotated[int, Query(ge=1, le=MAX_LISTED)] = 100
    ) -> Response:
        """List the first labels that are held for a tenant."""
        ledgers = daemon.shards.home_of(tenant).ledgers
        ledger = ledgers.get(tenant)
        found = ledgers.journals.walk(ledger.held, 0, ledger.held.end) if ledger else ()
        return json_response(
            [_held(*each) for _, each in islice(chain.from_iterable(found), limit)]
        )

    @router.post("/v1/held/learn", response_model=schemas.HeldSettled)
    def learn_held(tenant: str = "default") -> Response:
        """Learn the held labels, in the order in which they came."""
        return settle_held(entries.RELEASE, tenant)

    @router.post("/v1/held/discard", response_model=schemas.HeldSettled)
    def discard_held(tenant: str = "default") -> Response:
        """Throw the held labels away."""
        return settle_held(entries.DISCARD, tenant)

    def reports_of(tenant: str, mailbox: str) -> Iterable[dict[str, Any]]:
        home = daemon.shards.home_of(tenant)
        if tenant not in home.ledgers or tenant not in home.tenants:
            return ()
        return _reports(home.ledgers, tenant, mailbox, home.tenants[tenant].lineage)

    @router.get("/v1/mailbox", response_model=list[schemas.MailboxLabel])
    def list_reports(
        mailbox: str,
        tenant: str = "default",
        limit: Annotated[int, Query(ge=1, le=MAX_LISTED)] = 100,
    ) -> Response:
        """List the labels from one mailbox that the model now holds, newest first."""
        return json_response(list(islice(reports_of(tenant, _required(mailbox)), limit)))

    @router.post("/v1/mailbox/withdraw", response_model=schemas.Withdrawn)
    def withdraw(mailbox: str, tenant: str = "default") -> Response:
        """Take back every label from one mailbox whose record is still kept."""
        name = _required(mailbox)
        found = sum(1 for _ in reports_of(tenant, name))
        answer = operations.order(daemon, entries.WITHDRAW, tenant, name)
        return json_response(answer | {"found": found})

    @router.post("/v1/erase", **shape)
    def erase(tenant: str = "default", id: str = "", mailbox: str = "") -> Response:
        """Remove the stored text of one record, or of one mailbox's records."""
        record_id, whose = id_of(id), mailbox_of(mailbox)
        if (record_id is None) == (whose is None):
            raise HTTPException(400, "give either id or mailbox")
        return json_response(operations.erase(daemon, tenant, record_id, whose))


def _held(row: Row, copy: list[Any] | None) -> dict[str, Any]:
    return {
        "id": row[ID],
        "label": row[LABEL],
        "mailbox": row[MAILBOX],
        "timestamp_ms": row[FIRST_MS],
        "source": row[SOURCE],
        "record": Kept.from_json(copy).features if copy else row[FEATURES],
    }


def _required(mailbox: str) -> str:
    if (name := mailbox_of(mailbox)) is None:
        raise HTTPException(400, "the mailbox is empty")
    return name


def _reports(
    ledgers: Ledgers, tenant: str, mailbox: str, lineage: Lineage
) -> Iterator[dict[str, Any]]:
    records, seen = ledgers[tenant].records, set[str]()

    def versions_of(name: str) -> Iterator[Kept]:
        return map(Kept.from_json, ledgers.journals.newest(records, name))

    for record_id in (
        each.id for each in versions_of(mailbox_name(mailbox)) if each.id not in seen
    ):
        seen.add(record_id)
        kept = next(versions_of(record_id), None)
        if kept and (noted := kept.reported_by(mailbox, lineage)):
            features = next(filter(None, (each.features for each in versions_of(record_id))), {})
            yield {
                "id": record_id,
                "label": noted.label,
                "answer": kept.served and kept.served[0],
                "timestamp_ms": noted.timestamp_ms,
                "record": features,
            }
