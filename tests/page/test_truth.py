"""The page says only what is so."""

import random
import re
import signal
from itertools import combinations, islice

import numpy as np
import pytest
from playwright.sync_api import expect

from billhook.core.data.limits import MAX_CLASSES
from billhook.demo.mail import MailStream
from tests.broker import free_ports
from tests.faults.oracle import make_records, until
from tests.page.served import button, expect_health, serving, stalled, teach, visit


def test_a_silent_daemon_is_called_neither_live_nor_healthy(page, fleet):
    daemon = fleet.one().start().ready()
    daemon.post(make_records(600))
    page.goto(daemon.url)
    expect_health(page, "Healthy")
    expect(page.locator("#age")).to_contain_text("Figures as of just now")

    daemon.signal(signal.SIGSTOP)
    expect(page.get_by_role("status")).to_have_text("No answer", timeout=8000)
    expect(page.get_by_role("alert")).to_contain_text(re.compile(r"not answered for \d+ s"))
    expect_health(page, "Unknown")
    expect(page.locator("#age")).to_contain_text(re.compile(r"as of \d+ s ago"))
    expect(page.locator("#figures")).to_contain_text("LearningUnknown")
    expect(button(page, "Freeze")).to_be_disabled()

    daemon.signal(signal.SIGCONT)
    expect_health(page, "Healthy")
    daemon.kill()
    expect(page.get_by_role("status")).to_have_text("No answer", timeout=8000)
    page.route("**/v1/report?*", lambda r: r.fulfill(json=r.fetch().json() | {"owned": False}))
    daemon.start().ready()
    expect(page.get_by_role("status")).to_have_text("Live")
    expect(page.locator("#age")).to_contain_text("from the last checkpoint")


def test_a_model_that_is_of_no_use_gets_a_warning_and_no_flattering_error(page, served):
    rng = random.Random(0)
    teach(served, "spam", [e for e in islice(MailStream(), 400) if e["label"] == "spam"])
    teach(served, "noise", [e | {"label": rng.choice("ab")} for e in make_records(600)])
    visit(page, served, "spam")
    expect_health(page, "Gives no answers")
    expect(page.locator("#figures")).not_to_contain_text("%")
    visit(page, served, "noise")
    expect_health(page, "No better than guessing")
    expect(page.locator("#findings strong")).to_contain_text("Check that the labels")


def test_the_headline_is_the_last_thousands_error_and_the_curve_ends_there(page, served):
    records = make_records(3000)
    flipped = [
        e | {"id": None, "label": {"ham": "spam", "spam": "ham"}[e["label"]]} for e in records
    ]
    teach(served, "late", records + flipped[:100])
    report = served.report("late")
    model = served.daemon.shards.home_of("late").tenants["late"]._model
    assert report["error"] == model.recent_mistakes()[-1000:].mean()
    # A long stream's history is as coarse as this, and stops as far short.
    coarse = {"history": report["history"][:-2:10]}
    page.route("**/v1/report?*", lambda route: route.fulfill(json=report | coarse))
    visit(page, served, "late")
    headline = page.locator("#figures .value").first.inner_text()
    assert float(headline.removesuffix("%")) == pytest.approx(100 * report["error"], abs=0.051)
    expect(page.locator("#chart")).to_have_attribute(
        "aria-label", re.compile(f"to {headline} over 3,100")
    )


def test_refusals_are_counted_by_kind_against_their_own_tenant_alone(page, empty):
    teach(empty, "fine", make_records(400))
    teach(empty, "ids", [{"x": 1, "label": n} for n in range(MAX_CLASSES + 44)])
    teach(empty, "ids", [{"x": 1}] * 2)
    for size in range(12):
        empty.post("/v1/learn", content=b'{"text": "' + b"a" * size)
    visit(page, empty, "ids")
    expect(page.locator("#refusals td:nth-child(2)")).to_have_text(["44", "2"])
    expect(page.locator("#findings")).to_contain_text("Records refused")
    visit(page, empty, "fine")
    expect(page.locator("#unnamed")).to_contain_text("12 records. Why: not valid JSON (12).")
    expect_health(page, "Healthy")
    expect(page.locator("#refusals-card")).to_be_hidden()
    page.get_by_role("link", name="All tenants").click()
    expect(page.locator("#all-refused td:nth-child(2)")).to_have_text(
        ["ids", "cannot be told", "ids"]
    )


