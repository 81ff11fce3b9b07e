"""Read a file that may be compressed, in any of the ways that Dovecot stores mail."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from io import BufferedReader, RawIOBase
from typing import IO, Any

import lz4.block

READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, lz4.block.LZ4BlockError)
"""What reading a damaged file raises."""
COMPRESSED_SUFFIX = re.compile(r"\.(?:gz|bz2|xz|zst|lz4)$", re.IGNORECASE)

_DOVECOT_LZ4 = b"Dovecot-LZ4\x0d\x2a\x9b\xc5"
_MAX_LZ4_BLOCK_BYTES = 2**21


def decompressed(raw: BufferedReader) -> IO[bytes]:
    """Go by the first bytes. A Maildir's names say nothing, and a ".parquet.gz" is not gzipped."""
    start = raw.peek(len(_DOVECOT_LZ4))
    return next((opener(raw) for magic, opener in _OPENERS if re.match(magic, start)), raw)


def _with_arrow(raw: BufferedReader, codec: str) -> BufferedReader:
    """Unlike the zstandard package's reader, Arrow's notices a file that is cut short."""
    import pyarrow  # Slow to load.

    return BufferedReader(pyarrow.CompressedInputStream(raw, codec))


class _DovecotLz4(RawIOBase):
    """Not LZ4's own frames: a header, and then blocks that each follow their length."""

    def __init__(self, raw: BufferedReader) -> None:
        self._raw, self._held = raw, memoryview(b"")
        self._blocks = filter(None, self._read_blocks())

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        held = self._held or memoryview(next(self._blocks, b""))
        count = min(len(buffer), len(held))
        buffer[:count], self._held = held[:count], held[count:]
        return count

    def _read_blocks(self) -> Iterator[bytes]:
        self._take(len(_DOVECOT_LZ4))
        room = self._length()
        while self._raw.peek(1):
            yield lz4.block.decompress(self._take(self._length()), uncompressed_size=room)

    def _length(self) -> int:
        if (length := int.from_bytes(self._take(4))) > _MAX_LZ4_BLOCK_BYTES:
            raise OSError("an LZ4 block is larger than Dovecot writes")
        return length

    def _take(self, count: int) -> bytes:
        if len(data := self._raw.read(count)) < count:
            raise EOFError("the compressed file is cut short")
        return data


_OPENERS: list[tuple[bytes, Callable[[BufferedReader], Any]]] = [
    (b"\x1f\x8b", gzip.open),
    (b"BZh[1-9]1AY&SY", bz2.open),
    (b"\xfd7zXZ\x00", lzma.open),
    (re.escape(b"\x28\xb5\x2f\xfd"), lambda raw: _with_arrow(raw, "zstd")),
    (b"\x04\x22\x4d\x18", lambda raw: _with_arrow(raw, "lz4")),
    (re.escape(_DOVECOT_LZ4), lambda raw: BufferedReader(_DovecotLz4(raw))),
]
