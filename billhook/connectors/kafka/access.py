"""How to reach a Kafka cluster: its address, TLS and SASL."""

import logging
import ssl
from dataclasses import dataclass
from typing import Any

from billhook.config import check_settings, read_secret, setting, split
from billhook.errors import ConfigError

MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")


@dataclass(frozen=True)
class KafkaAccess:
    """Fields whose metadata says `secret` must not be offered as flags."""

    kafka: str = setting("", "bootstrap servers, each as HOST:PORT", many=True)
    kafka_tls: str = setting(
        "auto",
        "use TLS; auto does so if a certificate or a user name is set",
        choices=("auto", "on", "off"),
    )
    kafka_ca_file: str = setting("", "PEM file of authorities to trust, if not the system's")
    kafka_cert_file: str = setting("", "PEM file of the client certificate")
    kafka_key_file: str = setting("", "PEM file of its key, if that is kept apart")
    kafka_key_password: str = setting("", "password of the key", secret=True)
    kafka_key_password_file: str = setting("", "file that holds the password of the key")
    kafka_sasl_mechanism: str = setting("PLAIN", "SASL mechanism", choices=MECHANISMS)
    kafka_username: str = setting("", "SASL user name; setting it turns SASL on")
    kafka_password: str = setting("", "SASL password", secret=True)
    kafka_password_file: str = setting("", "file that holds the SASL password")

    def __post_init__(self) -> None:
        check_settings(self)
        for server in split(self.kafka):
            host, _, port = server.rpartition(":")
            if not host or "/" in host or not port.isdecimal() or not 0 < int(port) < 2**16:
                raise ConfigError("kafka must be HOST:PORT, or several with commas between them")
        if bool(self.kafka_username) != bool(self.kafka_password or self.kafka_password_file):
            raise ConfigError(
                "SASL needs both kafka_username and a password "
                "(BILLHOOK_KAFKA_PASSWORD or kafka_password_file)"
            )
        if self.kafka_sasl_mechanism != "PLAIN" and not self.kafka_username:
            raise ConfigError("kafka_sasl_mechanism needs kafka_username")
        if self.kafka_key_file and not self.kafka_cert_file:
            raise ConfigError("kafka_key_file needs kafka_cert_file")
        if self.kafka_tls == "off" and (self.kafka_ca_file or self.kafka_cert_file):
            raise ConfigError("kafka_tls is off, but a certificate is set")
        self.client_options()  # An unreadable file stops start-up, not a later connection.

    def client_options(self) -> dict[str, Any]:
        """Keyword arguments for any kafka-python client. Each call reads the files afresh."""
        implied = self.kafka_ca_file or self.kafka_cert_file or self.kafka_username
        tls = self.kafka_tls == "on" or (self.kafka_tls == "auto" and implied)
        protocol = "SSL" if tls else "PLAINTEXT"
        options: dict[str, Any] = {"bootstrap_servers": split(self.kafka)}
        if tls:
            options["ssl_context"] = self._tls_context()
        if self.kafka_username:
            protocol = f"SASL_{protocol}"
            options["sasl_mechanism"] = self.kafka_sasl_mechanism
            options["sasl_plain_username"] = self.kafka_username
            options["sasl_plain_password"] = read_secret(self, "kafka_password")
            # At DEBUG, kafka-python logs its options and every byte it sends, password included.
            log = logging.getLogger("kafka")
            log.setLevel(max(logging.INFO, log.getEffectiveLevel()))
        return options | {"security_protocol": protocol}

    def _tls_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.kafka_ca_file or None)
        except OSError as error:
            raise ConfigError(f"kafka_ca_file={self.kafka_ca_file!r}: {error.strerror}") from None
        if self.kafka_cert_file:
            # A password, even an empty one, keeps OpenSSL from prompting on the terminal.
            password = read_secret(self, "kafka_key_password")
            try:
                context.load_cert_chain(self.kafka_cert_file, self.kafka_key_file or None, password)
            except OSError as error:
                raise ConfigError(
                    f"kafka_cert_file={self.kafka_cert_file!r} cannot be used with this "
                    f"kafka_key_file and kafka_key_password: {error.strerror}"
                ) from None
        return context
