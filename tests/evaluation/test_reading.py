import pandas as pd
import pytest

from billhook.connectors.files import numbered_records
from billhook.connectors.files.source import FileOptions, open_source
from billhook.connectors.records import Layout
from billhook.evaluation import reading
from billhook.evaluation.blocks import blocks_of
from billhook.evaluation.peers import as_columns

PLAIN = "".join(f'0,{n},{n / 7},,"c{n % 2}",m{n},{n % 3}\r\n' for n in range(150))
ODD_ROWS = [
    "",
    "\n",
    ",,,,,,",
    "0, 1 ,+.5,1e3,x,,",
    "0,nan,-inf,1,x,a,1",
    "0,NA,2,3,x,a,1",
    '0,"1,234.5",2,3,x,a,1',
    '0,1,2,3, "x",a,1',
    '0,1,2,3,"x\ny",a,1',
    "0,1,2,3,,a,1",
    '0,1, red,"two\r\nlines, ""quoted""",x,a,1',
    '0,1, "red",3,x,a,1',
    '0,1,"red"dish,3,x,a,1',
    '0,1,5" nail,6" nail,x,a,1',
    "0,1,0x1F,2027-01-02,x,a,1",
    *(f"0,1,-1{gap}234.5e1,true,x,a,1" for gap in "'\u2019\xa0\u202f"),
    *(
        f"0,1,{amount},3,x,a,1"
        for amount in ("$5", "(US$5.5)", "5 €", "-5%", "(5)", "5-", "\u22125")
    ),
    "0,1,2,3,x,a,-1",
    "0,1,2",
    "0,1,2,3,\udcff,a,1",
    f"0,1,2,3,x,{'a' * 2000},1",
    ",a,b,c,label,id,sample_weight",
]


def read_both_ways(path, text, layout=None):
    """Return the blocks of the shortcut, having checked them against the general reader's."""
    path.write_bytes(text.encode(errors="surrogateescape"))

    def read(blocks_in):
        rejected = {}
        with open_source(path, layout or Layout(), FileOptions(), rejected.__setitem__) as file:
            blocks = list(blocks_in(file))
        rows = [
            row
            for each in blocks
            for row in zip(
                map(as_columns, each.dicts()),
                each.labels,
                each.weights or [1] * len(each),
                strict=True,
            )
        ]
        return blocks, (rows, rejected)

    blocks, fast = read(reading.read_blocks)
    assert fast == read(lambda file: blocks_of(record for _, record in numbered_records(file)))[1]
    return blocks


@pytest.mark.parametrize("odd", ODD_ROWS, ids=range(len(ODD_ROWS)))
def test_the_shortcut_reads_what_the_general_reader_does(tmp_path, monkeypatch, odd):
    monkeypatch.setattr(reading, "_BLOCK_CHARS", 3_000)
    text = f",a,b,c,label,id,sample_weight\n{PLAIN}{odd}\n{PLAIN}"
    assert isinstance(read_both_ways(tmp_path / "a.csv", text)[0].features, pd.DataFrame)


def test_text_and_categories_take_the_shortcut_wherever_a_stretch_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_BLOCK_CHARS", 1)
    rows = "".join(f'{n};k{n};"Dear ""{n}"";\n\nit is 1,5 m";ham;\n\n' for n in range(5))
    blocks = read_both_ways(tmp_path / "a.csv", f"n;kind;text;label;\n{rows}")
    assert [each.features["n"].item() for each in blocks] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("text", "layout"),
    [
        ("text,label\nhello,ham\n" * 2, Layout()),
        ("n;label\n" + "1.234;ham\n" * 3_000 + "0,5;spam\n", Layout()),
        ("id,label\n1,ham\n2,spam\n", Layout()),
        ('op,after,label\nc,"{""n"": 1, ""label"": 0}",x\n', Layout(wrapper="debezium")),
    ],
    ids=["joined files", "late decimal comma", "no features", "envelopes"],
)
def test_files_without_a_numeric_column_are_read_alike(tmp_path, text, layout):
    assert read_both_ways(tmp_path / "a.csv", text, layout)


def test_a_long_code_keeps_its_digits(tmp_path):
    [block] = read_both_ways(tmp_path / "a.csv", "code,label\n6011000990139424123,ham\n")
    assert block.dicts() == [{"code": "6011000990139424123"}]
