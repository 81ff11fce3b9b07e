"""What the demo plays, and the loop that plays it at a steady rate."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from billhook.connectors.files import BadFile, FileOptions, read_records
from billhook.connectors.records import Layout, Record
from billhook.demo.mail import MailStream
from billhook.demo.office import CARELESS, Ask, Office
from billhook.demo.posts import SCHEME_RECORDS, posts

MAIL, SPAMBASE = "generated-mail", "spambase"
REPORTED, POSTS = "reported-mail", "generated-posts"
SPAMBASE_FILE = Path(__file__).parent / "data" / "spambase.csv.gz"
TICK_S = 0.25
MAX_BATCH = 5000


@dataclass
class Feed:
    """A stream that is played once."""

    about: str
    records: Iterator[Record] = field(default_factory=lambda: iter(()))
    pace: float = 1.0
    """Its share of the demo's rate."""
    tenants: set[str] = field(default_factory=set)
    played: int = 0
    unusable: int = 0
    warning: str = ""
    ended: str = ""
    """Empty until the stream stops, and then a sentence on why."""
    mail: MailStream | None = None
    """What writes the records, if they are generated."""
    office: Office | None = None
    """Who receives the records, if their labels are not to be sent with them."""

    def take(self, count: int) -> list[Record]:
        batch: list[Record] = []
        why = "The file has ended"
        try:
            batch.extend(islice(self.records, count))
        except BadFile as error:
            why = f"Reading stopped ({error})"
        self.played += len(batch)
        self.tenants.update(record.tenant for record in batch)
        if len(batch) < count and not self.ended:
            unusable = f", leaving out {self.unusable:,} unusable" if self.unusable else ""
            self.ended = (
                f"{why} after {self.played:,} records{unusable}. It is not played again: "
                "a model tested on records it has learned would look better than it is."
            )
        return batch


def builtin_feeds(played: Mapping[str, int]) -> list[Feed]:
    """The two tenants, each without the records that `played` counts for it."""
    mail_from, spambase_from = played.get(MAIL, 0), played.get(SPAMBASE, 0)
    mail = MailStream(start=mail_from)
    rows = islice(read_records(SPAMBASE_FILE, Layout()), spambase_from, None)
    return [
        Feed(
            "Generated mail, not real messages. When a spam campaign imitates good mail, "
            "watch the error rise, then fall.",
            map(partial(_record, MAIL), mail),
            played=mail_from,
            mail=mail,
        ),
        Feed(
            "Word and character figures of real mail, shuffled. UCI Spambase, by Hopkins, Reeber, "
            "Forman and Suermondt (1999), CC BY 4.0.",
            (row._replace(tenant=SPAMBASE) for row in rows),
            pace=0.25,
            played=spambase_from,
        ),
    ]


def real_life_feeds() -> list[Feed]:
    """The two further tenants of `billhook demo`. One needs answers, so Kafka is not fed them."""
    mail = MailStream(seed=1)
    return [
        Feed(
            "Generated mail whose users report only mistakes, and late. "
            f"One of them, {CARELESS}, also reports wanted mail as spam.",
            map(partial(_record, REPORTED), mail),
            pace=0.25,
            mail=mail,
            office=Office(),
        ),
        Feed(
            "Generated forum posts, of which 2% are spam. The spammers change their scheme "
            f"every {SCHEME_RECORDS:,} posts.",
            map(partial(_record, POSTS), posts()),
            pace=0.5,
        ),
    ]


def _record(tenant: str, fields: dict[str, Any]) -> Record:
    label = fields.pop("label")
    return Record(tenant, fields, label, None, 1.0)


def file_feed(
    path: str,
    layout: Layout,
    options: FileOptions,
    seed: int | None,
    warn: Callable[[int, str], None],
) -> Feed:
    """A user's file. Raises `BadFile` at once if not one record of it can be played."""
    feed = Feed(f"Your file, {Path(path).name}.")

    def reject(line: int, reason: str) -> None:
        feed.unusable += 1
        warn(line, reason)

    records = read_records(path, layout, options, reject=reject, shuffle_seed=seed)
    if not (first := list(islice(records, 1))):
        raise BadFile(f"{path} holds no usable record with a label in {layout.label!r}")
    feed.records = chain(first, records)
    return feed


def describe(feeds: Sequence[Feed]) -> dict[str, dict[str, str | bool]]:
    """What the page says about each tenant."""
    return {
        tenant: {
            "about": feed.about + _truth(feed.office),
            "warning": feed.warning,
            "ended": feed.ended,
            "generated": feed.mail is not None,
        }
        for feed in feeds
        for tenant in feed.tenants.copy()  # The playing thread adds to it.
    }


def _truth(office: Office | None) -> str:
    if office is None or (error := office.error) is None:
        return ""
    return (
        f" Only the demo knows the true error on the other users' mail, which is now {error:.1%}."
    )


def play(
    feeds: Sequence[Feed],
    deliver: Callable[[list[Record]], object],
    rate: float,
    stopping: threading.Event,
    tell: Callable[[str], None],
    ask: Ask | None = None,
) -> None:
    """Deliver `rate` records a second from each feed, times its pace, until all have ended."""
    owed = [0.0] * len(feeds)
    tick_s = min(TICK_S, MAX_BATCH / rate)
    while not stopping.is_set() and not all(feed.ended for feed in feeds):
        due = time.monotonic() + tick_s
        for index, feed in enumerate(feeds):
            if feed.ended:
                continue
            count, owed[index] = divmod(owed[index] + rate * feed.pace * tick_s, 1)
            batch = feed.take(int(count))
            if batch := feed.office.receive(batch, ask) if feed.office and ask else batch:
                deliver(batch)
            if feed.ended and feed.tenants:
                tell(f"{', '.join(sorted(feed.tenants)[:5])}: {feed.ended}")
        stopping.wait(due - time.monotonic())
