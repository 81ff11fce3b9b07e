import gzip
import json
import tracemalloc
from datetime import date
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from billhook.connectors.files import BadFile, FileOptions, read_records
from billhook.connectors.json_text import MAX_RECORD_BYTES
from billhook.connectors.records import Layout, Record

CLEAN = 'size,text,label\n0.5,"café; a, b",ham\n1234.25,"two\nlines",spam\n'
RECORDS = [
    Record("default", {"size": "0.5", "text": "café; a, b"}, "ham", None, 1.0),
    Record("default", {"size": "1234.25", "text": "two\nlines"}, "spam", None, 1.0),
]
HEADER, BODY = CLEAN.split("\n", 1)


def delimited(mark):
    return CLEAN.replace(", b", "\0").replace(",", mark).replace("\0", ", b")


@pytest.fixture
def read(tmp_path):
    """Write a file and read it. What it rejects is left in `read.rejected`."""

    def reader(content, name="data.csv", layout=None, shuffle_seed=None, **options):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        reader.rejected = {}
        more = {"reject": reader.rejected.__setitem__, "shuffle_seed": shuffle_seed}
        return list(read_records(path, layout or Layout(), FileOptions(**options), **more))

    return reader


SAVED = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("am\n", "am\r\n").replace("label\n", "label\r\n"),
    "cr": CLEAN.replace("am\n", "am\r").replace("label\n", "label\r"),
    "semicolons": delimited(";"),
    "tabs": delimited("\t"),
    "bars": delimited("|"),
    "decimal commas": delimited(";").replace(".", ",").replace("1234", "1.234"),
    "thousands": CLEAN.replace("1234.25", '"1,234.25"'),
    "spaced thousands": delimited(";").replace(".", ",").replace("1234", "1\u00a0234"),
    "swiss thousands": delimited(";").replace("1234", "1'234"),
    "dollars": CLEAN.replace("0.5", "$0.5 ").replace("1234.25", '"$1,234.25"'),
    "euros": delimited(";").replace("0.5", "0,5 €").replace("1234.25", "1.234,25\u00a0€"),
    "blank rows": f"\n{HEADER}\n\n,,\n{BODY} \n,,,,\n",
    "title": f'sep=,\n"Mail, May"\n\n{CLEAN}',
    "padded": CLEAN.replace(HEADER, " size , text , Label ").replace(',"', ', "'),
    "index": CLEAN.replace("size", ",size").replace("0.5", "0,0.5").replace("1234", "1,1234"),
    "margin": CLEAN.replace("label\n", "label,,\n").replace("spam", "spam,,,"),
    "joined": CLEAN.replace("1234", f"{HEADER}\n1234"),
    "no final newline": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_csv_as_people_save_it_gives_the_clean_records(read, form):
    assert read(SAVED[form]) == RECORDS
    assert not read.rejected


@pytest.mark.parametrize(
    ("content", "cause", "remedy"),
    [
        (BODY, "--columns if there is no header", {"columns": HEADER}),
        (CLEAN.encode("utf-16"), "UTF-16 give --encoding", {"encoding": "utf-16"}),
        (CLEAN.replace("label", "class"), "'size', 'text', 'class'", {"layout": Layout("class")}),
    ],
)
def test_a_file_that_needs_an_option_says_which(read, content, cause, remedy):
    with pytest.raises(BadFile, match=cause):
        read(content)
    assert read(content, **remedy) == RECORDS


@pytest.mark.parametrize(
    ("content", "features"),
    [
        ("ham\tGo, now\nspam\tWin\n", [{"a": "Go, now"}, {"a": "Win"}]),
        ("ham;1,5\nspam;2,5\n", [{"a": "1.5"}, {"a": "2.5"}]),
        ("ham,a;b;c\nspam,d\n", [{"a": "a;b;c"}, {"a": "d"}]),
    ],
)
def test_with_no_header_the_names_settle_the_delimiter(read, content, features):
    assert [record.features for record in read(content, columns="label,a")] == features


def test_a_file_that_never_quotes_can_be_read(read):
    content = 'label\ttext\nham\t"Hi\nspam\t"Win" now\n'
    with pytest.raises(BadFile, match="--quotes none"):
        read(content)
    texts = [record.features["text"] for record in read(content, quotes="none")]
    assert texts == ['"Hi', '"Win" now']


def test_percentages_and_losses_are_numbers_and_labels_stay_as_written(read):
    first, second = read("a;b;label\n12,5%;(3,25 €);5%\n-3 %;50% off;$1\n")
    assert [float(each.features["a"]) for each in (first, second)] == [0.125, -0.03]
    assert (first.label, second.label, second.features["b"]) == ("5%", "$1", "50% off")
    assert float(read("b,label\n($3.25),x\n")[0].features["b"]) == -3.25


def test_an_ambiguous_comma_is_never_guessed(read):
    content = "size;label\n7;a\n1,234;b\n"
    with pytest.raises(BadFile, match=r"line 3.*'1,234'.*--decimal"):
        read(content)
    assert read(content, decimal="comma")[1].features == {"size": "1.234"}
    assert read(content, decimal="point")[1].features == {"size": "1234"}


def test_decimal_commas_are_read_among_gaps_and_when_they_come_late(read):
    content = "size;tags;label\n" + "7;1,2,3;a\nn/a;4,5,6;a\n" * 9_000 + "0,5;1,2;1,5\n"
    assert read(content)[-1][1:3] == ({"size": "0.5", "tags": "1,2"}, "1,5")


