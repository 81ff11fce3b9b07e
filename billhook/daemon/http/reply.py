"""The answer to a request for predictions, made a step at a time.

Between steps the caller may turn out to have gone, and what has piled up can be sent or logged.
"""

import time
from collections.abc import Iterator

from billhook.connectors.formats.decoder import Envelope
from billhook.connectors.formats.parts import PART_BYTES
from billhook.connectors.records import Record
from billhook.daemon.daemon import Daemon
from billhook.daemon.http.bodies import to_json
from billhook.daemon.ingest.predictions import Answer, predict, row_to_keep
from billhook.daemon.log.rows import Row
from billhook.daemon.refusals import NOBODY
from billhook.errors import BadRecord

MAX_EXPLAINED = 100
"""Records in one request. An explanation costs hundreds of predictions."""
STEP_S = 0.05


class Reply:
    """`kind` is that of the rows to keep, or None to keep none. For `fetch`, see `Tenant.serve`."""

    def __init__(
        self,
        daemon: Daemon,
        body: bytes,
        envelope: Envelope | None,
        kind: str | None,
        explain: bool = False,
        fetch: bool = True,
    ) -> None:
        self.text = bytearray()
        """The JSON that is yet to be sent."""
        self.is_done = False
        self._daemon, self._envelope, self._kind = daemon, envelope, kind
        self._explain, self._fetch = explain, fetch
        self._rows: list[Row] = []
        self._row_bytes = 0
        self._work = self._write(body)

    def step(self) -> None:
        until = time.monotonic() + STEP_S
        for _ in self._work:
            if self._row_bytes >= PART_BYTES or time.monotonic() > until:
                return
        self.is_done = True

    def take_text(self) -> bytes:
        text, self.text = bytes(self.text), bytearray()
        return text

    def take_rows(self, regardless: bool) -> list[Row]:
        """Return the rows to keep, if there are enough for a commit or else `regardless`."""
        if not (regardless or self._row_bytes >= PART_BYTES):
            return []
        rows, self._rows, self._row_bytes = self._rows, [], 0
        return rows

    def _write(self, body: bytes) -> Iterator[None]:
        daemon, envelope, separator = self._daemon, self._envelope, b"["
        daemon.require_kernels()
        for part in daemon.decoder.parts(body, envelope):
            if self._explain and part.first + len(part.texts) > MAX_EXPLAINED:
                raise BadRecord(f"explain takes at most {MAX_EXPLAINED} records in one request")
            decoded = daemon.decoder.decode_part(part, envelope)
            if decoded.skipped and part.single:
                raise BadRecord("the request holds no record")
            refused = ((decoded.tenants.get(at, NOBODY), why) for at, why, _ in decoded.rejected)
            daemon.intake.refusals.note(refused)
            rule, records = daemon.settings.verdicts, dict(decoded.records)
            answers = predict(daemon.shards, decoded, rule, self._explain, self._fetch)
            for item, answer in answers.items():
                if decoded.single and answer.get("rejected"):
                    raise BadRecord(answer["reason"])
                text = to_json(answer if envelope is None else answer | {"id": records[item].id})
                if item in records:
                    self._keep(
                        records[item], item, answer, len(decoded.originals[item]) + len(text)
                    )
                if decoded.single:
                    self.text += text
                    return
                self.text += separator + text
                separator = b","
                yield
        self.text += b"]" if separator == b"," else b"[]"

    def _keep(self, record: Record, item: int, answer: Answer, size: int) -> None:
        if self._kind and (row := row_to_keep(record, ("http", None, item), answer, self._kind)):
            self._rows.append(row)
            self._row_bytes += size
