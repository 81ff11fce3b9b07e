"""Tokens for SASL OAUTHBEARER: from a token endpoint, or from a file that is kept fresh."""

import re
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from urllib.parse import quote

import httpx
from kafka.errors import SaslAuthenticationFailedError
from kafka.net.sasl.oauth import AbstractTokenProvider

from billhook.connectors.tls import for_private_authorities
from billhook.errors import ConfigError

RENEW_AT = 0.5
"""The share of a token's life after which another is fetched."""
USUAL_LIFE_S = 60.0
"""For an endpoint that does not say."""
RETRY_S = 1.0
TIMEOUT_S = 3.0
"""A client sends no heartbeat while it waits for a token."""


def parse_extensions(pairs: Iterable[str]) -> dict[str, str]:
    found = [re.fullmatch(r"([A-Za-z]+)=([!-~]+)", pair) for pair in pairs]
    if not all(found):
        raise ConfigError("kafka_oauth_extensions must be KEY=VALUE, with only letters in KEY")
    return {each[1]: each[2] for each in found if each}


class _Tokens(AbstractTokenProvider):
    def __init__(self, extensions: dict[str, str]) -> None:
        self._extensions = extensions

    def extensions(self) -> dict[str, str]:
        return self._extensions


class TokenFile(_Tokens):
    """Reads the file at each login."""

    def __init__(self, path: str, extensions: dict[str, str]) -> None:
        super().__init__(extensions)
        self._path = path
        self.token()

    def token(self) -> str:
        try:
            return Path(self._path).read_text("utf-8-sig").strip()
        except OSError, UnicodeError:
            raise ConfigError(
                f"kafka_oauth_token_file={self._path!r} cannot be read as text"
            ) from None


class TokenEndpoint(_Tokens):
    """The client credentials grant of RFC 6749. A token outlasts a brief outage of the endpoint."""

    def __init__(
        self,
        url: str,
        client_id: str,
        read_secret: Callable[[], str],
        scope: str,
        extensions: dict[str, str],
    ) -> None:
        super().__init__(extensions)
        try:
            self._url = httpx.URL(url).copy_with(userinfo=b"")
        except httpx.InvalidURL:
            raise ConfigError("kafka_oauth_url is not a valid URL") from None
        self._client_id, self._read_secret = client_id, read_secret
        self._form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
        self._tls = for_private_authorities(httpx.create_ssl_context())
        self._lock = threading.Lock()
        self._token = self._failure = ""
        self._renew_at = self._expires_at = 0.0

    def token(self) -> str:
        with self._lock:
            if time.time() >= self._renew_at:
                self._renew()
            if self._failure and time.time() >= self._expires_at:
                where = self._url.copy_with(query=None)
                raise SaslAuthenticationFailedError(f"the token endpoint {where} {self._failure}")
            return self._token

    def _renew(self) -> None:
        asked_at = time.time()
        try:
            self._token, life_s = self._fetch()
        except _NoToken as failure:
            self._failure, self._renew_at = str(failure), time.time() + RETRY_S
        else:
            self._failure = ""
            self._renew_at, self._expires_at = asked_at + RENEW_AT * life_s, asked_at + life_s

    def _fetch(self) -> tuple[str, float]:
        login = quote(self._client_id, safe=""), quote(self._read_secret(), safe="")
        try:
            response = httpx.post(
                self._url, data=self._form, auth=login, timeout=TIMEOUT_S, verify=self._tls
            )
        except httpx.HTTPError as error:
            raise _NoToken(f"did not answer: {error}") from None
        answer = {}
        try:
            answer = dict(response.json())
            return str(answer["access_token"]), float(answer.get("expires_in") or USUAL_LIFE_S)
        except KeyError, TypeError, ValueError:
            # Only the code is shown, since a description may quote the secret.
            code = re.match(r"[a-z_]{0,40}", str(answer.get("error", "")))
            raise _NoToken(f"answered {response.status_code} {code and code[0]}".strip()) from None


class _NoToken(Exception):
    pass
