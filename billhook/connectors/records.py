"""From a parsed JSON object to a record: its wrapper, reserved fields and features."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from billhook.config import check_settings, setting
from billhook.connectors.connect_values import field_schema, is_left_out, plain_values
from billhook.connectors.json_text import parse_json
from billhook.connectors.mail import MAIL_TYPE
from billhook.core.data.labels import Label, check_label, check_weight
from billhook.core.data.limits import check_features
from billhook.errors import BadRecord, ConfigError

DEFAULT_TENANT = "default"
MAX_TENANT_CHARS = 256
MAX_ID_CHARS = 1024
JSON_TYPE = "application/json"
WRAPPERS = ("none", "connect", "debezium")
_INCOMPLETE = (
    "Debezium left out a large value that had not changed; give the table REPLICA IDENTITY FULL"
)


@dataclass(frozen=True)
class Layout:
    """Where the reserved fields are: each a name or a dotted path, or "" for none."""

    label: str = setting("label", "field that holds the label (a name or a dotted path)")
    id: str = setting("id", "field that holds the record's id; '' for none")
    tenant: str = setting("tenant", "field that names the tenant; '' for none")
    sample_weight: str = setting("sample_weight", "field that holds the weight; '' for none")
    mailbox: str = setting("mailbox", "field that says whose message or report it is; '' for none")
    wrapper: str = setting("none", "envelope around each record", choices=WRAPPERS)
    mail_headers: str = setting("", "further headers to read in raw mail, comma-separated")
    content_type: str = setting(
        JSON_TYPE, "what a Kafka message with no such header holds", choices=(JSON_TYPE, MAIL_TYPE)
    )
    # The URL may hold a password.
    schema_registry: str = setting("", "URL of the Schema Registry, for Avro messages", shown=False)

    def __post_init__(self) -> None:
        check_settings(self)
        if not self.label:
            raise ConfigError("label must name a field")
        if self.schema_registry and not self.schema_registry.startswith(("http://", "https://")):
            raise ConfigError("schema_registry must be a URL that starts with http:// or https://")

    def reserved(self) -> list[str]:
        names = self.label, self.id, self.tenant, self.sample_weight, self.mailbox
        return [name for name in names if name]


class Record(NamedTuple):
    tenant: str
    features: dict[str, Any]
    label: Label | None
    id: str | None
    weight: float
    mailbox: str | None = None
    content_id: str | None = None
    """What names raw mail, whatever `id` it was given."""
    is_null: bool = False
    """Whether it has an id, and a label that is there but null."""


class Deleted(BadRecord):
    """A wrapper with nothing in it, which is how a deleted row arrives."""


def read_record(obj: Any, layout: Layout) -> Record:
    """Split a parsed object into its reserved fields and its features. `obj` is not changed.

    >>> read_record({"links": 2, "meta": {"spam": True}, "id": 7}, Layout(label="meta.spam"))[:4]
    ('default', {'links': 2}, True, '7')
    """
    obj = _opened(obj, layout)
    features = obj.copy()
    label = _take(features, layout.label)
    tenant = _take(features, layout.tenant)
    weight = _take(features, layout.sample_weight)
    record_id = _take(features, layout.id)
    mailbox = _take(features, layout.mailbox)
    if label is None and layout.label.partition(".")[0] not in obj:
        _refuse_wrapped(obj)
    check_features(features)
    is_null = label is None and record_id is not None and _is_null(obj, layout.label)
    may_be_late = record_id is not None and (label is not None or is_null)
    if layout.wrapper != "none" and any(map(is_left_out, obj.values())):
        if not may_be_late or any(map(is_left_out, (label, tenant, record_id, mailbox))):
            raise BadRecord(_INCOMPLETE)
        features = {}  # Its label is for the whole record, which was kept when it first came.
    elif may_be_late and is_empty(features):
        features = {}  # A late label, from a schema or a table that must write every field.
    return Record(
        tenant_of(tenant),
        features,
        None if label is None else check_label(label),
        id_of(record_id),
        weight_of(weight),
        mailbox_of(mailbox),
        is_null=is_null,
    )


def tenant_in(obj: Any, layout: Layout) -> str:
    """Return the tenant of a parsed object that may be no good record, or raise `BadRecord`."""
    return tenant_of(_take(_opened(obj, layout).copy(), layout.tenant))


def _opened(obj: Any, layout: Layout) -> dict[str, Any]:
    if layout.wrapper != "none":
        obj = _unwrap(obj, layout.wrapper)
    if not isinstance(obj, dict):
        raise BadRecord(f"a record must be a JSON object, not {_kind(obj)}")
    return obj


def tenant_of(value: Any) -> str:
    return DEFAULT_TENANT if _is_blank(value) else _name(value, "tenant", MAX_TENANT_CHARS)


def id_of(value: Any) -> str | None:
    return None if _is_blank(value) else _name(value, "id", MAX_ID_CHARS)


def mailbox_of(value: Any) -> str | None:
    return None if _is_blank(value) else _name(value, "mailbox", MAX_ID_CHARS).strip().casefold()


def weight_of(value: Any) -> float:
    return 1.0 if _is_blank(value) else check_weight(value)


def write_record(record: Record, layout: Layout) -> dict[str, Any]:
    """Return an object that `read_record` reads as `record`, or raise `BadRecord`.

    >>> write_record(Record("acme", {"links": 2}, True, None, 1.0), Layout(label="meta.spam"))
    {'links': 2, 'meta.spam': True, 'tenant': 'acme'}
    """
    obj = record.features.copy()
    for path, value, usual in (
        (layout.label, record.label, None),
        (layout.id, record.id, None),
        (layout.tenant, record.tenant, DEFAULT_TENANT),
        (layout.sample_weight, record.weight, 1.0),
        (layout.mailbox, record.mailbox, None),
    ):
        if _take(obj, path) is not None:
            raise BadRecord(f"the feature {path!r} would be taken for a reserved field")
        if path and value != usual:
            obj[path] = value
    return obj | {layout.label: None} if record.is_null else obj


def _take(features: dict[str, Any], path: str) -> Any:
    """Remove and return the value at `path`; None if it is absent, null, NaN or blank."""
    if path in features and path:
        value = features.pop(path)
        return None if _is_blank(value) else value
    if "." not in path:
        return None
    head, _, rest = path.partition(".")
    if not isinstance(features.get(head), dict):
        return None
    inner = features[head] = features[head].copy()
    value = _take(inner, rest)
    if not inner:  # Otherwise a bare {"meta": {"id": ..., "label": ...}} would have a feature.
        del features[head]
    return value


def _is_null(obj: Any, path: str) -> bool:
    if not isinstance(obj, dict):
        return False
    head, dot, rest = path.partition(".")
    return obj[path] is None if path in obj else bool(dot) and _is_null(obj.get(head), rest)


def _is_blank(value: Any) -> bool:
    return value is None or value != value or (isinstance(value, str) and not value.strip())


def is_empty(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(is_empty, value.values() if isinstance(value, dict) else value))
    return value is None or value == "" or value != value


def _name(value: Any, role: str, max_chars: int) -> str:
    """Spell a tenant or an id, so that 7, 7.0 and "7" are the same one."""
    if type(value) is float and value.is_integer() and abs(value) <= 2**53:
        value = int(value)
    if type(value) is int:
        value = str(value)
    if not isinstance(value, str):
        raise BadRecord(f"the {role} must be a string or a whole number of at most 64 bits")
    if len(value) > max_chars:
        raise BadRecord(f"the {role} is longer than {max_chars:,} characters")
    return value


def _is_connect(obj: Any) -> bool:
    return isinstance(obj, dict) and len(obj) == 2 and "schema" in obj and "payload" in obj


def _is_debezium(obj: Any) -> bool:
    return isinstance(obj, dict) and "op" in obj and ("after" in obj or "before" in obj)


def _unwrap(obj: Any, wrapper: str) -> Any:
    """Open an envelope. A bare record passes, since HTTP callers share the topic's layout."""
    schema = None
    if _is_connect(obj):
        obj, schema = _contents(obj["payload"]), obj["schema"]
    if wrapper == "debezium" and _is_debezium(obj):
        before, obj = obj.get("before"), _contents(obj.get("after"))
        schema = field_schema(schema, "after")
        if isinstance(before, dict) and isinstance(obj, dict):  # Debezium 1 left this to readers.
            obj = obj | {k: v for k, v in before.items() if v and is_left_out(obj.get(k))}
    return plain_values(obj, schema)


def _contents(value: Any) -> Any:
    if value is None:
        raise Deleted("the wrapper holds no record")
    # File sources and Debezium's MongoDB connector put the record in a string.
    return parse_json(value.encode()) if isinstance(value, str) else value


def _refuse_wrapped(obj: dict[str, Any]) -> None:
    if _is_debezium(obj["payload"] if _is_connect(obj) else obj):
        raise BadRecord("this is a Debezium change event; set wrapper to debezium (--wrapper)")
    if _is_connect(obj):
        raise BadRecord("this is a Kafka Connect envelope; set wrapper to connect (--wrapper)")


def _kind(value: Any) -> str:
    names = {list: "an array", str: "a string", bool: "a boolean", type(None): "null"}
    return names.get(type(value), "a number")
