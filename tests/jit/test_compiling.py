import os
import subprocess
import sys

import pytest

from billhook.jit.compile import compiled

PROGRAM = """
from numba.core import event

from billhook.core.warmup import compile_kernels
from tests.core.streams import numeric, taught, taught_table, untidy

compile_kernels()
with event.install_recorder("numba:compile") as compiles:
    model = taught(*untidy(1_500))
    model.predict_one({"size": 1.0})
    print(model.digest(), taught_table(numeric(1_200)).digest(), len(compiles.buffer))
print(taught(*untidy(700), specialists=2).digest())
"""


@pytest.mark.chaos
def test_a_first_run_says_so_compiles_all_and_gives_the_model_that_later_runs_give(
    tmp_path, pytestconfig
):
    options = {"env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, "cwd": pytestconfig.rootpath}
    fresh, cached = (
        subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, check=True, **options)
        for _ in range(2)
    )
    assert (fresh.stderr.count(b"Compiling"), cached.stderr.count(b"Compiling")) == (1, 0)
    assert fresh.stdout == cached.stdout
    assert fresh.stdout.split()[2] == b"0"


def test_a_kernel_that_cannot_be_kept_on_disk_still_runs():
    source = {}
    exec("def double(n): return 2 * n", source)  # numba finds no folder for code without a file.
    assert compiled()(source["double"])(21) == 42


def test_a_cached_kernel_notices_a_changed_step_in_another_file(tmp_path):
    (package := tmp_path / "mine").mkdir()
    (package / "__init__.py").touch()
    (package / "outer.py").write_text(
        "from billhook.jit.compile import kernel\nfrom mine.inner import scaled\n"
        "@kernel\ndef run(n):\n    return scaled(n)\n"
    )

    def result_with(factor):
        (package / "inner.py").write_text(
            f"from billhook.jit.compile import step\n@step\ndef scaled(n): return {factor} * n\n"
        )
        program = "from mine.outer import run; print(run(2), len(run.stats.cache_hits))"
        return subprocess.check_output([sys.executable, "-B", "-c", program], cwd=tmp_path).split()

    assert list(map(result_with, (3, 3, 5))) == [[b"6", b"0"], [b"6", b"1"], [b"10", b"0"]]
