"""Records from CSV, JSON Lines, Parquet and mail files, plain or gzipped, as a stream."""

import random
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import orjson

from billhook.connectors.files.csv_table import open_table, table_objects
from billhook.connectors.files.json_lines import json_objects
from billhook.connectors.files.mailboxes import dated_mail
from billhook.connectors.files.parquet import parquet_objects
from billhook.connectors.files.source import (
    BadFile,
    FileOptions,
    Source,
    open_source,
)
from billhook.connectors.json_text import to_json
from billhook.connectors.records import Deleted, Layout, Record, read_record
from billhook.errors import BadRecord

__all__ = ["BadFile", "FileOptions", "labelled_records", "numbered_records", "read_records"]


Numbered = tuple[int, Record]
"""A record and its line (in Parquet or a JSON array, its row; in mail, its place), from 1."""


def read_records(
    path: str | Path,
    layout: Layout,
    options: FileOptions | None = None,
    *,
    reject: Callable[[int, str], None] | None = None,
    shuffle_seed: int | None = None,
) -> Iterator[Record]:
    """Yield a file's labelled records, or raise `BadFile`.

    `reject(line, reason)` hears of each record that cannot be used, and reading goes on.
    Without it, the first such record is a `BadFile`.
    """
    with open_source(path, layout, options or FileOptions(), reject or _stop) as source:
        for _, record in numbered_records(source, shuffle_seed):
            yield record


def _stop(line: int, reason: str) -> None:
    raise BadFile(f"line {line}: {reason}")


def numbered_records(source: Source, shuffle_seed: int | None = None) -> Iterator[Numbered]:
    records = labelled_records(READERS[source.format](source), source)
    return records if shuffle_seed is None else _shuffled(records, shuffle_seed, source)


def labelled_records(objects: Iterable[tuple[int, Any]], source: Source) -> Iterator[Numbered]:
    tenant = source.options.tenant_as
    if tenant:
        read_record({"tenant": tenant}, Layout())  # It checks the name.
    for line, obj in objects:
        try:
            record = read_record(obj, source.layout)
            if record.label is None:
                raise BadRecord(f"the record has no label in the field {source.layout.label!r}")
        except Deleted:
            continue
        except BadRecord as error:
            source.reject(line, str(error))
        else:
            yield line, record._replace(tenant=tenant) if tenant else record


def _shuffled(records: Iterable[Numbered], seed: int, source: Source) -> Iterator[Numbered]:
    draw = random.Random(seed).random
    for line, *record in _sorted(((draw(), (line, *record)) for line, record in records), source):
        yield line, Record(*record)


def _sorted(placed: Iterable[tuple[float, Any]], source: Source) -> Iterator[Any]:
    """Order JSON values by place. SQLite sorts in a temporary file, so memory stays bounded."""
    with closing(sqlite3.connect("", check_same_thread=False)) as spool:
        spool.execute("CREATE TABLE items (place REAL, item BLOB)")
        rows = ((place, to_json(item)) for place, item in placed)
        try:
            total = spool.executemany("INSERT INTO items VALUES (?, ?)", rows).rowcount
            ordered = spool.execute("SELECT item FROM items ORDER BY place, rowid")
            for (item,) in source.counted(ordered, total):
                yield orjson.loads(item)
        except sqlite3.OperationalError as error:
            raise BadFile(f"cannot sort in the temporary folder (TMPDIR): {error}") from None


def _mail_objects(source: Source) -> Iterator[tuple[int, Any]]:
    return enumerate(_sorted(dated_mail(source), source), 1)


def _csv_objects(source: Source) -> Iterator[tuple[int, Any]]:
    return table_objects(open_table(source), source)


READERS: dict[str, Callable[[Source], Iterator[tuple[int, Any]]]] = {
    "csv": _csv_objects,
    "jsonl": json_objects,
    "parquet": parquet_objects,
    "mail": _mail_objects,
}
"""Each yields (line, parsed object). A new format needs one of these and its `SUFFIXES`."""
