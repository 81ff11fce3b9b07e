"""The log's entries. Whatever changes a model is an entry first."""

import struct
import time
import zlib
from typing import NamedTuple

from billhook.errors import Lost, NewerState

FORMAT = 2

# An entry is a CRC-32 of the rest, this header, the kind, the token and the body.
_CHECKSUM = struct.Struct(">I")
_HEADER = struct.Struct(">HqIBB")


def now_ms() -> int:
    return time.time_ns() // 10**6


class Entry(NamedTuple):
    kind: str
    timestamp_ms: int
    records: int
    """How much it adds to the backlog."""
    body: bytes
    token: bytes = b""
    """Of the entries in one shard that share a token, only the first counts."""
    version: int = FORMAT
    """The format that the body is in."""

    def to_bytes(self) -> bytes:
        kind = self.kind.encode()
        sizes = len(kind), len(self.token)
        header = _HEADER.pack(self.version, self.timestamp_ms, self.records, *sizes)
        rest = b"".join((header, kind, self.token, self.body))
        return _CHECKSUM.pack(zlib.crc32(rest)) + rest

    @classmethod
    def from_bytes(cls, data: bytes) -> Entry:
        """
        >>> Entry.from_bytes(Entry("labels", 5, 0, b"[]").to_bytes())
        Entry(kind='labels', timestamp_ms=5, records=0, body=b'[]', token=b'', version=2)
        """
        checksum, rest = data[: _CHECKSUM.size], data[_CHECKSUM.size :]
        if len(rest) < _HEADER.size or checksum != _CHECKSUM.pack(zlib.crc32(rest)):
            raise Lost("a log entry is damaged", which=(len(data), zlib.crc32(data)))
        version, timestamp_ms, records, kind_size, token_size = _HEADER.unpack_from(rest)
        if version > FORMAT:
            raise NewerState("a log entry")
        token_at = _HEADER.size + kind_size
        body_at = token_at + token_size
        kind = rest[_HEADER.size : token_at].decode()
        return cls(kind, timestamp_ms, records, rest[body_at:], rest[token_at:body_at], version)


def timestamp_of(data: bytes) -> int:
    """Read an encoded entry's time, without checking the entry."""
    return _HEADER.unpack(data[_CHECKSUM.size : _CHECKSUM.size + _HEADER.size].ljust(_HEADER.size))[
        1
    ]


class Stretch(NamedTuple):
    """Consecutive entries of one shard's log, still encoded, each with its position."""

    entries: list[tuple[int, bytes]]
    end: int
    """The position to resume from."""
    is_cut_short: bool = False
    """Whether the log may have more, even if there is no entry here."""
