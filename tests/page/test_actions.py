"""What can be done from the page: sign in, freeze, roll back, and look after labels."""

import sys
from itertools import islice

import pytest
from playwright.sync_api import expect

from billhook.demo.mail import MailStream
from tests.broker import free_ports
from tests.faults.harness import Fleet
from tests.faults.oracle import make_records, until
from tests.page.served import button, check, expect_health, teach, visit
from tests.programs import environment, learned_at, started

READ, ADMIN = "read-0123456789abcdef", "admin-0123456789abcdef"
LENDER, BORROWER = "shared:office/ann", "shared:office/<b>bo"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("actions")
    (folder / "read").write_text(READ)
    (folder / "admin").write_text(ADMIN)
    tokens = {"read_token_file": folder / "read", "admin_token_file": folder / "admin"}
    with Fleet(folder) as fleet:
        running = fleet.one(max_false_positives=0.02, **tokens).start().ready()
        running.http.headers["Authorization"] = f"Bearer {ADMIN}"
        mail, total = MailStream(), 0
        for tenant, count in {"default": 800, "new": 20, LENDER: 800, BORROWER: 200}.items():
            running.post([each | {"tenant": tenant} for each in islice(mail, count)])
            total += count
            until(lambda total=total: running.learned() == total)
        yield running


def sign_in(page, daemon, token, tenant="default"):
    page.goto(f"{daemon.url}/#tenant={tenant}")
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def test_a_reader_signs_in_and_is_offered_nothing_that_changes_a_model(page, daemon):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    sign_in(page, daemon, "not-one-of-the-tokens")
    expect(page.get_by_role("alert")).to_contain_text("does not know that token")
    sign_in(page, daemon, READ)
    check(page, "Subject: Lunch\n\nNoon at the usual place?")
    expect(page.locator("#freeze:visible, #roll-back:visible, #teaching:visible")).to_have_count(0)
    expect(page.locator("#role")).to_have_text("Role: read")
    expect(page.locator("#no-teaching")).to_contain_text("needs a learn token")
    assert READ not in page.content() + page.url + "".join(urls)

    button(page, "Sign out").click()
    expect(page.get_by_role("status")).to_have_text("Signed out")
    expect(page.locator("#figures .card")).to_have_count(0)


def test_a_revoked_token_leaves_nothing_for_the_next_reader(page, daemon):
    sign_in(page, daemon, ADMIN)
    check(page, "The password is zorblat")
    page.evaluate("sessionStorage.setItem('billhook-token', 'no-longer-one-of-the-tokens')")
    expect(page.get_by_role("alert")).to_contain_text("does not know that token")
    assert "zorblat" not in page.content()
    sign_in(page, daemon, READ)
    expect(page.locator("#figures")).to_be_visible()
    expect(page.get_by_label("Message")).to_be_empty()


def test_the_budget_and_loans_are_shown(page, daemon):
    sign_in(page, daemon, READ)
    rate = daemon.get("/v1/report")["budget"]["rate"]
    expect(page.locator("#figures")).to_contain_text(f"Good mail lost{rate:.1%}")
    page.get_by_text("Why the rate against the budget differs").click()
    expect(page.locator("#budget-note p")).to_be_visible()
    page.get_by_role("link", name="new").click()
    expect(page.locator("#figures")).to_contain_text("Not measurable")
    page.get_by_role("link", name=BORROWER).click()
    page.locator("#loans").get_by_role("link", name=LENDER).click()
    expect(page.locator("#tenant")).to_have_text(LENDER)


def test_a_double_click_freezes_once_and_held_labels_are_shown_after_a_resume(page, served):
    teach(served, "cold", make_records(400))
    visit(page, served, "cold")
    button(page, "Freeze").dblclick(delay=300)
    expect_health(page, "Frozen")
    teach(served, "cold", make_records(7, first=400))
    expect(page.locator("#held-count")).to_contain_text("7 labels came during a freeze")
    button(page, "Resume").click()
    expect_health(page, "Holds labels")
    expect(page.locator("#held tbody tr")).to_have_count(5)
    button(page, "Discard them…").click()
    button(page, "Discard").click()
    expect(page.locator("#fates")).to_contain_text("Held, then discarded7")
    assert served.learned()["cold"] == 400


def test_a_rollback_names_its_tenant_and_cannot_choose_the_current_model(page, served):
    for first in (0, 200):
        teach(served, "back", make_records(200, first=first))
        served.post("/v1/resume?tenant=back")  # An order is checkpointed at once.
    earlier = served.get("/v1/versions?tenant=back").json()[-2]
    visit(page, served, "back")
    button(page, "Roll back…").click()
    dialog = page.get_by_role("dialog", name="Roll back “back”")
    expect(dialog.get_by_label("the current model")).to_be_disabled()
    button(page, "Roll back").click()  # Nothing is chosen, so nothing happens.
    expect(dialog.locator("tbody tr").nth(1)).to_contain_text(f"{earlier['error']:.1%}")
    dialog.get_by_role("radio").nth(1).check()
    button(page, "Roll back").click()
    expect(page.locator("#rollback-key")).to_be_visible()
    assert served.report("back")["rolled_back_at"] == [earlier["learned"]]


def test_the_mailbox_that_disagrees_most_comes_first_and_can_be_withdrawn(page, served):
    mail = MailStream()
    teach(served, "office", [each | {"mailbox": "ann"} for each in islice(mail, 600)])
    good = [each for each in islice(mail, 400) if each["label"] == "ham"]
    asked = [
        e | {"tenant": "office", "id": n, "mailbox": "bo", "label": ""} for n, e in enumerate(good)
    ]
    served.predict(asked)
    served.label(
        [{"tenant": "office", "id": n, "label": "spam"} for n in [*range(len(good)), "early"]]
    )
    visit(page, served, "office")
    expect(page.locator("#fates")).to_contain_text(
        f"prediction{len(good)}Waiting for their record1"
    )
    expect(page.locator("#mailboxes td:first-child")).to_have_text(["bo", "ann"])
    button(page, "Withdraw the reports of bo").click()
    button(page, "Withdraw").click()
    expect(page.locator("#fates")).to_contain_text(f"Withdrawn{len(good)}")


def test_the_demo_offers_a_message_a_budget_and_a_campaign(page, tmp_path):
    [port], log = free_ports(1), tmp_path / "log"
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "billhook", "demo", "--port", str(port)]
    with started(command, log, env=environment(TMPDIR=str(tmp_path))):
        until(lambda: learned_at(url), 180, log.read_text)
        page.goto(url)
        expect(page.locator("#tenants a")).to_have_count(4)
        page.locator("#tenants").get_by_role("link", name="generated-mail").click()
        expect(page.locator("#verdict")).to_contain_text("Voters:")
        with page.expect_response("**/v1/demo/campaign*") as answered:
            button(page, "Start a spam campaign").click()
        assert answered.value.json() == {"started": True}
        expect(page.locator("#figures")).to_contain_text("2% budget")
