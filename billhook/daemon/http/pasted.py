"""Reads what someone typed or pasted into the page, which comes with no content type."""

import csv
import re
from contextlib import suppress
from hashlib import sha256
from typing import Any, Literal

import orjson

from billhook.connectors.files.csv_table import DELIMITERS
from billhook.connectors.formats.decoder import Decoder
from billhook.connectors.json_text import check_size, parse_json
from billhook.connectors.mail.identity import CONTENT_ID_PREFIX, ID_BYTES
from billhook.connectors.mail.mime import NotMail, parse
from billhook.connectors.records import Layout, Record, is_empty, read_record
from billhook.core.data.labels import Label
from billhook.errors import BadRecord

Form = Literal["text", "mail", "json", "csv"]

_JSON = re.compile(rb'\s*\{\s*["}]')
_HEADER = re.compile(rb"\s*(?:From .*\n)?[!-9;-~]+:")


def form_of(pasted: bytes, is_table: bool) -> Form:
    r"""Tell mail and records from text that only begins like them.

    >>> texts = b"Date: Friday. Click here", b"{Name}, you won", b"X-A: 1\nTo: b\n\nHi", b'{"a":'
    >>> [form_of(each, is_table=False) for each in texts]
    ['text', 'text', 'mail', 'json']
    """
    if _JSON.match(pasted):
        return "json"
    if _HEADER.match(pasted):
        with suppress(NotMail):
            message = parse(pasted)
            if len(message.headers) > 1 or ("subject" in message.headers and len(message.body)):
                return "mail"
    return "csv" if is_table and _csv_row(pasted) else "text"


def read_pasted(
    pasted: bytes, form: Form, field: str, layout: Layout, label: Label | None = None
) -> Record:
    """Return a record that is known by its content, as mail is, or raise `BadRecord`."""
    if form == "mail":
        decoded = Decoder(layout).decode(pasted, {} if label is None else {"label": label})
        if not decoded.records:
            raise BadRecord(decoded.rejected[0][1] if decoded.rejected else "the message is empty")
        return decoded.records[0][1]
    check_size(pasted)
    if form == "text":
        record = read_record({}, layout)._replace(features={field: _text(pasted)})
    else:
        record = read_record(_object(pasted, form), layout)
    if is_empty(record.features):
        raise BadRecord("the record has no value in any field")
    digest = sha256(orjson.dumps(record.features, option=orjson.OPT_SORT_KEYS)).digest()
    name = CONTENT_ID_PREFIX + digest[:ID_BYTES].hex()
    return record._replace(label=label, id=name, content_id=name, is_null=False)


def _text(pasted: bytes) -> str:
    return pasted.decode(errors="replace").strip()


def _object(pasted: bytes, form: Form) -> Any:
    if form == "json":
        return parse_json(pasted)
    if (row := _csv_row(pasted)) is None:
        raise BadRecord("give two lines of CSV with as many cells each: the header and one row")
    return row


def _csv_row(pasted: bytes) -> dict[str, str] | None:
    if len(lines := _text(pasted).splitlines()) != 2:
        return None
    with suppress(csv.Error):
        header, cells = csv.reader(lines, delimiter=max(DELIMITERS, key=lines[0].count))
        if len(header) == len(cells) > 1:
            return dict(zip(map(str.strip, header), cells, strict=True))
    return None
