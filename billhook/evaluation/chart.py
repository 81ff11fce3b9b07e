"""A chart of error over time, with drifts marked."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from billhook.evaluation.scores import Scores


def draw(title: str, scores: Mapping[str, Scores], drifts: Sequence[int]) -> Figure:
    """The first of `scores` is the model's, and is drawn on top."""
    figure = Figure(figsize=(10, 4.8), dpi=120, layout="constrained")
    axes = figure.subplots()
    for rank, (name, each) in enumerate(scores.items()):
        positions, errors = each.curve()
        axes.plot(
            positions,
            errors,
            label=f"{name} ({each.error:.1%})",
            marker="." if len(errors) < 20 else "",
            linewidth=1 if rank else 1.8,
            alpha=0.5 if rank else 1,
            zorder=2 if rank else 3,
        )
    if drifts:
        across = axes.get_xaxis_transform()
        label = f"drift ({len(drifts)})"
        axes.vlines(
            drifts, 0, 1, "0.4", "dotted", label=label, transform=across, linewidth=0.8, zorder=1
        )
    axes.set_title(title, loc="left", parse_math=False)
    axes.set(xlabel="records", ylabel="error", xlim=(0, None), ylim=(0, None))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=6, frameon=False, fontsize="small")
    return figure
