"""The daemon's settings. One flat name space serves flags, variables and the TOML file."""

import json
import math
import re
import tomllib
from collections.abc import Mapping
from dataclasses import Field, dataclass, field
from datetime import UTC, datetime
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

from billhook.config import TYPE_NAMES, check_settings, setting, settings_of, split, wrong_value
from billhook.connectors.bearer import TOKEN_VARIABLE
from billhook.connectors.kafka.access import KafkaAccess
from billhook.connectors.records import Layout
from billhook.core.data.labels import Label, check_label
from billhook.core.settings import PRESETS, ModelSettings, VerdictRule
from billhook.daemon.access import Access, Keyring, is_loopback
from billhook.errors import BadRecord, ConfigError

PREFIX = "BILLHOOK_"
CONFIG_VARIABLE = f"{PREFIX}CONFIG"

_KAFKA_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")
_LOSS_NAME = re.compile(r"true|[0-9a-f]{8}")
_OFFSET = re.compile(r"(?:kafka:)?(.+)/([0-9]{1,9})@([0-9]{1,19})")
_SHARED = (
    *("start", "prediction_topic", "dead_letter_topic", "max_dead_letters", "max_tenants"),
    *("retention_hours", "max_kept_mb", "implied_after_hours", "implied_label"),
)
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Settings:
    host: str = setting("127.0.0.1", "address to listen on")
    port: int = setting(8000, "port to listen on", within=(0, 65535))
    allowed_hosts: str = setting("", "further names that clients reach the daemon by", many=True)
    spamd_port: int = setting(0, "port for spamd's protocol; 0 for none", within=(0, 65535))
    spamd_host: str = setting("", "address for spamd's protocol, if not host")
    spamd_no_auth: bool = setting(False, "let anyone who reaches spamd_port check and teach")
    state: str = setting("billhook-state", "folder for the log and checkpoints, or 'kafka'")
    topic: str = setting("", "input topics", many=True)
    label_topic: str = setting("", "input topics that hold labels alone", many=True)
    group: str = setting("billhook", "consumer group; it also names the internal topics")
    serve_only: bool = setting(
        False, "answer from the group's checkpoints; own no shard and read no input topic"
    )
    start: str = setting(
        "earliest", "where to start on a new topic: earliest, latest, group or an ISO 8601 time"
    )
    skip_offset: str = setting("", "messages to set aside, as TOPIC/PARTITION@OFFSET", many=True)
    shards: int = setting(8, "partitions of new internal topics", within=(1, 256))
    session_timeout_s: float = setting(
        10.0, "silence after which the group moves a daemon's tenants", within=(1, 300)
    )
    checkpoint_interval_s: float = setting(
        10.0,
        "longest that a change waits for a checkpoint, unless the log is far ahead",
        within=(0, 86_400),
    )
    max_backlog: int = setting(200_000, "records logged and not yet learned", within=(1, 10**9))
    max_backlog_mb: int = setting(1024, "MiB logged and not yet learned", within=(1, 10**6))
    max_request_mb: int = setting(128, "MiB in one HTTP or spamd request", within=(1, 350))
    max_tenants: int = setting(10_000, "tenants; records for more are refused", within=(1, 10**6))
    max_loaded_mb: int = setting(2_048, "MiB of memory for tenants' models", within=(1, 10**7))
    max_loaded_tenants: int = setting(10_000, "tenants' models held in memory", within=(1, 10**6))
    idle_s: float = setting(900.0, "disuse after which a model leaves memory", within=(0.1, 10**9))
    retention_hours: float = setting(
        2_160.0, "age at which kept records and dead letters go", within=(0.0001, 87_600)
    )
    max_kept_mb: int = setting(
        16_384,
        "MiB of disk for kept records and waiting labels, over all shards",
        within=(1, 10**7),
    )
    implied_after_hours: float = setting(
        0.0,
        "age at which a predicted record with no label is learned; 0 for never",
        within=(0, 87_600),
    )
    implied_label: str = setting(
        "", "the label that it then gets, if not the answer that was served"
    )
    extra_labels: str = setting(
        "", "new classes that a spam filter may gain after its first 100 labels", many=True
    )
    prediction_topic: str = setting("", "topic that gets the answer to each unlabelled record")
    max_dead_letters: int = setting(10_000, "dead letters kept in a shard", within=(1, 10**6))
    dead_letter_topic: str = setting("", "topic that gets a copy of each dead letter")
    metric_tenants: int = setting(50, "tenants with metric series", within=(0, 10_000))
    accept_loss: str = setting(
        "", "go on past the losses so named; alone, past those that this start finds", alone="true"
    )
    log_format: str = setting("text", "how the log is written", choices=("text", "json"))
    preset: str = setting("default", "model settings to start from", choices=tuple(PRESETS))

    model: ModelSettings = field(default_factory=ModelSettings)
    verdicts: VerdictRule = field(default_factory=VerdictRule)
    layout: Layout = field(default_factory=Layout)
    access: KafkaAccess = field(default_factory=KafkaAccess)
    callers: Access = field(default_factory=Access)

    def __post_init__(self) -> None:
        check_settings(self)
        for each in settings_of(self):
            if each.default and getattr(self, each.name) == "":
                raise ConfigError(f"{each.name} must not be empty")
        if not all(map(_LOSS_NAME.fullmatch, split(self.accept_loss.lower()))):
            raise ConfigError("accept_loss must be true, false or the names that errors gave")
        self._check_kafka()
        self._check_implied()
        self._check_spamd()
        self.start_at()

    def _check_spamd(self) -> None:
        if not self.spamd_port and (self.spamd_host or self.spamd_no_auth):
            raise ConfigError("spamd_host and spamd_no_auth have no effect without spamd_port")
        host, port = self.spamd_address
        if port and not (is_loopback(host) or self.spamd_no_auth or self.callers.no_auth):
            raise ConfigError(
                f"spamd_port on {host} lets other machines in, and its protocol has no login: "
                "give --spamd-host 127.0.0.1, or --spamd-no-auth if something else guards the port"
            )

    def _check_implied(self) -> None:
        if self.implied_after_hours >= self.retention_hours:
            raise ConfigError(
                f"implied_after_hours={self.implied_after_hours} must be less than "
                f"retention_hours={self.retention_hours}, or the records would have gone"
            )
        if self.implied_label and not self.implied_after_hours:
            raise ConfigError("implied_label has no effect without implied_after_hours")
        try:
            _ = self.implied
        except BadRecord as error:
            raise ConfigError(f"implied_label: {error}") from None

    def _check_kafka(self) -> None:
        if both := set(split(self.topic)) & set(self.label_topics):
            raise ConfigError(f"{min(both)!r} cannot be both a topic and a label_topic")
        if self.serve_only and not self.in_group:
            raise ConfigError("serve_only answers from a group's checkpoints; set --state kafka")
        needs = {
            "topic": self.topic,
            "label_topic": self.label_topic,
            "state=kafka": self.in_group,
            "dead_letter_topic": self.dead_letter_topic,
        }
        needed_by = [name for name, value in needs.items() if value]
        if needed_by and not self.access.kafka:
            raise ConfigError(f"{needed_by[0]} needs a broker; set kafka (--kafka HOST:PORT)")
        if self.access.kafka and not needed_by:
            raise ConfigError("kafka is set, but there is nothing to read; set topic (--topic)")
        names = [("topic", topic) for topic in self.topics]
        names += [("group", self.group)] if self.in_group else []
        outputs = [
            (each, getattr(self, each)) for each in ("dead_letter_topic", "prediction_topic")
        ]
        names += [(role, name) for role, name in outputs if name]
        for role, name in names:
            if not _KAFKA_NAME.fullmatch(name):
                raise ConfigError(f"{role}={name!r} may hold only letters, digits and . _ -")
        for role, name in outputs:
            if name in self.topics:
                raise ConfigError(f"{role} must not be an input topic")
        for topic in {topic for topic, *_ in self.skipped_offsets} - set(self.topics):
            raise ConfigError(f"skip_offset names {topic!r}, which is not an input topic")
        if self.prediction_topic and not self.topic:
            raise ConfigError("prediction_topic needs records to answer; set topic (--topic)")

    @cached_property
    def keys(self) -> Keyring:
        """Read on first use, since only a daemon needs them or may open their files."""
        return Keyring(self.callers, self.host)

    @property
    def spamd_address(self) -> tuple[str, int]:
        return self.spamd_host or self.host, self.spamd_port

    @property
    def spamd_may_teach(self) -> bool:
        """Tokens say that not everyone on this machine may teach, and spamd cannot show one."""
        return self.spamd_no_auth or not self.keys.required

    @property
    def too_many_tenants(self) -> str:
        return (
            f"there are already max_tenants={self.max_tenants} tenants "
            f"(the tenant field is {self.layout.tenant!r})"
        )

    @property
    def retention_ms(self) -> int:
        return round(self.retention_hours * 3_600_000)

    @property
    def implied_after_ms(self) -> int:
        return math.ceil(self.implied_after_hours * 3_600_000)

    @property
    def implied(self) -> Label | None:
        """Return `implied_label` as JSON would read it, since it may be a class's first
        spelling."""
        if not self.implied_label:
            return None
        is_json = re.fullmatch(r"true|false|0|-?[1-9]\d{0,17}", self.implied_label)
        return check_label(json.loads(self.implied_label) if is_json else self.implied_label)

    @property
    def sweep_ms(self) -> int:
        """How often a shard looks for what is due, and how soon an idle one drops its older
        checkpoint."""
        return min(600_000, (self.implied_after_ms or self.retention_ms) // 10)

    @property
    def no_label(self) -> str:
        return f"the record has no label in the field {self.layout.label!r}"

    @property
    def topics(self) -> list[str]:
        """Return every input topic."""
        return list(dict.fromkeys(split(self.topic) + self.label_topics))

    @property
    def label_topics(self) -> list[str]:
        return split(self.label_topic)

    @property
    def skipped_offsets(self) -> set[tuple[str, int, int]]:
        found = [_OFFSET.fullmatch(each) for each in split(self.skip_offset)]
        if not all(found):
            raise ConfigError(f"skip_offset={self.skip_offset!r} must be TOPIC/PARTITION@OFFSET")
        return {(each[1], int(each[2]), int(each[3])) for each in found if each}

    def shared(self) -> dict[str, Any]:
        """Return the settings on which a group's daemons should agree. None is a secret."""
        found = {name: getattr(self, name) for name in _SHARED}
        found |= {name: sorted(split(getattr(self, name))) for name in ("topic", "label_topic")}
        for section in (self.layout, self.model, self.verdicts):
            found |= {e.name: getattr(section, e.name) for e in settings_of(section) if e.repr}
        if self.serve_only:  # It needs only to read records and give verdicts as the others do.
            wanted = {e.name for each in (self.layout, self.verdicts) for e in settings_of(each)}
            found = {name: value for name, value in found.items() if name in wanted}
        return found | {"schema_registry": "set" if self.layout.schema_registry else "not set"}

    @property
    def in_group(self) -> bool:
        return self.state == "kafka"

    def start_at(self) -> str | datetime:
        """Return "earliest", "group" or a time. A time with no zone is in UTC."""
        if self.start in ("earliest", "group"):
            return self.start
        try:
            at = datetime.now(UTC) if self.start == "latest" else datetime.fromisoformat(self.start)
        except ValueError:
            raise ConfigError(
                f"start={self.start!r} must be earliest, latest, group "
                "or a time such as 2025-01-31T09:00:00Z"
            ) from None
        return at if at.tzinfo else at.replace(tzinfo=UTC)


SECTIONS = {
    "daemon": Settings,
    "verdicts": VerdictRule,
    "Kafka": KafkaAccess,
    "records": Layout,
    "model": ModelSettings,
    "access": Access,
}


def all_settings() -> dict[str, list[Field[Any]]]:
    """Every setting by section. Each has a name, a default and `help` in its metadata."""
    return {title: settings_of(section) for title, section in SECTIONS.items()}


def load_settings(
    flags: Mapping[str, Any] | None = None,
    environ: Mapping[str, str] | None = None,
    config_file: str | Path | None = None,
) -> Settings:
    """Flags beat `BILLHOOK_*` variables, which beat the file. A flag that is None is not set.

    >>> settings = load_settings({"k": "5", "port": None}, {"BILLHOOK_PORT": "9000"})
    >>> settings.model.k, settings.port
    (5, 9000)
    """
    variables = dict(environ or {})
    named_file = variables.pop(CONFIG_VARIABLE, None)
    variables.pop(TOKEN_VARIABLE, None)  # It is for the commands that call a daemon.
    known = {each.name: each for section in all_settings().values() for each in section}
    given = [(key, key, value) for key, value in _read_file(config_file or named_file).items()]
    given += [
        (key, key.removeprefix(PREFIX).lower(), value)
        for key, value in variables.items()
        if key.startswith(PREFIX)
    ]
    given += [(key, key, value) for key, value in (flags or {}).items() if value is not None]
    chosen = {}
    for spelling, name, value in given:
        if name not in known:
            hint = "".join(f"; did you mean {near}?" for near in get_close_matches(name, known, 1))
            raise ConfigError(f"unknown setting {spelling!r}{hint}")
        chosen[name] = value
    return _assemble({name: _convert(known[name], value) for name, value in chosen.items()})


def changed_model(model: ModelSettings, flags: Mapping[str, Any]) -> ModelSettings:
    """Return `model` with these settings changed. With a `preset`, start from that instead."""
    known = {each.name: each for each in settings_of(ModelSettings)}
    known["preset"] = Settings.__dataclass_fields__["preset"]
    if unknown := flags.keys() - known.keys():
        raise ConfigError(f"{min(unknown)!r} is not one of the model's settings")
    chosen = {name: _convert(known[name], value) for name, value in flags.items()}
    return ModelSettings.of(**chosen) if "preset" in chosen else model.but(**chosen)


def _assemble(values: dict[str, Any]) -> Settings:
    def of(section: type) -> dict[str, Any]:
        return {
            each.name: values[each.name] for each in settings_of(section) if each.name in values
        }

    return Settings(
        model=ModelSettings.of(values.get("preset", "default"), **of(ModelSettings)),
        verdicts=VerdictRule(**of(VerdictRule)),
        layout=Layout(**of(Layout)),
        access=KafkaAccess(**of(KafkaAccess)),
        callers=Access(**of(Access)),
        **of(Settings),
    )


def _read_file(path: str | Path | None) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text("utf-8-sig")) if path else {}
    except OSError as error:
        raise ConfigError(f"config={str(path)!r} cannot be read: {error.strerror}") from None
    except ValueError as error:
        raise ConfigError(f"config={str(path)!r} is not valid TOML: {error}") from None


def _convert(declared: Field[Any], value: Any) -> Any:
    kind: type = type(declared.default)
    if isinstance(value, list) and declared.metadata["many"]:
        value = ",".join(map(str, value))
    elif declared.metadata["alone"] and (truth := _TRUTH.get(str(value).lower())) is not None:
        value = declared.metadata["alone"] * truth
    elif isinstance(value, Path) or hasattr(value, "isoformat"):
        value = str(value)
    try:
        if isinstance(value, str):
            return _TRUTH[value.lower()] if kind is bool else kind(value)
        if type(value) is kind or (type(value), kind) == (int, float):
            return kind(value)
    except KeyError, ValueError:
        pass
    raise wrong_value(declared, value, TYPE_NAMES[kind])
