"""Records from CSV, JSON Lines, Parquet and mail files, plain or gzipped, as a stream."""

import random
import re
import shutil
import sqlite3
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from gzip import GzipFile
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import orjson

from billhook.connectors.jsontext import (
    MAX_RECORD_BYTES,
    TOO_LARGE,
    array_elements,
    parse_record,
    to_json,
)
from billhook.connectors.mailboxes import dated_mail
from billhook.connectors.records import Deleted, Layout, Record, read_record
from billhook.connectors.sources import (
    BadFile,
    FileOptions,
    Source,
    list_names,
    match_reserved,
    open_source,
)
from billhook.connectors.tables import open_table, table_objects
from billhook.errors import BadRecord

__all__ = ["BadFile", "FileOptions", "labelled_records", "numbered_records", "read_records"]

MAX_ARRAY_BYTES = 256 * 2**20
_PARQUET_CELLS = 200_000
_ARRAY_OF_RECORDS = re.compile(rb"\s*\[\s*(\{|$)")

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
            yield line, record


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


def _json_objects(source: Source) -> Iterator[tuple[int, Any]]:
    for line, text in _json_texts(source):
        try:
            yield line, parse_record(text)
        except BadRecord as error:
            source.reject(line, str(error))


def _json_texts(source: Source) -> Iterator[tuple[int, bytes]]:
    read_line = partial(source.stream.readline, MAX_RECORD_BYTES + 3)
    start, first = 1, read_line().removeprefix(BOM_UTF8)
    while first.isspace():
        start, first = start + 1, read_line()
    if b"\0" in first[:4]:
        raise BadFile("JSON must be UTF-8, and this looks like UTF-16; save it as UTF-8")
    if first.strip() == b"{":
        raise BadFile("this JSON is indented; write one record a line, or one array of records")
    if _ARRAY_OF_RECORDS.match(first):
        yield from _array_texts(first + source.stream.read(MAX_ARRAY_BYTES))
        return
    for line, text in enumerate(chain([first], iter(read_line, b"")), start):
        if len(text) > MAX_RECORD_BYTES:
            while text and not text.endswith(b"\n"):
                text = read_line()
            source.reject(line, TOO_LARGE)
        elif not text.isspace() and text:
            yield line, text


def _array_texts(text: bytes) -> Iterator[tuple[int, bytes]]:
    if len(text) > MAX_ARRAY_BYTES:
        raise BadFile(f"a JSON array may take {MAX_ARRAY_BYTES // 2**20} MiB; use JSON Lines")
    try:
        yield from enumerate(array_elements(text.strip()), 1)
    except BadRecord as error:
        raise BadFile(str(error)) from None


def _parquet_objects(source: Source) -> Iterator[tuple[int, Any]]:
    import pyarrow

    with ExitStack() as stack:
        file = source.stream
        if isinstance(file, GzipFile) or not file.seekable():  # Parquet is read from its end.
            file = stack.enter_context(TemporaryFile())
            shutil.copyfileobj(source.stream, file)
        try:
            for row, obj in enumerate(_parquet_rows(file, source), 1):
                try:
                    yield row, parse_record(to_json(obj))
                except BadRecord as error:
                    source.reject(row, str(error))
        except (pyarrow.ArrowException, KeyError, OverflowError) as error:
            raise BadFile(f"not readable as Parquet: {error}") from None


def _parquet_rows(file: Any, source: Source) -> Iterator[dict[str, Any]]:
    from pyarrow.parquet import ParquetFile

    parquet = ParquetFile(file, buffer_size=2**16, pre_buffer=False)
    columns = [name for name in parquet.schema_arrow.names if not name.startswith("__index_level_")]
    names, layout = match_reserved(columns, source.layout), source.layout
    if layout.wrapper == "none" and not {layout.label, layout.label.split(".")[0]} & set(names):
        raise BadFile(
            f"no column is named {layout.label!r}; there are {list_names(names)}. "
            "Name the label's column with --label"
        )
    batches = parquet.iter_batches(min(1024, max(32, _PARQUET_CELLS // len(names))))
    named = (batch.select(columns).rename_columns(names) for batch in batches)
    rows = chain.from_iterable(batch.to_pylist(maps_as_pydicts="strict") for batch in named)
    return source.counted(rows, parquet.metadata.num_rows)


READERS: dict[str, Callable[[Source], Iterator[tuple[int, Any]]]] = {
    "csv": _csv_objects,
    "jsonl": _json_objects,
    "parquet": _parquet_objects,
    "mail": _mail_objects,
}
"""Each yields (line, parsed object). A new format needs one of these and its `SUFFIXES`."""
