"""What each part of the model buys."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import scenarios
from benchmarks.accuracy.common import error, mean_error, ours, tables

POLICIES = {
    "SDP on residuals (the default)": {},
    "SDP on equation 2": {"objective": "paper"},
    "SDP on the class-balanced matrix": {"objective": "balanced"},
    "best k": {"policy": "best"},
    "diversity": {"policy": "diversity"},
    "kappa": {"policy": "kappa"},
    "newest k": {"policy": "newest"},
    "keep all": {"policy": "all"},
}

# The preset, with the low-rank solver standing in for SCS, which would take hours here.
_PAPER = {"preset": "paper", "solver": "lowrank"}
DEPARTURES = {
    "`--preset paper`": _PAPER,
    "+ trees on windows, with live leaves": _PAPER | {"members": "trees"},
    "+ scorers, nets and neighbours": _PAPER | {"members": "mixed"},
    "+ residuals for equation 2": _PAPER | {"members": "mixed", "objective": "residual"},
    "+ a weighted, calibrated vote (the default)": {},
}


def _row(title: str, settings: dict, data: Path, campaigns: pd.DataFrame, streams: bool = True):
    on_streams = f"{mean_error(ours(**settings), data / 'streams'):.2f}" if streams else ""
    on_text = mean_error(ours(**settings), data / "text")
    return [title, on_streams, f"{on_text:.3f}", f"{error(ours(**settings), campaigns):.2f}"]


_COLUMNS = ["Streams %", "Text %", "Generated campaigns %"]


def policies(data: Path):
    campaigns, rows = scenarios.campaigns(11, 12_000, 2_000), []
    for title, settings in POLICIES.items():
        rows.append(_row(title, settings, data, campaigns))
    for policy in ("sdp", "kappa", "diversity", "best", "newest", "all"):
        rows.append(
            _row(
                f"majority vote, {policy}", {"policy": policy, "vote": "majority"}, data, campaigns
            )
        )
    rows.append(_row("the text scorers alone", {"members": "scorers"}, data, campaigns, False))
    yield "policies", ["Voters", *_COLUMNS], rows


def departures(data: Path):
    campaigns = scenarios.campaigns(11, 12_000, 2_000)
    rows = [_row(title, settings, data, campaigns) for title, settings in DEPARTURES.items()]
    yield "departures", ["Model", *_COLUMNS], rows


def _interleaved(parts: dict[str, pd.DataFrame], n_rows: int) -> pd.DataFrame:
    """Deal the first rows of each source into one stream, each in its own order."""
    turns = np.random.default_rng(0).permutation(np.repeat(np.arange(len(parts)), n_rows))
    stacked = pd.concat(part[:n_rows].assign(source=name) for name, part in parts.items())
    return stacked.set_axis(np.argsort(turns, kind="stable")).sort_index()


def specialists(data: Path):
    streams, text = tables(data / "streams"), tables(data / "text")
    mail = {
        name: text[name][["subject", "text", "label"]]
        for name in ("enron1", "enron2", "spamassassin")
    }
    mixes = {
        "table": _interleaved(
            {name: streams[name] for name in ("hyperplane", "rbf", "sea")}, 5_000
        ),
        "mail": _interleaved(mail, 4_000),
    }
    rows = []
    for name, mix in mixes.items():
        for field, table in (("source", mix), ("", mix.drop(columns="source"))):
            team = {"specialists": 3, "specialist_field": field}
            errors = [
                np.mean([error(ours(seed=seed, **settings), table) for seed in range(3)])
                for settings in ({}, team | {"budget": 0}, team)
            ]
            rows.append([name, "named" if field else "hidden", *(f"{e:.2f}" for e in errors)])
    header = ["Mix", "Source", "One ensemble %", "Specialists %", "Specialists with GDL %"]
    yield "specialists", header, rows
