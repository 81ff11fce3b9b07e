import ast
import re
import tomllib
from collections import Counter
from importlib.util import resolve_name

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.programs import ROOT
from tests.project import reference

LAYERS = {
    "": "cli demo daemon evaluation connectors batch core policies jit "
    "arrays config private errors",
    "jit": "maths blas compile simd numba_internals sources",
    "core": "warmup group classifier inspection admission warm_start model snapshot sharing "
    "verdict gdl mailboxes ensemble members report features data settings storage",
    "core.members": "registry events knn mlp text trees base",
    "connectors": "senders files state kafka formats records connect_values mail json_text "
    "bearer tls worker",
    "daemon": "http spamd operations daemon ingest shards tenants feedback log context lru "
    "suspects losses refusals events metrics settings access",
}
"""Within each package, a part may import only those after it."""
MAX_MODULES = 20


def imports_of(path, root):
    package = ".".join(path.relative_to(root).parent.parts)
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def points_up(importer, imported):
    """Compare two dotted names where they part. The root's own names would hide a layer."""
    for depth, (mine, theirs) in enumerate(zip(importer, imported, strict=False)):
        if mine != theirs:
            order = LAYERS.get(".".join(importer[:depth]), "").split()
            return bool(order) and theirs not in order[order.index(mine) :]
    return False


def imports_upward(root):
    files = [path for path in root.glob("billhook/**/*.py") if not path.name.startswith("__")]
    assert files
    return [
        (path.name, name)
        for path in files
        for name in imports_of(path, root)
        if name.startswith("billhook.")
        and points_up(path.relative_to(root).with_suffix("").parts[1:], name.split(".")[1:])
    ]


def test_no_package_is_too_large_to_take_in():
    sizes = Counter(path.parent for path in ROOT.glob("billhook/**/[a-z]*.py"))
    assert max(sizes.values()) <= MAX_MODULES, sizes.most_common(1)


def test_imports_point_one_way():
    assert not imports_upward(ROOT)


@pytest.mark.parametrize(
    "code",
    [
        "import billhook.daemon.http.app",
        "from billhook import connectors",
        "from billhook import Classifier",
        "from billhook.core.ensemble.pool import Pool",
        "def late():\n    from ..gdl import mixture",
    ],
)
def test_an_import_that_points_up_is_caught(tmp_path, code):
    (tmp_path / "billhook/core/data").mkdir(parents=True)
    (tmp_path / "billhook/core/data/a.py").write_text(f"from billhook.policies import gdl\n{code}")
    assert len(imports_upward(tmp_path)) == 1


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_manuals_links_lead_somewhere_and_to_every_page():
    pages, reached = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")], {ROOT / "README.md"}
    for page in pages:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose_of(page)):
            target = (page.parent / name).resolve() if name else page
            assert target.exists(), (page.name, name)
            assert not anchor or anchor in anchors_of(target), (page.name, name, anchor)
            reached.add(target)
    assert reached >= set(pages)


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
