import pytest

from billhook.connectors.files import numbered_records
from billhook.connectors.records import Layout
from billhook.connectors.sources import FileOptions, open_source
from billhook.evaluation import reading
from billhook.evaluation.blocks import Numbers, blocks_of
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
    "0,1,2,3,x,a,-1",
    "0,1,2",
    "0,1,2,3,\udcff,a,1",
    f"0,1,2,3,x,{'a' * 2000},1",
    ",a,b,c,label,id,sample_weight",
]


@pytest.mark.parametrize("odd", ODD_ROWS, ids=range(len(ODD_ROWS)))
def test_the_numeric_shortcut_reads_what_the_general_reader_does(tmp_path, monkeypatch, odd):
    monkeypatch.setattr(reading, "_BLOCK_CELLS", 1)
    text = f",a,b,c,label,id,sample_weight\n{PLAIN}{odd}\n{PLAIN}"
    (tmp_path / "a.csv").write_bytes(text.encode(errors="surrogateescape"))

    def read(blocks_in):
        rejected = {}
        with open_source(tmp_path / "a.csv", Layout(), FileOptions(), rejected.__setitem__) as file:
            blocks = list(blocks_in(file))
        columns = ((map(as_columns, each.dicts()), each.labels, each.weights) for each in blocks)
        return blocks, ([row for each in columns for row in zip(*each, strict=True)], rejected)

    blocks, fast = read(reading.read_blocks)
    assert isinstance(blocks[0].features, Numbers)
    assert fast == read(lambda file: blocks_of(record for _, record in numbered_records(file)))[1]
