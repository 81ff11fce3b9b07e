"""TLS, client certificates and SASL, against a real broker that enforces ACLs."""

import json
import logging
import ssl
import subprocess
import time
from base64 import b64encode, urlsafe_b64encode
from contextlib import closing, suppress
from urllib.parse import parse_qs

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
from tests.registry import serving

PASSWORD = "hunter2"
USER = {"kafka_username": "ann", "kafka_password": PASSWORD}
OAUTH = {"kafka_sasl_mechanism": "OAUTHBEARER"}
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
    # This module takes tokens that are not signed, and checks their times and their scope.
    oauth = (
        f"{SECURITY}.oauthbearer.OAuthBearerLoginModule required "
        'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka" '
        'unsecuredValidatorAllowableClockSkewMs="1000";'
    )
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keys / "server.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": keys / "ann.crt",
        "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        "connections.max.reauth.ms": 3_600_000,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    for listener in ("secure", "open"):
        logins = {"plain": plain, "scram-sha-256": scram, "scram-sha-512": scram}
        for name, login in (logins | {"oauthbearer": oauth}).items():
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
    if way == "no-tls":
        return USER | {"kafka": broker.addresses["OPEN"], "kafka_tls": "off"}
    return trust | USER | {"kafka": broker.addresses["SECURE"], "kafka_sasl_mechanism": way}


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


def token_for(scope, life_s):
    claims = {"sub": "ann", "scope": [scope], "iat": time.time(), "exp": time.time() + life_s}
    parts = (urlsafe_b64encode(json.dumps(each).encode()) for each in ({"alg": "none"}, claims))
    return "".join(f"{part.decode().rstrip('=')}." for part in parts)


class TokenEndpoint(list):
    """Pass it to `serving`. It is the list of the tokens that it has given."""

    life_s = 4

    def __call__(self, request, body):
        form, login = parse_qs(body.decode()), b64encode(f"ann:{PASSWORD}".encode()).decode()
        assert form["grant_type"] == ["client_credentials"]
        if request.headers["Authorization"] != f"Basic {login}":
            return 401, {"error": "invalid_client", "error_description": "it is not wrong-one"}, {}
        self.append(token_for(*form["scope"], self.life_s))
        return 200, {"access_token": self[-1], "expires_in": self.life_s}, {}


def oauth_options(broker, url):
    endpoint = {"kafka_oauth_url": url, "kafka_oauth_scope": "kafka"}
    return OAUTH | USER | endpoint | {"kafka": broker.addresses["OPEN"], "kafka_tls": "off"}


def test_a_daemon_renews_its_token_and_shows_none(secured, tmp_path, caplog):
    allow(secured, ResourceType.TOPIC, "oauth", ACLOperation.READ, ACLOperation.WRITE)
    allow(secured, ResourceType.GROUP, "oauth", ACLOperation.READ)
    topic, tokens, records = secured.create_topic("oauth"), TokenEndpoint(), make_records(120)
    caplog.set_level(logging.DEBUG)
    with serving(tokens) as url:
        options = oauth_options(secured, url) | {"kafka_oauth_extensions": "logicalCluster=a-1"}
        with running(tmp_path, topic=topic, group="oauth", **options) as client:
            until(lambda: len(tokens) >= 3)  # By now the first has expired.
            access = client.daemon.settings.access
            with closing(KafkaSender(access, topic, create=False, timeout_s=20)) as sender:
                sender.send([Outgoing(0, "", json.dumps(each).encode()) for each in records])
            until(lambda: client.outcome() == undisturbed(records), explain=client.daemon.problems)
    assert not any(secret in caplog.text for secret in (PASSWORD, *tokens))
    assert not [e for e in caplog.records if e.name == "billhook" and "input:" in e.getMessage()]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"kafka_password": "wrong-one"}, "token endpoint .* answered 401 invalid_client$"),
        ({"kafka_oauth_scope": "other"}, "insufficient_scope|check the password"),
    ],
)
def test_a_refused_client_or_token_is_named(secured, change, cause):
    with serving(TokenEndpoint()) as url, pytest.raises(SendFailed, match=cause):
        send_one(KafkaAccess(**oauth_options(secured, url) | change), "any", timeout_s=1)


def test_a_token_outlasts_an_outage_of_its_endpoint(secured):
    with serving(tokens := TokenEndpoint()) as url:
        options = KafkaAccess(**oauth_options(secured, url)).client_options()
        token = options["sasl_oauth_token_provider"].token
        assert [token(), token()] == tokens * 2
    time.sleep(tokens.life_s * 0.55)
    assert [token()] == tokens


def test_a_token_file_is_read_at_each_login(secured, keys, tmp_path):
    allow(secured, ResourceType.TOPIC, "by-file", ACLOperation.WRITE)
    (file := tmp_path / "token").write_text(token_for("kafka", -60))
    files = {"kafka_oauth_token_file": str(file), "kafka_ca_file": str(keys / "server.crt")}
    access = KafkaAccess(secured.addresses["SECURE"], **OAUTH, **files)
    with pytest.raises(SendFailed):
        send_one(access, secured.create_topic("by-file"), timeout_s=1)
    file.write_text(token_for("kafka", 60) + "\n")
    assert send_one(access, "by-file") == []


def test_an_authority_needs_no_key_usage_however_strict_python_is(tmp_path, monkeypatch):
    def strict(**options):  # As it is from Python 3.13 on.
        context = usual(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    def shake_hands(context):
        server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.load_cert_chain(tmp_path / "broker.crt", tmp_path / "broker.key")
        up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
        client = context.wrap_bio(down, up, server_hostname="127.0.0.1")
        for side in (client, server.wrap_bio(up, down, server_side=True)):
            with suppress(ssl.SSLWantReadError):
                side.do_handshake()
        client.do_handshake()

    signed = "-CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1"
    for name, more in (("ca", ""), ("broker", signed)):
        command = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={name} {more} "
        command += f"-keyout {name}.key -out {name}.crt"
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    usual, authority = ssl.create_default_context, str(tmp_path / "ca.crt")
    monkeypatch.setattr(ssl, "create_default_context", strict)
    with pytest.raises(ssl.SSLCertVerificationError, match="key usage"):
        shake_hands(strict(cafile=authority))
    shake_hands(KafkaAccess(kafka_ca_file=authority).client_options()["ssl_context"])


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
        ({"kafka_oauth_scope": "kafka"}, "needs kafka_sasl_mechanism=OAUTHBEARER"),
        (OAUTH | USER, "either kafka_oauth_url or"),
        (OAUTH | {"kafka_oauth_url": "https://127.0.0.1"}, "needs kafka_username"),
        (OAUTH | USER | {"kafka_oauth_url": "http://127.0.0.1"}, "must start with https"),
        (OAUTH | {"kafka_oauth_token_file": "absent"}, "kafka_oauth_token_file='absent'"),
        (OAUTH | {"kafka_oauth_token_file": "password", "kafka_oauth_extensions": "a"}, "KEY="),
    ],
)
def test_a_bad_setting_stops_start_up_and_is_named(keys, monkeypatch, options, named):
    monkeypatch.chdir(keys)
    with pytest.raises(ConfigError, match=named):
        KafkaAccess(**options)
