"""JSON files: one record a line, or one array of records."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import chain
from typing import Any

from billhook.connectors.files.source import BadFile, Source
from billhook.connectors.json_text import MAX_RECORD_BYTES, TOO_LARGE, parse_record
from billhook.errors import BadRecord

MAX_ARRAY_BYTES = 256 * 2**20
_ARRAY_OF_RECORDS = re.compile(rb"\s*\[\s*(\{|$)")


def json_objects(source: Source) -> Iterator[tuple[int, Any]]:
    for line, text in _json_texts(source):
        try:
            yield line, parse_record(text)
        except BadRecord as error:
            source.reject(line, str(error))


def _json_texts(source: Source) -> Iterator[tuple[int, bytes]]:
    # Latin-1 keeps the bytes as they are, and the wrapper knows all three line endings.
    lines = source.lines("latin-1", newline=None)

    def read_line() -> bytes:
        return lines.readline(MAX_RECORD_BYTES + 3).encode("latin-1")

    start, first = 1, read_line().removeprefix(BOM_UTF8)
    while first.isspace():
        start, first = start + 1, read_line()
    if b"\0" in first[:4]:
        raise BadFile("JSON must be UTF-8, and this looks like UTF-16; save it as UTF-8")
    if first.strip() == b"{":
        raise BadFile("this JSON is indented; write one record a line, or one array of records")
    if _ARRAY_OF_RECORDS.match(first):
        yield from _array_texts(first + lines.read(MAX_ARRAY_BYTES).encode("latin-1"))
        return
    for line, text in enumerate(chain([first], iter(read_line, b"")), start):
        if len(text) > MAX_RECORD_BYTES:
            while text and not text.endswith(b"\n"):
                text = read_line()
            source.reject(line, TOO_LARGE)
        elif not text.isspace() and text:
            yield line, text


def _array_texts(text: bytes) -> Iterator[tuple[int, bytes]]:
    from billhook.connectors.formats.parts import array_elements  # numba is slow to import.

    if len(text) > MAX_ARRAY_BYTES:
        raise BadFile(f"a JSON array may take {MAX_ARRAY_BYTES // 2**20} MiB; use JSON Lines")
    try:
        yield from enumerate(array_elements(text), 1)
    except BadRecord as error:
        raise BadFile(str(error)) from None
