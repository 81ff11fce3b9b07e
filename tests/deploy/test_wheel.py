import subprocess
from zipfile import ZipFile

import httpx

from tests.broker import free_ports
from tests.faults.oracle import until
from tests.programs import ROOT, get_json, learned_at, started


def test_the_wheel_holds_every_file_of_the_package_and_nothing_else(installed):
    files = (path for path in (ROOT / "billhook").rglob("*") if path.is_file())
    wanted = {p.relative_to(ROOT).as_posix() for p in files if "__pycache__" not in p.parts}
    with ZipFile(installed.wheel) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == wanted


def test_the_demo_learns_from_the_wheel_outside_the_checkout(installed, tmp_path):
    where = {"env": installed.variables | {"TMPDIR": str(tmp_path)}, "cwd": tmp_path}
    home = subprocess.check_output(["python", "-c", "import billhook as b; print(b)"], **where)
    assert str(installed.site) in home.decode()

    [port], log = free_ports(1), tmp_path / "log"
    url = f"http://127.0.0.1:{port}"
    with started(["billhook", "demo", "--port", str(port), "--rate", "2000"], log, **where):
        until(lambda: learned_at(url).get("spambase", 0) >= 700, 120, log.read_text)
        for tenant in ("generated-mail", "spambase"):
            assert get_json(f"{url}/v1/models/{tenant}")["error"] < 0.25  # Guessing errs 0.4.
        assert "Generated" in get_json(f"{url}/v1/status")["sources"]["generated-mail"]["about"]
        for path in ("/", "/static/main.js", "/static/vendor/uPlot.esm.js"):
            assert httpx.get(url + path, trust_env=False).is_success
    assert "compiling" not in log.read_text()
