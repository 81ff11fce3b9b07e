"""A file as blocks. While a CSV file holds only numbers, Arrow parses it with no dict for a row."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from billhook.connectors.files import Numbered, labelled_records, numbered_records
from billhook.connectors.jsontext import MAX_RECORD_BYTES
from billhook.connectors.records import MAX_ID_CHARS, Layout
from billhook.connectors.sources import Source
from billhook.connectors.tables import Table, open_table, table_objects
from billhook.core.labels import check_label, check_weight
from billhook.core.limits import MAX_FIELDS
from billhook.evaluation.blocks import Block, Numbers, blocks_of

_BLOCK_CELLS = 100_000


def read_blocks(source: Source, shuffle_seed: int | None = None) -> Iterator[Block]:
    if source.format == "csv" and shuffle_seed is None:
        return _table_blocks(source)
    return _record_blocks(numbered_records(source, shuffle_seed))


def _record_blocks(records: Iterable[Numbered]) -> Iterator[Block]:
    return blocks_of(record for _, record in records)


def _table_blocks(source: Source) -> Iterator[Block]:
    """From the first stretch that is not plain numbers, the general reader takes over."""
    table = open_table(source)
    size = 100 * max(1, _BLOCK_CELLS // len(table.header) // 100)
    plain = source.options.decimal != "comma" and source.layout.tenant not in table.columns
    while plain and len(table.columns) <= MAX_FIELDS and (lines := list(islice(table.lines, size))):
        try:
            block = _numeric_block(lines, table, source.layout)
        except ValueError:  # Arrow's errors, BadRecord and UnicodeError are all of this kind.
            table = table._replace(lines=chain(lines, table.lines))
            break
        table = table._replace(lines_before=table.lines_before + len(lines))
        yield block
    yield from _record_blocks(labelled_records(table_objects(table, source), source))


def _numeric_block(lines: list[str], table: Table, layout: Layout) -> Block:
    """Raises `ValueError` unless the general reader would find the same good records."""
    features = [name for name in table.columns if name not in layout.reserved()]
    parsed = _parse("".join(lines), table, features)

    def texts(name: str) -> list[Any]:
        return parsed[str(table.columns[name])].to_pylist() if name in table.columns else []

    labels, ids, weights = texts(layout.label), texts(layout.id), texts(layout.sample_weight)
    if max(map(len, lines)) > MAX_RECORD_BYTES or max(map(len, ids), default=0) > MAX_ID_CHARS:
        raise ValueError("a row is past a limit")
    for label in set(labels):
        check_label(label)
        if label.startswith(" "):
            raise ValueError("the cells are padded")
    cells = np.empty((len(labels), len(features)))
    for column, name in enumerate(features):
        cells[:, column] = parsed[str(table.columns[name])].to_numpy()
    weighed = [check_weight(weight or 1) for weight in weights]
    return Block(Numbers(pd.Index(features), cells), labels, weighed or None)


def _parse(text: str, table: Table, features: list[str]) -> pa.Table:
    """Columns are named by their place, since not all have names."""
    if text.count('"') % 2:
        raise ValueError("a quoted cell goes on past these lines")
    data, places = text.encode(), [str(at) for at in range(len(table.header))]
    types = dict.fromkeys(places, pa.string())
    types |= {str(table.columns[name]): pa.float64() for name in features}
    return csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(column_names=places, use_threads=False, block_size=len(data) + 1),
        csv.ParseOptions(delimiter=table.delimiter, newlines_in_values=True),
        csv.ConvertOptions(column_types=types, null_values=[""]),
    )
