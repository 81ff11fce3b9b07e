"""Format 1 to format 2. In format 1 an object was {"class": NAME, "fields": {...}}."""

from typing import Any

import numpy as np

from billhook.arrays import Doubles, widened
from billhook.core.data.batch import NO_LABELS, VALUE, WORD, starts_of
from billhook.core.features.text_detector import WORDS_PER_VALUE
from billhook.core.members.text import memory
from billhook.core.members.text.dual import from_logistic
from billhook.core.storage.tags import CLASSES, stored_fields

Node = dict[str, Any]

_MASTERED_LABELS = 100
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
    is_text = _is_text(model)
    model |= {
        "text_detector": _blank("text-detector", is_text=is_text, is_first_period=not is_text),
        "mailboxes": _blank(
            "mailboxes", packed={"names": [], "packed": [NO_LABELS, np.zeros(0, np.uint8)]}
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
                _start_svm(ensemble, model["balance"]["counts"] / len(mixture["ensembles"]))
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
        fields["fingerprints"] = NO_LABELS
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


def _is_text(model: Node) -> bool:
    """Three words in a record made it text then, even if they only spelled a table's categories."""
    ensembles = model["mixture"]["ensembles"]
    messages = [each for ensemble in ensembles for each in ensemble["rehearsal"]["messages"]]
    if not messages:
        return False
    kinds, x = np.concatenate(messages) & 3, np.concatenate([e["window"]["x"] for e in ensembles])
    numbers = np.isfinite(np.delete(x, ensembles[0]["score_columns"], axis=1)).sum() / len(x)
    n_values = np.count_nonzero(kinds == VALUE) + numbers * len(messages)
    return bool(np.count_nonzero(kinds == WORD) >= WORDS_PER_VALUE * n_values)


def _start_svm(ensemble: Node, n_labels: Doubles) -> None:
    """The SVM takes over the logistic scorer's weights, and the messages kept for rehearsal."""
    scorers, kept = ensemble["pool"]["scorers"], ensemble["rehearsal"]
    n_classes, y = scorers["classes"].shape[1], kept["y"]
    n_labels, notes = widened(n_labels, n_classes), np.zeros((len(y), memory.N_NOTES))
    notes[:, memory.CLASS], notes[:, memory.WEIGHT], notes[:, memory.BORN] = y, 1, n_labels[y]
    scorers["cells"], scorers["classes"] = from_logistic(scorers["cells"], scorers["classes"])
    scorers |= {"tag": "svm", "n_labels": n_labels, "is_mastered": n_labels >= _MASTERED_LABELS}
    scorers["progress"] = np.array([0.0, 2 * len(y)])
    scorers["memory"] = _blank(
        "memory",
        starts=starts_of(np.array(list(map(len, kept["messages"])), np.int64)),
        settled=np.concatenate([np.zeros(0, np.uint32), *kept["messages"]]),
        notes=notes,
        pushes=np.zeros((len(y), n_classes), np.float32),
        fingerprints=kept["fingerprints"],
        n_dropped=(n_labels - np.bincount(y, minlength=n_classes)).clip(0).astype(np.int64),
    )
    ensemble["pool"]["roster"]["kinds"][scorers["indices"][0]] = "svm"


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
