import random
from collections import namedtuple
from operator import attrgetter

import pytest
from kafka import TopicPartition
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from kafka.record.memory_records import MemoryRecords

from billhook.connectors.kafka.batches import unpack
from billhook.connectors.kafka.internals import WholeBatches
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
        def send(self, topic, value, key, partition):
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
        found = unpack(DefaultRecordBatch(data), at, offsets[skipped])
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
    assert max(map(len, polls)) <= 500
    assert [each.offset for poll in polls for each in poll] == list(range(70, 10_000))


def test_a_damaged_batch_is_left_to_kafka_python():
    sent, at = [(n, 0, None, b"{}", []) for n in range(9)], TopicPartition("t", 0)
    whole = batch_of(sent)
    assert len(unpack(DefaultRecordBatch(whole), at, 0)) == 9
    for data in (whole[:-1], whole + b"0", whole[:-1] + b"\x02"):
        assert unpack(DefaultRecordBatch(data), at, 0) is None
