import io
import re

import pytest

from billhook.cli import main
from billhook.daemon.settings import load_settings
from billhook.errors import ConfigError
from tests.daemon.embedded import running
from tests.faults.harness import Fleet
from tests.faults.oracle import until

ROLES = ("read", "learn", "admin")
TOKENS = {role: f"{role}-0123456789abcdef" for role in ROLES}
SETTINGS = {f"{role}_token": token for role, token in TOKENS.items()}
RECORD = b'{"text": "lunch", "label": "ham"}'


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_every_route_needs_its_role_and_only_probes_and_the_page_need_none(tmp_path):
    def weakest(method, path):
        callers = {"nobody": bearer("not-one-of-the-tokens")} | {
            r: bearer(TOKENS[r]) for r in ROLES
        }
        passed = [
            role
            for role, headers in callers.items()
            if client.request(method, path, headers=headers).status_code not in (401, 403)
        ]
        assert passed == list(callers)[-len(passed) :]
        return passed[0]

    with running(tmp_path, **SETTINGS) as client:
        paths = client.get("/openapi.json", headers=bearer(TOKENS["read"])).json()["paths"]
        routes = [(m.upper(), re.sub("{.*}", "x", path)) for path in paths for m in paths[path]]
        routes += [
            ("GET", path)
            for path in ("/", "/static/main.js", "/v1/status", "/v1/overview", "/v1/progress")
        ]
        routes += [("POST", f"/v1/trial{rest}") for rest in ("", "/teach", "/file")]
        found = {route: weakest(*route) for route in routes}
        refused = client.get("/v1/models")
    assert (refused.status_code, refused.headers["www-authenticate"]) == (401, "Bearer")
    expected = {route: "read" if route[0] == "GET" else "admin" for route in routes}
    expected |= {
        ("GET", path): "nobody" for path in ("/", "/static/main.js", "/healthz", "/readyz")
    }
    expected |= {
        each: "admin"
        for each in routes
        if re.match("/v1/(export|dead-letters|held|mailbox)", each[1])
    }
    expected |= {
        ("POST", path): "learn"
        for path in ("/v1/learn", "/v1/label", "/v1/trial/teach", "/v1/trial/file")
    }
    assert found == expected | {("POST", path): "read" for path in ("/v1/predict", "/v1/trial")}


def test_off_loopback_the_daemon_does_not_start_unguarded(tmp_path, capsys):
    assert main(["run", "--host", "0.0.0.0", "--state", str(tmp_path / "state")]) == 2
    assert "BILLHOOK_ADMIN_TOKEN" in capsys.readouterr().err
    assert not any(tmp_path.iterdir())
    assert not load_settings({"host": "0.0.0.0", "no_auth": True}).keys.required
    assert load_settings({"host": "0.0.0.0"}, {"BILLHOOK_READ_TOKEN": TOKENS["read"]}).keys.required


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"admin_token": "s3cret"}, "16 to 512"),
        ({"admin_token": " "}, "holds no token"),
        ({"admin_token_file": "/dev/null"}, "holds no token"),
        ({"admin_token_file": "absent"}, "cannot be read"),
        ({"admin_token": "s3cret" * 3, "read_token": "s3cret" * 3}, "another role"),
        ({"admin_token": "s3cret" * 3, "no_auth": True}, "one or the other"),
    ],
)
def test_a_doubtful_token_stops_start_up_and_is_not_quoted(settings, cause):
    loaded = load_settings(settings)
    with pytest.raises(ConfigError, match=cause) as refusal:
        _ = loaded.keys
    assert "s3cret" not in f"{refusal.value} {loaded!r}"


@pytest.mark.parametrize(
    "kind", ["application/x-www-form-urlencoded", "multipart/form-data; boundary=x", "TEXT/plain"]
)
def test_a_forms_types_pass_from_a_shell_and_from_no_page(tmp_path, kind):
    def post(**more):
        return client.post("/v1/learn", content=RECORD, headers={"Content-Type": kind} | more)

    with running(tmp_path) as client:
        assert post().json()["accepted"] == 1
        assert post(Origin="http://127.0.0.1:8000").status_code == 403
        assert post(Referer="http://other.example/").status_code == 403
        assert post(**{"Sec-Fetch-Site": "same-origin"}).status_code == 403


def test_commands_take_their_token_from_one_variable(tmp_path, monkeypatch, capsys):
    def run(token, *command):
        monkeypatch.setenv("BILLHOOK_TOKEN", token)
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"Subject: pills\n\npills")))
        return main([*map(str, command), "--url", daemon.url])

    data, file, old = tmp_path / "mail.csv", tmp_path / "tokens", "old-0123456789abcdef"
    data.write_text("subject,label\n" + "lunch at noon,ham\ncheap pills,spam\n" * 100)
    file.write_text(f"\ufeff{old}\r\n{TOKENS['admin']}\r\n")
    with Fleet(tmp_path) as fleet:
        daemon = fleet.one(admin_token_file=file).start().ready()
        daemon.http.headers.update(bearer(old))
        for command in (["send", data], ["dead-letters"], ["classify"]):
            assert run("", *command) != 0
            assert "BILLHOOK_TOKEN" in capsys.readouterr().err
            assert run("s3cret\nwith a line break", *command) != 0
            assert "s3cret" not in capsys.readouterr().err
        assert run(TOKENS["admin"], "send", data) == 0
        until(lambda: daemon.learned() == 200)
        assert run(TOKENS["admin"], "dead-letters") == 0
        assert run(TOKENS["admin"], "classify", "--pass-through") == 0
        assert "0123456789abcdef" not in daemon.log() + daemon.http.get("/metrics").text
