"""How to reach a Kafka cluster: its address, TLS and SASL."""

import logging
import ssl
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from billhook.config import check_settings, read_secret, setting, split
from billhook.connectors.tls import for_private_authorities
from billhook.errors import ConfigError

OAUTH = "OAUTHBEARER"
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", OAUTH)
CODECS = ("lz4", "gzip", "none")
"""When a broker refuses one, the next is tried."""


@dataclass(frozen=True)
class KafkaAccess:
    """Fields whose metadata says `secret` must not be offered as flags."""

    kafka: str = setting("", "bootstrap servers, each as HOST:PORT", many=True)
    kafka_tls: str = setting(
        "auto",
        "use TLS; auto does so if a certificate or a login is set",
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
    kafka_oauth_url: str = setting(
        "", "token endpoint; the user name and password are the client's id and secret", shown=False
    )
    kafka_oauth_scope: str = setting("", "scope to ask the token endpoint for")
    kafka_oauth_token_file: str = setting("", "file in which another program keeps a fresh token")
    kafka_oauth_extensions: str = setting("", "SASL extensions, each as KEY=VALUE", many=True)
    kafka_compression: str = setting(
        "lz4", "codec to write with; if a broker refuses it, the next is used", choices=CODECS
    )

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
        self._check_oauth()
        if self.kafka_sasl_mechanism != "PLAIN" and not self._has_login:
            raise ConfigError("kafka_sasl_mechanism needs kafka_username")
        if self.kafka_key_file and not self.kafka_cert_file:
            raise ConfigError("kafka_key_file needs kafka_cert_file")
        if self.kafka_tls == "off" and (self.kafka_ca_file or self.kafka_cert_file):
            raise ConfigError("kafka_tls is off, but a certificate is set")
        self.client_options()  # An unreadable file stops start-up, not a later connection.

    def _check_oauth(self) -> None:
        given = [name for name, value in vars(self).items() if "_oauth_" in name and value]
        if self.kafka_sasl_mechanism != OAUTH:
            for name in given:
                raise ConfigError(f"{name} needs kafka_sasl_mechanism={OAUTH}")
        elif bool(self.kafka_oauth_url) == bool(self.kafka_oauth_token_file):
            raise ConfigError(f"{OAUTH} needs either kafka_oauth_url or kafka_oauth_token_file")
        elif self.kafka_oauth_token_file and (self.kafka_username or self.kafka_oauth_scope):
            raise ConfigError("kafka_oauth_token_file takes no kafka_username or kafka_oauth_scope")
        elif self.kafka_oauth_url and not self.kafka_oauth_url.startswith(
            ("https://", "http://") if self.kafka_tls == "off" else "https://"
        ):
            raise ConfigError("kafka_oauth_url must start with https://, unless kafka_tls is off")

    @property
    def _has_login(self) -> bool:
        return bool(self.kafka_username or self.kafka_oauth_token_file)

    @cached_property
    def _tokens(self) -> Any:
        """One for all clients, so that they share a token."""
        from billhook.connectors.kafka import oauth  # It loads kafka-python, which is slow.

        extensions = oauth.parse_extensions(split(self.kafka_oauth_extensions))
        if self.kafka_oauth_token_file:
            return oauth.TokenFile(self.kafka_oauth_token_file, extensions)
        secret = partial(read_secret, self, "kafka_password")
        login = self.kafka_username, secret, self.kafka_oauth_scope
        return oauth.TokenEndpoint(self.kafka_oauth_url, *login, extensions)

    def client_options(self) -> dict[str, Any]:
        """Keyword arguments for any kafka-python client. Each call reads the files afresh."""
        implied = self.kafka_ca_file or self.kafka_cert_file or self._has_login
        tls = self.kafka_tls == "on" or (self.kafka_tls == "auto" and implied)
        protocol = "SSL" if tls else "PLAINTEXT"
        options: dict[str, Any] = {"bootstrap_servers": split(self.kafka)}
        if tls:
            options["ssl_context"] = self._tls_context()
        if self._has_login:
            protocol = f"SASL_{protocol}"
            options["sasl_mechanism"] = self.kafka_sasl_mechanism
            password = read_secret(self, "kafka_password")
            if self.kafka_sasl_mechanism == OAUTH:
                options["sasl_oauth_token_provider"] = self._tokens
            else:
                options["sasl_plain_username"] = self.kafka_username
                options["sasl_plain_password"] = password
            # At DEBUG, kafka-python logs its options and every byte it sends, password included.
            log = logging.getLogger("kafka")
            log.setLevel(max(logging.INFO, log.getEffectiveLevel()))
        return options | {"security_protocol": protocol}

    def _tls_context(self) -> ssl.SSLContext:
        authorities = self.kafka_ca_file or None
        try:
            context = for_private_authorities(ssl.create_default_context(cafile=authorities))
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
