"""TELL, whose mailbox it counts for, and who may use the port."""

import pytest

from billhook.cli import main
from billhook.daemon.settings import load_settings
from billhook.errors import ConfigError
from tests.daemon.spamd.client import mail, serving
from tests.faults.oracle import until

DONE, ALREADY = (0, b"Message successfully un/learned\n"), (0, b"Message was already un/learned\n")
TOKEN = "t" * 32


def test_a_report_joins_the_checked_message_and_can_be_changed_and_forgotten(spamd):
    _, delivered = spamd.spamc(mail("ham", 1), "-u", "Ann+shop@example.com")
    stored = b"Return-Path: <a@example.com>\r\n" + delivered.replace(b"\n", b"\r\n")
    for word, said, reports in [
        ("spam", DONE, [("spam", "ham")]),
        ("spam", ALREADY, [("spam", "ham")]),
        ("ham", DONE, [("ham", "ham")]),
        ("forget", DONE, []),
        ("forget", ALREADY, []),
    ]:
        assert spamd.spamc(stored, "-L", word, "-u", "ann@example.com") == said
        assert spamd.reports("ann@example.com") == reports
    assert (spamd.count("told"), spamd.count("unchanged")) == (3, 2)


def test_mail_that_was_never_checked_is_learned_even_after_a_forget(spamd):
    raw = mail("spam", 2)
    assert spamd.spamc(raw, "-L", "forget", "-u", "bob") == ALREADY
    assert spamd.spamc(raw, "-L", "spam", "-u", "bob") == DONE
    assert spamd.reports("bob") == [("spam", None)]


def test_one_user_cannot_forget_anothers_report(spamd):
    raw = mail("spam", 3)
    assert spamd.spamc(raw, "-L", "spam", "-u", "cat") == DONE
    assert spamd.spamc(raw, "-L", "forget", "-u", "dan") == ALREADY
    assert spamd.reports("cat") == [("spam", None)]


@pytest.mark.parametrize("user", ["root", "Debian-exim"])
def test_a_service_account_is_no_mailbox(spamd, user):
    assert spamd.spamc(mail("spam", user), "-L", "spam", "-u", user) == DONE
    assert spamd.reports(user) == []


def test_only_the_local_half_of_a_report_is_carried_out(spamd):
    raw = mail("spam", 4)
    told = ["Message-class: spam", "User: eve"]
    assert spamd.ask("TELL", raw, *told, "Set: remote") == b"SPAMD/1.1 0 EX_OK\r\n\r\n"
    assert spamd.reports("eve") == []
    assert spamd.ask("TELL", raw, *told, "Set: local, remote").endswith(b"DidSet: local\r\n\r\n")
    spamd.spamc(raw, "-C", "revoke", "-u", "eve")
    assert spamd.reports("eve") == [("ham", None)]


@pytest.mark.parametrize(
    ("raw", "headers", "said"),
    [
        (mail("ham", 5), ["Set: local"], b"76 Message-class must be spam or ham"),
        (mail("ham", 5), ["Set: local", "Message-class: Junk"], b"76 Message-class must be"),
        (mail("ham", 5), ["Set: local", "Remove: local"], b"76 TELL cannot both"),
        (b"not mail", ["Set: local", "Message-class: ham"], b"65 this is not a mail message"),
        (b"", ["Remove: local"], b"65 the message is empty"),
    ],
)
def test_a_bad_report_is_refused(spamd, raw, headers, said):
    before = spamd.http.learned()
    assert spamd.ask("TELL", raw, *headers).startswith(b"SPAMD/1.0 " + said)
    assert spamd.http.learned() == before


def test_ham_is_taught_as_the_good_label(tmp_path):
    with serving(tmp_path, good_label="ok", max_false_positives=0.01) as spamd:
        assert spamd.spamc(mail("ham", 1), "-L", "ham", "-u", "ann") == DONE
        assert spamd.reports("ann") == [("ok", None)]


@pytest.mark.parametrize("is_open", [False, True])
def test_with_tokens_the_port_teaches_only_if_the_operator_says_so(tmp_path, is_open):
    silence = {"implied_after_hours": 0.0001, "implied_label": "ham"}
    with serving(tmp_path, admin_token=TOKEN, spamd_no_auth=is_open, **silence) as spamd:
        spamd.http.headers["Authorization"] = f"Bearer {TOKEN}"
        assert spamd.spamc(mail("ham", 1), "--check") == (0, b"0.0/5.0\n")
        # This one's implied label shows that the time for the first one's has passed.
        spamd.http.predict({"id": "later", "text": "lunch"})
        until(lambda: spamd.http.feedback().get("implied", 0) > is_open)
        assert spamd.http.feedback()["implied"] == 1 + is_open
        told = spamd.spamc(mail("spam", 2), "-L", "spam", "-u", "ann")
        assert (told == DONE, told[0] == 0, bool(spamd.reports("ann"))) == (is_open,) * 3


@pytest.mark.parametrize(
    "flags",
    [{"host": "0.0.0.0"}, {"host": "0.0.0.0", "admin_token": TOKEN}, {"spamd_host": "::"}],
)
def test_off_loopback_the_port_needs_the_operators_word(flags):
    flags = flags | {"spamd_port": 7830}
    with pytest.raises(ConfigError, match="has no login"):
        load_settings(flags)
    assert load_settings(flags | {"spamd_no_auth": True}).spamd_address[0] in ("0.0.0.0", "::")
    assert load_settings(flags | {"spamd_host": "::1"}).spamd_address == ("::1", 7830)


def test_no_auth_covers_both_ports():
    assert load_settings({"host": "0.0.0.0", "no_auth": True, "spamd_port": 7830}).spamd_may_teach


def test_the_ports_other_settings_need_the_port(tmp_path, capsys):
    assert main(["run", "--state", str(tmp_path / "state"), "--spamd-no-auth"]) != 0
    assert "no effect without spamd_port" in capsys.readouterr().err
