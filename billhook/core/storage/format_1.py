"""Format 1 to format 2. In format 1 an object was {"class": NAME, "fields": {...}}."""

from typing import Any

import numpy as np

Node = dict[str, Any]

_KINDS = ["tree", "linear", "net", "neighbours", "logistic", "bayes"]
_TAGS = {
    "Answers": "scored-answers",
    "Balance": "balance",
    "Batch": "batch",
    "Budget": "budget",
    "Calibration": "calibration",
    "Census": "column-selector",
    "Chunk": "chunk",
    "Classes": "classes",
    "Cut": "cut",
    "DriftWatch": "drift-detector",
    "Ensemble": "ensemble",
    "ErrorMatrix": "error-matrix",
    "Forest": "forest",
    "History": "history",
    "Loans": "loans",
    "Model": "model",
    "ModelSettings": "settings",
    "Neighbours": "neighbours",
    "Nets": "nets",
    "Pool": "pool",
    "Rehearsal": "replay-buffer",
    "Roster": "roster",
    "Scale": "scaler",
    "Schema": "schema",
    "Scorers": "scorers",
    "Starts": "partition",
    "Team": "mixture",
    "Timeline": "timeline",
    "Window": "window",
}
_KEYS = {
    "census": "selector",
    "prints": "fingerprints",
    "recipes": "variants",
    "scale": "scaler",
    "seats": "indices",
    "surveyed_at": "refreshed_at",
    "team": "mixture",
    "tended_at": "elected_at",
    "trees": "retirable",
    "watch": "detector",
}


def upgrade(tree: Node) -> Node:
    model = _retagged(tree)
    mixture = model["mixture"]
    mixture["partition"] = mixture["starts"]
    for part in (model, mixture, *mixture["ensembles"]):
        _reset_idle_settings(part["settings"])
    for ensemble in mixture["ensembles"]:
        _list_groups(ensemble)
        _name_kinds(ensemble["pool"]["roster"], ensemble["timeline"])
    for chunk in model["unfinished"]:
        _flag_notes(chunk)
    _list_recent(model["history"])
    return model


def _retagged(node: Any) -> Any:
    if isinstance(node, list):
        return list(map(_retagged, node))
    if not isinstance(node, dict):
        return node
    fields = {_KEYS.get(key, key): _retagged(value) for key, value in node["fields"].items()}
    return {"tag": _TAGS[node["class"]], **fields}


def _reset_idle_settings(settings: Node) -> None:
    """Settings that have no effect were accepted then."""
    if settings["specialists"] < 2:
        settings |= {"specialists": 0, "specialist_field": "", "budget": 0.4, "router": "neighbour"}
    if settings["policy"] != "sdp":
        settings |= {"solver": "lowrank", "prune_interval": 25}
    if settings["policy"] not in ("sdp", "best"):
        settings["objective"] = "residual"
    if settings["policy"] == "all":
        settings["k"] = min(25, settings["pool_size"])


def _list_groups(ensemble: Node) -> None:
    """The pool had a field for each group, and the ensemble held some of the groups' state."""
    pool = ensemble["pool"]
    pool["forest"]["effort"] = ensemble["effort"]
    if ensemble["settings"]["members"] == "chunk-trees":
        pool["forest"]["tag"] = "chunk-trees"
    if pool["scorers"]:
        pool["scorers"]["replay_buffer"] = ensemble["rehearsal"]
    groups = (pool[name] for name in ("scorers", "neighbours", "nets", "forest"))
    pool["groups"] = list(filter(None, groups))


def _name_kinds(roster: Node, timeline: Node) -> None:
    roster["kinds"] = [_KINDS[number] for number in roster["kinds"].astype(np.uint64)]
    timeline["kinds"] = list(_KINDS)
    timeline["samples"] = [codes >> 5 << 10 | codes & 31 for codes in timeline["samples"]]


def _flag_notes(chunk: Node) -> None:
    """A correction was not scored, and an answer of -2 meant that none was served."""
    notes = chunk["notes"]
    notes[:, 4] = notes[:, 4].clip(-1)
    chunk["notes"] = np.column_stack([notes, notes[:, 3] == -1, np.zeros(len(notes))])


def _list_recent(history: Node) -> None:
    """Only fading sums were kept. Rows with the same rates stand in until real ones come."""
    sums, (true, said, both) = history["recent"], history["by_class"]
    n_rows, classes = min(1_000, int(history["totals"][0])), np.arange(len(true))
    ring = history["recent"] = np.zeros((1_000, 6), np.uint8)
    if not n_rows:
        return
    middles = (np.arange(n_rows) + 0.5) * sums[0] / n_rows

    def dealt(amounts: Any) -> Any:
        return np.tile(classes, 2)[np.cumsum(amounts)[:-1].searchsorted(middles)]

    ring[:n_rows, :4] = middles[:, None] < sums
    ring[:n_rows, 4], ring[:n_rows, 5] = dealt([*true - both, *both]), dealt([*said - both, *both])
    ring[:n_rows] = np.random.default_rng(0).permutation(ring[:n_rows])
