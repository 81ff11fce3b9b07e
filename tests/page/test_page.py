"""The page in a real Chromium, against real daemons."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.faults.harness import Fleet
from tests.faults.oracle import make_records, until
from tests.programs import needs

HOSTILE = [
    "<script>window.pwned = 1</script>",
    '"><img src=x onerror="window.pwned = 1">',
    "../../healthz",
    "a/b?c=d&e#f%2F +",
    "__proto__",
    "=1+1 'ข้อความ' 垃圾",
    "two\nlines",
    "w" * 256,
]
QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
COLOURED_PIXELS = """(name) => {
    const canvas = document.querySelector("#chart canvas");
    const wanted = parseInt(getComputedStyle(canvas).getPropertyValue(name).slice(1), 16);
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    let found = 0;
    for (let at = 0; at < data.length; at += 4) {
        const near = (i) => Math.abs(data[at + i] - ((wanted >> (16 - 8 * i)) & 255)) < 8;
        found += data[at + 3] > 127 && near(0) && near(1) && near(2);
    }
    return found > 50;
}"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("google-chrome") or needs("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("page")) as fleet:
        running = fleet.one().start().ready()
        hostile = [{"tenant": name, "x": 1, "label": HOSTILE[0]} for name in HOSTILE]
        running.post(make_records(4000) + hostile).raise_for_status()
        until(lambda: running.learned() == 4000 + len(HOSTILE))
        yield running


@pytest.fixture
def page(browser):
    """Fails the test on a script error, or on anything that the content policy blocked."""
    faults = []
    with browser.new_page() as page:
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line))
        yield page
    assert not faults


def test_the_page_shows_what_the_report_says_and_asks_no_other_server(page, daemon):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    policy = page.goto(f"{daemon.url}/#tenant=default").headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy

    report = daemon.get("/v1/models/default")
    voters = [member for member in report["members"] if member["state"] == "voting"]
    figures = page.locator("#figures .value")
    pool = f"{len(voters)} of {len(report['members'])}"
    expect(figures).to_have_text([re.compile("%"), "4,000", pool, str(report["drifts"])])
    assert float(figures.first.inner_text()[:-1]) == pytest.approx(100 * report["error"], abs=0.06)
    names = page.locator("#members td:first-child").all_inner_texts()
    assert sorted(names) == sorted(f"{member['kind']} #{member['id']}" for member in voters)
    expect(page.locator(".pool .voting")).to_have_count(len(voters))
    assert all(url.startswith(daemon.url) for url in requests)


def test_the_curve_and_its_drifts_are_drawn_in_light_and_in_dark(page, daemon):
    assert daemon.get("/v1/models/default")["drifted_at"]
    page.goto(f"{daemon.url}/#tenant=default")
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("#chart")).to_be_visible()
        until(lambda: all(page.evaluate(COLOURED_PIXELS, c) for c in ("--accent", "--drift")), 30)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_hostile_names_stay_text_work_by_keyboard_and_fit_a_phone(page, daemon):
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto(daemon.url)
    for index, name in enumerate(model["tenant"] for model in daemon.models()):
        page.locator("#tenants a").nth(index).press("Enter")
        expect(page.locator("#tenant")).to_have_js_property("textContent", name)
        expect(page.locator("#report")).to_be_visible()
        until(lambda: page.evaluate("document.documentElement.scrollWidth <= innerWidth"), 10)
    assert page.evaluate("window.pwned") is None
    assert page.locator("#models img, #models script").count() == 0

    page.get_by_label("Find a tenant").fill("PROTO")
    expect(page.locator("#tenants strong")).to_have_text(["__proto__"])


def test_the_page_says_when_a_file_has_ended(page, daemon):
    source = {
        "about": "Your file, <b>.csv.",
        "warning": "Not learned: <i>",
        "ended": "The file has ended.",
    }
    page.route("**/v1/sources", lambda route: route.fulfill(json={"default": source}))
    page.goto(f"{daemon.url}/#tenant=default")
    expect(page.locator("#about, #warning, #ended")).to_have_text(list(source.values()))


def test_the_page_names_what_a_daemon_is_waiting_for(page, daemon):
    unready = {"ready": False, "problems": ["compiling kernels"]}
    page.route("**/readyz", lambda route: route.fulfill(status=503, json=unready))
    page.route("**/v1/models", lambda route: route.fulfill(json=[]))
    page.goto(daemon.url)
    expect(page.get_by_text("compiling kernels")).to_be_visible()
    page.unroute("**/v1/models")
    expect(page.get_by_role("alert")).to_have_text("Not ready: compiling kernels")
    expect(page.locator("#starting")).to_be_hidden()


def test_the_page_goes_from_loading_to_empty_to_live_and_survives_a_restart(page, tmp_path):
    with Fleet(tmp_path) as fleet:
        daemon, held = fleet.one(specialists=2).start().ready(), []
        page.route("**/v1/models", lambda route: held.append(route), times=1)
        page.goto(daemon.url)
        until(lambda: page.locator("#loading").is_visible() and held)
        held[0].continue_()
        expect(page.get_by_text("Nothing learned yet")).to_be_visible()

        daemon.post(make_records(600)).raise_for_status()
        expect(page.locator("#members h3")).to_contain_text(["Specialist 1", "Specialist 2"])
        expect(page.locator("#empty")).to_be_hidden()

        daemon.kill()
        expect(page.get_by_role("status")).to_have_text("Disconnected")
        expect(page.locator("#figures")).to_be_visible()
        daemon.start()
        expect(page.get_by_role("status")).to_have_text("Live")
        expect(page.locator("#trouble")).to_be_hidden()
