"""Parquet files, a batch of rows at a time."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from io import BufferedReader
from itertools import chain
from tempfile import TemporaryFile
from typing import Any

from billhook.connectors.files.source import BadFile, Source, list_names, match_reserved
from billhook.connectors.json_text import parse_record, to_json
from billhook.errors import BadRecord

_BATCH_CELLS = 200_000


def parquet_objects(source: Source) -> Iterator[tuple[int, Any]]:
    import pyarrow

    with ExitStack() as stack:
        file = source.stream
        # Parquet is read from its end, which only a plain file can reach at once.
        if not (isinstance(file, BufferedReader) and file.seekable()):
            file = stack.enter_context(TemporaryFile())
            shutil.copyfileobj(source.stream, file)
        try:
            for row, obj in enumerate(_rows(file, source), 1):
                try:
                    yield row, parse_record(to_json(obj))
                except BadRecord as error:
                    source.reject(row, str(error))
        except (pyarrow.ArrowException, KeyError, OverflowError) as error:
            raise BadFile(f"not readable as Parquet: {error}") from None


def _rows(file: Any, source: Source) -> Iterator[dict[str, Any]]:
    from pyarrow.parquet import ParquetFile

    parquet = ParquetFile(file, buffer_size=2**16, pre_buffer=False)
    columns = [name for name in parquet.schema_arrow.names if not name.startswith("__index_level_")]
    names, layout = match_reserved(columns, source.layout), source.layout
    if layout.wrapper == "none" and not {layout.label, layout.label.split(".")[0]} & set(names):
        raise BadFile(
            f"no column is named {layout.label!r}; there are {list_names(names)}. "
            "Name the label's column with --label"
        )
    batches = parquet.iter_batches(min(1024, max(32, _BATCH_CELLS // len(names))))
    by_column = (map(_values, batch.select(columns).columns) for batch in batches)
    rows = chain.from_iterable(zip(*values, strict=True) for values in by_column)
    named = (dict(zip(names, row, strict=True)) for row in rows)
    return source.counted(named, parquet.metadata.num_rows)


def _values(column: Any) -> list[Any]:
    from pyarrow import types

    if not column.null_count and (types.is_integer(column.type) or types.is_floating(column.type)):
        return column.to_numpy().tolist()  # Many times faster than Arrow's own way.
    return column.to_pylist(maps_as_pydicts="strict")
