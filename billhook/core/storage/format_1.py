"""Format 1 to format 2. In format 1 an object was {"class": NAME, "fields": {...}}."""

from typing import Any

import numpy as np

from billhook.core.storage import format_1_text
from billhook.core.storage.tags import CLASSES, stored_fields

Node = dict[str, Any]

_NO_INTS = np.zeros(0, np.int64)
_KINDS = ["tree", "linear", "net", "neighbours", "logistic", "bayes"]
_TAGS = {
    "Answers": "scored-answers",
    "Balance": "balance",
    "Batch": "batch",
    "Budget": "verdict-rule",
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
        part["settings"]["label_delay"] = 1_000
        part["settings"] |= {"ignore": "", "categories": "", "date_order": "auto"}
    model |= {"categories": [], "reads_amounts": False}
    model |= {"ranked": _blank("ranked-answers"), "samples": _blank("samples")}
    model["names"] = _blank("field-names")
    model["schema"]["clocks"] = _blank("clocks")
    model["rule"] = model["budget"] | {"threshold": 0.5, "min_good_labels": 0}
    is_text = format_1_text.is_text(model["schema"], mixture["ensembles"])
    model |= {
        "text_detector": _blank(
            "text-detector", is_text=is_text, is_first_period=not model["closed_rows"]
        ),
        "mailboxes": _blank(
            "mailboxes", packed={"names": [], "packed": [_NO_INTS, np.zeros(0, np.uint8)]}
        ),
        "implied_allowance": 0,
        "is_sample": not model["balance"]["doubt"],
    }
    for ensemble in mixture["ensembles"]:
        ensemble |= {"balance": _blank("balance"), "round": None}
        _list_groups(ensemble)
        _name_kinds(ensemble["pool"]["roster"], ensemble["timeline"])
        if scorers := ensemble["pool"]["scorers"]:
            pushes = np.zeros((0, scorers["classes"].shape[1]), np.float32)
            scorers["ledger"] = _blank("ledger", pushes=pushes)
            if is_text:
                n_labels = model["balance"]["counts"] / len(mixture["ensembles"])
                format_1_text.start_svm(ensemble, n_labels)
    for chunk in model["unfinished"]:
        _flag_notes(chunk)
        chunk["batch"]["owners"] = np.zeros_like(chunk["batch"]["tokens"])
    _list_recent(model["history"])
    return model


def _retagged(node: Any) -> Any:
    if isinstance(node, list):
        return list(map(_retagged, node))
    if not isinstance(node, dict):
        return node
    fields = {_KEYS.get(key, key): _retagged(value) for key, value in node["fields"].items()}
    if node["class"] == "ErrorMatrix":
        fields["fingerprints"] = _NO_INTS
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
    groups = (pool[name] for name in ("scorers", "neighbours", "nets", "forest"))
    pool["groups"] = list(filter(None, groups))


def _blank(tag: str, **values: Any) -> Node:
    """Return a part that format 1 lacked, as a new model has it."""
    new = CLASSES[tag]()
    return {"tag": tag} | {key: getattr(new, name) for key, name, _ in stored_fields(tag)} | values


def _name_kinds(roster: Node, timeline: Node) -> None:
    roster["kinds"] = [_KINDS[number] for number in roster["kinds"].astype(np.uint64)]
    timeline["kinds"] = list(_KINDS)
    timeline["samples"] = [codes >> 5 << 10 | codes & 31 for codes in timeline["samples"]]


def _flag_notes(chunk: Node) -> None:
    """A correction was not scored, and an answer of -2 meant that none was served."""
    notes = chunk["notes"]
    notes[:, 4] = notes[:, 4].clip(-1)
    flags = notes[:, 3] == -1, np.zeros(len(notes)), np.ones(len(notes))
    chunk["notes"] = np.column_stack([notes, *flags])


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
