"""The box: what it reads, what it says that it read, and what it teaches."""

from itertools import islice

import pytest
from playwright.sync_api import expect

from billhook.demo.mail import MailStream
from tests.page.served import button, check, expect_health, serving, teach, visit

DROP = """([name, content]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([content], name));
    const options = { dataTransfer, bubbles: true, cancelable: true };
    document.getElementById("message").dispatchEvent(new DragEvent("drop", options));
}"""
MAIL = "From: a@example.com\nSubject: Lunch\n\nNoon at the usual place?"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """Its records have no field for an id or a tenant, and the page must do without."""
    with serving(tmp_path_factory.mktemp("teaching"), id="", tenant="") as daemon:
        daemon.learn(list(islice(MailStream(), 600)))
        yield daemon


def name_label(page, label):
    page.get_by_label("Label", exact=True).fill(label)
    button(page, "Teach").click()


def expect_told(page, words):
    expect(page.locator("#verdict")).to_contain_text(words)


def test_a_newcomer_teaches_an_empty_daemon_and_names_the_labels(page, empty):
    page.goto(empty.url)
    expect_health(page, "Nothing learned yet")
    for text, label in {"the invoice is overdue": "billing", "my login fails": "support"}.items():
        page.get_by_label("Message").fill(text)
        name_label(page, label)
        expect_told(page, f"Learned as “{label}”")
    check(page, "where is my invoice", "billing")
    expect(page.locator("#corrections button")).to_have_text(["billing", "support"])
    assert empty.learned() == {"default": 2}


def test_a_dropped_file_is_learned_and_its_bad_rows_are_named(page, served):
    visit(page, served, "dropped")
    page.evaluate(DROP, ["rows.csv", "size;kind\n" + "1;small\n9;large\n" * 60 + "5;\n"])
    button(page, "Learn the file").click()
    expect(page.locator("#uploaded")).to_contain_text("rows.csv: no column is named 'label'")
    page.evaluate(DROP, ["rows.csv", "size;kind\n" + "1;small\n9;large\n" * 60 + "5;\n"])
    page.get_by_label("in the column").fill("kind")
    button(page, "Learn the file").dblclick()
    expect(page.locator("#uploaded")).to_contain_text(
        "120 records given to “dropped”, and 1 left out"
    )
    expect(page.locator("#uploaded")).to_contain_text("Line 122")
    assert served.learned()["dropped"] == 120


@pytest.mark.parametrize(
    ("name", "content", "label_as", "expected"),
    [
        ("a.mbox", f"From a Sat Jan  3 01:05:34 2026\n{MAIL}\n".encode(), "ham", '"accepted":1'),
        ("a.eml", MAIL.encode(), "", "which label"),
        ("a.jsonl", b'{"tenant": "other", "x": 1, "label": 1}', "", "another tenant"),
        ("a.csv", b"\x1f\x8b\x08 and so on", "", "compressed"),
        ("a.parquet", b"PAR1", "", "billhook send"),
    ],
)
def test_each_kind_of_file_is_learned_or_explained(served, name, content, label_as, expected):
    query = {"tenant": "files", "name": name, "label": "label", "label_as": label_as}
    assert expected in served.post("/v1/trial/file", params=query, content=content).text


def test_mail_is_told_from_text_that_only_begins_like_it(page, daemon):
    visit(page, daemon, "default")
    for first in (
        "DKIM-Signature: v=1;\n b=abc",
        "X-Mozilla-Status: 0001",
        "From a Sat Jan  3 01:05:34 2026",
    ):
        check(page, f"{first}\n{MAIL}", "Read as a raw mail, with the fields subject, from, text")
    for text in ("From tomorrow you can win", "Date: Friday. Click here", "{Name}, you have won"):
        check(page, text, "Read as plain text")
        expect(page.locator(".reasons").first).to_contain_text("Words")
    check(page, '{"text": "cut off', "not valid JSON")
    page.get_by_label("Read as").select_option("plain text")
    check(page, MAIL, "Read as plain text")


def test_the_right_label_replaces_the_wrong_one_and_a_double_click_teaches_once(page, daemon):
    visit(page, daemon, "default")
    before, text = daemon.learned()["default"], "Your parcel is held until you pay the zorblat fee"

    def chance_of_spam():
        return daemon.predict({"text": text})["probabilities"]["spam"]

    chances = [chance_of_spam()]
    for label, told in (("ham", "Learned as “ham”"), ("spam", "Corrected to “spam”")):
        check(page, text)
        button(page, label).dblclick()
        expect_told(page, told)
        chances.append(chance_of_spam())
        name_label(page, "spma")
        expect_told(page, "not one of this spam filter's classes")
    assert chances[1] < chances[0] and chances[1] < 0.5 < chances[2]
    assert daemon.learned()["default"] == before + 2
    assert daemon.feedback()["corrected"] == 1 and "duplicate" not in daemon.feedback()


def test_an_edit_or_a_rollback_clears_the_verdict_and_the_message_can_be_taught_again(page, daemon):
    daemon.post("/v1/resume")  # An order is checkpointed at once, which makes a version.
    earlier = daemon.get("/v1/versions").json()[-1]
    visit(page, daemon, "default")
    check(page, "A quarrel of sparrow")
    page.get_by_label("Message").press("s")
    expect(page.locator("#verdict")).to_be_empty()
    for _ in range(2):
        button(page, "spam").click()
        expect_told(page, "Learned as “spam”")
        assert daemon.learned()["default"] == earlier["learned"] + 1
        daemon.post("/v1/rollback", params={"version": earlier["version"]}).raise_for_status()
        expect(page.locator("#verdict")).to_be_empty()


def test_a_class_beyond_the_commonest_can_be_taught(page, served):
    common = [{"x": n % 10, "label": n % 10} for n in range(200)]
    teach(served, "many", [{"x": 99, "label": 99}, *common])
    visit(page, served, "many")
    expect(page.locator("#corrections button")).to_have_count(8)
    expect(page.locator("#known-labels option")).to_have_count(11)
    page.get_by_label("Message").fill('{"x": 98}')
    name_label(page, "99")
    expect_told(page, "Learned as “99”")
    assert len(served.report("many")["classes"]) == 11
