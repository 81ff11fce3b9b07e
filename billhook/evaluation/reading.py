"""A file as blocks. The numeric stretches of a CSV file skip the dict for each record."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from billhook.connectors.files import labelled_records, numbered_records
from billhook.connectors.records import MAX_ID_CHARS
from billhook.connectors.sources import Source
from billhook.connectors.tables import Row, read_table
from billhook.core.labels import check_label, check_weight
from billhook.core.limits import MAX_FIELDS
from billhook.evaluation.blocks import Block, Numbers, blocks_of

_BLOCK_CELLS = 50_000


def read_blocks(source: Source, shuffle_seed: int | None = None) -> Iterator[Block]:
    if source.format == "csv" and shuffle_seed is None:
        return _table_blocks(source)
    return blocks_of(record for _, record in numbered_records(source, shuffle_seed))


def _table_blocks(source: Source) -> Iterator[Block]:
    names, rows = read_table(source)
    size = max(1, _BLOCK_CELLS // len(names))
    while piece := list(islice(rows, size - size % 100 or size)):
        if block := _numeric_block(names, piece, source):
            yield block
        else:
            objects = ((line, dict(zip(names, cells, strict=True))) for line, cells in piece)
            yield from blocks_of(record for _, record in labelled_records(objects, source))


def _numeric_block(names: list[str], rows: list[Row], source: Source) -> Block | None:
    """None unless every row is a good record of numbers, with no tenant."""
    layout = source.layout
    if layout.tenant in names or len(names) > MAX_FIELDS:
        return None
    cells = list(chain.from_iterable(cells for _, cells in rows))
    kept = names.copy()

    def take(name: str) -> list[str]:
        if name not in kept:
            return []
        column = slice(kept.index(name), None, len(kept))
        values = cells[column]
        del cells[column]
        kept.remove(name)
        return values

    labels, weights, ids = take(layout.label), take(layout.sample_weight), take(layout.id)
    # float() reads "1_000" and other scripts' digits, which are words to the model.
    spelled = "".join(cells)
    if "_" in spelled or not spelled.isascii() or max(map(len, ids), default=0) > MAX_ID_CHARS:
        return None
    try:
        for label in set(labels):
            check_label(label)
        numbers = Numbers(pd.Index(kept), _floats(cells).reshape(len(rows), len(kept)))
        return Block(numbers, list(labels), list(map(check_weight, weights)) or None)
    except ValueError:  # BadRecord is one too.
        return None


def _floats(cells: list[str]) -> NDArray[np.float64]:
    try:
        return np.array(cells, np.float64)
    except ValueError:
        return np.array([cell or "nan" for cell in cells], np.float64)
