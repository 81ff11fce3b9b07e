"""Jobs whose cost is charted against their size.

Each is a context manager that takes the size, gets ready, and yields the work to measure. The work
may be run several times.
"""

import tempfile
from collections.abc import Callable
from contextlib import contextmanager, nullcontext
from email.message import EmailMessage
from functools import cache, partial
from typing import NamedTuple

import pandas as pd

from benchmarks.scenarios import campaigns, prequential, wandering
from benchmarks.speed.players import Frames
from billhook import Classifier, Group
from billhook.connectors.mail.features import mail_features
from billhook.core.settings import ModelSettings
from tests.daemon.embedded import running
from tests.faults.oracle import SMALL_MODEL, until

ROWS = 5_000
_TO_FILL = 250
"""Rows for each member, after which a pool is full."""


class Job(NamedTuple):
    title: str
    unit: str
    usual: int
    needs: int
    """The most that the work itself grows when the size is ten times as large."""
    ready: Callable


@contextmanager
def _playing(new_model, table):
    batches = Frames().prepare(table, 1_000)

    def work():
        model = new_model()
        for x, y in batches:
            model.predict_many(x)
            model.learn_many(x, y)

    yield work


def _stream(rows=ROWS, columns=10, classes=2, **settings):
    return _playing(partial(Classifier, **settings), wandering(rows, columns, classes))


def _pool(members):
    rows = _TO_FILL * members
    saved = _full(members).to_bytes()
    return _playing(partial(Classifier.from_bytes, saved), wandering(rows + ROWS)[rows:])


def _mail(messages: int, characters: int) -> pd.DataFrame:
    """Each message is made of several generated ones of its class."""
    mail = campaigns(105, 2_000, 300)
    texts = mail.groupby("label")["text"].agg(" ".join)
    mail = mail[:messages]
    starts = (151 * at % (len(texts[y]) - characters) for at, y in enumerate(mail["label"]))
    cut = [texts[y][at : at + characters] for at, y in zip(starts, mail["label"], strict=True)]
    return mail.assign(text=cut)


@contextmanager
def _messages(characters):
    table = _mail(1_000, characters)
    yield lambda: prequential(Classifier(), table)


@contextmanager
def _raw_mail(kib=20, parts=1):
    message, words = EmailMessage(), " ".join(_mail(1, 200)["text"][0].split())
    message["Subject"] = "Minutes"
    paragraph = f'<p class="a">{words} <a href="https://example.com/">more</a></p>\n'
    message.set_content(paragraph * (kib * 1024 // len(paragraph)), "html")
    for part in range(parts):
        message.add_attachment(bytes(2_000), "application", "pdf", filename=f"{part}.pdf")
    yield partial(mail_features, bytes(message))


@contextmanager
def _group(tenants):
    table = wandering(400 * tenants)

    def work():
        group = Group()
        for turn, first in enumerate(range(0, len(table), 200)):
            prequential(group[str(turn % tenants)], table[first : first + 200])

    yield work


@cache
def _trained(rows: int, **settings) -> Classifier:
    model, table = Classifier(**settings), wandering(rows)
    model.learn_many(table.drop(columns="label"), table["label"])
    return model


def _full(members: int) -> Classifier:
    model = _trained(_TO_FILL * members, pool_size=members)
    assert len(model.report().members) >= 0.9 * members, "the pool has not filled"
    return model


def _asked(question, model_of: Callable[[int], Classifier] = _trained):
    return lambda size: nullcontext(partial(question, model_of(size)))


def _save_and_load(model):
    return Classifier.from_bytes(model.to_bytes())


@contextmanager
def _daemon(**flags):
    defaults = {name: getattr(ModelSettings, name) for name in SMALL_MODEL}
    with tempfile.TemporaryDirectory() as state, running(state, **defaults, **flags) as client:
        yield client


def _records(table: pd.DataFrame, tenants: int) -> list[dict]:
    return table.assign(tenant=[f"t{n % tenants}" for n in range(len(table))]).to_dict("records")


@contextmanager
def _tenants(tenants):
    records = _records(campaigns(106, 50 * tenants, 300), tenants)

    def work():
        with _daemon() as client:
            client.learn(records)

    yield work


@contextmanager
def _late_labels(rows):
    table = wandering(rows).assign(id=list(map(str, range(rows))))
    asked, labels = _records(table.drop(columns="label"), 1), _records(table[["id", "label"]], 1)

    def work():
        with _daemon() as client:
            for send, records in ((client.predict, asked), (client.learn, labels)):
                for first in range(0, rows, 1_000):
                    send(records[first : first + 1_000])
            assert client.report("t0")["late"]["matched"] == rows

    yield work


@contextmanager
def _crowd(question, tenants):
    """A daemon that holds many small tenants, and checkpoints after every request."""
    with _daemon(checkpoint_interval_s=0) as client:
        client.learn(_records(wandering(2 * tenants), tenants))
        question(client)
        yield partial(question, client)


def _list_models(client):
    assert client.get("/v1/models", params={"digest": False}).json()[0]["learned"]


def _checkpoint(client):
    client.learn([{"tenant": "t0", "x0": 1, "label": "c0"}])
    tenant = client.daemon.shards.home_of("t0").tenants["t0"]
    until(lambda: not tenant.changed)


JOBS = [
    Job("learn", "rows", 20_000, 10, lambda n: _stream(rows=n)),
    Job("learn", "columns", 20, 10, lambda n: _stream(columns=n)),
    Job("learn", "classes", 5, 10, lambda n: _stream(classes=n)),
    Job("learn", "pool members", 60, 100, _pool),
    Job("learn text", "characters", 1_000, 10, _messages),
    Job("daemon, text", "tenants", 10, 10, _tenants),
    Job("GDL", "specialists", 3, 10, lambda n: _stream(specialists=n)),
    Job("GDL", "rows", 4_000, 10, lambda n: _stream(rows=n, specialists=3)),
    Job("sharing", "tenants", 10, 18, _group),
    Job("late labels", "records", 3_000, 10, _late_labels),
    Job("raw mail", "KiB of HTML", 20, 10, lambda n: _raw_mail(kib=n)),
    Job("raw mail", "attachments", 3, 10, lambda n: _raw_mail(parts=n)),
    Job("save and load", "rows learned", 15_000, 1, _asked(_save_and_load)),
    Job("checkpoint", "idle tenants", 100, 1, partial(_crowd, _checkpoint)),
    Job("list of models", "tenants", 100, 10, partial(_crowd, _list_models)),
    Job("report", "rows learned", 15_000, 1, _asked(Classifier.report)),
    Job("anatomy", "rows learned", 15_000, 1, _asked(Classifier.anatomy)),
    Job("anatomy", "pool members", 60, 100, _asked(Classifier.anatomy, _full)),
]
