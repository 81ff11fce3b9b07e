"""Unpacks a Kafka record batch in one step, where kafka-python takes several calls a message."""

from collections.abc import Iterable
from functools import cache, partial
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from kafka import TopicPartition

from billhook.connectors.kafka.internals import RecordBatch, decode_varint, opened
from billhook.jit.compile import compiled

SMALLEST_BATCH = 4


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


@compiled()
def _scan(data: Any, at: int, found: Any) -> bool:
    """Fill in each record's column: its length, attributes, time and offset within the batch, the
    sizes of its key, value and headers, and where those three start."""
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
    _scan(np.frombuffer(b"", np.uint8), 0, np.empty((10, 0), np.int64))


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
    return tuple(zip(map(bytes.decode, parts[::2]), parts[1::2], strict=True))


def unpack(batch: RecordBatch, at: TopicPartition, first: int) -> list[Message] | None:
    """Return a batch's messages from offset `first` on, or None to leave it to kafka-python."""
    data, start = opened(batch)
    if not SMALLEST_BATCH <= batch.records_count <= len(data):
        return None
    found = np.empty((10, batch.records_count), np.int64)
    if not _scan(np.frombuffer(data, np.uint8), start, found):
        return None
    found[2] += batch.first_timestamp
    if batch.timestamp_type == batch.LOG_APPEND_TIME:
        found[2] = batch.max_timestamp
    found[3] += batch.base_offset
    times, offsets, key_sizes, sizes, header_sizes, *starts = found[2:].tolist()
    keys, values, raw = map(partial(_slices, data), starts, (key_sizes, sizes, header_sizes))
    try:
        headers = list(map(cache(_read_headers), raw))
    except (IndexError, TypeError, ValueError):
        return None
    fields = (repeat(at.topic), repeat(at.partition), offsets, times, keys, values, sizes, headers)
    messages: Any = map(partial(tuple.__new__, Message), zip(*fields, strict=False))
    return list(messages) if offsets[0] >= first else [e for e in messages if e.offset >= first]
