import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.programs import ROOT, environment


class Installed(NamedTuple):
    wheel: Path
    site: Path
    variables: dict[str, str]
    """With these, `billhook` and `python` run the wheel's code, on this run's dependencies."""


def copy_build_context(folder):
    admitted = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    for name in [*admitted, ".gitignore"]:  # A build in a clone leaves out what git ignores.
        if (ROOT / name).is_dir():
            shutil.copytree(
                ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__")
            )
        else:
            shutil.copy(ROOT / name, folder)


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A wheel built from the image's context, installed, and warmed up as the Dockerfile does."""
    context, site = tmp_path_factory.mktemp("context"), tmp_path_factory.mktemp("site")
    copy_build_context(context)
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=context, check=True
    )
    [wheel] = context.glob("dist/*.whl")
    install = ["pip", "install", "--quiet", "--no-index", "--no-deps", "--target", site, wheel]
    subprocess.run([sys.executable, "-m", *install], check=True)
    variables = environment(
        PYTHONPATH=str(site),
        PATH=os.pathsep.join([f"{site}/bin", os.path.dirname(sys.executable), os.environ["PATH"]]),
        NUMBA_CACHE_DIR=str(tmp_path_factory.mktemp("kernels")),
    )
    [warm_up] = re.findall(r"^RUN (\[.*\])$", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    subprocess.run(json.loads(warm_up), env=variables, cwd=site, check=True)
    return Installed(wheel, site, variables)
