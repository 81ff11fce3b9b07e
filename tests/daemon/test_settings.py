from datetime import UTC, datetime

import pytest

from billhook.cli import main
from billhook.daemon.settings import all_settings, load_settings
from billhook.errors import ConfigError


def test_flags_beat_variables_which_beat_the_file(tmp_path):
    file = tmp_path / "billhook.toml"
    file.write_text(
        'port = 1\nk = 2\nseed = 3\nkafka = "localhost:9092"\ntopic = ["a", "b"]\n'
        "start = 2025-01-31T09:00:00\n",
        encoding="utf-8-sig",
    )
    variables = {"BILLHOOK_K": "4", "BILLHOOK_SEED": "5", "BILLHOOK_CONFIG": str(file), "HOME": "/"}
    settings = load_settings({"seed": "6", "k": None}, variables)
    assert (settings.port, settings.model.k, settings.model.seed) == (1, 4, 6)
    assert settings.topics == ["a", "b"]
    assert settings.start_at() == datetime(2025, 1, 31, 9, tzinfo=UTC)


def test_a_setting_overrides_its_preset():
    model = load_settings({"preset": "paper", "solver": "lowrank"}).model
    assert (model.objective, model.solver) == ("paper", "lowrank")


def test_no_two_sections_share_a_name():
    names = [each.name for section in all_settings().values() for each in section]
    assert len(names) == len(set(names))


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({"BILLHOOK_CHUNKSIZE": "5"}, "'BILLHOOK_CHUNKSIZE'; did you mean chunk_size"),
        ({"BILLHOOK_PORT": "eighty"}, "port='eighty' must be a whole number"),
        ({"BILLHOOK_PORT": "70000"}, "port=70000"),
        ({"BILLHOOK_HOST": ""}, "host must not be empty"),
        ({"BILLHOOK_CHECKPOINT_INTERVAL_S": "nan"}, "checkpoint_interval_s"),
        ({"BILLHOOK_ACCEPT_LOSS": "maybe"}, "accept_loss"),
        ({"BILLHOOK_TOPIC": "mail"}, "topic needs a broker"),
        ({"BILLHOOK_STATE": "kafka"}, "state=kafka needs a broker"),
        ({"BILLHOOK_KAFKA": "localhost:9092"}, "set topic"),
        ({"BILLHOOK_START": "yesterday"}, "start='yesterday'"),
        ({"BILLHOOK_CONFIG": "absent.toml"}, "config='absent.toml'"),
    ],
)
def test_a_bad_setting_is_named(variables, named):
    with pytest.raises(ConfigError, match=named):
        load_settings({}, variables)


def test_a_bad_setting_stops_start_up_with_one_line(capsys):
    assert main(["run", "--k", "500", "--pool-size", "60"]) == 2
    assert capsys.readouterr().err == "billhook: k=500 exceeds pool_size=60; lower k\n"


def test_a_secret_has_no_flag_and_is_never_shown(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["run", "--help"])
    assert "--kafka-password " not in capsys.readouterr().out
    settings = load_settings({"kafka_username": "me"}, {"BILLHOOK_KAFKA_PASSWORD": "hunter2"})
    assert "hunter2" not in repr(settings)
    (tmp_path / "c.toml").write_text("kafka_password = 123456")
    with pytest.raises(ConfigError) as refusal:
        load_settings({}, {}, tmp_path / "c.toml")
    assert "123456" not in str(refusal.value)


@pytest.mark.parametrize(
    ("named", "words"), [("mail:0:7", "TOPIC/PARTITION@OFFSET"), ("other/0@7", "not an input")]
)
def test_an_offset_to_skip_must_name_a_message_of_the_input(named, words):
    with pytest.raises(ConfigError, match=words):
        load_settings({"kafka": "127.0.0.1:1", "topic": "mail", "skip_offset": named})