def test_an_action_behind_a_backlog_is_waiting_until_it_is_applied(page, served):
    teach(served, "slow", make_records(400))
    until(lambda: served.get("/v1/versions?tenant=slow").json())
    visit(page, served, "slow")

    def behind_a_backlog(act, waiting):
        with stalled():
            with page.expect_response(lambda answer: answer.request.method == "POST"):
                act()
            for _ in range(2):
                page.wait_for_event("response", lambda answer: "v1/progress" in answer.url)
            expect(page.locator("#pending")).to_contain_text(waiting)
            expect(page.locator("#outcome")).to_be_hidden()
            expect(page.locator("#verdict")).not_to_contain_text("answer now")
            expect_health(page, "Healthy")
        expect(page.locator("#pending")).to_be_hidden()

    page.get_by_label("Message").fill('{"x": 0.9, "y": 0.9}')
    behind_a_backlog(button(page, "spam").click, "Waiting to learn “spam”")
    expect(page.locator("#verdict")).to_contain_text("This is its answer now")
    assert served.learned()["slow"] == 401

    page.get_by_label("Message").fill("")
    button(page, "Roll back…").click()
    page.get_by_role("radio", disabled=False).first.check()
    behind_a_backlog(button(page, "Roll back").click, "Waiting to roll back “slow”")
    expect(page.locator("#outcome")).to_contain_text("is back at")

    behind_a_backlog(button(page, "Freeze").click, "Waiting to freeze “slow”")
    expect_health(page, "Frozen")


def test_the_certified_gap_is_that_of_the_voters_shown(page, tmp_path):
    with serving(tmp_path, prune_interval=1000, pool_size=12, k=4) as daemon:
        teach(daemon, "young", make_records(300))
        [anatomy] = daemon.get("/v1/anatomy?tenant=young").json()
        assert not anatomy["prunes"]  # So swaps alone chose these voters.
        [ensemble] = (
            daemon.daemon.shards.home_of("young").tenants["young"]._model._model.mixture.ensembles
        )
        matrix, voting = (
            ensemble.pool.matrix.objective(ensemble.settings.objective),
            ensemble.pool.roster.voting,
        )
        best = min(
            matrix[np.ix_(e, e)].sum() for e in combinations(range(len(matrix)), voting.sum())
        )
        true_gap = 1 - best / matrix[np.ix_(voting, voting)].sum()
        assert true_gap - 1e-6 <= anatomy["gap"] <= true_gap + 0.011
        visit(page, daemon, "young")
        shown = "under 0.01%" if anatomy["gap"] < 1e-4 else f"{anatomy['gap']:.2%}"
        expect(page.locator("#gap")).to_contain_text(f"Certified gap {shown}")


def test_a_deleted_lender_leaves_the_panel(page, served):
    mail = MailStream()
    teach(served, "shared:g/ann", islice(mail, 600))
    teach(served, "shared:g/bo", islice(mail, 100))
    visit(page, served, "shared:g/bo")
    expect(page.locator("#loans a")).to_have_text(["shared:g/ann"])
    served.post("/v1/delete?tenant=shared:g/ann")
    expect(page.locator("#loans td")).to_have_text(["itself", "its own voters", "100.0%"])


def test_specialists_count_all_their_rows_and_gdl_is_explained(page, tmp_path):
    with serving(tmp_path, specialists=2) as daemon:
        teach(daemon, "gdl", make_records(2900))
        visit(page, daemon, "gdl")
        counts = re.findall(r"([\d,]+) rows", page.inner_text("#specialists"))
        assert (
            sum(int(each.replace(",", "")) for each in counts) >= 2900
        )  # Their windows hold 2,000.
        expect(page.locator("#traffic")).to_contain_text("Generalized dictionary learning (GDL)")
        second = page.get_by_role("button", name="Specialist 2")
        second.press("Enter")
        expect(second).to_have_attribute("aria-pressed", "true")
        expect(second).to_be_focused()


def test_learning_is_not_up_to_date_while_kafka_is_out_of_reach(page, tmp_path):
    with serving(tmp_path) as daemon:
        teach(daemon, "default", make_records(200))
    [closed] = free_ports(1)
    with serving(tmp_path, ready=False, kafka=f"127.0.0.1:{closed}", topic="mail") as daemon:
        visit(page, daemon, "default")
        expect(page.get_by_role("status")).to_have_text("Not ready")
        expect(page.locator("#figures")).to_contain_text("LearningInterrupted")
        unmeasured = {"problems": [], "lag": None}  # As it is until the reader gives up too.
        page.route("**/v1/status*", lambda r: r.fulfill(json=r.fetch().json() | unmeasured))
        expect(page.locator("#figures")).to_contain_text("Kafka has not said")
        page.unroute_all(behavior="ignoreErrors")
