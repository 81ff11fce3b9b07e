import ast
import subprocess
import sys

import pytest

from tests.programs import ROOT

HOMES = {
    "numba": "jit/numba_internals.py",
    "kafka": "connectors/kafka/internals.py",
    "uvicorn": "daemon/http/uvicorn_internals.py",
}


@pytest.mark.parametrize(
    ("library", "removal"),
    [
        ("numba", "import numba.core.caching as m; m.Cache.__init__ = lambda self: None"),
        ("kafka", "import kafka.consumer.fetcher as m; del m.Fetcher.PartitionRecords.take"),
        ("kafka", "import kafka; kafka.KafkaProducer.__init__ = lambda self: None"),
        ("uvicorn", "import uvicorn; uvicorn.Server.main_loop = lambda self: None"),
    ],
)
def test_a_private_part_that_has_gone_stops_the_import_and_is_named(library, removal):
    module = "billhook." + HOMES[library].removesuffix(".py").replace("/", ".")
    done = subprocess.run(
        [sys.executable, "-c", f"{removal}\nimport {module}"], capture_output=True
    )
    assert b"ImportError: billhook relies on" in done.stderr
    assert f"which {library}".encode() in done.stderr


def test_only_those_modules_reach_into_other_objects():
    allowed = {
        "_replace",
        "_asdict",
        "_fields",
        "_make",
        "_exit",
    }  # Public, on a named tuple or os.
    files = set(ROOT.glob("billhook/**/*.py")) - {ROOT / "billhook" / e for e in HOMES.values()}
    for path in files:
        nodes = [e for e in ast.walk(ast.parse(path.read_text())) if isinstance(e, ast.Attribute)]
        own = {e.attr for e in nodes if isinstance(e.value, ast.Name) and e.value.id == "self"}
        private = {e.attr for e in nodes if e.attr[0] == "_" and not e.attr.endswith("__")}
        assert private <= own | allowed, path
