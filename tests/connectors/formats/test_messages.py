import json

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from billhook.connectors.formats.decoder import Decoded, Decoder
from billhook.connectors.formats.parts import MAX_MESSAGE_RECORDS, array_elements, parts_of
from billhook.connectors.formats.plain import read_plain
from billhook.connectors.json_text import MAX_RECORD_BYTES
from billhook.connectors.records import Layout, Record, read_record
from billhook.errors import BadRecord, ConfigError

decode = Decoder(Layout()).decode
GOOD = b'{"text": "a, [b] \\" {", "label": "ham"}'
RECORD = Record("default", {"text": 'a, [b] " {'}, "ham", None, 1.0)
BAD = {
    "json": (b'{"private": oops}', "not valid JSON"),
    "utf-8": (b'{"private": "\xff"}', "UTF-8"),
    "number": (b"4242", "not a number"),
    "large": (b'{"private": "%s"}' % (b"x" * MAX_RECORD_BYTES), "larger than 4 MiB"),
    "deep": (b'{"private":' * 40 + b"1" + b"}" * 40, "32"),
    "very deep": (b'{"private":' * 5000 + b"1" + b"}" * 5000, "32"),
    "wide": (b'{"private": [%s0]}' % (b"0," * 100_000), "100,000"),
    "label": (b'{"a": 1, "label": ["private"]}', "label"),
    "tenant": (b'{"tenant": "%s"}' % (b"private" * 99), "tenant"),
    "id": (b'{"id": 424242424242424242424242}', "id"),
    "weight": (b'{"sample_weight": "private"}', "weight"),
}
values = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.text('"\\[]{},\n aNé'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("a]"), inner, max_size=3),
    max_leaves=8,
)


@pytest.mark.parametrize(
    ("payload", "count"),
    [
        (GOOD, 1),
        (b"\xef\xbb\xbf" + GOOD + b"\r\n", 1),
        (json.dumps(json.loads(GOOD), indent=2).encode(), 1),
        (b"[%s, %s]" % (GOOD, GOOD), 2),
        (b"%s\r\n\r\n  %s\n" % (GOOD, GOOD), 2),
        (b"[]", 0),
    ],
)
def test_a_message_holds_one_record_an_array_or_lines(payload, count):
    assert decode(payload) == Decoded(list(enumerate([RECORD] * count)), single=count == 1)


@pytest.mark.parametrize("payload", [None, b"", b" \n", b"null"])
def test_tombstones_and_empty_messages_are_skipped_and_counted(payload):
    assert decode(payload) == Decoded(skipped=1)


@pytest.mark.parametrize("frame", [b"[%s,%s,%s]", b"%s\n%s\n%s"], ids=["array", "lines"])
@pytest.mark.parametrize("kind", BAD)
def test_a_bad_record_keeps_its_place_and_bytes_and_costs_no_neighbour(frame, kind):
    bad, reason = BAD[kind]
    decoded = decode(frame % (GOOD, bad, GOOD))
    assert decoded.records == [(0, RECORD), (2, RECORD)]
    [(index, said, original)] = decoded.rejected
    assert (index, original) == (1, bad)
    assert reason in said and "private" not in said and "4242" not in said
    assert decode(bad).rejected == [(0, said, bad)]


def test_the_inside_of_a_damaged_indented_record_is_never_learned():
    payload = b'{\n "items": [\n  {"label": "inner"}\n ],\n "label": '
    assert decode(payload).records == []
    assert [original for _, _, original in decode(payload).rejected] == [payload]


def test_bare_nan_and_infinity_are_missing_but_the_words_stay_text():
    record = {"a": float("nan"), "b": [float("-inf")], "c": float("inf"), "NaN": '" NaN Infinity'}
    [(_, read)] = decode(json.dumps(record).encode()).records
    assert read.features == {"a": None, "b": [None], "c": None, "NaN": '" NaN Infinity'}


def test_text_cut_in_the_middle_of_an_emoji_is_still_learned():
    [(_, read)] = decode(rb'{"text": "a\ud83d \ud83d\ude00 \\ud83d \ude00"}').records
    assert read.features == {"text": "a\ufffd \U0001f600 \\ud83d \ufffd"}


@pytest.mark.parametrize("frame", [b"[%s{}]", b"%s{}"])
def test_too_many_records_are_one_refusal(frame):
    decoded = decode(
        frame % ((b"{}," if frame.startswith(b"[") else b"{}\n") * MAX_MESSAGE_RECORDS)
    )
    assert not decoded.records and "100,000 records" in decoded.rejected[0][1]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(values, max_size=4), st.sampled_from([None, 1]))
