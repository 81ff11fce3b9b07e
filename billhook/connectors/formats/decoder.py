"""From the bytes of a Kafka message or an HTTP body to records."""

from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from billhook.connectors.formats.parts import Part, parts_of
from billhook.connectors.formats.schema_registry import Registry, RegistryUnavailable, is_framed
from billhook.connectors.json_text import parse_record
from billhook.connectors.mail import MAIL_TYPE
from billhook.connectors.mail.features import read_mail
from billhook.connectors.mail.identity import CONTENT_ID_PREFIX
from billhook.connectors.records import (
    JSON_TYPE,
    Deleted,
    Layout,
    Record,
    read_record,
    tenant_in,
    tenant_of,
)
from billhook.errors import BadRecord

__all__ = ["Decoded", "Decoder", "Envelope", "RegistryUnavailable", "envelope_of"]

ENVELOPE_FIELDS = ("label", "id", "tenant", "mailbox")
CONTENT_TYPE = "content-type"


Envelope = dict[str, Any]
"""The label, id, tenant and mailbox that travel beside a raw mail message."""


def envelope_of(content_type: str, given: Mapping[str, Any]) -> Envelope | None:
    """None unless the content is mail. The id is never the Message-ID, which senders choose.

    >>> envelope_of("Message/RFC822; charset=utf-8", {"label": "spam", "other": "x"})
    {'label': 'spam'}
    """
    if content_type.partition(";")[0].strip().lower() != MAIL_TYPE:
        return None
    return {name: given[name] for name in ENVELOPE_FIELDS if name in given}


def known_headers(headers: Iterable[tuple[str, bytes | None]]) -> dict[str, bytes]:
    """Return those of a Kafka message's headers that bear on how it is read."""
    known = (CONTENT_TYPE, *ENVELOPE_FIELDS)
    return {name.lower(): value for name, value in headers if value and name.lower() in known}


@dataclass(slots=True)
class Decoded:
    """An index is a record's place in its message, from 0. Blank lines have no place."""

    records: list[tuple[int, Record]] = field(default_factory=list)
    rejected: list[tuple[int, str, bytes]] = field(default_factory=list)
    """(index, reason, original bytes). A reason never quotes the message."""
    skipped: int = 0
    """Tombstones, empty messages and deleted rows."""
    single: bool = False
    """Whether the message was one record, rather than an array or several lines."""
    originals: dict[int, bytes] = field(default_factory=dict, compare=False)
    """The bytes that each record came in, by its index."""
    content_type: str = JSON_TYPE
    tenants: dict[int, str] = field(default_factory=dict, compare=False)
    """Of the rejected records, where it can be told."""


