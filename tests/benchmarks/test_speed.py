"""The speed benchmarks still run. No figure here is a time."""

import pytest
from river.forest import ARFClassifier

from benchmarks.scenarios import wandering
from benchmarks.speed import jobs, library, race
from benchmarks.speed.players import Blocks, Dicts, Frames
from benchmarks.speed.session import DOC, Session
from billhook.evaluation.blocks import Block
from billhook.evaluation.peers import river_forest
from billhook.evaluation.protocol import measure


def test_a_race_counts_the_errors_that_the_protocol_does(monkeypatch):
    monkeypatch.setattr(race, "TURN_ROWS", 200)
    table = wandering(500)
    players = Dicts(ARFClassifier(seed=0)), Blocks(river_forest()), Frames()
    direct, wrapped, ours = lanes = [race.Lane(player, 100) for player in players]
    race.race(lanes, table)
    scores = measure(
        river_forest, [Block(table.drop(columns="label"), list(table["label"]))]
    ).scores
    assert (wrapped.scored, wrapped.wrong) == (scores.scored, scores.wrong)
    assert direct.scored == ours.scored == 400 and max(direct.error, ours.error) < 40


def test_a_run_without_public_data_prints_its_tables_and_leaves_the_docs(monkeypatch, capsys):
    monkeypatch.setattr(Session, "streams", lambda _: {"generated": wandering(1_100, columns=2)})
    before = DOC.read_bytes()
    library.numbers(Session())
    assert "| generated | 1,100 |" in capsys.readouterr().out
    assert DOC.read_bytes() == before


@pytest.mark.parametrize("title", ["late labels", "checkpoint", "list of models"])
def test_the_jobs_that_reach_into_the_daemon_still_find_their_way(title):
    (job,) = (job for job in jobs.JOBS if job.title == title)
    with job.ready(5) as work:
        work()  # Each checks its own outcome.
