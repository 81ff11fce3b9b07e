"""One walk through the page in Firefox. The other tests are run in Chromium alone."""

from tests.faults.oracle import make_records, until
from tests.page.drawn import DRAWN, HAS_COLOUR
from tests.page.firefox import running_firefox
from tests.page.served import teach


def test_the_page_can_be_read_taught_and_rolled_back_in_firefox(served, tmp_path):
    teach(served, "drifting", make_records(4000))
    served.post("/v1/resume?tenant=drifting")  # An order is checkpointed at once.
    teach(served, "other", make_records(10))
    with running_firefox(tmp_path) as firefox:
        firefox.send("Navigate", url=served.url)
        firefox.wait_for("#tally", "2 tenants")
        firefox.click("#tenants a[href$=drifting]")
        firefox.wait_for("#gap", "Certified gap")
        until(lambda: all(firefox.evaluate(HAS_COLOUR, each) for each in DRAWN))

        firefox.type("#message", '{"x": 0.1, "y": 0.2}')
        firefox.click("#corrections [value=spam]")
        firefox.wait_for("#verdict", "Learned as “spam”")

        firefox.click("#roll-back")
        firefox.click("#choices input:enabled")
        firefox.click("#agree")
        firefox.wait_for("#outcome", "is back at")
    assert served.report("drifting")["rolled_back_at"]
