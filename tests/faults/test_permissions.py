"""The ACLs that docs/operations.md lists are enough, and a missing one is named."""

from contextlib import closing

import pytest
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)

from tests.broker import Broker
from tests.faults.harness import assert_exactly_once, produce, read_topic
from tests.faults.oracle import make_records, until

LOGIN = "org.apache.kafka.common.security.plain.PlainLoginModule"
GUARDED = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
    "sasl.enabled.mechanisms": "PLAIN",
    "listener.name.guarded.plain.sasl.jaas.config": f'{LOGIN} required user_billhook="secret";',
}
FOLDER = [("TOPIC", "input", "READ"), ("TOPIC", "letters", "CREATE WRITE"), ("GROUP", "g", "READ")]
KAFKA = [
    ("TOPIC", "g-", "CREATE READ WRITE DELETE DESCRIBE_CONFIGS"),
    ("TRANSACTIONAL_ID", "g-", "WRITE"),
]


def allow(broker, rules):
    acls = []
    for kind, name, operations in rules:
        match = ACLResourcePatternType["PREFIXED" if name.endswith("-") else "LITERAL"]
        pattern = ResourcePattern(ResourceType[kind], name, match)
        for operation in operations.split():
            rule = ACLOperation[operation], ACLPermissionType.ALLOW
            acls.append(ACL("User:billhook", "*", *rule, pattern))
    with closing(broker.admin()) as admin:
        assert not admin.create_acls(acls)["failed"]


@pytest.mark.chaos
@pytest.mark.parametrize("state", ["folder", "kafka"])
def test_the_listed_acls_are_enough(state, fleet, kafka_tools, tmp_path):
    (password := tmp_path / "password").write_text("secret")
    listeners = {"GUARDED": "SASL_PLAINTEXT"}
    with Broker(tmp_path / "broker", listeners=listeners, settings=GUARDED) as broker:
        records = make_records(600, tenants=4)
        produce(broker, broker.create_topic("input", 2), [*records[:300], b"{oops"])
        daemon = fleet.one(
            kafka=broker.addresses["GUARDED"],
            kafka_tls="off",
            kafka_username="billhook",
            kafka_password_file=password,
            topic="input",
            group="g",
            dead_letter_topic="letters",
            **({"state": "kafka"} if state == "kafka" else {}),
        )
        daemon.start().complains("TopicAuthorizationFailedError on topic")
        allow(broker, FOLDER + KAFKA * (state == "kafka"))
        assert_exactly_once([daemon], records[:300])
        daemon.stop()
        produce(broker, "input", records[300:])
        assert_exactly_once([daemon.start()], records)
        assert until(lambda: read_topic(broker, "letters"))[0].value == b"{oops"
        daemon.stop()
        assert "WARNING billhook" not in daemon.log().rpartition("listening on")[2]
        assert "secret" not in daemon.log()
