import os
import subprocess
import sys

PROGRAM = """
from billhook.core.warmup import kernels_cached
from tests.core.streams import taught, untidy

print(kernels_cached(), taught(*untidy(1_500)).digest())
print(taught(*untidy(700), specialists=2).digest())
"""


def test_fresh_and_cached_kernels_give_one_model(tmp_path, pytestconfig):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", PROGRAM]
    fresh, cached = (
        subprocess.check_output(command, env=environment, cwd=pytestconfig.rootpath).split()
        for _ in range(2)
    )
    assert (fresh[0], cached[0]) == (b"False", b"True")
    assert fresh[1:] == cached[1:]
