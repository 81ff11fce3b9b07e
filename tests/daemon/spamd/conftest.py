import pytest

from tests.daemon.spamd.client import serving


@pytest.fixture(scope="module")
def spamd(tmp_path_factory):
    """A trained daemon that a module's tests share. It takes messages of up to 1 MiB."""
    with serving(tmp_path_factory.mktemp("state"), max_request_mb=1) as running:
        yield running.train()
