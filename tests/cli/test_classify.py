import io
import subprocess
import sys

import pytest

from billhook.cli import main
from tests.cli.test_main import unheard
from tests.connectors.mail.samples import message
from tests.registry import serving

CHANCES = {"ham": 0.3, "Spam": 0.7}


@pytest.fixture
def classify(monkeypatch, capsysbinary):
    def run(reply, *flags):
        def answer(request, body):
            run.request, run.body = request, body
            return reply and (*reply, {})

        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(message())))
        with serving(answer) as url:
            return main(["classify", "--url", url, *flags]), capsysbinary.readouterr().out

    return run


@pytest.mark.parametrize(
    ("reply", "status", "verdict"),
    [
        ((200, {"label": "Spam", "probabilities": CHANCES}), 0, b"spam; spam-probability=0.7000"),
        ((200, {"label": "ham", "probabilities": CHANCES}), 1, b"ham; spam-probability=0.7000"),
        ((200, {"label": "a\nb", "probabilities": CHANCES}), 1, b"a%0Ab; spam-probability=0.7000"),
        ((200, {"label": None, "probabilities": {}}), 2, b"unsure"),
        ((200, {"label": "spam", "probabilities": {"spam": 1}}), 2, b"unsure"),
        ((200, {"label": 1, "probabilities": {"0": 0, "1": 1}}), 2, b"unsure"),
        ((400, {"detail": "not mail"}), 2, b"unsure"),
        ((200, "another program"), 75, b"unsure"),
        ((401, {}), 75, b"unsure"),
        ((503, {}), 75, b"unsure"),
        (None, 75, b"unsure"),
    ],
)
def test_the_status_follows_the_label_and_the_message_always_passes(
    classify, reply, status, verdict
):
    assert classify(reply) == (status, verdict + b"\n")
    passed = b"X-Billhook: %s\n%s" % (verdict, message())
    assert classify(reply, "--pass-through") == (75 if status == 75 else 0, passed)


def test_tenant_id_and_token_reach_the_daemon(classify, monkeypatch):
    monkeypatch.setenv("BILLHOOK_TOKEN", "s" * 32)
    classify((503, {}), "--tenant", "a&b", "--id", "7")
    assert (classify.request.path, classify.body) == ("/v1/predict?tenant=a%26b&id=7", message())
    assert classify.request.headers["Authorization"] == "Bearer " + "s" * 32


@pytest.mark.parametrize("flags", [[], ["--pass-through"]])
def test_a_message_that_cannot_be_written_is_tried_later(flags):
    with serving(lambda *_: (200, {"label": "ham", "probabilities": CHANCES}, {})) as url:
        assert unheard("classify", "--url", url, *flags, input=message()).returncode == 75


def test_it_loads_no_third_party_package():
    code = (
        "import sys; before = {*sys.modules}; import billhook.cli.classify; "
        "print(*{name.partition('.')[0] for name in {*sys.modules} - before})"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert loaded - sys.stdlib_module_names == {"billhook"}
