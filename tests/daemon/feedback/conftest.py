import pytest

from tests.daemon.embedded import running
from tests.daemon.mailroom import LIKELIEST


@pytest.fixture
def client(tmp_path):
    with running(tmp_path, extra_labels="other,eggs", **LIKELIEST) as client:
        yield client
