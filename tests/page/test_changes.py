"""What changed, and what to do: fields, drifts, a rare class and a challenger."""

import random
import re
from itertools import islice

from playwright.sync_api import expect

from billhook.demo.mail import MailStream
from billhook.demo.posts import posts
from tests.faults.oracle import make_records
from tests.page.served import button, check, expect_health, teach, visit


def test_a_drift_names_the_field_that_moved_and_a_leak_is_pointed_out(page, served):
    rng = random.Random(0)

    def rows(count, is_flipped):
        for _ in range(count):
            size = rng.random()
            yield {"size": size, "noise": rng.random(), "label": (size > 0.5) != is_flipped}

    teach(served, "table", rows(1500, False))
    visit(page, served, "table")
    expect(page.locator("#fields td:first-child")).to_have_text(["size", "noise"])
    expect(page.locator("#fields .trouble")).to_contain_text("'size' alone predicts the label")
    expect(page.locator("#drift-card")).to_be_hidden()
    teach(served, "table", rows(600, True))
    page.reload()
    expect(page.locator("#drift tbody tr")).to_have_text(
        [re.compile("sizehow it bears on the label")]
    )


def test_a_campaign_shows_the_words_that_moved(page, served):
    mail = MailStream(campaign_records=None)
    teach(served, "mail", islice(mail, 2000))
    mail.start_campaign()
    teach(served, "mail", islice(mail, 800))
    words = served.get("/v1/fields?tenant=mail").json()["drift"]["words"]
    visit(page, served, "mail")
    expect(page.locator("#drift")).to_contain_text("now more often spam")
    expect(page.locator("#drift b")).to_have_count(len(words))
    assert words and set(page.locator("#drift b").all_inner_texts()) == {e["word"] for e in words}


def test_a_table_has_a_form_names_its_reasons_and_judges_nothing_that_it_cannot_read(page, served):
    teach(served, "posts", islice(posts(), 3000))
    visit(page, served, "posts")
    expect(page.locator("#figures")).to_contain_text(f"AUC {served.report('posts')['auc']:.3f}")
    expect_health(page, "Healthy")
    for text in ("hello", "3.5,api,2,false,10,4", '{"lnks": 4}'):
        check(page, text, "Nothing was read")
        expect(page.locator("#verdict")).to_contain_text("'account_days'")
    check(page, '{"lnks": 4, "hour": 3}', "that the model knows: lnks.")
    check(page, "links,hour\n4,3", "Read as a CSV row")

    for name, value in {"links": "4", "account_days": "2", "client": "api"}.items():
        page.get_by_label(name, exact=True).fill(value)
    button(page, "Check").click()
    expect(page.locator("#verdict")).to_contain_text("fields account_days, client, links.")
    expect(page.locator(".reasons").get_by_text("links = 4")).to_be_visible()
    check(page, '{"links": 3, "account_days": 900}', "Fields against:")


def test_a_challenger_is_shown_beside_its_champion_and_can_be_promoted(page, served):
    teach(served, "rivals", make_records(300))
    served.post("/v1/challenge?tenant=rivals", json={"k": 5}).raise_for_status()
    teach(served, "rivals", make_records(200, first=300))
    card = served.report("rivals")["challenger"]
    visit(page, served, "rivals")
    errors = [f"{card[f'{whose}_error']:.2%}" for whose in ("champion", "challenger")]
    expect(page.locator("#challenger td")).to_have_text(["k", "3", "5", "Error", *errors])
    expect(page.locator("#challenger")).to_contain_text(f"give or take {100 * card['margin']:.2f}")
    button(page, "Promote…").click()
    button(page, "Promote").click()
    expect(page.locator("#outcome")).to_contain_text("now answers for “rivals”")
    assert served.daemon.shards.home_of("rivals").tenants["rivals"].settings().k == 5