class Decoder:
    """Reads one record, a JSON array, JSON Lines, a Schema Registry frame or mail. Thread-safe.

    >>> decoded = Decoder(Layout()).decode(b'[{"links": NaN, "label": "ham"}, 7]')
    >>> decoded.records[0][1].features, decoded.rejected
    ({'links': None}, [(1, 'a record must be a JSON object, not a number', b'7')])
    """

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._registry = Registry(layout.schema_registry) if layout.schema_registry else None

    def decode(
        self, payload: bytes | None, envelope: Envelope | None = None, topic: str = ""
    ) -> Decoded:
        """Read a whole message at once. Raises only `RegistryUnavailable`, after which the same
        message should be tried again."""
        whole = Decoded()
        for part in self.parts(payload or b"", envelope):
            decoded = self.decode_part(part, envelope, topic)
            if part.single:
                return decoded
            whole.records += decoded.records
            whole.rejected += decoded.rejected
            whole.skipped += decoded.skipped
            whole.originals |= decoded.originals
            whole.tenants |= decoded.tenants
        return whole

    def parts(self, payload: bytes, envelope: Envelope | None, step: int = 1) -> Iterator[Part]:
        """As `parts_of`, for any message. One that cannot be cut is a single part."""
        if envelope is None and payload and not is_framed(payload):
            return parts_of(payload, step)
        return iter([Part(0, [payload], single=True)])

    def decode_part(self, part: Part, envelope: Envelope | None, topic: str = "") -> Decoded:
        """The `topic` that it came from tells a Schema Registry which schema an id means."""
        decoded = self._decode_part(part, envelope, topic)
        for index, _, text in decoded.rejected:
            with suppress(BadRecord, UnicodeDecodeError):
                decoded.tenants[index] = self._tenant_of(text, envelope)
        return decoded

    def _tenant_of(self, text: bytes, envelope: Envelope | None) -> str:
        if envelope is None:
            return tenant_in(parse_record(text), self._layout)
        name = envelope.get("tenant")
        return tenant_of(name.decode() if isinstance(name, bytes) else name)

    def _decode_part(self, part: Part, envelope: Envelope | None, topic: str) -> Decoded:
        if not part.single:
            return self._decode_records(part)
        [payload] = part.texts
        if not payload:
            return Decoded(skipped=1)
        try:
            if part.fault:
                raise BadRecord(part.fault)
            if envelope is not None:
                return self._decode_mail(payload, envelope)
            return self._decode_single(payload, topic)
        except Deleted:
            return Decoded(skipped=1, single=True)
        except BadRecord as error:
            return Decoded(rejected=[(0, str(error), payload)], single=True)

    def envelope(self, headers: Mapping[str, bytes]) -> Envelope | None:
        """Go by what `known_headers` gives of a Kafka message."""
        stated = headers.get(CONTENT_TYPE, b"").decode(errors="replace")
        return envelope_of(stated or self._layout.content_type, headers)

    def _decode_mail(self, payload: bytes, envelope: Envelope) -> Decoded:
        """The layout's names are not used, or a header of the sender's could name the tenant."""
        try:
            given = {k: v.decode() if isinstance(v, bytes) else v for k, v in envelope.items()}
        except UnicodeDecodeError:
            raise BadRecord("the label, id, tenant or mailbox is not valid UTF-8") from None
        mail = read_mail(payload, self._layout.mail_headers, is_report="label" in given)
        record = read_record(mail.features | given, Layout())
        # A caller may pass on an id that the sender chose, which must not name another message.
        has_own_id = record.id and not record.id.startswith(CONTENT_ID_PREFIX)
        record = record._replace(id=record.id if has_own_id else mail.id, content_id=mail.id)
        return Decoded([(0, record)], [], 0, True, {0: payload}, MAIL_TYPE)

    def _as_json(self, payload: bytes, topic: str) -> bytes:
        """Each format that is not JSON is turned into JSON here."""
        if not is_framed(payload):
            return payload.removeprefix(BOM_UTF8).strip()
        if self._registry is None:
            raise BadRecord(
                "this has Schema Registry framing (Avro, Protobuf or JSON Schema); "
                "set schema_registry (--schema-registry)"
            )
        return self._registry.to_json(payload, topic)

    def _decode_single(self, payload: bytes, topic: str) -> Decoded:
        text = self._as_json(payload, topic)
        if not text or text == b"null":
            return Decoded(skipped=1)
        if is_framed(payload) and text.startswith(b"["):
            return self.decode(text)
        record = read_record(parse_record(text), self._layout)
        return Decoded([(0, record)], [], 0, True, {0: payload})

    def _decode_records(self, part: Part) -> Decoded:
        """Read each record alone, so that a bad one costs no other and keeps its own bytes."""
        decoded = Decoded(originals=dict(enumerate(part.texts, part.first)))
        for index, text in decoded.originals.items():
            try:
                decoded.records.append((index, read_record(parse_record(text), self._layout)))
            except Deleted:
                decoded.skipped += 1
            except BadRecord as error:
                decoded.rejected.append((index, str(error), text))
        return decoded
