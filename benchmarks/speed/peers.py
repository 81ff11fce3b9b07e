"""Error against speed, for us and every peer, in batches of 100."""

from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator
from river.ensemble import SRPClassifier
from river.forest import ARFClassifier
from scipy.stats import gmean

from benchmarks.accuracy.against_peers import Boosted
from benchmarks.speed.players import Blocks, Dicts, Frames, Wabbit
from benchmarks.speed.race import Lane, race
from benchmarks.speed.session import Session
from billhook.evaluation.peers import river_bayes, river_logistic

OURS = "billhook"
# In each, the first is the unit of speed.
ON_NUMBERS = {
    "River's forest, 10 trees": lambda: Dicts(ARFClassifier(seed=0)),
    "River's random patches": lambda: Dicts(SRPClassifier(seed=0)),
    "LightGBM, refitted": lambda: Blocks(Boosted()),
    OURS: Frames,
}
ON_TEXT = {
    "Vowpal Wabbit": lambda: Dicts(Wabbit()),
    "River's Bayes": lambda: Blocks(river_bayes()),
    "River's logistic": lambda: Blocks(river_logistic()),
    OURS: Frames,
    f"{OURS}, scorers only": lambda: Frames(members="scorers"),
}
RECORDED = {"river-arf100": "River's forest, 100 trees", "moa-arf100": "MOA's forest, 100 trees"}
_SIDES = {
    "River's forest, 10 trees": (1, 0),
    "River's forest, 100 trees": (0, 1),
    "River's random patches": (-1, 1),
    "LightGBM, refitted": (1, 0),
    "River's Bayes": (0, 1),
    f"{OURS}, scorers only": (1, 0),
}
"""Where a name stands beside its point, if not below it."""


class Point(NamedTuple):
    name: str
    error: float
    speed: float
    recorded: bool = False


def peers(session: Session) -> None:
    streams, texts = session.public("streams"), session.public("text")
    numbers = _measured(ON_NUMBERS, streams or session.streams())
    if session.publishes:  # The recorded figures are for whole streams.
        numbers += _recorded(session, list(streams))
    fields = {"Numbers": numbers, "Text": _measured(ON_TEXT, texts or session.texts())}
    rows = [
        [field, name, f"{speed:.2f}", "recorded" if recorded else "this run"]
        for field, points in fields.items()
        for name, _, speed, recorded in sorted(points, key=lambda point: point.error)
    ]
    session.table("peers", ["Data", "Learner", "Speed", "From"], rows)
    session.chart("error-and-speed", _draw(fields, "public" if streams else "generated"))


def _measured(players: dict, inputs: dict[str, pd.DataFrame]) -> list[Point]:
    results = []
    first = next(iter(inputs.values()))[:200]  # First calls load code.
    for table in (first, *inputs.values()):
        results.append([Lane(new(), 100) for new in players.values()])
        race(results[-1], table)
    lanes = list(zip(*results[1:], strict=True))
    speeds = [gmean([lane.records_per_s for lane in each]) for each in lanes]
    return [
        Point(name, gmean([lane.error for lane in each]), speed / speeds[0])
        for name, each, speed in zip(players, lanes, speeds, strict=True)
    ]


def _recorded(session: Session, streams: list[str]) -> list[Point]:
    """Speeds are taken over that of the 10-tree forest in the same file."""
    found = pd.read_csv(session.data / "peers.tsv", sep="\t")
    found = found[found["protocol"].eq("100/0") & found["set"].isin(streams)]
    means = found.groupby("peer")[["error", "records_per_s"]].agg(gmean)
    speeds = means["records_per_s"] / means["records_per_s"]["river-arf10"]
    return [Point(name, means["error"][key], speeds[key], True) for key, name in RECORDED.items()]


def _draw(fields: dict[str, list[Point]], data: str) -> Figure:
    figure = Figure(figsize=(11, 4.4), dpi=100, layout="constrained")
    for axes, (field, points) in zip(
        figure.subplots(1, 2, width_ratios=(3, 2)), fields.items(), strict=True
    ):
        _plot(axes, points)
        axes.set_title(
            f"{field}, {data} data: lower right is better", loc="left", size="medium", weight="bold"
        )
    marks = {"measured in one run": "0.35", "recorded earlier, and scaled": "none"}
    handles = [Line2D([], [], ls="", marker="o", mec="0.35", mfc=face) for face in marks.values()]
    figure.legend(handles, marks, loc="outside lower center", ncols=2, frameon=False)
    return figure


def _plot(axes: Axes, points: list[Point]) -> None:
    speeds, errors = [point.speed for point in points], [point.error for point in points]
    for name, error, speed, recorded in points:
        colour, face = "C3" if name.startswith(OURS) else "0.35", "none" if recorded else None
        axes.plot(speed, error, "o", color=colour, mfc=face, ms=8)
        x, y = _SIDES.get(name, (0, -1))
        placed = {"ha": ("center", "left", "right")[x], "va": ("center", "bottom", "top")[y]}
        axes.annotate(name, (speed, error), (8 * x, 8 * y), textcoords="offset points", **placed)
    axes.set(xscale="log", xlim=(min(speeds) / 3.5, max(speeds) * 3.5), ylim=(0, max(errors) * 1.2))
    axes.set(xlabel=f"speed, times that of {points[0].name}", ylabel="error, %")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.minorticks_off()
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(color="0.92")
    axes.spines[["top", "right"]].set_visible(False)
