import signal
import sys

import pytest

from billhook.cli import main
from billhook.core.data.limits import MAX_CLASSES
from tests.broker import free_ports
from tests.faults.oracle import until
from tests.programs import environment, get_json, learned_at, started


def source_at(url):
    return get_json(f"{url}/v1/status")["sources"]["default"]


def test_a_users_file_is_learned_once_and_leaves_no_state_behind(tmp_path):
    data, log, work = tmp_path / "mine.csv", tmp_path / "log", tmp_path / "work"
    data.write_text("x,kind\n" + "".join(f"{n},{n % 2}\n" for n in range(250)))
    work.mkdir()
    [port] = free_ports(1)
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "billhook", "demo", "--data", data, "--label", "kind"]
    # Variables that are meant for a real daemon must not move the demo into its state or topic.
    variables = environment(TMPDIR=str(work), BILLHOOK_STATE="real", BILLHOOK_TOPIC="real")
    with started([*command, "--port", str(port)], log, env=variables, cwd=work) as demo:
        until(lambda: learned_at(url) == {"default": 250}, 180, log.read_text)
        until(lambda: "after 250 records" in source_at(url)["ended"])
        assert get_json(f"{url}/v1/report")["budget"] is None
        assert any(work.iterdir())
        demo.send_signal(signal.SIGINT)
        assert demo.wait(60) == 0
    assert f"Watch it learn at {url}/" in log.read_text()
    assert not any(work.iterdir())


def test_labels_that_are_really_ids_get_a_warning_that_names_the_field(tmp_path):
    data, log, [port] = tmp_path / "ids.csv", tmp_path / "log", free_ports(1)
    data.write_text("x,label\n" + "".join(f"1,id{n}\n" for n in range(MAX_CLASSES + 1)))
    command = [sys.executable, "-m", "billhook", "demo", "--data", data, "--port", str(port)]
    with started([*command, "--pool-size=4", "--k=2"], log, env=environment(TMPDIR=str(tmp_path))):
        until(lambda: "not learned" in log.read_text(), 180, log.read_text)
        assert "'label'" in source_at(f"http://127.0.0.1:{port}")["warning"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["demo", "--data", "absent.csv"], "absent.csv"),
        (["demo", "--port", "eighty"], "port"),
        (["demo", "--label", "kind"], "--label describes a file"),
        (["demo", "--shuffle"], "--shuffle describes a file"),
        (["demo-feed", "--topic", "mail"], "--kafka"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(flags, cause, capsys):
    assert main(flags) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line
