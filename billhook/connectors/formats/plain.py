"""Checks many plain records at once, a field at a time, which is several times quicker.

A plain record is strict JSON with a label and features, and its reserved fields at the top. For any
other, this declines, and `Decoder` gives the full reading or the reason.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any, NamedTuple

import orjson

from billhook.connectors.json_text import MAX_RECORD_BYTES
from billhook.connectors.records import Layout, id_of, is_empty, mailbox_of, tenant_of, weight_of
from billhook.core.data.labels import Label, check_label
from billhook.core.data.limits import MAX_DEPTH, MAX_FIELDS, check_features

MAX_BRACKETS = 1_000
"""The log nests a record's text two levels deeper, and orjson reads 1,024. The parsed record cannot
vouch for the text's depth, since a repeated name hides its first value."""


class Reserved(NamedTuple):
    """The reserved fields of each record, as `read_record` would give them."""

    tenants: list[str]
    labels: list[Label]
    ids: list[str | None]
    weights: list[float]
    mailboxes: list[str | None]


def read_plain(texts: Sequence[Any], layout: Layout) -> Reserved | None:
    """
    >>> read_plain([b'{"x": 1, "label": "a", "id": 7}'], Layout())
    Reserved(tenants=['default'], labels=['a'], ids=['7'], weights=[1.0], mailboxes=[None])
    >>> read_plain([b'{"x": NaN, "label": "a"}'], Layout()) is None
    True
    """
    if layout.wrapper != "none" or any("." in name for name in layout.reserved()):
        return None
    try:
        return _read(texts, layout)
    except TypeError, ValueError:  # Among them, `BadRecord` and all that is not a JSON object.
        return None


def _read(texts: Sequence[bytes], layout: Layout) -> Reserved | None:
    if (longest := max(map(len, texts))) > MAX_RECORD_BYTES:
        return None
    records = list(map(orjson.loads, texts))
    labels = _column(records, layout.label, check_label)
    tenants = _column(records, layout.tenant, tenant_of)
    weights = _column(records, layout.sample_weight, weight_of)
    ids = _column(records, layout.id, id_of)
    mailboxes = _column(records, layout.mailbox, mailbox_of)
    if any(ids) and any(map(is_empty, records)):
        return None
    # A value takes two bytes at least, and a level of nesting takes a bracket.
    inner_brackets = _brackets(b"".join(texts)) - len(texts)
    if longest > 2 * MAX_FIELDS or inner_brackets >= MAX_DEPTH:
        if max(map(_brackets, texts)) > MAX_BRACKETS:
            return None
        for record in records:
            check_features(record)
    return Reserved(tenants, labels, ids, weights, mailboxes)


def _brackets(text: bytes) -> int:
    return text.count(b"{") + text.count(b"[")


def _column(records: list[Any], name: str, read: Callable[[Any], Any]) -> list[Any]:
    values = pop_from_each(records, name) if name else []
    if values.count(None) == len(values):
        return [read(None)] * len(records)
    return list(map(lru_cache(None, typed=True)(read), values))


def pop_from_each(records: Iterable[Any], name: str) -> list[Any]:
    pop: Any = dict.pop
    return list(map(pop, records, repeat(name), repeat(None)))
