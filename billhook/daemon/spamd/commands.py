"""Checks and learns messages for spamd's clients, as the HTTP routes do for theirs."""

import asyncio
import logging
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from billhook.connectors.worker import explain
from billhook.daemon.daemon import Daemon
from billhook.daemon.feedback.outcomes import RECORD_UNKNOWN, Outcome
from billhook.daemon.ingest.predictions import Answer, predict, row_to_keep
from billhook.daemon.log.rows import EXAMPLE, LABEL_ONLY, PREDICTED, READ_ONLY, Row
from billhook.daemon.spamd.protocol import Refusal, Request, reply_head
from billhook.daemon.spamd.verdict import SPAM_LABEL, reply_to, verdict_of
from billhook.daemon.tenants.tenant import NotAtHand

SOURCE = "spamd"

SMALL_BYTES = 128 * 1024
"""A message of at most this size is judged on the event loop, which saves two thread switches."""
CHECK_THREADS, KEEP_THREADS, TELL_THREADS = 2, 16, 16
"""Each kind of work has its own, so that a stalled disk holds up no verdict."""
KEEP_S = 1.0
"""How long a verdict waits for its message to be logged."""
MAX_UNKEPT = 1024
"""Checked messages that may wait for the log."""
START_S = 90.0
"""How long a check waits for a daemon that is starting. After an error, mail goes unchecked."""
START_POLL_S = 0.05

_EMPTY = "the message is empty"
_NO_ANSWER: Answer = {"label": None, "probabilities": {}, "reason": _EMPTY}

log = logging.getLogger("billhook.spamd")


class Reply(NamedTuple):
    outcome: str
    """One of the metrics' `SPAMD_OUTCOMES`."""
    head: bytes = b""
    body: bytes = b""


class Commands:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self.may_teach = daemon.settings.spamd_may_teach
        self._checkers = ThreadPoolExecutor(CHECK_THREADS, "spamd-check")
        self._keepers = ThreadPoolExecutor(KEEP_THREADS, "spamd-keep")
        self._tellers = ThreadPoolExecutor(TELL_THREADS, "spamd-tell")
        self._unkept: set[asyncio.Future[None]] = set()

    def close(self) -> None:
        for threads in (self._checkers, self._keepers, self._tellers):
            threads.shutdown(wait=False, cancel_futures=True)

    async def check(self, request: Request, message: bytes) -> Reply:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + START_S
        while not self._daemon.compiled.is_set() and loop.time() < deadline:
            await asyncio.sleep(START_POLL_S)
        judge, judged = partial(self._judge, request, message), None
        if len(message) <= SMALL_BYTES:
            with suppress(NotAtHand):
                judged = judge(fetch=False)
        reply, row = judged or await loop.run_in_executor(self._checkers, judge)
        if row:
            await self._keep(row)
        return reply

    def _judge(
        self, request: Request, message: bytes, fetch: bool = True
    ) -> tuple[Reply, Row | None]:
        daemon, kind = self._daemon, PREDICTED if self.may_teach else READ_ONLY
        daemon.require_kernels()
        decoded = daemon.decoder.decode(message, {"mailbox": request.mailbox})
        answers = predict(daemon.shards, decoded, daemon.settings.verdicts, fetch=fetch)
        # What is not mail gets no verdict. After an error, spamc would pass forged headers on.
        answer, record = answers.get(0, _NO_ANSWER), dict(decoded.records).get(0)
        row = row_to_keep(record, (SOURCE, None, 0), answer, kind) if record else None
        verdict = verdict_of(answer, record.id if record else None)
        return Reply(verdict.outcome, *reply_to(request, message, verdict)), row

    async def _keep(self, row: Row) -> None:
        """Failing costs little, since a TELL brings its whole message with it."""
        if len(self._unkept) >= MAX_UNKEPT:
            log.warning("checked mail is not being kept: too much is waiting for the log")
            return
        keeping = asyncio.get_running_loop().run_in_executor(self._keepers, self._commit, row)
        self._unkept.add(keeping)
        keeping.add_done_callback(self._unkept.discard)
        await asyncio.wait([keeping], timeout=KEEP_S)

    def _commit(self, row: Row) -> None:
        try:
            self._daemon.intake.keep([row])
        except Exception as error:
            log.warning("checked mail is not being kept: %s", explain(error))

    async def tell(self, request: Request, message: bytes) -> Reply:
        if not self.may_teach:
            why = "tokens are set and this port has no login, so TELL needs --spamd-no-auth"
            raise Refusal(why, os.EX_NOPERM)
        learns, forgets = request.is_local("set"), request.is_local("remove")
        if learns and forgets:
            raise Refusal("TELL cannot both set and remove local")
        if not (learns or forgets):
            return Reply("unchanged", reply_head({}))
        kind, label = (EXAMPLE, self._label_of(request)) if learns else (LABEL_ONLY, "")
        given = message, kind, {"label": label, "mailbox": request.mailbox}
        upload = partial(self._daemon.uploads.log, *given, source=SOURCE, wait=True)
        uploaded = await asyncio.get_running_loop().run_in_executor(self._tellers, upload)
        if not uploaded.accepted:
            raise Refusal(uploaded.rejected.get(0, _EMPTY), os.EX_DATAERR)
        if uploaded.outcomes.get(0) in (Outcome.REPEATED, *RECORD_UNKNOWN):
            return Reply("unchanged", reply_head({}))
        return Reply("told", reply_head({"DidSet" if learns else "DidRemove": "local"}))

    def _label_of(self, request: Request) -> str:
        labels = {"spam": SPAM_LABEL, "ham": self._daemon.settings.verdicts.good_label}
        if (stated := request.headers.get("message-class", "").lower()) not in labels:
            raise Refusal("Message-class must be spam or ham")
        return labels[stated]
