import ast
import re
import tomllib
from importlib.util import resolve_name

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.programs import ROOT
from tests.project import reference

LAYERS = ["cli", "demo", "daemon", "evaluation", "connectors", "core", "policies", "errors"]
"""Each may import only those after it."""


def imports_of(path):
    package = ".".join(path.relative_to(ROOT).parent.parts)
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_imports_point_one_way():
    edges = {
        (path.relative_to(ROOT / "billhook").parts[0], name.split(".")[1], path.name)
        for path in (ROOT / "billhook").glob("*/**/*.py")
        for name in imports_of(path)
        if name.startswith("billhook.")
    }
    assert any(edge[:2] == ("daemon", "connectors") for edge in edges)
    assert not [edge for edge in edges if edge[1] not in LAYERS[LAYERS.index(edge[0]) :]]


def test_every_dependency_is_pinned_to_a_version_that_it_allows():
    lines = re.findall(r"^[^#\n].*", (ROOT / "requirements.txt").read_text(), re.MULTILINE)
    pins = dict(re.fullmatch(r"([\w.-]+)==([\w.]+)(?: ;.*)?", line).groups() for line in lines)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        for wanted in map(Requirement, group):
            if wanted.name != "billhook":
                assert pins[canonicalize_name(wanted.name)] in wanted.specifier, "run: make pins"


def test_the_reference_is_current():
    assert reference.PATH.read_text() == reference.render(), "run: make reference"
