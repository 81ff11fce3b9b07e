"""Deliver batches of records to a Kafka topic or to a daemon's HTTP port, each record once."""

import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

import httpx
from kafka import KafkaAdminClient, KafkaProducer, errors

from billhook.connectors.bearer import bearer_header
from billhook.connectors.kafka.access import KafkaAccess
from billhook.connectors.kafka.cluster import message_limit
from billhook.connectors.kafka.creation import Spec, create
from billhook.connectors.kafka.internals import connection_failures
from billhook.connectors.records import JSON_TYPE
from billhook.connectors.tls import for_private_authorities
from billhook.errors import BillhookError, ConfigError

_LEARN_PATH = "/v1/learn"
_KAFKA_HEADERS = [("content-type", JSON_TYPE.encode())]  # The topic's default may be raw mail.
_LINGER_MS = 10
_LONGEST_PAUSE_S = 300.0


class SendFailed(BillhookError):
    """The destination is out of reach, or refuses every record."""


class Outgoing(NamedTuple):
    line: int
    tenant: str
    json: bytes


Refused = list[tuple[int, str]]
"""The line of each record that the destination did not take, and why."""


class KafkaSender:
    """One message a record, keyed by tenant so that a tenant's records keep their order."""

    def __init__(self, access: KafkaAccess, topic: str, *, create: bool, timeout_s: float) -> None:
        self._topic = topic
        timeout_ms = int(timeout_s * 1000)
        options = access.client_options() | {"bootstrap_timeout_ms": timeout_ms}
        try:
            with connection_failures() as causes, closing(KafkaAdminClient(**options)) as admin:
                self._require_topic(admin, create)
                # Asked beforehand, or the broker would refuse a large record's neighbours with it.
                limit = message_limit(admin, topic)
            self._producer = KafkaProducer(
                **options,
                allow_auto_create_topics=False,
                enable_idempotence=True,
                max_request_size=limit,
                batch_size=min(limit, 2**18),
                linger_ms=_LINGER_MS,
                max_in_flight_requests_per_connection=1,
                max_block_ms=timeout_ms,
                request_timeout_ms=timeout_ms // 2,
                delivery_timeout_ms=timeout_ms,
            )
        except errors.KafkaError as error:
            cause = causes[0] if causes and isinstance(error, errors.KafkaTimeoutError) else error
            if "disconnected" in str(cause):
                cause = f"{cause}; check the password, the client certificate and kafka_tls"
            raise SendFailed(
                f"cannot use Kafka at {access.kafka} ({options['security_protocol']}): {cause}"
            ) from None

    def _require_topic(self, admin: KafkaAdminClient, may_create: bool) -> None:
        if self._topic in admin.list_topics():
            return
        if not may_create:
            raise SendFailed(
                f"the topic {self._topic!r} does not exist, or this user may not see it; "
                "check its name, or give --create-topic"
            )
        create(admin, {self._topic: Spec()})

    def send(self, batch: Sequence[Outgoing]) -> Refused:
        refused, futures = [], []
        try:
            for line, tenant, json in batch:
                try:
                    futures.append(
                        self._producer.send(self._topic, json, tenant.encode(), _KAFKA_HEADERS)
                    )
                except errors.MessageSizeTooLargeError:
                    refused.append((line, "the record is larger than this topic allows"))
            # Not flush(), which fails if the client has had to split a batch.
            for future in futures:
                future.get()
        except errors.KafkaError as error:
            raise SendFailed(f"Kafka did not confirm the records: {error}") from None
        return refused

    def close(self) -> None:
        with suppress(errors.KafkaError):  # Anything left unconfirmed has been reported.
            self._producer.close(timeout=1)


class HttpSender:
    """Every try of a batch carries the same Idempotency-Key, so a lost answer doubles nothing."""

    def __init__(
        self,
        url: str,
        *,
        timeout_s: float,
        notify: Callable[[str], None],
        sleep: Callable[[float], None] = time.sleep,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        address = _learn_url(url)
        self._url = address.copy_with(userinfo=b"")
        auth = (address.username, address.password) if address.username else None
        self._client = httpx.Client(
            auth=auth,
            headers=bearer_header(),
            timeout=timeout_s,
            verify=for_private_authorities(httpx.create_ssl_context()),
        )
        self._timeout_s, self._notify, self._sleep, self._clock = timeout_s, notify, sleep, clock

    def send(self, batch: Sequence[Outgoing]) -> Refused:
        response = self._post(b"[%s]" % b",".join(record.json for record in batch))
        if response.status_code == httpx.codes.REQUEST_ENTITY_TOO_LARGE:
            if len(batch) == 1:
                return [(batch[0].line, "the record is larger than the server allows")]
            half = len(batch) // 2
            return self.send(batch[:half]) + self.send(batch[half:])
        try:
            rejected = response.json()["rejected"]
            return [(batch[each["index"]].line, str(each["reason"])) for each in rejected]
        except ValueError, LookupError, TypeError:
            raise SendFailed(f"{self._url} {_describe(response)}") from None

    def _post(self, body: bytes) -> httpx.Response:
        """Wait out 429 for as long as it lasts, and other failures for the timeout."""
        headers = {"Content-Type": JSON_TYPE, "Idempotency-Key": str(uuid.uuid4())}
        deadline, pause_s, told = self._clock() + self._timeout_s, 0.1, False
        while True:
            try:
                response = self._client.post(self._url, content=body, headers=headers)
            except httpx.TransportError as error:
                failure, wait_s = f"did not answer: {error}", pause_s
            else:
                wait_s = max(_retry_after_s(response), pause_s)
                if response.status_code == httpx.codes.TOO_MANY_REQUESTS:
                    self._sleep(wait_s)
                    deadline = self._clock() + self._timeout_s
                    continue
                if not response.is_server_error:
                    return response
                failure = _describe(response)
            if self._clock() >= deadline:
                raise SendFailed(f"{self._url} {failure}")
            if not told:
                self._notify(f"{self._url} {failure}; trying again for {self._timeout_s:g} s")
            self._sleep(wait_s)
            pause_s, told = min(2 * pause_s, 2.0), True

    def close(self) -> None:
        self._client.close()


def _learn_url(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        address = httpx.URL(url if "://" in url else f"http://{url}")
        if address.scheme in ("http", "https") and address.host:
            root = address.path.rstrip("/").removesuffix(_LEARN_PATH)
            return address.copy_with(path=root + _LEARN_PATH)
    raise ConfigError("url must be a daemon's address, such as http://127.0.0.1:8000")


def _retry_after_s(response: httpx.Response) -> float:
    value: Any = response.headers.get("Retry-After", "0")
    with suppress(ValueError):
        wait_s = (
            int(value)
            if value.isdecimal()
            else parsedate_to_datetime(value).timestamp() - time.time()
        )
        return min(wait_s, _LONGEST_PAUSE_S)
    return 1.0


def _describe(response: httpx.Response) -> str:
    return f"answered {response.status_code}: {response.text[:200]!r}"
