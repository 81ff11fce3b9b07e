"""Writes docs/reference.md from the settings and the metrics. `make reference` runs it."""

from billhook.daemon.metrics import (
    CHALLENGER_GAUGES,
    FEEDBACK_COUNTERS,
    FEEDBACK_GAUGES,
    OUTCOMES,
    TENANT_COUNTERS,
    TENANT_GAUGES,
    Metrics,
)
from billhook.daemon.settings import all_settings
from billhook.daemon.shards.health_metrics import LABELS, HealthMetrics
from tests.programs import ROOT

PATH = ROOT / "docs/reference.md"
INTRODUCTION = """\
# Settings and metrics

`make reference` generates this page from the code.

A setting such as `chunk_size` is the flag `--chunk-size`, the variable `BILLHOOK_CHUNK_SIZE` and
the key `chunk_size` in the TOML file that `--config` or `BILLHOOK_CONFIG` names. Flags beat
variables, which beat the file. An unknown name stops start-up.
"""


def table(title, header, rows):
    lines = [header, ["---"] * len(header), *rows]
    cells = (" | ".join(cell.replace("|", r"\|") for cell in line) for line in lines)
    return f"## {title}\n\n" + "".join(f"| {line} |\n" for line in cells)


def code(values):
    spelled = (str(value).lower() if isinstance(value, bool) else value for value in values)
    return ", ".join(f"`{value}`" for value in spelled if value != "")


def setting_row(setting):
    about = setting.metadata
    values = code(about["choices"] or ())
    if about["within"]:
        values = "{:,} to {:,}".format(*about["within"])
    meaning = about["help"] + ("; separate several with commas" if about.get("many") else "")
    meaning += "; has no flag" if about.get("secret") else ""
    return [code([setting.name]), code([setting.default]), values, meaning]


def metric_row(family):
    labels = {name for sample in family.samples for name in sample.labels} - {"le"}
    if (
        family.name.removeprefix("billhook_")
        in TENANT_GAUGES | TENANT_COUNTERS | FEEDBACK_GAUGES | CHALLENGER_GAUGES | FEEDBACK_COUNTERS
    ):
        labels = {"tenant"}
    labels |= set(LABELS.get(family.name, ()))
    name = family.name + ("_total" if family.type == "counter" else "")
    meaning = family.documentation + (f": {code(OUTCOMES)}" if "outcome" in labels else "")
    return [code([name]), family.type, code(sorted(labels)), meaning]


def render():
    header = ["Setting", "Default", "Values", "Meaning"]
    parts = [
        table(f"Settings: {title}", header, map(setting_row, settings))
        for title, settings in all_settings().items()
    ]
    families = *Metrics().registry.collect(), *HealthMetrics().collect()
    ours = (each for each in families if each.name.startswith("billhook_"))
    metrics = table("Metrics", ["Metric", "Type", "Labels", "Meaning"], map(metric_row, ours))
    return "\n".join([INTRODUCTION, *parts, metrics])


if __name__ == "__main__":
    PATH.write_text(render())