def test_cutting_an_array_agrees_with_parsing_it(array, indent):
    text = json.dumps(array, indent=indent).encode()
    assert [json.loads(element) for element in array_elements(text)] == array


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.integers(0, 2 * len(GOOD)), st.integers(0, 5), st.binary(max_size=3))
def test_damage_anywhere_is_accounted_for_and_never_raises(at, length, noise):
    whole = b"[%s,%s]" % (GOOD, GOOD)
    decoded = decode(whole[:at] + noise + whole[at + length :])
    assert decoded.records or decoded.rejected
    orjson.dumps([tuple(record) for _, record in decoded.records])


reserved = st.sampled_from([None, "", " ", "a", "7", 7, 7.0, 0, -1, True, 0.5, [], {}, "x" * 2000])
fields = dict.fromkeys(("id", "tenant", "sample_weight"), reserved) | {"x": values, "y": values}
objects = st.fixed_dictionaries({"label": st.just("ham") | reserved}, optional=fields)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(objects, min_size=1, max_size=2), st.sampled_from([None, 1]))
def test_the_quick_reading_agrees_with_the_full_one_or_declines(array, indent):
    text = json.dumps(array, indent=indent).encode()
    decoded, pieces = decode(text), next(parts_of(text)).texts
    assert [json.loads(each) for each in decoded.originals.values()] == array
    if found := read_plain(pieces, Layout()):
        assert pieces == list(decoded.originals.values())
        expected = [(e.tenant, e.label, e.id, e.weight, e.mailbox) for _, e in decoded.records]
        assert repr(list(zip(*found, strict=True))) == repr(expected)
        assert all(each.features or each.id is None for _, each in decoded.records)


@pytest.mark.parametrize("kind", BAD)
def test_the_quick_reading_takes_no_record_that_the_full_one_refuses(kind):
    assert read_plain([GOOD, GOOD], Layout())
    assert not read_plain([GOOD, b'{"label": 1, ' + BAD[kind][0][1:]], Layout())


def test_reserved_fields_follow_dotted_paths_and_leave_the_input_alone():
    layout = Layout(label="meta.verdict", id="meta.id", tenant="to.org", sample_weight="a.w")
    obj = {"meta": {"verdict": 1, "id": 7.0}, "to": {"org": 3, "n": 2}, "a.w": "2", "label": "x"}
    before = json.dumps(obj)
    assert read_record(obj, layout) == Record("3", {"to": {"n": 2}, "label": "x"}, 1, "7", 2.0)
    assert json.dumps(obj) == before


def test_blank_reserved_fields_are_absent_but_false_and_zero_are_not():
    blank = {"label": " ", "id": "", "tenant": None, "sample_weight": "", "weight": 3}
    assert read_record(blank, Layout()) == Record("default", {"weight": 3}, None, None, 1.0)
    zero = {"label": False, "id": 0, "tenant": 0, "sample_weight": 0}
    assert read_record(zero, Layout()) == Record("0", {}, False, "0", 0.0)


def test_a_reserved_field_can_be_turned_into_a_feature():
    assert read_record({"id": 1, "": 2}, Layout(id="")).features == {"id": 1, "": 2}


ROW = json.loads(GOOD)
CHANGE = {"before": None, "after": ROW, "op": "c", "source": {}}


@pytest.mark.parametrize(
    ("wrapper", "wrapped"),
    [
        ("connect", {"schema": {"type": "struct"}, "payload": ROW}),
        ("connect", {"schema": {"type": "string"}, "payload": GOOD.decode()}),
        ("debezium", CHANGE),
        ("debezium", CHANGE | {"after": GOOD.decode()}),
        ("debezium", {"schema": {}, "payload": CHANGE}),
    ],
)
def test_a_wrapper_is_read_through_one_setting_and_named_without_it(wrapper, wrapped):
    assert read_record(wrapped, Layout(wrapper=wrapper)) == RECORD
    assert read_record(ROW, Layout(wrapper=wrapper)) == RECORD
    with pytest.raises(BadRecord, match=f"set wrapper to {wrapper}"):
        read_record(wrapped, Layout())


def test_deleted_rows_are_skipped():
    deleted = [CHANGE | {"before": ROW, "after": None, "op": "d"}, {"schema": {}, "payload": None}]
    decoded = Decoder(Layout(wrapper="debezium")).decode(orjson.dumps([*deleted, CHANGE]))
    assert decoded == Decoded([(2, RECORD)], skipped=2)


@pytest.mark.parametrize("bad", [{"label": ""}, {"wrapper": "x"}, {"schema_registry": "a:1"}])
def test_a_bad_layout_names_its_setting(bad):
    with pytest.raises(ConfigError, match=next(iter(bad))):
        Layout(**bad)
