"""Unpacks a Kafka record batch in one step, where kafka-python takes several calls a message."""

import gzip
from collections.abc import Callable, Iterable
from functools import cache, partial
from io import BytesIO
from itertools import repeat
from typing import Any, NamedTuple

import lz4.frame
import numpy as np
import zstandard
from kafka import TopicPartition
from kafka.codec import snappy_decode

from billhook.connectors.kafka.internals import RecordBatch, body_of, decode_varint
from billhook.errors import BadRecord
from billhook.jit.compile import compiled

MAX_BATCH_BYTES = 128 * 2**20
"""Once decompressed. A broker limits only the compressed size."""
MAX_BATCH_MESSAGES = 1_000_000
READ_BYTES = 2**16

_STREAMS: dict[int, Callable[[BytesIO], Any]] = {
    RecordBatch.CODEC_GZIP: gzip.open,
    RecordBatch.CODEC_LZ4: lz4.frame.open,
    RecordBatch.CODEC_ZSTD: lambda source: zstandard.ZstdDecompressor().stream_reader(
        source, read_across_frames=True
    ),
    # Snappy shrinks nothing more than about twenty times, so it is safe to take in one step.
    RecordBatch.CODEC_SNAPPY: lambda source: BytesIO(snappy_decode(source.read())),
}
_MALFORMED = "is not in Kafka's format"


class Message(NamedTuple):
    """The fields of a `ConsumerRecord` that the daemon reads. Either may stand for the other."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    serialized_value_size: int
    headers: Iterable[tuple[str, bytes | None]]


class Unreadable(Message):
    """Stands for the messages of a batch that cannot be unpacked. Its value is the batch's body."""

    reason: str
    is_damaged: bool
    """Whether it has changed since it was written. Another replica may then have it whole."""


@compiled(nogil=False)  # It takes less time than getting the interpreter back would.
def _scan(data: Any, found: Any) -> bool:
    """Fill in each record's column: its length, attributes, time and offset within the batch, the
    sizes of its key, value and headers, and where those three start."""
    at = 0
    for record in range(found.shape[1]):
        end = at
        for place in range(6):
            bits, shift, more = 0, 0, True
            while more:
                if at >= len(data) or shift > 56:
                    return False
                bits |= (int(data[at]) & 127) << shift
                more, shift, at = data[at] > 127, shift + 7, at + 1
            number = found[place, record] = (bits >> 1) ^ -(bits & 1)
            if place == 0:
                end = at + number
            elif place >= 4:
                found[place + 3, record] = at
                at += max(number, 0)
        if not at < end <= len(data):
            return False
        found[6, record], found[9, record], at = end - at, at, end
    return at == len(data)


def compile_scan() -> None:
    _scan(np.frombuffer(b"", np.uint8), np.empty((10, 0), np.int64))


def _slices(data: bytes, starts: list[int], sizes: list[int]) -> Iterable[Any]:
    if max(sizes) < 0:
        return repeat(None)
    return [None if n < 0 else data[at : at + n] for at, n in zip(starts, sizes, strict=True)]


def _read_headers(data: bytes) -> tuple[tuple[str, bytes | None], ...]:
    (count, at), parts = decode_varint(data), list[Any]()
    for _ in range(2 * count):
        size, at = decode_varint(data, at)
        parts.append(None if size < 0 else data[at : at + size])
        at += max(size, 0)
    if at != len(data):
        raise ValueError("the headers do not end with their record")
    names = (name.decode(errors="replace") for name in parts[::2])
    return tuple(zip(names, parts[1::2], strict=True))


def _decompressed(body: bytes, codec: int) -> bytes:
    if codec == RecordBatch.CODEC_NONE:
        return body
    data = BytesIO()
    try:
        stream = _STREAMS[codec](BytesIO(body))
        while data.tell() <= MAX_BATCH_BYTES and (part := stream.read(READ_BYTES)):
            data.write(part)
    except Exception:  # Each codec has errors of its own.
        raise BadRecord("cannot be decompressed") from None
    if data.tell() > MAX_BATCH_BYTES:
        raise BadRecord(f"holds more than {MAX_BATCH_BYTES // 2**20} MiB once decompressed")
    return data.getvalue()


def unpack(batch: RecordBatch, at: TopicPartition, first: int) -> tuple[list[Message], int]:
    """Return a batch's messages from offset `first` on, and about the memory that they take."""
    body, is_damaged = body_of(batch), not batch.is_whole
    try:
        if is_damaged:
            raise BadRecord("does not match its checksum")
        data = _decompressed(body, batch.compression_type)
        messages = _messages(batch, data, at)
    except BadRecord as error:
        first = max(first, batch.base_offset)
        fields = first, batch.first_timestamp, None, body, len(body), ()
        whole = Unreadable(at.topic, at.partition, *fields)
        whole.reason = f"the batch of offsets {first} to {batch.last_offset} {error}"
        whole.is_damaged = is_damaged
        return [whole], len(body)
    if batch.base_offset < first:
        messages = [each for each in messages if each.offset >= first]
    return messages, len(data)


def _messages(batch: RecordBatch, data: bytes, at: TopicPartition) -> list[Message]:
    if not 0 <= (count := batch.records_count) <= MAX_BATCH_MESSAGES:
        raise BadRecord(f"holds more than {MAX_BATCH_MESSAGES:,} messages")
    if not count:  # Compaction can leave a batch empty.
        return []
    found = np.empty((10, count), np.int64)
    if not _scan(np.frombuffer(data, np.uint8), found):
        raise BadRecord(_MALFORMED)
    found[2] += batch.first_timestamp
    if batch.timestamp_type == batch.LOG_APPEND_TIME:
        found[2] = batch.max_timestamp
    found[3] += batch.base_offset
    times, offsets, key_sizes, sizes, header_sizes, *starts = found[2:].tolist()
    keys, values, raw = map(
        partial(_slices, data), starts, (key_sizes, sizes, header_sizes), strict=True
    )
    try:
        headers = list(map(cache(_read_headers) if count > 1 else _read_headers, raw))
    except AttributeError, IndexError, ValueError:
        raise BadRecord(_MALFORMED) from None
    fields = (repeat(at.topic), repeat(at.partition), offsets, times, keys, values, sizes, headers)
    messages: Any = map(partial(tuple.__new__, Message), zip(*fields, strict=False))
    return list(messages)
