import random
from collections import namedtuple
from operator import attrgetter

import pytest
import zstandard
from kafka import TopicPartition
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from kafka.record.memory_records import MemoryRecords
from kafka.record.util import calc_crc32c

from billhook.connectors.kafka.batches import MAX_BATCH_BYTES, Unreadable, unpack
from billhook.connectors.kafka.internals import POLL_BYTES, CheckedBatch, WholeBatches
from billhook.connectors.kafka.reader import merge_by_time
from billhook.connectors.kafka.topics import PIECE_BYTES
from billhook.connectors.state.kafka.claim import Assembler, send_entry

Message = namedtuple("Message", "topic partition offset timestamp serialized_value_size")


def test_the_merge_is_by_time_however_the_fetches_fall():
    rng = random.Random(0)
    homes = [TopicPartition("t", rng.choice([0, 0, 0, 1, 2])) for _ in range(500)]
    everything = [Message(*home, time, time, 1) for time, home in enumerate(homes)]
    unfetched = {at: [each for each in everything if each[:2] == at] for at in set(homes)}
    queues, merged = {at: [] for at in unfetched}, []
    while len(merged) < len(everything):
        at, count = rng.choice(sorted(queues)), rng.randrange(30)
        queues[at] += unfetched[at][:count]
        del unfetched[at][:count]
        for message in merge_by_time(queues, [at for at, rest in unfetched.items() if rest]):
            merged.append(queues[message[:2]].pop(0))
    assert merged == everything


def test_a_partition_keeps_its_order_when_its_timestamps_do_not():
    messages = [Message("t", 0, offset, time, 1) for offset, time in enumerate([5, 1, 9, 2])]
    assert merge_by_time({TopicPartition("t", 0): list(messages)}, []) == messages


def test_interleaved_entries_are_joined_and_give_no_resting_place_between():
    class Recorder(list):
        def send(self, topic, value, key, headers=None, partition=None):
            self.append((key, value))

    large, small = random.Random(0).randbytes(2 * PIECE_BYTES + 1), b"s"
    send_entry(first := Recorder(), "log", 0, large)
    send_entry(second := Recorder(), "log", 0, small)
    assembler, resting = Assembler(), []
    for offset, message in enumerate([first[0], second[0], first[1], first[2]]):
        assembler.add(offset, *message)
        resting.append(assembler.between_entries)
    assert resting == [False, False, False, True]
    assert assembler.take() == [(1, small), (3, large)]


def batch_of(sent, codec=0):
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 2**30)
    for each in sent:
        builder.append(*each)
    return builder.build()


@pytest.mark.parametrize("codec", range(5))
def test_a_batch_is_unpacked_as_kafka_python_would(codec):
    def blob():
        return rng.choice([None, b"", b"{}", b"\x80" * 70, b"\xff" * 20_000])

    rng, at = random.Random(codec), TopicPartition("t", 3)
    offsets = sorted(rng.sample(range(100_000), 200))  # With gaps, as compaction leaves.
    headers = [[], [("a", None), ("é", b"")], [("trace", b"t" * 200)]]
    sent = [(n, rng.randrange(2**42), blob(), blob(), rng.choice(headers)) for n in offsets]
    data = batch_of(sent, codec)
    fields = attrgetter("offset", "timestamp", "key", "value")
    expected = [(*fields(each), each.headers) for each in DefaultRecordBatch(data)]
    for skipped in (0, 150):
        found, _ = unpack(CheckedBatch(data), at, offsets[skipped])
        assert [(*fields(each), list(each.headers)) for each in found] == expected[skipped:]


def test_a_poll_unpacks_little_more_than_it_asks_for_however_well_a_fetch_is_compressed():
    data, at = bytearray(), TopicPartition("t", 0)
    for first in range(0, 10_000, 50):
        batch = batch_of([(n, 0, None, b"{}", []) for n in range(50)], codec=4)
        data += first.to_bytes(8) + batch[8:]
    fetch, polls = WholeBatches(unpack, 70, at, MemoryRecords(data)), []
    while fetch:
        polls.append(fetch.take(500))
        assert fetch.next_fetch_offset == 70 + sum(map(len, polls))
    assert max(map(len, polls)) < 500 + 50
    assert [each.offset for poll in polls for each in poll] == list(range(70, 10_000))


def test_a_poll_ends_at_its_limit_on_bytes():
    data, at = bytearray(), TopicPartition("t", 0)
    batch = batch_of([(0, 0, None, b" " * (POLL_BYTES // 2), [])], codec=4)
    for offset in range(6):
        data += offset.to_bytes(8) + batch[8:]
    fetch = WholeBatches(unpack, 0, at, MemoryRecords(data))
    assert [each.offset for each in fetch.take(500)] == [0, 1]


def with_checksum(batch):
    return batch[:17] + calc_crc32c(bytes(batch[21:])).to_bytes(4) + batch[21:]


@pytest.mark.parametrize("count", [1, 9])
def test_a_header_name_need_not_be_utf_8(count):
    batch = batch_of([(n, 0, None, b"{}", [("name", b"v")]) for n in range(count)])
    batch = with_checksum(batch.replace(b"name", b"na\xffe"))
    found, _ = unpack(CheckedBatch(batch), TopicPartition("t", 0), 0)
    assert [(each.value, each.headers) for each in found] == [
        (b"{}", (("na\ufffde", b"v"),))
    ] * count


def test_a_batch_that_cannot_be_unpacked_is_one_message_that_says_why():
    def reason(batch):
        [found], _ = unpack(CheckedBatch(batch), TopicPartition("t", 0), 2)
        assert type(found) is Unreadable and found.offset == 2
        return found.reason.removeprefix("the batch of offsets 2 to 8 "), found.is_damaged

    sent = [(n, 0, None, b"{}" * 99, []) for n in range(9)]
    whole, packed = batch_of(sent), batch_of(sent, codec=1)
    assert reason(whole[:-1] + b"\x02") == ("does not match its checksum", True)
    for data in (whole[:-1], whole + b"0", whole[:-1] + b"\x02"):
        assert reason(with_checksum(data)) == ("is not in Kafka's format", False)
    assert reason(with_checksum(packed[:-9])) == ("cannot be decompressed", False)
    huge = (
        packed[:22] + b"\4" + packed[23:61] + zstandard.compress(bytes(MAX_BATCH_BYTES // 8)) * 99
    )
    assert reason(with_checksum(huge)) == ("holds more than 128 MiB once decompressed", False)
