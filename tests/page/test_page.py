"""What the page shows, in a real Chromium, against real daemons."""

import re

import pytest
from playwright.sync_api import expect

from tests.faults.harness import Fleet
from tests.faults.oracle import make_records, until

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
HAS_COLOUR = """([selector, name]) => {
    const canvas = document.querySelector(selector);
    const wanted = parseInt(getComputedStyle(canvas).getPropertyValue(name).slice(1), 16);
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    let found = 0;
    for (let at = 0; at < data.length; at += 4) {
        const near = (i) => Math.abs(data[at + i] - ((wanted >> (16 - 8 * i)) & 255)) < 8;
        found += data[at + 3] > 127 && near(0) && near(1) && near(2);
    }
    return found > 50;
}"""
DRAWN = [
    *(["#chart canvas", name] for name in ("--accent", "--baseline", "--drift")),
    *(["#lives", name] for name in ("--accent", "--idle")),
    *(["#matrix", name] for name in ("--accent", "--muted")),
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
    expect(page.locator(".value")).to_have_text([re.compile("%"), "Up to date", "Healthy"])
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
    for _ in range(5):
        page.wait_for_event("request", lambda request: "v1/report" in request.url)
    assert sum("v1/anatomy" in url for url in asked) == 1
    assert {"digest=false" in url for url in asked if "v1/models" in url} == {True}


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


def test_hostile_names_stay_text_work_by_keyboard_and_fit_a_phone(page, daemon):
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto(daemon.url)
    for index, name in enumerate(model["tenant"] for model in daemon.models()):
        page.locator("#tenants a").nth(index).press("Enter")
        expect(page.locator("#tenant")).to_have_js_property("textContent", name)
        if name in HOSTILE:
            expect(page.locator("#classes")).to_contain_text(HOSTILE[0])
            page.get_by_label("Message").fill('{"x": 1}')
            page.get_by_role("button", name="Check").press("Enter")
            expect(page.locator("#corrections")).to_contain_text(HOSTILE[1])
        until(lambda: page.evaluate("document.documentElement.scrollWidth <= innerWidth"), 10)
    assert page.evaluate("window.pwned") is None
    assert page.locator("#models img, #models script").count() == 0

    page.get_by_label("Find a tenant").fill("PROTO")
    expect(page.locator("#tenants strong")).to_have_text(["__proto__"])


def test_the_page_says_when_a_file_has_ended_and_when_learning_is_behind(page, daemon):
    source = {"about": "Your file, <b>.csv.", "warning": "Not learned: <i>", "ended": "It ended."}
    change_status(page, sources={"default": source}, lag=50_000)
    page.goto(f"{daemon.url}/#tenant=default")
    expect(page.locator("#about, #warning, #ended")).to_have_text(list(source.values()))
    expect(page.locator("#figures")).to_contain_text("Behind50,000 waiting")


def test_the_page_names_what_a_daemon_is_waiting_for(page, daemon):
    change_status(page, problems=["compiling kernels"])
    page.route("**/v1/models?*", lambda route: route.fulfill(json=[]))
    page.goto(daemon.url)
    expect(page.get_by_text("compiling kernels")).to_be_visible()
    page.unroute("**/v1/models?*")
    expect(page.get_by_role("alert")).to_have_text("Not ready: compiling kernels")
    expect(page.locator("#starting")).to_be_hidden()


def test_the_page_goes_from_loading_to_empty_to_live_and_survives_a_restart(page, tmp_path):
    with Fleet(tmp_path) as fleet:
        daemon, held = fleet.one(specialists=2).start().ready(), []
        page.route("**/v1/models?*", lambda route: held.append(route), times=1)
        page.goto(daemon.url)
        until(lambda: page.locator("#loading").is_visible() and held)
        held[0].continue_()
        expect(page.get_by_text("Nothing learned yet")).to_be_visible()

        daemon.post(make_records(600)).raise_for_status()
        second = page.get_by_role("button", name="Specialist 2")
        second.press("Enter")
        expect(second).to_have_attribute("aria-pressed", "true")
        expect(second).to_be_focused()
        expect(page.locator("#empty")).to_be_hidden()

        daemon.kill()
        expect(page.get_by_role("status")).to_have_text("Disconnected")
        expect(page.locator("#figures")).to_be_visible()
        daemon.start()
        expect(page.get_by_role("status")).to_have_text("Live")
        expect(page.locator("#trouble")).to_be_hidden()
