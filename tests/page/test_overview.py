"""Finding a tenant, and never being shown another."""

import random

from playwright.sync_api import expect

from tests.faults.oracle import make_records, until
from tests.page.served import button, expect_health, serving, teach, visit

CROWD = 10_000


def test_the_one_bad_tenant_among_ten_thousand_comes_first_with_its_whole_name(page, tmp_path):
    bad, rng = "customers/" * 8 + "the-one-that-guesses", random.Random(0)
    with serving(tmp_path, checkpoint_interval_s=3600) as daemon:
        teach(daemon, "t00000", make_records(400))
        teach(daemon, bad, [e | {"label": rng.choice("ab")} for e in make_records(400)])
        daemon.post("/v1/resume?tenant=t00000")  # An order is checkpointed at once.
        tenants = daemon.daemon.shards.home_of("t00000").tenants
        stored = until(lambda: tenants["t00000"].stored)
        for number in range(1, CROWD - 1):  # Each shares one stored model, which is far quicker.
            tenants.ensure(f"t{number:05}", stored._replace(learned=400 + number))

        page.goto(daemon.url)
        names = page.locator("#tenants a")
        expect(page.locator("#tally")).to_contain_text(
            "10,000 tenants: 1 with a warning, 9,999 healthy"
        )
        expect(page.locator("#tenants tr").first).to_contain_text(f"{bad}No better than guessing")
        expect(names).to_have_count(50)
        button(page, "Labels").click()
        expect(names.first).to_have_text("t09998")
        button(page, "Next").click()
        expect(names.first).to_have_text("t09948")
        button(page, "Labels").click()
        expect(page.locator("[aria-sort=ascending]")).to_have_text("Labels")
        page.get_by_label("Find a tenant").fill("T0777")
        expect(names).to_have_text([f"t0777{n}" for n in range(10)])
        assert sum(each._model is not None for each in tenants.values()) <= 2
        names.first.click()
        expect_health(page, "Healthy")


def test_a_link_never_leads_to_another_tenant(page, empty):
    teach(empty, "mail", make_records(200))
    page.goto(empty.url)
    expect(page.locator("#tenant")).to_have_text("mail")
    teach(empty, "archive", make_records(200))
    expect(page.get_by_role("link", name="archive")).to_be_visible()
    expect(page.locator("#tenant")).to_have_text("mail")

    empty.post("/v1/delete?tenant=mail")
    for name in ("mail", "archvie"):
        visit(page, empty, name)
        expect_health(page, "No such tenant")
        expect(page.locator("#findings")).to_contain_text(name)
        expect(page.locator("#freeze:visible, #roll-back:visible, #figures:visible")).to_have_count(
            0
        )
