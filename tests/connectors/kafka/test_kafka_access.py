"""TLS, client certificates and SASL, against a real broker that enforces ACLs."""

import json
import logging
import subprocess
from contextlib import closing

import pytest
from kafka import KafkaConsumer, TopicPartition
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from billhook.connectors.kafka.access import KafkaAccess
from billhook.connectors.senders import KafkaSender, Outgoing, SendFailed
from billhook.errors import ConfigError
from tests.broker import Broker
from tests.daemon.embedded import running
from tests.faults.oracle import make_records, undisturbed, until

PASSWORD = "hunter2"
SECURITY = "org.apache.kafka.common.security"
FROM_THE_START = {"auto_offset_reset": "earliest", "consumer_timeout_ms": 20_000}
LISTENERS = {"MUTUAL": "SSL", "SECURE": "SASL_SSL", "OPEN": "SASL_PLAINTEXT"}


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """Self-signed certificates. The stranger's is trusted by nobody."""
    folder = tmp_path_factory.mktemp("keys")
    for name in ("server", "ann", "stranger"):
        locked = f"-passout pass:{PASSWORD}" if name == "ann" else "-nodes"
        command = (
            f"openssl req -x509 -newkey rsa:2048 -days 2 -subj /CN={name} {locked} "
            f"-addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.crt"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    parts = [(folder / name).read_text() for name in ("server.key", "server.crt")]
    (folder / "server.pem").write_text("".join(parts))
    (folder / "password").write_text(f"{PASSWORD}\n")
    return folder


@pytest.fixture(scope="module")
def secured(kafka_tools, keys, tmp_path_factory):
    plain = f'{SECURITY}.plain.PlainLoginModule required user_ann="{PASSWORD}";'
    scram = f"{SECURITY}.scram.ScramLoginModule required;"
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keys / "server.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": keys / "ann.crt",
        "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    for listener in ("secure", "open"):
        for name, login in {"plain": plain, "scram-sha-256": scram, "scram-sha-512": scram}.items():
            settings[f"listener.name.{listener}.{name}.sasl.jaas.config"] = login
    with Broker(tmp_path_factory.mktemp("tls"), listeners=LISTENERS, settings=settings) as broker:
        mechanisms = (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512)
        with closing(broker.admin()) as admin:
            for mechanism in mechanisms:
                credential = UserScramCredentialUpsertion("ann", mechanism, PASSWORD)
                admin.alter_user_scram_credentials([credential])
        yield broker


def allow(broker, kind, name, *operations):
    """A name that ends in * is a prefix."""
    pattern = ACLResourcePatternType.PREFIXED if "*" in name else ACLResourcePatternType.LITERAL
    resource = ResourcePattern(kind, name.removesuffix("*"), pattern)
    acls = [ACL("User:ann", "*", each, ACLPermissionType.ALLOW, resource) for each in operations]
    with closing(broker.admin()) as admin:
        assert not admin.create_acls(acls)["failed"]


def options_of(broker, keys, way):
    trust = {"kafka_ca_file": str(keys / "server.crt")}
    if way == "certificate":
        return trust | {
            "kafka": broker.addresses["MUTUAL"],
            "kafka_cert_file": str(keys / "ann.crt"),
            "kafka_key_file": str(keys / "ann.key"),
            "kafka_key_password_file": str(keys / "password"),
        }
    user = {"kafka_username": "ann", "kafka_password": PASSWORD}
    if way == "no-tls":
        return user | {"kafka": broker.addresses["OPEN"], "kafka_tls": "off"}
    return trust | user | {"kafka": broker.addresses["SECURE"], "kafka_sasl_mechanism": way}


def send_one(access, topic, timeout_s=20):
    with closing(KafkaSender(access, topic, create=False, timeout_s=timeout_s)) as sender:
        return sender.send([Outgoing(1, "default", b"{}")])


@pytest.mark.parametrize(
    "way", ["certificate", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "no-tls"]
)
def test_each_way_in_writes_and_reads_and_logs_no_secret(secured, keys, way, caplog):
    allow(secured, ResourceType.TOPIC, way, ACLOperation.WRITE, ACLOperation.READ)
    secured.create_topic(way)
    caplog.set_level(logging.DEBUG)
    access = KafkaAccess(**options_of(secured, keys, way))
    assert send_one(access, way) == []
    with closing(KafkaConsumer(**access.client_options(), **FROM_THE_START)) as consumer:
        consumer.assign([TopicPartition(way, 0)])
        assert next(consumer).value == b"{}"
    assert PASSWORD not in f"{access} {caplog.text}"


@pytest.mark.parametrize(
    ("way", "change", "cause"),
    [
        ("PLAIN", {"kafka_password": "wrong"}, "Authentication|check the password"),
        ("SCRAM-SHA-512", {"kafka_password": "wrong"}, "Authentication|check the password"),
        ("PLAIN", {"kafka_ca_file": ""}, "certificate verify failed"),
        ("certificate", {"kafka_cert_file": "", "kafka_key_file": ""}, "cannot use Kafka"),
    ],
)
def test_a_refusal_names_its_cause(secured, keys, way, change, cause):
    access = KafkaAccess(**options_of(secured, keys, way) | change)
    with pytest.raises(SendFailed, match=cause):
        send_one(access, "any", timeout_s=1)


def test_the_broker_must_be_the_host_that_its_certificate_names(secured, keys):
    options = options_of(secured, keys, "PLAIN")
    options["kafka"] = options["kafka"].replace("127.0.0.1", "localhost")
    with pytest.raises(SendFailed, match="not valid for 'localhost'"):
        send_one(KafkaAccess(**options), "any", timeout_s=1)


def test_a_user_without_write_access_is_told(secured, keys):
    allow(secured, ResourceType.TOPIC, "read-only", ACLOperation.READ)
    with pytest.raises(SendFailed, match="Authorization"):
        send_one(
            KafkaAccess(**options_of(secured, keys, "PLAIN")), secured.create_topic("read-only")
        )


@pytest.mark.parametrize(("state", "way"), [("kafka", "SCRAM-SHA-512"), ("folder", "certificate")])
def test_the_daemon_learns_over_tls_and_shows_no_secret(
    secured, keys, tmp_path, caplog, state, way
):
    topic, dead, group, may = f"in-{state}", f"dead-{state}", f"group-{state}", ACLOperation
    allow(secured, ResourceType.TOPIC, topic, may.READ)
    allow(secured, ResourceType.GROUP, group, may.READ)
    allow(secured, ResourceType.TOPIC, dead, may.CREATE, may.WRITE)
    if state == "kafka":
        internal = (may.CREATE, may.READ, may.WRITE, may.DELETE, may.DESCRIBE_CONFIGS)
        allow(secured, ResourceType.TOPIC, f"{group}-*", *internal)
        allow(secured, ResourceType.TRANSACTIONAL_ID, f"{group}-*", may.WRITE)
    records, anyone = make_records(120), KafkaAccess(secured.address)
    with closing(KafkaSender(anyone, topic, create=True, timeout_s=20)) as sender:
        sender.send([Outgoing(0, "", json.dumps(each).encode()) for each in [*records, "bad"]])
    settings = {"topic": topic, "group": group, "dead_letter_topic": dead, "shards": 1}
    settings |= options_of(secured, keys, way) | {"checkpoint_interval_s": 0}
    with running(tmp_path if state == "folder" else state, **settings) as client:
        until(lambda: client.outcome() == undisturbed(records), explain=client.daemon.problems)
        with closing(KafkaConsumer(dead, **anyone.client_options(), **FROM_THE_START)) as letters:
            assert next(letters).value == b'"bad"'
        pages = [client.get(path).text for path in ("/", "/metrics", "/readyz", "/v1/models")]
        assert client.daemon.problems() == []
    assert "Authorization" not in caplog.text and PASSWORD not in f"{pages} {caplog.text}"


def test_a_password_travels_under_tls_unless_that_is_turned_off(keys):
    user = {"kafka": "a:1, b:2", "kafka_username": "ann"}
    options = KafkaAccess(**user, kafka_password_file=str(keys / "password")).client_options()
    assert options["security_protocol"] == "SASL_SSL"
    assert options["sasl_plain_password"] == PASSWORD
    assert options["bootstrap_servers"] == ["a:1", "b:2"]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"kafka": "broker"}, "HOST:PORT"),
        ({"kafka_username": "ann"}, "BILLHOOK_KAFKA_PASSWORD"),
        ({"kafka_username": "ann", "kafka_password_file": "absent"}, "kafka_password_file"),
        ({"kafka_ca_file": "password"}, "kafka_ca_file"),
        ({"kafka_cert_file": "ann.crt", "kafka_key_file": "ann.key"}, "kafka_key_password"),
        ({"kafka_cert_file": "ann.crt", "kafka_key_file": "stranger.key"}, "kafka_key_file"),
        ({"kafka_tls": "off", "kafka_ca_file": "server.crt"}, "kafka_tls"),
    ],
)
def test_a_bad_setting_stops_start_up_and_is_named(keys, monkeypatch, options, named):
    monkeypatch.chdir(keys)
    with pytest.raises(ConfigError, match=named):
        KafkaAccess(**options)
