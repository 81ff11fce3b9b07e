"""The work of `billhook evaluate`: a pass over the file for each model, and the report."""

import argparse
import json
import os
import reprlib
import resource
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

from tqdm.contrib.logging import logging_redirect_tqdm

from billhook.cli.flags import settings_from
from billhook.cli.reading import (
    Rejections,
    input_name,
    input_paths,
    reading,
    say,
)
from billhook.core.settings import ModelSettings, field_names
from billhook.core.warmup import compile_kernels
from billhook.daemon.settings import Settings
from billhook.errors import BadRecord, BillhookError, ConfigError
from billhook.evaluation import peers
from billhook.evaluation.answer_file import answer_file
from billhook.evaluation.blocks import Block
from billhook.evaluation.boosted import LightGbm
from billhook.evaluation.model import MeasuredModel
from billhook.evaluation.protocol import WARM_UP, Learner, Run, measure
from billhook.evaluation.reading import read_blocks
from billhook.evaluation.summary import as_text, figures, good_class


def evaluate(arguments: argparse.Namespace) -> int:
    settings, chart = settings_from(arguments), _chart_path(arguments)
    paths = map(Path, input_paths(arguments))
    if arguments.compare and any(p.exists() and not (p.is_file() or p.is_dir()) for p in paths):
        raise ConfigError("--compare reads the file once for each model, so it cannot read a pipe")
    _check_scores_path(arguments)
    trial = _Trial(arguments, settings)
    runs = {"billhook": trial.run_model()}
    result = _result(runs["billhook"], trial.rejections, arguments, settings)
    if arguments.compare:
        rivals = _rivals(trial.sample, len(result["classes"]), settings.model)
        runs |= {name: trial.run_peer(name, new) for name, new in rivals.items()}
        result["compare"] = {name: figures(runs[name], settings.verdicts) for name in rivals}
    result["chart"] = chart and _write_chart(chart, input_name(arguments), runs, result["drifts"])
    for warning in result["warnings"] if arguments.json else ():
        say(warning)
    text = json.dumps(result) if arguments.json else as_text(result)
    encoding = sys.stdout.encoding or "utf-8"  # A label may not fit the terminal's.
    print(text.encode(encoding, "backslashreplace").decode(encoding))
    return 0


class _Trial:
    """Passes over one file under one protocol."""

    def __init__(self, arguments: argparse.Namespace, settings: Settings) -> None:
        self._arguments, self._settings = arguments, settings
        self.rejections = Rejections(input_name(arguments))
        self.sample = Block([], [])

    def run_model(self) -> Run:
        arguments, rule = self._arguments, self._settings.verdicts
        # Labels are never withheld here, since no answer would count as wrong.
        chosen = (
            replace(rule, min_good_labels=0) if rule.max_false_positives or rule.threshold else None
        )
        new = partial(MeasuredModel, self._settings.model, chosen)
        first = WARM_UP + arguments.delay
        try:
            with (
                answer_file(arguments.scores, first) if arguments.scores else nullcontext() as file
            ):
                listeners = {"on_learned": MeasuredModel.mark, "on_answered": file and file.add}
                run = self._run(new, self._blocks("billhook", self.rejections), **listeners)
        except BadRecord as error:
            raise BadRecord(f"the label field {self._settings.layout.label!r}: {error}") from None
        if not run.scores.scored:
            raise BillhookError(
                f"{input_name(self._arguments)} has {run.records:,} usable records, "
                f"and scoring starts after {WARM_UP} plus the delay of {self._arguments.delay:,}"
            )
        return run

    def run_peer(self, name: str, new: Callable[[], Learner]) -> Run:
        blocks = self._blocks(name, Rejections(input_name(self._arguments), quiet=True))
        if ignored := field_names(self._settings.model.ignore):
            blocks = (block.without(ignored) for block in blocks)
        return self._run(new, blocks)

    def _run(self, new: Callable[[], Learner], blocks: Iterator[Block], **more: Any) -> Run:
        return measure(
            new, blocks, batch=self._arguments.batch, delay=self._arguments.delay, **more
        )

    def _blocks(self, name: str, rejections: Rejections) -> Iterator[Block]:
        seed = self._settings.model.seed if self._arguments.shuffle else None
        with reading(self._arguments, self._settings.layout, rejections, name) as (source, advance):
            for block in read_blocks(source, seed):
                if not self.sample:  # Only now, so that a bad file is refused at once.
                    self.sample = block[:1000].without(field_names(self._settings.model.ignore))
                    _load_kernels()
                yield block
                advance(len(block))


