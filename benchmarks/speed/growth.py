"""How time and memory grow from a job's usual size to ten times it."""

import gc
import time
import tracemalloc
from collections.abc import Callable
from typing import NamedTuple

from matplotlib.figure import Figure

from benchmarks.speed.jobs import JOBS, Job
from benchmarks.speed.session import Session

MULTIPLES = (1, 3, 10)
_ENOUGH_S = 0.5
_MOST_RUNS = 10


class Cost(NamedTuple):
    cpu_s: float
    peak_bytes: int


def growth(session: Session) -> None:
    costs = {job: [_cost(job, multiple) for multiple in MULTIPLES] for job in JOBS}
    header = ["Job", "Size", "Usual time, ms", "Time grew", "Usual memory, MiB", "Memory grew"]
    rows = [_row(job, each[0], each[-1]) for job, each in costs.items()]
    session.table("growth", [*header, "The job needs at most"], rows)
    session.chart("growth", _draw(costs))


def _cost(job: Job, multiple: int) -> Cost:
    with job.ready(job.usual * multiple) as work:
        times: list[float] = []
        while sum(times) < _ENOUGH_S and len(times) < _MOST_RUNS:
            started = time.process_time()
            work()
            times.append(time.process_time() - started)
        return Cost(min(times), _peak_bytes(work))


def _peak_bytes(work: Callable) -> int:
    """In a run of its own, since tracing is slow."""
    gc.collect()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _row(job: Job, usual: Cost, large: Cost) -> list[object]:
    return [
        job.title,
        f"{job.usual:,} to {job.usual * MULTIPLES[-1]:,} {job.unit}",
        f"{1_000 * usual.cpu_s:,.1f}",
        f"{large.cpu_s / usual.cpu_s:.1f}",
        f"{usual.peak_bytes / 2**20:.2f}",
        f"{large.peak_bytes / usual.peak_bytes:.1f}",
        job.needs,
    ]


def _draw(costs: dict[Job, list[Cost]]) -> Figure:
    figure = Figure(figsize=(11, 6.4), dpi=90, layout="constrained")
    panels = figure.subplots(3, -(-len(costs) // 3), sharey=True).flat
    for axes, (job, each) in zip(panels, costs.items(), strict=False):
        sizes = [job.usual * multiple for multiple in MULTIPLES]
        axes.loglog(sizes, MULTIPLES, ":", color="0.5", label="in proportion")
        for label, style, values in zip(
            ("CPU time", "peak memory"), ("o-", "s--"), zip(*each, strict=True), strict=True
        ):
            axes.loglog(sizes, [value / values[0] for value in values], style, ms=4, label=label)
        axes.minorticks_off()
        axes.set_xticks(sizes, [f"{n // 1_000}k" if n >= 1_000 else n for n in sizes])
        axes.set_title(job.title, loc="left", fontsize="medium", fontweight="bold")
        axes.set_xlabel(job.unit)
        axes.spines[["top", "right"]].set_visible(False)
    axes.set_yticks([1, 3, 10, 30], ["1", "3", "10", "30"])
    figure.supylabel("times the cost at the usual size", fontsize="medium")
    handles = axes.get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=3, frameon=False)
    return figure
