"""A record or a label as the log holds it, with where it came from and the bytes that it came in.

Most records are logged as they arrived, reserved fields and all, which costs no second copy and no
writing of JSON. A body is a JSON line that names the fields to take out of those, then an array of
rows.
"""

from base64 import b64decode, b64encode
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

import orjson

from billhook.connectors.formats.decoder import CONTENT_TYPE
from billhook.connectors.formats.parts import array_elements
from billhook.connectors.formats.plain import pop_from_each
from billhook.connectors.mail import MAIL_TYPE
from billhook.connectors.records import JSON_TYPE, Layout, Record, write_record
from billhook.connectors.state.dead_letters import Letter
from billhook.connectors.state.log import Entry
from billhook.core.data.chunk import Past
from billhook.core.data.labels import Label, label_key

Row = Sequence[Any]
"""A plain sequence, because there is one for every record. These are its slots."""
TENANT, FEATURES, LABEL, ID, WEIGHT, MAILBOX, CONTENT_ID = range(7)
"""As in a `Record`."""
SOURCE, OFFSET, ITEM = range(7, 10)
"""As in a `Letter`."""
KIND = 10
ORIGINAL = 11
"""`VERBATIM`, `NO_ORIGINAL`, or what `original` returns."""
SERVED_AS = 12
"""For a prediction, the label and the probabilities that were answered. If the tenant had a
challenger, a third item holds that one's number, label and probabilities."""
FIRST_MS = 13
"""For a label that waited, was held or was set aside, when it first arrived."""

# The kinds of row.
EXAMPLE = "example"
"""From a route that takes both whole labelled records and late labels."""
LABEL_ONLY = "label"
"""From a route for labels. It has no features."""
PREDICTED = "predicted"
READ_ONLY = "read-only"
"""Predicted for a caller who may not teach, so it never gets an implied label."""
NULL_LABELLED = "null-labelled"
"""Predicted because its label was null. It may have been meant as a withdrawal."""

VERBATIM = None
"""The features are logged as the record's own text, from an `orjson.Fragment`."""
NO_ORIGINAL = False

OWN_SOURCE = "daemon"

ROUTE = "billhook-route"
"""A dead letter has this header if it came by a route for labels."""

Place = tuple[str, int | None, int]

dump = partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY)


class Lesson(list[Any]):
    """A label's row, with the features of the kept record that it is for."""

    number: int
    """The label's place in the tenant's `Lineage`."""
    row: Row
    """The row as it came."""
    past: Past | None = None
    served: Sequence[Any] | None = None
    """The record's `SERVED_AS`."""
    overturns: Label | None = None
    """The implied label that the served answer was scored against, if this takes its place."""

    @property
    def more_wrong(self) -> int:
        """1 if it shows an answer that was scored as right to be wrong, and -1 for the reverse."""
        if self.overturns is None or not self.served or self.served[0] is None:
            return 0
        served = label_key(self.served[0])
        return (served == label_key(self.overturns)) - (served == label_key(self[LABEL]))


def row_of(
    record: Record, place: Place, kind: str, came_as: Any = NO_ORIGINAL, served: Any = None
) -> Row:
    return (*record[:SOURCE], *place, kind, came_as, served, None)


def label_row(
    tenant: str, record_id: str, label: Label | None, mailbox: str | None, weight: float = 1.0
) -> Row:
    """Return a label that the daemon itself gives."""
    record = Record(tenant, {}, label, record_id, weight, mailbox)
    return row_of(record, (OWN_SOURCE, None, 0), LABEL_ONLY)


def original(payload: bytes, content_type: str = JSON_TYPE) -> tuple[str, str]:
    return content_type, b64encode(payload).decode()


def first_seen(row: Row, timestamp_ms: int) -> Row:
    """Return a label's row with the time at which it first arrived, unless it has one."""
    return [*row[:FIRST_MS], row[FIRST_MS] or timestamp_ms]


def with_features(row: Row, features: dict[str, Any], mailbox: str | None = None) -> list[Any]:
    changed = list(row)
    changed[FEATURES], changed[MAILBOX] = features, mailbox or row[MAILBOX]
    return changed


