"""A record as the log holds it, with where it came from and the bytes that it came in.

Most records are logged as they arrived, reserved fields and all, which costs no second copy and no
writing of JSON. A body is a JSON line of the fields to take out of those, then an array of rows.
"""

from base64 import b64decode, b64encode
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import orjson

from billhook.connectors.formats.decoder import CONTENT_TYPE
from billhook.connectors.formats.plain import pop_from_each
from billhook.connectors.json_text import array_elements
from billhook.connectors.mail.mime import MAIL_TYPE
from billhook.connectors.records import JSON_TYPE, Layout, Record, write_record
from billhook.connectors.state.dead_letters import Letter
from billhook.core.data.chunk import Past

Row = Sequence[Any]
"""A `Record`'s fields, then a `Letter`'s source, offset and item. Plain, because it is hot."""
TENANT, FEATURES, LABEL, ID, WEIGHT, SOURCE, OFFSET, ITEM = range(8)
ORIGINAL = 8
"""`VERBATIM`, `NO_ORIGINAL`, or what `original` returns."""
SERVED = 9
"""Only a prediction has this: the label and the probabilities that were answered."""
FIRST_MS = 9
"""Only a label that was set aside has this: when it first arrived."""

VERBATIM = None
"""The features are logged as the record's own text, from an `orjson.Fragment`."""
NO_ORIGINAL = False

dump = partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY)


class Joined(list[Any]):
    """A late label's row, with the features of the record that it is for."""

    past: Past


def pasts_of(rows: Sequence[Row]) -> list[Past | None] | None:
    if Joined not in map(type, rows):
        return None
    return [row.past if isinstance(row, Joined) else None for row in rows]


def original(payload: bytes, content_type: str = JSON_TYPE) -> tuple[str, str]:
    return content_type, b64encode(payload).decode()


def first_seen(row: Row, timestamp_ms: int) -> list[Any]:
    """Return a label's row with the time at which it first arrived, unless it has one."""
    return [*row, timestamp_ms][: FIRST_MS + 1]


def pack(rows: Sequence[Row], layout: Layout) -> bytes:
    return b"\n".join((dump(layout.reserved()), dump(rows)))


def unpack(body: bytes) -> list[Any]:
    """
    >>> row = ("acme", orjson.Fragment(b'{"x": 1.50, "label": 7}'), 7, None, 1, "http", None, 0)
    >>> [again] = unpack(body := pack([(*row, VERBATIM)], Layout()))
    >>> recover_originals([again], body)
    >>> again[FEATURES], letter_for(again, "", Layout()).payload
    ({'x': 1.5}, b'{"x": 1.50, "label": 7}')
    """
    reserved, rows = map(orjson.loads, body.split(b"\n", 1))
    records = [row[FEATURES] for row in rows if row[ORIGINAL] is VERBATIM]
    for name in reserved:
        pop_from_each(records, name)
    return rows


def recover_originals(rows: Sequence[Any], body: bytes) -> None:
    """Give the rows that were unpacked from `body` their text. It is slow, and seldom needed."""
    for row, text in zip(rows, array_elements(body.partition(b"\n")[2]), strict=True):
        if row[ORIGINAL] is VERBATIM:
            _, record, *_ = array_elements(text)
            row[ORIGINAL] = original(record)


def only_for(tenants: Collection[str], body: bytes) -> tuple[int, bytes]:
    """Return how many rows these tenants have, and a body of those alone."""
    reserved, _, array = body.partition(b"\n")
    texts = [text for text in array_elements(array) if orjson.loads(text)[TENANT] in tenants]
    return len(texts), b"%s\n[%s]" % (reserved, b",".join(texts))


def letter_for(row: Row, reason: str, layout: Layout) -> Letter:
    """Set a record aside, with all that it takes to read it again as it was first read."""
    if row[ORIGINAL]:
        content_type, payload = row[ORIGINAL][0], b64decode(row[ORIGINAL][1])
    else:
        is_text = row[ORIGINAL] is VERBATIM
        content_type, payload = JSON_TYPE, dump(row[FEATURES] if is_text else _rebuild(row, layout))
    headers = {CONTENT_TYPE: content_type}
    if content_type == MAIL_TYPE:
        headers |= {"label": row[LABEL], "id": row[ID], "tenant": row[TENANT]}
    return Letter(
        *(row[SOURCE], row[OFFSET], row[ITEM], reason, payload),
        rebuilt=row[ORIGINAL] is NO_ORIGINAL,
        tenant=row[TENANT],
        headers={name: value.encode() for name, value in headers.items() if value},
    )


def _rebuild(row: Row, layout: Layout) -> dict[str, Any]:
    return row[FEATURES] | write_record(Record(*row[:SOURCE])._replace(features={}), layout)
