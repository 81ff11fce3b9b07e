"""What `evaluate` found, as one JSON object and as text."""

from collections.abc import Sequence
from typing import Any

from billhook.evaluation.peers import LastLabel, Majority
from billhook.evaluation.protocol import Run

_CLASSES_SHOWN = 30


def figures(run: Run) -> dict[str, Any]:
    scores = run.scores
    # A rule is not a model: its speed and its certainty say nothing.
    is_rule = all(isinstance(each, LastLabel | Majority) for each in run.learners.values())
    return {
        "error": scores.error,
        "balanced_accuracy": scores.balanced_accuracy,
        "log_loss": None if is_rule else scores.log_loss,
        "records_per_s": None if is_rule else run.records_per_s,
        "classes": [each._asdict() for each in scores.classes()],
    }


def as_text(result: dict[str, Any]) -> str:
    rivals = {"billhook": result, **result.get("compare", {})}
    tenants = f" in {result['tenants']:,} tenants" if result["tenants"] > 1 else ""
    rejected = f", {result['rejected']:,} more rejected" if result["rejected"] else ""
    if result["skipped"]:
        rejected += f", {result['skipped']:,} skipped as deleted or not mail"
    lines = [
        f"{result['records']:,} records{tenants}{rejected}; the last {result['scored']:,} scored, "
        f"in batches of {result['batch']:,} with labels {result['delay']:,} records late",
        "",
        *_table(
            ["model", "error", "balanced accuracy", "log loss", "records/CPU s"],
            [_model_row(name, each) for name, each in rivals.items()],
        ),
        "",
        *_table(
            ["class", "records", "precision", "recall"],
            [_class_row(each) for each in result["classes"][:_CLASSES_SHOWN]],
        ),
    ]
    if hidden := result["classes"][_CLASSES_SHOWN:]:
        lines.append(f"and {len(hidden):,} rarer classes; --json lists them all")
    lines += [
        "",
        f"drifts: {len(result['drifts']):,}",
        f"memory: {result['model_bytes'] / 2**20:,.1f} MiB of saved model, "
        f"{result['peak_memory_bytes'] / 2**20:,.0f} MiB in this process at its peak",
    ]
    if result["chart"]:
        lines.append(f"chart:  {result['chart']}")
    return "\n".join(lines)


def _model_row(name: str, each: dict[str, Any]) -> list[str]:
    forms = {"error": ".2%", "balanced_accuracy": ".2%", "log_loss": ".3f", "records_per_s": ",.0f"}
    return [name, *(_cell(each[key], form) for key, form in forms.items())]


def _class_row(each: dict[str, Any]) -> list[str]:
    label = str(each["label"])
    shown = label if label.isprintable() else repr(label)  # No escape codes reach the terminal.
    shares = [_cell(each[key], ".2%") for key in ("precision", "recall")]
    return [shown[:40], f"{each['records']:,}", *shares]


def _cell(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _table(header: list[str], rows: Sequence[list[str]]) -> list[str]:
    first, *widths = (max(map(len, column)) for column in zip(header, *rows, strict=True))
    return [
        "   ".join([name.ljust(first), *map(str.rjust, cells, widths, strict=True)])
        for name, *cells in (header, *rows)
    ]
