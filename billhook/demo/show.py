"""The demo proper: a daemon with its page, and a thread that plays records to it."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from random import Random

from fastapi import FastAPI, HTTPException

from billhook.connectors.formats.decoder import Decoded
from billhook.connectors.records import Record
from billhook.core.data.labels import Label
from billhook.daemon.daemon import Daemon
from billhook.daemon.http.app import create_app
from billhook.daemon.http.page import describe_sources
from billhook.daemon.http.server import serve
from billhook.daemon.ingest.predictions import predict, row_to_keep
from billhook.daemon.log.rows import PREDICTED
from billhook.daemon.settings import Settings
from billhook.demo.feeds import MAIL, Feed, describe, play
from billhook.demo.mail import MailStream
from billhook.errors import Unavailable

Tell = Callable[[str], None]


def show(settings: Settings, feeds: Sequence[Feed], rate: float, tell: Tell) -> None:
    """Serve until SIGTERM or Ctrl-C. The page stays up after the feeds have ended."""
    daemon = Daemon(settings)
    app = create_app(daemon)
    describe_sources(app, partial(describe, feeds))
    if any(feed.mail for feed in feeds):
        _add_mail_routes(app, feeds)

    def begin(url: str) -> None:
        tell(f"\n  Watch it learn at {url}/   (Ctrl-C stops the demo)\n")
        threading.Thread(target=_play, args=(daemon, feeds, rate, tell), daemon=True).start()
        threading.Thread(target=_watch_letters, args=(daemon, feeds, tell), daemon=True).start()

    serve(daemon, app, begin)


def _add_mail_routes(app: FastAPI, feeds: Sequence[Feed]) -> None:
    def mail_of(tenant: str) -> MailStream:
        if mail := next((feed.mail for feed in feeds if tenant in feed.tenants), None):
            return mail
        raise HTTPException(404, "this tenant gets no generated mail")

    @app.post("/v1/demo/campaign")
    def start_campaign(tenant: str = MAIL) -> dict[str, bool]:
        mail_of(tenant).start_campaign()
        return {"started": True}

    @app.get("/v1/demo/message")
    def write_message(tenant: str = MAIL) -> dict[str, str]:
        return {"text": mail_of(tenant).sample_text(Random())}


def ask(daemon: Daemon, records: Sequence[Record]) -> list[Label | None]:
    """Predict records and keep them for their labels, as `POST /v1/predict` does."""
    answers = predict(daemon.shards, Decoded(list(enumerate(records))), daemon.settings.verdicts)
    rows = (
        row_to_keep(records[at], ("process", None, at), answers[at], PREDICTED) for at in answers
    )
    daemon.intake.keep(list(filter(None, rows)), regardless=True)
    return [answer["label"] for answer in answers.values()]


def _play(daemon: Daemon, feeds: Sequence[Feed], rate: float, tell: Tell) -> None:
    def deliver(batch: list[Record]) -> None:
        if refused := daemon.submit(batch).refused:
            _warn(feeds, refused[0].reason, tell)

    while daemon.problems():  # Otherwise the first half minute would be learned in one rush.
        if daemon.stopping.wait(0.05):
            return
    try:
        play(feeds, deliver, rate, daemon.stopping, tell, partial(ask, daemon))
    except Unavailable as error:
        if not daemon.stopping.is_set():
            _warn(feeds, str(error), tell)


def _watch_letters(daemon: Daemon, feeds: Sequence[Feed], tell: Tell) -> None:
    """A model refuses a record only after it is logged, as when the labels are really ids."""
    while not daemon.stopping.wait(0.5):
        if letters := daemon.shards.letters():
            return _warn(feeds, letters[0].reason, tell)


def _warn(feeds: Sequence[Feed], reason: str, tell: Tell) -> None:
    warning = f"Some records were not learned: {reason}"
    if warning != feeds[0].warning:
        for feed in feeds:
            feed.warning = warning
        tell(warning)
