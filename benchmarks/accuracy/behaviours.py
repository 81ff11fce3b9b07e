"""Returning concepts, rare classes and mixed records."""

from pathlib import Path

import numpy as np

from benchmarks import scenarios
from benchmarks.accuracy.common import error, ours, tables
from billhook import Classifier


def returning(data: Path):
    rows = []
    for shape in ("boxes", "clouds", "plane"):
        first, again = np.mean([scenarios.recovery_rows(shape, seed) for seed in range(3, 11)], 0)
        rows.append([shape, f"{first:,.0f}", f"{again:,.0f}", f"{first / again:.1f}"])
    yield "returning", ["Concept", "Rows, first time", "Rows, on return", "Times faster"], rows


def rare(data: Path):
    rows = []
    for kind in ("shift", "cloud", "tag"):
        table = scenarios.rare_class(kind, seed=7)
        score = scenarios.f1(scenarios.prequential(Classifier(), table), table["label"], "rare")
        rows.append([kind, (table["label"] == "rare").sum(), f"{score:.2f}"])
    yield "rare", ["Set apart by", "Its rows in 100,000", "F1 from the first row"], rows


def mixed(data: Path):
    rows = []
    for name in ("enron1", "sms"):
        mail = tables(data / "text")[name]
        for strength in (0, 2, 4):
            both = scenarios.with_side_facts(mail, strength, seed=1)
            parts = (mail, both.drop(columns=mail.columns.drop("label")), both)
            rows.append([name, strength, *(f"{error(ours(), part):.2f}" for part in parts)])
    yield "mixed", ["Text", "Strength of the rest", "Text %", "The rest %", "Both %"], rows
