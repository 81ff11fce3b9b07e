import hashlib
import pickle
from dataclasses import make_dataclass
from pathlib import Path

import numpy as np
import pytest

from billhook import Classifier
from billhook.core.members.knn.neighbours import Neighbours
from billhook.core.members.mlp.nets import Nets
from billhook.core.members.text.scorers import Scorers
from billhook.core.members.trees.forest import Forest
from billhook.core.storage import model_file
from billhook.core.storage.migrations import VERSION
from billhook.core.storage.tags import CLASSES, TAGS, stored, stored_fields
from billhook.errors import BadModel, NewerModel
from tests.core.streams import group, taught, untidy

RECORDS, LABELS = untidy(250)


def resealed(blob):
    return blob[:-32] + hashlib.sha256(blob[:-32]).digest()


@pytest.mark.parametrize("n_rows", [0, 1, 250])
def test_a_saved_model_loads_with_its_settings(tmp_path, n_rows):
    model = taught(RECORDS[:n_rows], LABELS[:n_rows], seed=3, k=7)
    model.save(tmp_path / "model")
    loaded = Classifier.load(tmp_path / "model")
    assert (loaded.digest(), loaded.clone().settings) == (model.digest(), model.settings)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_damage_and_other_files_are_told_apart():
    blob = taught(RECORDS, LABELS).to_bytes()
    for bad, reason in [
        (blob[:-1], "damaged"),
        (blob[:9000] + bytes([blob[9000] ^ 1]) + blob[9001:], "damaged"),
        (pickle.dumps(list(range(99))), "not a billhook model"),
        (resealed(blob.replace(b'"roster","', b'"Popen2","')), "format"),
    ]:
        with pytest.raises(BadModel, match=reason):
            Classifier.from_bytes(bad)
    with pytest.raises(NewerModel, match="upgrade"):
        Classifier.from_bytes(resealed(blob[:8] + b"\x63" + blob[9:]))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda ensemble: group(ensemble, Forest).nodes["column"].fill(10**6),
        lambda ensemble: group(ensemble, Forest).nodes["child"].fill(0),
        lambda ensemble: setattr(ensemble, "elected_at", ensemble.learned + 1),
        lambda ensemble: setattr(ensemble, "learned", "many"),
        lambda ensemble: setattr(ensemble, "window", ensemble.scaler),
        lambda ensemble: ensemble.window.latest.fill(10**6),
        lambda ensemble: group(ensemble, Neighbours).y.fill(-1),
        lambda ensemble: setattr(group(ensemble, Scorers), "cells", np.zeros((4, 4), np.float32)),
        lambda ensemble: setattr(s := group(ensemble, Scorers), "keys", s.keys.astype(np.uint8)),
        lambda ensemble: setattr(s := group(ensemble, Scorers), "keys", s.keys[:, None][:, :0]),
        lambda ensemble: group(ensemble, Nets).scales.fill(1),
        lambda ensemble: ensemble.pool.roster.kinds.sort(),
    ],
)
def test_a_file_with_a_good_checksum_and_wild_indices_is_refused(spoil):
    model = taught(RECORDS, LABELS)
    spoil(model._model.mixture.ensembles[0])
    with pytest.raises(BadModel):
        Classifier.from_bytes(model.to_bytes())


def test_a_file_whose_counts_would_lead_a_kernel_astray_is_refused():
    blank, forgetful, overfull = Classifier(), Classifier(), taught(RECORDS, LABELS)
    group(blank._model.mixture.ensembles[0], Neighbours).held = 10**6
    forgetful._model.closed_rows = 100
    overfull._model.unfinished *= 200
    for model in (blank, forgetful, overfull):
        with pytest.raises(BadModel):
            Classifier.from_bytes(model.to_bytes())


def test_the_format_changes_only_on_purpose():
    """If this fails after a rename, give `stored` the old key. If the stored data really changed
    since the last release, add a migration and a new list."""
    found = [
        f"{tag}: {' '.join(each.key for each in stored_fields(tag))}" for tag in sorted(CLASSES)
    ]
    assert found == Path(__file__).with_name(f"format-{VERSION}.txt").read_text().splitlines()


def test_a_field_can_be_renamed_without_changing_the_format():
    def saved_as(attribute, **keys):
        cls = stored("example", **keys)(make_dataclass("Any", [(attribute, int), ("m", int)]))
        try:
            return model_file.dump(cls(7, 8))
        finally:
            del CLASSES[TAGS.pop(cls)]
            stored_fields.cache_clear()

    assert saved_as("a") == saved_as("z", z="a") != saved_as("z")