def to_store(row: Row, timestamp_ms: int, features: dict[str, Any]) -> list[Any]:
    """Return a label's row as it is kept for later: with only these features, under its one id."""
    stored = with_features(first_seen(row, timestamp_ms), features)
    stored[ID], stored[ORIGINAL] = row[CONTENT_ID] or row[ID], NO_ORIGINAL
    return stored


def pack(rows: Sequence[Row], layout: Layout, receipt: str = "") -> bytes:
    return b"\n".join((dump({"reserved": layout.reserved(), "receipt": receipt}), dump(rows)))


def unpack(entry: Entry) -> tuple[list[Any], str]:
    """Return an entry's rows, and the name of the receipt that its sender awaits, if any."""
    header, rows = map(orjson.loads, entry.body.split(b"\n", 1))
    if entry.version == 1:
        header, rows = {"reserved": header, "receipt": ""}, list(map(upgraded_row, rows))
    records = [row[FEATURES] for row in rows if row[ORIGINAL] is VERBATIM]
    for name in header["reserved"]:
        pop_from_each(records, name)
    return rows, header["receipt"]


def upgraded_row(row: Row) -> list[Any]:
    """In format 1 a row with no label was a prediction, and a tenth slot had two meanings."""
    tenant, features, label, record_id, weight, source, offset, item, came_as, last, *_ = *row, None
    extra = (READ_ONLY, came_as, last, None) if label is None else (EXAMPLE, came_as, None, last)
    return [tenant, features, label, record_id, weight, None, None, source, offset, item, *extra]


def recover_originals(rows: Sequence[Any], body: bytes) -> None:
    """Give the rows that were unpacked from `body` their text. It is slow, and seldom needed."""
    for row, text in zip(rows, array_elements(body.partition(b"\n")[2]), strict=True):
        if row[ORIGINAL] is VERBATIM:
            _, record, *_ = array_elements(text)
            row[ORIGINAL] = original(record)


def one_by_one(entry: Entry) -> Iterator[Row]:
    """Yield an entry's rows with their originals, parsing each alone."""
    header, _, array = entry.body.partition(b"\n")
    for text in array_elements(array):
        rows, _ = unpack(entry._replace(body=(body := b"%s\n[%s]" % (header, text))))
        recover_originals(rows, body)
        yield from rows


def only_for(tenants: Collection[str], body: bytes) -> tuple[int, bytes]:
    """Return how many rows these tenants have, and a body of those alone."""
    header, _, array = body.partition(b"\n")
    texts = [text for text in array_elements(array) if orjson.loads(text)[TENANT] in tenants]
    return len(texts), b"%s\n[%s]" % (header, b",".join(texts))


def letter_for(row: Row, reason: str, layout: Layout) -> Letter:
    """Set a record aside, with all that it takes to read it again as it was first read."""
    if row[ORIGINAL]:
        content_type, payload = row[ORIGINAL][0], b64decode(row[ORIGINAL][1])
    else:
        content_type, payload = JSON_TYPE, dump(_rebuild(row, layout))
    headers = {CONTENT_TYPE: content_type}
    if content_type == MAIL_TYPE:
        headers |= {
            "label": row[LABEL],
            "id": row[ID],
            "tenant": row[TENANT],
            "mailbox": row[MAILBOX],
        }
    if row[KIND] == LABEL_ONLY and not row[FEATURES]:
        headers[ROUTE] = LABEL_ONLY
    return Letter(
        *(row[SOURCE], row[OFFSET], row[ITEM], reason, payload),
        rebuilt=not row[ORIGINAL],
        timestamp_ms=row[FIRST_MS] or 0,
        tenant=row[TENANT],
        headers={name: value.encode() for name, value in headers.items() if value},
    )


def _rebuild(row: Row, layout: Layout) -> dict[str, Any]:
    record = Record._make([*row[:SOURCE], row[LABEL] is None])
    return row[FEATURES] | write_record(record._replace(features={}), layout)