def _load_kernels() -> None:
    """Beforehand, so that compiling does not count as learning."""
    with logging_redirect_tqdm():  # A first run says that it is compiling.
        compile_kernels()


def _rivals(
    sample: Block, n_classes: int, model: ModelSettings
) -> dict[str, Callable[[], Learner]]:
    rivals: dict[str, Callable[[], Learner]] = {}
    if not peers.is_text(sample):
        rivals["river-forest"] = partial(peers.river_forest, 10, model.seed, sample)
        if find_spec("lightgbm"):
            rivals["lightgbm"] = partial(LightGbm, field_names(model.categories), model.seed)
    else:
        rivals["river-bayes"] = peers.river_bayes
        if n_classes <= 2:
            rivals["river-logistic"] = peers.river_logistic
    return rivals | {"majority": peers.Majority, "last-label": peers.LastLabel}


def _result(
    run: Run, rejections: Rejections, arguments: argparse.Namespace, settings: Settings
) -> dict[str, Any]:
    models = cast(list[MeasuredModel], list(run.learners.values()))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    largest = max((model.classifier for model in models), key=lambda each: each.learned)
    fields, rule = largest.fields(), settings.verdicts
    warnings = [each.message for each in fields.warnings]
    if (rule.max_false_positives or rule.threshold) and run.scores.number_of(
        rule.good_label
    ) is None:
        warnings.append(
            f"the budget or threshold had no effect: --good-label {rule.good_label!r} is not among "
            f"the labels, {reprlib.repr(run.scores.labels)}"
        )
    return {
        "records": run.records,
        "scored": run.scores.scored,
        "rejected": rejections.count,
        "skipped": rejections.skipped,
        "tenants": len(models),
        "batch": arguments.batch,
        "delay": arguments.delay,
        **figures(run, rule),
        "good_label": good_class(run.scores, rule),
        "fields": asdict(fields),
        "warnings": warnings,
        "drifts": sorted(at for model in models for at in model.drifts()),
        "model_bytes": sum(len(model.classifier.to_bytes()) for model in models),
        "peak_memory_bytes": peak if sys.platform == "darwin" else peak * 1024,
        "settings": asdict(settings.model),
    }


def _check_scores_path(arguments: argparse.Namespace) -> None:
    if not arguments.scores:
        return
    path = Path(arguments.scores)
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise ConfigError(f"--scores: {arguments.scores!r} cannot be written")
    inputs = filter(Path.exists, map(Path, input_paths(arguments)))
    if path.exists() and any(map(path.samefile, inputs)):
        raise ConfigError("--scores would overwrite the file that is being evaluated")


def _chart_path(arguments: argparse.Namespace) -> str | None:
    if arguments.chart is None:
        name = Path(Path(input_name(arguments)).name.removesuffix(".gz")).stem
        return None if arguments.json else f"{name}-error.png"
    path = Path(arguments.chart)
    if arguments.chart and path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ConfigError("--chart must end in .png, .svg or .pdf")
    if not path.parent.is_dir():
        raise ConfigError(f"--chart: there is no folder {str(path.parent)!r}")
    return arguments.chart or None


def _write_chart(path: str, file: str, runs: dict[str, Run], drifts: list[int]) -> str | None:
    from billhook.evaluation.chart import draw

    figure = draw(Path(file).name, {name: run.scores for name, run in runs.items()}, drifts)
    try:
        figure.savefig(path)
    except OSError as error:  # The figures may have taken long; they are still printed.
        say(f"the chart {path} was not written: {error.strerror}")
        return None
    return path
