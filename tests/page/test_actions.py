"""What can be done from the page: sign in, try and correct a message, freeze, roll back."""

import re
import sys
from itertools import islice

import pytest
from playwright.sync_api import expect

from billhook.core.data.limits import MAX_CLASSES
from billhook.demo.mail import MailStream
from tests.broker import free_ports
from tests.faults.harness import Fleet
from tests.faults.oracle import until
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


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def check(page, text):
    page.get_by_label("Message").fill(text)
    button(page, "Check").click()
    expect(page.locator("#verdict")).to_contain_text("Voters:")


def test_a_reader_signs_in_and_is_offered_nothing_that_changes_a_model(page, daemon):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    sign_in(page, daemon, "not-one-of-the-tokens")
    expect(page.get_by_role("alert")).to_contain_text("does not know that token")
    sign_in(page, daemon, READ)
    check(page, "Subject: Lunch\n\nNoon at the usual place?")
    expect(page.locator("#freeze:visible, #roll-back:visible, #corrections *")).to_have_count(0)
    assert READ not in page.content() + page.url + "".join(urls)

    button(page, "Sign out").click()
    expect(page.get_by_role("status")).to_have_text("Signed out")
    expect(page.locator("#figures .card")).to_have_count(0)


def test_the_budget_and_loans_are_shown(page, daemon):
    sign_in(page, daemon, READ)
    rate = daemon.get("/v1/report")["budget"]["rate"]
    expect(page.locator("#figures")).to_contain_text(f"Good mail lost{rate:.1%}")
    page.get_by_role("link", name="new").click()
    expect(page.locator("#figures")).to_contain_text("Not measurable")
    page.get_by_role("link", name=BORROWER).click()
    page.locator("#loans").get_by_role("link", name=LENDER).click()
    expect(page.locator("#tenant")).to_have_text(LENDER)


def test_a_correction_moves_the_verdict_at_once(page, daemon):
    def chance_of_spam():
        label, chance = re.match(r"(\w+)\D+([\d.]+)%", page.inner_text(".answer")).groups()
        return float(chance) if label == "spam" else 100 - float(chance)

    sign_in(page, daemon, ADMIN)
    check(page, "Your parcel is held until you pay the zorblat fee")
    expect(page.locator(".reasons").first).to_be_visible()
    chances = [chance_of_spam()]
    for label in ("ham", "spam"):
        button(page, label).click()
        expect(page.locator("#verdict")).to_contain_text(f"Sent as “{label}”")
        chances.append(chance_of_spam())
    assert chances[0] > chances[1] < 50 < chances[2]
    assert daemon.get("/v1/report")["late"]["kept"] == 0


def test_freezing_stops_learning_and_a_rollback_is_marked(page, daemon):
    sign_in(page, daemon, ADMIN)
    button(page, "Freeze").click()
    expect(page.locator("#figures")).to_contain_text("Frozen")
    assert daemon.post([next(MailStream(seed=1))]).json()["accepted"] == 1
    until(lambda: daemon.get("/v1/report")["held"] == 1)
    button(page, "Resume").click()
    expect(button(page, "Freeze")).to_be_visible()

    oldest = daemon.get("/v1/versions")[0]
    button(page, "Roll back…").click()
    page.get_by_label("Version").select_option(str(oldest["version"]))
    button(page, "Roll back").click()
    expect(page.locator("#rollback-key")).to_be_visible()
    assert daemon.get("/v1/report")["learned"] == oldest["learned"]


def test_only_an_admin_sees_why_records_were_set_aside(page, daemon):
    daemon.post([{"tenant": "ids", "x": 1, "label": f"id{n}"} for n in range(MAX_CLASSES + 1)])
    sign_in(page, daemon, READ)
    expect(page.locator("#letters")).to_contain_text("need an admin token")
    button(page, "Sign out").click()
    page.get_by_label("Token").fill(ADMIN)
    page.keyboard.press("Enter")
    [letter] = daemon.get("/v1/dead-letters")
    expect(page.locator("#letters td")).to_have_text([letter["reason"], "1"])


def test_the_demo_offers_a_message_a_budget_and_a_campaign(page, tmp_path):
    [port], log = free_ports(1), tmp_path / "log"
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "billhook", "demo", "--port", str(port)]
    with started(command, log, env=environment(TMPDIR=str(tmp_path))):
        until(lambda: learned_at(url), 180, log.read_text)
        page.goto(url)
        expect(page.locator("#verdict")).to_contain_text("Voters:")
        with page.expect_response("**/v1/demo/campaign*") as answered:
            button(page, "Start a spam campaign").click()
        assert answered.value.json() == {"started": True}
        expect(page.locator("#figures")).to_contain_text("2% budget")
