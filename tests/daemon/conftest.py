import pytest

from tests.daemon.embedded import running


@pytest.fixture
def client(tmp_path):
    with running(tmp_path) as client:
        yield client
