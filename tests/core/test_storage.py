import hashlib
import pickle

import numpy as np
import pytest

from billhook import Classifier
from billhook.errors import BadModel, NewerModel
from tests.core.streams import taught, untidy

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
        (resealed(blob.replace(b'"Census"', b'"Popen2"')), "format"),
    ]:
        with pytest.raises(BadModel, match=reason):
            Classifier.from_bytes(bad)
    with pytest.raises(NewerModel, match="upgrade"):
        Classifier.from_bytes(resealed(blob[:8] + b"\x63" + blob[9:]))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda ensemble: ensemble.pool.forest.nodes["column"].fill(10**6),
        lambda ensemble: ensemble.pool.forest.nodes["child"].fill(0),
        lambda ensemble: setattr(ensemble, "tended_at", ensemble.learned + 1),
        lambda ensemble: ensemble.window.latest.fill(10**6),
        lambda ensemble: ensemble.pool.neighbours.y.fill(-1),
        lambda ensemble: setattr(ensemble.pool.scorers, "cells", np.zeros((4, 4), np.float32)),
        lambda ensemble: setattr(s := ensemble.pool.scorers, "keys", s.keys.astype(np.uint8)),
        lambda ensemble: setattr(s := ensemble.pool.scorers, "keys", s.keys[:, None][:, :0]),
        lambda ensemble: ensemble.pool.nets.scales.fill(1),
        lambda ensemble: ensemble.pool.roster.kinds.fill(2),
    ],
)
def test_a_file_with_a_good_checksum_and_wild_indices_is_refused(spoil):
    model = taught(RECORDS, LABELS)
    spoil(model._model.team.ensembles[0])
    with pytest.raises(BadModel):
        Classifier.from_bytes(model.to_bytes())


def test_a_file_whose_counts_would_lead_a_kernel_astray_is_refused():
    blank, forgetful, overfull = Classifier(), Classifier(), taught(RECORDS, LABELS)
    blank._model.team.ensembles[0].pool.neighbours.held = 10**6
    forgetful._model.closed_rows = 100
    overfull._model.unfinished *= 200
    for model in (blank, forgetful, overfull):
        with pytest.raises(BadModel):
            Classifier.from_bytes(model.to_bytes())
