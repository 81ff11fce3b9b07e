"""What the page shows, in a real Chromium, against real daemons."""

import re

import pytest
from playwright.sync_api import expect

from tests.faults.harness import Fleet
from tests.faults.oracle import make_records, until
from tests.page.drawn import DRAWN, HAS_COLOUR
from tests.page.served import check, visit

HOSTILE = [
    "<script>window.pwned = 1</script>",
    '"><img src=x onerror="window.pwned = 1">',
    "../../healthz",
    "a/b?c=d&e#f%2F +",
    "__proto__",
    "=1+1 'ข้อความ' 垃圾",
    "two\nlines",
    "w" * 256,
    "shared:g/<img src=x>",
]


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("page")) as fleet:
        running = fleet.one().start().ready()
        labelled = [{"x": n % 2, "label": HOSTILE[n % 2]} for n in range(100)]
        hostile = [record | {"tenant": name} for name in HOSTILE for record in labelled]
        running.post(make_records(4000) + hostile).raise_for_status()
        until(lambda: running.learned() == 4000 + len(hostile))
        yield running


def percent(share):
    return pytest.approx(100 * share, abs=0.051)


def percents(locator):
    return [float(text.removesuffix("%")) for text in locator.all_inner_texts()]


def change_status(page, **changes):
    page.route("**/v1/status*", lambda route: route.fulfill(json=route.fetch().json() | changes))


def test_the_page_shows_what_the_report_says_and_asks_no_other_server(page, daemon):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    policy = page.goto(f"{daemon.url}/#tenant=default").headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy

    report, [anatomy] = daemon.get("/v1/report"), daemon.get("/v1/anatomy")
    verdict = report["findings"][0]["title"]
    expect(page.locator(".value")).to_have_text([verdict, re.compile("%"), "Up to date"])
    errors = [report[name] for name in ("error", "whole_pool_error", "last_label_error")]
    assert percents(page.locator(".rivals b")) == list(map(percent, errors))
    commonest = max(report["classes"], key=lambda each: each["share"])
    scores = [percent(commonest[name]) for name in ("share", "precision", "recall")]
    assert percents(page.locator("#classes tbody tr:first-child td + td")) == scores
    chosen = f"chose {len(anatomy['voters'])} voters of {len(anatomy['ids'])}"
    expect(page.locator("#gap")).to_contain_text(re.compile(f"Certified gap .*{chosen}"))
    assert all(url.startswith(daemon.url) for url in requests)


def test_an_idle_page_asks_for_nothing_costly_twice(page, daemon):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(f"{daemon.url}/#tenant=default")
    for _ in range(4):
        page.wait_for_event("request", lambda request: "v1/report" in request.url)
    assert sum("v1/anatomy" in url for url in asked) == 1
    assert not any("v1/models" in url for url in asked)


def test_the_curves_lives_and_matrix_are_drawn_in_light_and_in_dark(page, daemon):
    assert daemon.get("/v1/report")["drifted_at"]
    page.goto(f"{daemon.url}/#tenant=default")
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("#chart")).to_be_visible()
        until(lambda: all(page.evaluate(HAS_COLOUR, each) for each in DRAWN), 30)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    page.locator("#matrix").hover()
    expect(page.locator("#pair")).to_contain_text(re.compile(r"#\d+ .*errs? on"))


def test_the_pictures_can_be_read_by_touch_and_the_chart_can_be_zoomed(page, daemon):
    visit(page, daemon, "default")
    page.locator("#matrix").tap()
    expect(page.locator("#pair")).to_contain_text(re.compile(r"errs? on"))
    width = page.locator("#lives").bounding_box()["width"]
    page.locator("#lives").tap(position={"x": width - 10, "y": 3})
    expect(page.locator("#life")).to_contain_text("born by label")
    plot = page.locator("#chart .u-over")

    def labels_at_left_edge():
        plot.tap(position={"x": 2, "y": 50})
        return int(re.match(r"At ([\d,]+)", page.inner_text("#chart .readout"))[1].replace(",", ""))

    assert labels_at_left_edge() < 200
    half = plot.bounding_box()["width"] / 2
    plot.drag_to(
        plot,
        source_position={"x": half, "y": 50},
        target_position={"x": half + 99, "y": 50},
        steps=4,
    )
    assert 1800 < labels_at_left_edge() < 2200
    page.get_by_label("Zoom").select_option("All labels")
    assert labels_at_left_edge() < 200


def test_hostile_names_stay_text_work_by_keyboard_and_fit_a_phone(page, daemon):
    def fits():
        return page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    page.set_viewport_size({"width": 340, "height": 700})
    page.goto(daemon.url)
    page.get_by_role("button", name="Tenant", exact=True).press("Enter")
    names = [model["tenant"] for model in daemon.models()]
    expect(page.locator("#tenants a")).to_have_text(names)
    for index, name in enumerate(names):
        expect(page.locator("#overview")).to_be_visible()
        until(fits, 10)
        page.locator("#tenants a").nth(index).press("Enter")
        expect(page.locator("#tenant:visible")).to_have_js_property("textContent", name)
        if name in HOSTILE:
            expect(page.locator("#classes")).to_contain_text(HOSTILE[0])
            check(page, '{"x": 1}', HOSTILE[1])
        until(fits, 10)
        assert page.locator("main img, main script").count() == 0
        page.go_back()
    assert page.evaluate("window.pwned") is None

    page.get_by_label("Find a tenant").fill("PROTO")
    expect(page.locator("#tenants a")).to_have_text(["__proto__"])


def test_the_page_says_when_a_file_has_ended_and_when_learning_is_behind(page, daemon):
    source = {"about": "Your file, <b>.csv.", "warning": "Not learned: <i>", "ended": "It ended."}
    change_status(page, sources={"default": source}, lag=50_000)
    page.goto(f"{daemon.url}/#tenant=default")
    expect(page.locator("#about, #warning, #ended")).to_have_text(list(source.values()))
    expect(page.locator("#figures")).to_contain_text("Behind50,000 waiting")


def test_the_page_names_what_a_daemon_is_waiting_for(page, daemon):
    change_status(page, problems=["compiling kernels"], tenants=0)
    page.goto(daemon.url)
    expect(page.locator("#starting")).to_contain_text("compiling kernels")
    change_status(page, problems=["compiling kernels"])
    expect(page.get_by_role("alert")).to_have_text("Not ready: compiling kernels")
    expect(page.locator("#starting")).to_be_hidden()
