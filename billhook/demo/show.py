"""The demo proper: a daemon with its page, and a thread that plays records to it."""

import threading
from collections.abc import Callable, Sequence
from functools import partial

from billhook.connectors.log import Unavailable
from billhook.connectors.records import Record
from billhook.daemon.app import create_app
from billhook.daemon.daemon import Daemon
from billhook.daemon.page import describe_sources
from billhook.daemon.server import serve
from billhook.daemon.settings import Settings
from billhook.demo.feeds import Feed, describe, play

Tell = Callable[[str], None]


def show(settings: Settings, feeds: Sequence[Feed], rate: float, tell: Tell) -> None:
    """Serve until SIGTERM or Ctrl-C. The page stays up after the feeds have ended."""
    daemon = Daemon(settings)
    app = create_app(daemon)
    describe_sources(app, partial(describe, feeds))

    def begin(url: str) -> None:
        tell(f"\n  Watch it learn at {url}/   (Ctrl-C stops the demo)\n")
        threading.Thread(target=_play, args=(daemon, feeds, rate, tell), daemon=True).start()

    serve(daemon, app, begin)


def _play(daemon: Daemon, feeds: Sequence[Feed], rate: float, tell: Tell) -> None:
    def deliver(batch: list[Record]) -> None:
        if refused := daemon.submit(batch).refused:
            tell(f"{len(refused):,} records were refused: {refused[0].reason}")

    daemon.compiled.wait()  # Otherwise the first half minute would be learned in one rush.
    try:
        play(feeds, deliver, rate, daemon.stopping, tell)
    except Unavailable as error:
        if not daemon.stopping.is_set():
            tell(f"The demo has stopped playing: {error}")
