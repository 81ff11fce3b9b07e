"""What `evaluate` found, as one JSON object and as text."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

from billhook.core.data.labels import Label
from billhook.core.report.ranking import Ranking
from billhook.core.settings import VerdictRule
from billhook.evaluation.peers import LastLabel, Majority
from billhook.evaluation.protocol import Run
from billhook.evaluation.scores import Tally

_CLASSES_SHOWN, _FIELDS_SHOWN = 30, 15
FALSE_POSITIVE_RATES = (0.001, 0.01, 0.05)


def good_class(scores: Tally, rule: VerdictRule) -> Label | None:
    """Return the class that the others are ranked against: the good one, or the commoner of two."""
    if (number := scores.number_of(rule.good_label)) is not None:
        return scores.labels[number]
    return scores.classes()[0].label if len(scores.labels) == 2 else None


def figures(run: Run, rule: VerdictRule) -> dict[str, Any]:
    # A naive rule is not a model: its speed and its certainty say nothing.
    is_naive = all(isinstance(each, LastLabel | Majority) for each in run.learners.values())
    good, weighted = good_class(run.scores, rule), run.scores.weighted()
    rates = sorted({*FALSE_POSITIVE_RATES, rule.max_false_positives} - {0})

    def of(scores: Tally) -> dict[str, Any]:
        rankings = [] if is_naive else scores.rankings(good)
        lost, caught = (None, None) if good is None else scores.flagged(good)

        def mean(measure: Callable[..., float], *more: float) -> float | None:
            return fmean(measure(each, *more) for each in rankings) if rankings else None

        return {
            "error": scores.error,
            "balanced_accuracy": scores.balanced_accuracy,
            "log_loss": None if is_naive else scores.log_loss,
            "auc": mean(Ranking.auc),
            "pr_auc": mean(Ranking.pr_auc),
            "recall_at_fpr": {f"{rate:g}": mean(Ranking.recall_at, rate) for rate in rates},
            "false_positive_rate": lost,
            "recall": caught,
            "classes": [each._asdict() for each in scores.classes()],
        }

    speed = None if is_naive else run.records_per_s
    return of(run.scores) | {"records_per_s": speed, "weighted": weighted and of(weighted)}


def as_text(result: dict[str, Any]) -> str:
    rivals = {"billhook": result, **result.get("compare", {})}
    rivals |= {f"{name}, weighted": e["weighted"] for name, e in rivals.items() if e["weighted"]}
    tenants = f" in {result['tenants']:,} tenants" if result["tenants"] > 1 else ""
    rejected = f", {result['rejected']:,} more rejected" if result["rejected"] else ""
    if result["skipped"]:
        rejected += f", {result['skipped']:,} skipped as deleted or not mail"
    lines = [
        f"{result['records']:,} records{tenants}{rejected}; the last {result['scored']:,} scored, "
        f"in batches of {result['batch']:,} with labels {result['delay']:,} records late",
        "",
        *_table(
            ["model", "error", "balanced accuracy", "log loss", "AUC", "PR-AUC", "records/CPU s"],
            [_model_row(name, each) for name, each in rivals.items()],
        ),
        *_operating_points(rivals),
        "",
        *_table(
            ["class", "records", "precision", "recall"],
            [_class_row(each) for each in result["classes"][:_CLASSES_SHOWN]],
        ),
    ]
    if hidden := result["classes"][_CLASSES_SHOWN:]:
        lines.append(f"and {len(hidden):,} rarer classes; --json lists them all")
    lines += [
        *_fields(result),
        "",
        *(f"warning: {each}" for each in result["warnings"]),
        f"drifts: {len(result['drifts']):,}",
        f"memory: {result['model_bytes'] / 2**20:,.1f} MiB of saved model, "
        f"{result['peak_memory_bytes'] / 2**20:,.0f} MiB in this process at its peak",
    ]
    if result["chart"]:
        lines.append(f"chart:  {result['chart']}")
    return "\n".join(lines)


def _model_row(name: str, each: dict[str, Any]) -> list[str]:
    forms = {"error": ".2%", "balanced_accuracy": ".2%", "log_loss": ".4f", "auc": ".3f"}
    forms |= {"pr_auc": ".3f", "records_per_s": ",.0f"}
    return [name, *(_cell(each.get(key), form) for key, form in forms.items())]


def _operating_points(rivals: dict[str, Any]) -> list[str]:
    ours = rivals["billhook"]
    if ours["good_label"] is None or ours["auc"] is None:
        return []
    rates = [f"at {float(rate) * 100:g}%" for rate in ours["recall_at_fpr"]]
    recalls: list[list[Any]] = [
        [name, *e["recall_at_fpr"].values(), e["recall"], e["false_positive_rate"]]
        for name, e in rivals.items()
        if e["auc"] is not None
    ]
    rows = [[name, *(_cell(share, ".2%") for share in shares)] for name, *shares in recalls]
    title = f"recall of all but {_shown(ours['good_label'])}, by rate of false positives"
    return ["", title, *_table(["model", *rates, "as answered", "its rate"], rows)]


def _class_row(each: dict[str, Any]) -> list[str]:
    shares = [_cell(each[key], ".2%") for key in ("precision", "recall")]
    return [_shown(each["label"]), f"{each['records']:,}", *shares]


def _fields(result: dict[str, Any]) -> list[str]:
    fields, forms = result["fields"]["fields"], {"missing": ".0%", "importance": ".0%"}
    rows = [
        [
            _shown(each["name"]),
            each["read_as"],
            *(_cell(each[key], form) for key, form in forms.items()),
            _cell(each["auc_alone"], ".3f"),
            "yes" if each["drifted"] else "no",
        ]
        for each in fields[:_FIELDS_SHOWN]
    ]
    lines = ["", *_table(["field", "read as", *forms, "AUC alone", "drifted"], rows)]
    if hidden := fields[_FIELDS_SHOWN:]:
        lines.append(f"and {len(hidden):,} fields that matter less; --json lists them")
    return lines if rows else []


def _shown(name: object) -> str:
    text = str(name)
    return (text if text.isprintable() else repr(text))[:40]  # No escape codes reach the terminal.


def _cell(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _table(header: list[str], rows: Sequence[list[str]]) -> list[str]:
    first, *widths = (max(map(len, column)) for column in zip(header, *rows, strict=True))
    return [
        "   ".join([name.ljust(first), *map(str.rjust, cells, widths, strict=True)])
        for name, *cells in (header, *rows)
    ]
