import json
from contextlib import closing

import pytest

from billhook.connectors.senders import HttpSender, Outgoing, SendFailed
from tests.registry import serving

BATCH = [Outgoing(line, "default", b'{"n": %d}' % line) for line in (2, 3, 5)]
ACCEPTED = (200, {"accepted": 3, "rejected": []}, {})


def send(answer, batches=(BATCH,), path=""):
    """Return what was refused, the requests made, and the pauses between them."""
    requests, pauses = [], []

    def record(request, body):
        requests.append((request.path, request.headers["Idempotency-Key"], json.loads(body)))
        return answer(requests[-1][2])

    with serving(record) as url:
        timing = {"sleep": pauses.append, "clock": lambda: sum(pauses)}
        with closing(HttpSender(url + path, timeout_s=10, notify=print, **timing)) as sender:
            return [each for batch in batches for each in sender.send(batch)], requests, pauses


def test_a_batch_keeps_its_key_through_every_retry_and_the_next_has_its_own():
    answers = iter([None, (503, {}, {}), (429, {}, {}), ACCEPTED, ACCEPTED])
    _, requests, _ = send(lambda body: next(answers), [BATCH, BATCH])
    assert requests[:4] == [requests[0]] * 4
    assert requests[4][1] != requests[0][1]


def test_backpressure_is_waited_out_as_told_even_past_the_timeout():
    answers = iter([(429, {}, {"Retry-After": "7"})] * 3 + [(503, {}, {}), ACCEPTED])
    assert send(lambda body: next(answers))[2][:3] == [7, 7, 7]


@pytest.mark.parametrize(("status", "tries"), [(500, range(5, 15)), (404, [1]), (200, [1])])
def test_a_lasting_failure_or_another_service_stops_the_sending(status, tries):
    seen = []
    with pytest.raises(SendFailed, match=f"answered {status}"):
        send(lambda body: seen.append(body) or (status, {"detail": "no"}, {}))
    assert len(seen) in tries


def test_rejections_come_back_by_line():
    answer = (200, {"accepted": 2, "rejected": [{"index": 2, "reason": "odd"}]}, {})
    assert send(lambda body: answer)[0] == [(5, "odd")]


def test_a_batch_too_large_is_halved_until_only_the_culprit_is_left():
    refused, requests, _ = send(lambda body: (413, {}, {}) if {"n": 3} in body else ACCEPTED)
    assert [line for line, _ in refused] == [3]
    assert [body for _, _, body in requests if {"n": 3} not in body] == [[{"n": 2}], [{"n": 5}]]


@pytest.mark.parametrize("path", ["/proxy", "/proxy/", "/proxy/v1/learn"])
def test_the_url_may_be_the_root_or_the_route(path):
    assert send(lambda body: ACCEPTED, path=path)[1][0][0] == "/proxy/v1/learn"
