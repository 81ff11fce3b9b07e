"""The library beside River's 10-tree forest on numbers, and beside Vowpal Wabbit on text."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd
from river.forest import ARFClassifier
from scipy.stats import gmean

from benchmarks.speed.players import Dicts, Frames, Wabbit
from benchmarks.speed.race import Lane, race
from benchmarks.speed.session import GENERATED, Session
from billhook import Classifier


class Way(NamedTuple):
    batch: int
    learns: bool

    @property
    def title(self) -> str:
        job = "predict and learn" if self.learns else "predict only"
        return f"{job}, {'one' if self.batch == 1 else format(self.batch, ',')} at a time"


class Pair(NamedTuple):
    ours: Lane
    peer: Lane

    @property
    def speed(self) -> float:
        return self.ours.records_per_s / self.peer.records_per_s


def numbers(session: Session) -> None:
    ways = [Way(1_000, True), Way(100, True), Way(1, True), Way(1_000, False)]
    _compare(session, "numbers", session.streams(), lambda: ARFClassifier(seed=0), ways)


def text(session: Session) -> None:
    ways = [Way(batch, learns) for learns in (True, False) for batch in (1_000, 1)]
    _compare(session, "text", session.texts(), Wabbit, ways)


def _compare(session: Session, part: str, inputs: dict, new_peer: Callable, ways: list[Way]):
    _run(next(iter(inputs.values()))[:1_100], new_peer, ways)  # First calls load code.
    results = {name: _run(table, new_peer, ways) for name, table in inputs.items()}
    header = ["Path", "Speed over the peer's, public", "generated", "slowest input"]
    header += ["Error over the peer's, public", "generated"]
    session.table(part, header, [_summary(way, results) for way in ways])
    header = ["Input", "Rows", *(cell for way in ways for cell in (way.title, "error %"))]
    rows = [
        [name, f"{len(inputs[name]):,}", *(cell for way in ways for cell in _cells(pairs[way]))]
        for name, pairs in results.items()
    ]
    session.table(f"{part} by input", header, rows)


def _run(table: pd.DataFrame, new_peer: Callable, ways: list[Way]) -> dict[Way, Pair]:
    """Before the last fifth is learned, the models answer it as they stand: "predict only"."""
    players = {
        batch: (Frames() if batch > 1 else Dicts(Classifier()), Dicts(new_peer()))
        for batch in {way.batch for way in ways}
    }
    pairs = {
        way: Pair(*(Lane(player, way.batch, way.learns) for player in players[way.batch]))
        for way in ways
    }
    lanes = [lane for pair in pairs.values() for lane in pair]
    learning, cut = [lane for lane in lanes if lane.learns], max(1, len(table) // 1_250) * 1_000
    race(learning, table[:cut])
    race([lane for lane in lanes if not lane.learns], table[cut:])
    race(learning, table[cut:])
    return pairs


def _cells(pair: Pair) -> list[str]:
    ours, peer = pair
    return [
        f"**{pair.speed:.1f}** x {peer.records_per_s:,.0f}",
        f"{ours.error:.1f} / {peer.error:.1f}",
    ]


def _summary(way: Way, results: dict[str, dict[Way, Pair]]) -> list[object]:
    groups = [
        [pairs[way] for name, pairs in results.items() if name.startswith(GENERATED) == generated]
        for generated in (False, True)
    ]
    speeds = [gmean([pair.speed for pair in group]) if group else None for group in groups]
    errors = [_error_ratio(group) if group else None for group in groups]
    slowest = min(pairs[way].speed for pairs in results.values())
    figures = ["" if each is None else f"{each:.2f}" for each in (*speeds, slowest, *errors)]
    return [way.title, *figures]


def _error_ratio(pairs: list[Pair]) -> float:
    """A run without a mistake counts as half of one, so that it has a ratio."""
    return gmean([max(ours.wrong, 0.5) / max(peer.wrong, 0.5) for ours, peer in pairs])
