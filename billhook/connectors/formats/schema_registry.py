"""Messages framed for a Schema Registry: a zero byte, a schema id, then Avro or JSON."""

from collections.abc import Callable
from functools import lru_cache, partial
from io import BytesIO
from typing import Any
from urllib.parse import quote

import httpx
import orjson

from billhook.connectors.json_text import check_size, to_json
from billhook.errors import BadRecord, BillhookError, ConfigError

_HEADER_BYTES = 5
_SCHEMA_NOT_FOUND = 40403
_TIMEOUT_S = 5


class RegistryUnavailable(BillhookError):
    """The registry gave no usable answer. The message may be fine: try it again later."""


def is_framed(payload: bytes) -> bool:
    return payload[0] == 0 and len(payload) >= _HEADER_BYTES


class Registry:
    """Fetches each schema once. A user and password in the URL are sent as basic auth."""

    def __init__(self, url: str) -> None:
        try:
            import fastavro
        except ImportError:
            raise ConfigError("schema_registry needs fastavro: install the avro extra") from None
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL:
            raise ConfigError("schema_registry is not a valid URL") from None
        self._avro = fastavro
        # httpx logs each URL, so the password travels apart from it.
        self._client = httpx.Client(
            base_url=address.copy_with(userinfo=b""),
            auth=(address.username, address.password) if address.username else None,
            timeout=_TIMEOUT_S,
        )
        self._reader = lru_cache(maxsize=1024)(self._fetch_reader)

    def to_json(self, payload: bytes) -> bytes:
        """Return a framed message as JSON, or raise `BadRecord` or `RegistryUnavailable`."""
        check_size(payload)
        return self._reader(int.from_bytes(payload[1:_HEADER_BYTES]))(payload[_HEADER_BYTES:])

    def _fetch_reader(self, schema_id: int) -> Callable[[bytes], bytes]:
        entry = self._get(f"schemas/ids/{schema_id}")
        kind = entry.get("schemaType", "AVRO")
        if kind == "JSON":
            return bytes.strip
        if kind != "AVRO":
            return partial(_refuse, f"schema {schema_id} is {kind}; only Avro and JSON are read")
        try:
            return partial(self._read_avro, schema_id, self._parse(entry, {}, set()))
        except RegistryUnavailable:
            raise
        except Exception:  # fastavro has no base class for its errors.
            return partial(_refuse, f"schema {schema_id} is not a valid Avro schema")

    def _parse(self, entry: dict[str, Any], named: dict[str, Any], seen: set[str]) -> Any:
        """Parse a schema after those it refers to, which leave their types in `named`."""
        for reference in entry.get("references") or ():
            subject = quote(reference["subject"], safe="")
            path = f"subjects/{subject}/versions/{int(reference['version'])}"
            if path not in seen:
                seen.add(path)
                self._parse(self._get(path), named, seen)
        return self._avro.parse_schema(orjson.loads(entry["schema"]), named)

    def _read_avro(self, schema_id: int, schema: Any, body: bytes) -> bytes:
        stream = BytesIO(body)
        mismatch = f"the message does not match Avro schema {schema_id}"
        try:
            value = self._avro.schemaless_reader(stream, schema, None)
        except Exception:  # Damaged bytes raise anything from EOFError to IndexError.
            raise BadRecord(mismatch) from None
        if stream.read(1):
            raise BadRecord(mismatch)
        return to_json(value)

    def _get(self, path: str) -> dict[str, Any]:
        where = f"the Schema Registry at {self._client.base_url}"
        try:
            response = self._client.get(path)
        except httpx.HTTPError as error:
            raise RegistryUnavailable(f"{where} did not answer: {error}") from None
        try:
            entry = dict(response.json())
        except (ValueError, TypeError):
            entry = {}
        # Any other 404 may be a wrong URL, which must not turn a topic into dead letters.
        if entry.get("error_code") == _SCHEMA_NOT_FOUND:
            raise BadRecord(f"the Schema Registry has nothing at {path}")
        if not response.is_success or "schema" not in entry:
            raise RegistryUnavailable(f"{where} answered {response.status_code} with no schema")
        return entry


def _refuse(reason: str, body: bytes) -> bytes:
    raise BadRecord(reason)