def test_a_bad_row_is_named_by_its_line_and_costs_no_other(read):
    content = CLEAN.encode() + b'1,caf\xe9,ham\n2,short\n3,a,b,c\n4,a,\n5,"a"b,ham\n6,a,ham\n'
    assert [record.features["size"] for record in read(content)] == ["0.5", "1234.25", "6"]
    causes = {5: "--encoding", 6: "2 cells", 7: "4 cells", 8: "no label", 9: "not valid CSV"}
    assert read.rejected.keys() == causes.keys()
    assert all(cause in read.rejected[line] for line, cause in causes.items())


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", None, "No such file"),
        ("a.csv", "", "empty"),
        ("a.csv", "a,a,label\n1,2,x\n", "2 columns are named 'a'"),
        ("a.csv", 'a,label\n1,x\n"2,x\n3,x\n', "line 3: a quote is never closed"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-9], "ended before"),
        ("a.log", "", "--format"),
        ("a.xlsx", "", "save the sheet as CSV"),
        ("a.arff", "", "under @data"),
        ("a.txt", "% Iris\n@RELATION iris\n", "ARFF"),
        ("a.tar.gz", "", "unpack"),
        ("a.parquet", CLEAN, "Parquet"),
        ("a.json", '{\n "a": 1\n}', "indented"),
        ("a.json", '[{"label": 1}, ', "brackets"),
        ("a.jsonl", '{"label": 1}'.encode("utf-16"), "UTF-16"),
    ],
)
def test_an_unreadable_file_is_named_with_the_cause(read, name, content, cause):
    with pytest.raises(BadFile, match=f"{name}: .*{cause}"):
        read(content, name)


def test_json_lines_and_a_json_array_agree(read):
    objects = [record.features | {"label": record.label} for record in RECORDS]
    lines = "\ufeff" + "\r\n\r\n".join(map(json.dumps, objects))
    assert read(gzip.compress(lines.encode()), "a.jsonl.gz") == RECORDS
    assert read("\n" + json.dumps(objects, indent=1), "a.json") == RECORDS


def test_a_bad_line_of_json_costs_no_other(read):
    good = b'{"a": NaN, "label": 1}\n'
    huge = b'{"a": "%s"}\n' % (b"x" * 2 * MAX_RECORD_BYTES)
    assert len(read(b"[1]\n" + good + huge + b"{\n\n7\n" + good, "a.jsonl")) == 2
    assert list(read.rejected) == [1, 3, 4, 6]


def test_without_a_listener_a_bad_record_stops_the_reading(tmp_path):
    (tmp_path / "a.csv").write_text("a,label\n1\n")
    with pytest.raises(BadFile, match="line 2"):
        list(read_records(tmp_path / "a.csv", Layout()))


def test_parquet_gives_plain_values_and_leaves_out_the_index(read, tmp_path):
    columns = {
        "price": [Decimal("9.50")],
        "day": [date(2024, 5, 1)],
        "at": pd.to_datetime(["2024-05-01 10:00"]).as_unit("ns"),
        "gap": [float("nan")],
        "to": [{"tags": ["a"]}],
        "count": [2**62 + 1],
        "Label": pd.Categorical(["ham"]),
    }
    content = pd.DataFrame(columns, index=["row"]).to_parquet()
    features = {"price": 9.5, "day": "2024-05-01", "at": "2024-05-01T10:00:00", "gap": None}
    features |= {"to": {"tags": ["a"]}, "count": 2**62 + 1}
    expected = [Record("default", features, "ham", None, 1.0)]
    assert read(content, "a.parquet") == read(gzip.compress(content), "a.parquet.gz") == expected
    maps = pa.array([[(1, 2.0)]], pa.map_(pa.int32(), pa.float64()))
    parquet.write_table(pa.table({"m": maps, "label": [1]}), tmp_path / "b.pq")
    assert read(None, "b.pq")[0].features == {"m": {"1": 2.0}}


def test_shuffling_is_a_seeded_permutation_of_the_whole_file(read):
    content = "n,label\n" + "".join(f"{n},{n < 1500}\n" for n in range(3000))
    plain, mixed = read(content), read(content, shuffle_seed=1)
    assert sorted(mixed, key=lambda record: int(record.features["n"])) == plain
    assert 30 < sum(record.label == "True" for record in mixed[:100]) < 70
    assert mixed == read(content, shuffle_seed=1) != read(content, shuffle_seed=2)


def test_memory_does_not_grow_with_the_file(tmp_path):
    def peak(rows):
        (tmp_path / "a.csv").write_text("a,b,label\n" + "0.25,some words,ham\n" * rows)
        tracemalloc.start()
        try:
            assert sum(1 for _ in read_records(tmp_path / "a.csv", Layout())) == rows
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(40_000) < 1.5 * peak(4_000)


def test_one_spelling_has_one_value_though_the_decimal_mark_shows_late(read):
    content = "size;label\n" + "1.234;a\n" * 6_000 + "0,5;a\n1.234;b\n"
    assert {record.features["size"] for record in read(content)} == {"1234", "0.5"}
    unsettled = read(content.replace("0,5", "7"))
    assert [each.features["size"] for each in unsettled] == ["1.234"] * 6_000 + ["7", "1.234"]
    with_commas = content.replace(";", ",").replace("0,5", '"0,5"')
    assert {record.features["size"] for record in read(with_commas)} == {"1.234", "0,5"}


def test_json_lines_may_end_in_a_carriage_return_alone(read):
    assert [each.label for each in read('{"label": "é"}\r{"label": 2}\r', "a.jsonl")] == ["é", 2]


def test_a_padded_label_loses_its_padding(read):
    assert [each.label for each in read("a,label\n1,ham \n")] == ["ham"]
