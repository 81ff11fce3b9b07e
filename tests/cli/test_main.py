import os
import subprocess
import sys
from importlib.metadata import version
from zipfile import ZipFile

import pytest

from billhook.cli import COMMANDS, main
from tests.programs import environment
from tests.registry import serving


def unheard(*words, **options):
    """Run a command whose reader has left, as `| head` does."""
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as output:
        command, variables = [sys.executable, "-m", "billhook"], environment(PYTHONUNBUFFERED="")
        return subprocess.run(
            [*command, *words], stdout=output, stderr=subprocess.PIPE, env=variables, **options
        )


def test_a_reader_that_leaves_causes_no_traceback():
    with serving(lambda *_: (200, [], {})) as url:
        done = unheard("tenant", "list", "--url", url)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("words", "said"), [([], "evaluate"), (["--version"], version("billhook"))]
)
def test_it_introduces_itself(words, said, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(words)
    assert said in capsys.readouterr().out


def test_importing_an_archive_as_one_model_names_the_flag(tmp_path, capsys):
    ZipFile(tmp_path / "all.zip", "w").close()
    assert main(["import", str(tmp_path / "all.zip")]) == 2
    assert "--all" in capsys.readouterr().err


def test_help_loads_no_library_that_is_slow_to_import():
    code = """if True:
        import contextlib, sys
        from billhook.cli import COMMANDS, main
        for name in COMMANDS:
            with contextlib.suppress(SystemExit):
                main([name, "--help"])
        print(*sys.modules, file=sys.stderr)
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.count("usage: billhook") == len(COMMANDS)
    assert not set(done.stderr.split()) & {"numba", "pandas", "pyarrow", "fastapi", "kafka"}
