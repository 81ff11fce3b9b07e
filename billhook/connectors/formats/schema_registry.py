"""Messages framed for a Schema Registry: the id of a schema, then Avro or JSON."""

import threading
import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx

from billhook.connectors.json_text import check_size, parse_record
from billhook.connectors.tls import for_private_authorities
from billhook.errors import BadRecord, BillhookError, ConfigError

ID_HEADER = "__value_schema_id"
"""It holds the bytes that would otherwise start the message."""
CACHED_SCHEMAS = 1024
ABSENT_S = 10.0
"""How long it is remembered that the registry lacks a schema."""
TIMEOUT_S = 5

_ID_HEADERS = (ID_HEADER, "apicurio.value.globalId", "apicurio.value.contentId")
_PREFIX_BYTES = {0: 5, 1: 17}
"""By a message's first byte. A 0 is followed by an id, and a 1 by a GUID."""
_LARGEST_ID = 2**31 - 1
_NOT_FOUND = (40401, 40402, 40403)
"""The registry's codes for a subject, a version and a schema that it does not have."""

Read = Callable[[bytes], bytes]


class RegistryUnavailable(BillhookError):
    """The registry gave no usable answer. The message may be fine: try it again later."""


class _Absent(BadRecord):
    pass


class _Cached(NamedTuple):
    read: Read
    until: float = float("inf")


def is_framed(payload: bytes) -> bool:
    return payload[0] in _PREFIX_BYTES and len(payload) >= _PREFIX_BYTES[payload[0]]


def with_prefix(payload: bytes, headers: Iterable[tuple[str, bytes | None]]) -> bytes:
    """Put a schema's id before a message that has it in a header, unless the message is JSON.

    The message can then be read with no headers, as a dead letter is. Raises `BadRecord`.
    """
    found = {name: value for name, value in headers if value and name in _ID_HEADERS}
    if not (payload and found):
        return payload
    with suppress(BadRecord):
        if isinstance(parse_record(payload), dict | list):
            return payload
    if ID_HEADER not in found:
        raise BadRecord(
            "its schema id is in a header of Apicurio's own; have its producer use Confluent's "
            "framing (apicurio.registry.as-confluent and headers.enabled=false)"
        )
    prefix = found[ID_HEADER]
    if not is_framed(prefix):
        raise BadRecord(f"its header {ID_HEADER} holds no schema id")
    return prefix + payload


class Registry:
    """Fetches each schema once. A user and password in the URL are sent as basic auth."""

    def __init__(self, url: str) -> None:
        try:
            from billhook.connectors.formats.avro import AvroReader
        except ImportError:
            raise ConfigError("schema_registry needs fastavro: install the avro extra") from None
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL:
            raise ConfigError("schema_registry is not a valid URL") from None
        self._avro_reader = AvroReader
        # httpx logs each URL, so the password travels apart from it.
        self._client = httpx.Client(
            base_url=address.copy_with(userinfo=b""),
            auth=(address.username, address.password) if address.username else None,
            timeout=TIMEOUT_S,
            verify=for_private_authorities(httpx.create_ssl_context()),
        )
        self._cache: dict[tuple[bytes, str], _Cached] = {}
        self._lock = threading.Lock()

    def to_json(self, payload: bytes, topic: str = "") -> bytes:
        """Return a framed message as JSON, or raise `BadRecord` or `RegistryUnavailable`."""
        check_size(payload)
        size = _PREFIX_BYTES[payload[0]]
        cached = self._cache.get(key := (payload[:size], topic))
        if cached is None or cached.until < time.monotonic():
            cached = self._look_up(*key)
            with self._lock:
                self._cache[key] = cached
                if len(self._cache) > CACHED_SCHEMAS:
                    del self._cache[next(iter(self._cache))]
        return cached.read(payload[size:])

    def _look_up(self, prefix: bytes, topic: str) -> _Cached:
        try:
            name, entry = self._entry(prefix, topic)
            kind = entry.get("schemaType") or "AVRO"
            if kind == "JSON":
                return _Cached(bytes.strip)
            if kind != "AVRO":
                raise BadRecord(f"schema {name} is {kind}; only Avro and JSON are read")
            return _Cached(self._avro_reader(name, self._texts(entry, set())))
        except _Absent as error:
            return _Cached(partial(_refuse, str(error)), time.monotonic() + ABSENT_S)
        except BadRecord as error:
            return _Cached(partial(_refuse, str(error)))

    def _entry(self, prefix: bytes, topic: str) -> tuple[str, dict[str, Any]]:
        if prefix[0]:
            guid = str(uuid.UUID(bytes=prefix[1:]))
            return guid, self._get_by_guid(guid)
        if (number := int.from_bytes(prefix[1:])) > _LARGEST_ID:
            raise BadRecord(f"no Schema Registry has a schema id as large as {number}")
        # Each context numbers its own schemas, and the topic's subject shows which is meant.
        with suppress(_Absent):
            if topic:
                return str(number), self._get(f"schemas/ids/{number}", subject=f"{topic}-value")
        return str(number), self._get(f"schemas/ids/{number}")

    def _get_by_guid(self, guid: str) -> dict[str, Any]:
        """An older registry has no such route, which must not pass for an outage."""
        response = self._request(path := f"schemas/guids/{guid}")
        if response.status_code == httpx.codes.NOT_FOUND:
            with suppress(_Absent):
                self._get("schemas/ids/1")  # This raises if the URL is wrong.
            raise _Absent(f"the Schema Registry has nothing at {path}")
        return self._entry_in(response, path)

    def _texts(self, entry: dict[str, Any], seen: set[str]) -> list[str]:
        """Return a schema's text, after those of the schemas that it refers to."""
        texts, context = [], _context_of(entry.get("subject") or "")
        for reference in entry.get("references") or ():
            subject = reference["subject"]
            subject = subject if _context_of(subject) else context + subject
            path = f"subjects/{quote(subject, safe='')}/versions/{int(reference['version'])}"
            if path not in seen:
                seen.add(path)
                # A version that was deleted softly is still needed by the messages that use it.
                texts += self._texts({**self._get(path, deleted="true"), "subject": subject}, seen)
        return [*texts, entry["schema"]]

    def _get(self, path: str, **query: str) -> dict[str, Any]:
        return self._entry_in(self._request(path, **query), path)

    def _request(self, path: str, **query: str) -> httpx.Response:
        try:
            return self._client.get(path, params=query)
        except httpx.HTTPError as error:
            raise self._unavailable(f"did not answer: {error}") from None

    def _entry_in(self, response: httpx.Response, path: str) -> dict[str, Any]:
        try:
            entry = dict(response.json())
        except ValueError, TypeError:
            entry = {}
        # Any other 404 may be a wrong URL, which must not turn a topic into dead letters.
        if entry.get("error_code") in _NOT_FOUND:
            raise _Absent(f"the Schema Registry has nothing at {path}")
        if not response.is_success or "schema" not in entry:
            raise self._unavailable(f"answered {response.status_code} with no schema for {path}")
        return entry

    def _unavailable(self, what: str) -> RegistryUnavailable:
        return RegistryUnavailable(f"the Schema Registry at {self._client.base_url} {what}")


def _context_of(subject: str) -> str:
    """
    >>> _context_of(":.team:mail-value"), _context_of("mail-value")
    (':.team:', '')
    """
    return subject[: subject.find(":", 2) + 1] if subject.startswith(":.") else ""


def _refuse(reason: str, body: bytes) -> bytes:
    raise BadRecord(reason)
