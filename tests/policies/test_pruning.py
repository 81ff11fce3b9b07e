"""The contract that every pruning policy keeps, then what is particular to each."""

import subprocess
import sys
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

from billhook import prune
from billhook.core.settings import OBJECTIVES, POLICIES
from billhook.policies.objectives import paper_matrix
from billhook.policies.pruning import WARM_WIDTH, Evidence, choose
from tests.policies import pools

every_policy = pytest.mark.parametrize(
    ("policy", "solver"), [*((policy, "lowrank") for policy in POLICIES), ("sdp", "scs")]
)


def classes(n, rows=300):
    rng = np.random.default_rng(n)
    truth = rng.integers(0, 3, rows)
    votes = (truth[:, None] + pools.errors(n, rows=rows) * rng.integers(1, 3, (rows, n))) % 3
    return votes, truth


@every_policy
@pytest.mark.parametrize("kind", pools.KINDS)
def test_k_distinct_members_come_back_with_their_objective(policy, solver, kind):
    wrong = pools.errors(9, kind=kind)
    for k in (1, 4, 9):
        chosen = prune(wrong, k, policy=policy, solver=solver)
        members = chosen.members.tolist()
        assert members == sorted(set(members) & set(range(9)))
        assert len(members) == (9 if policy == "all" else k)
        assert chosen.objective == pytest.approx(pools.score(paper_matrix(wrong), members))
        assert (chosen.bound is None) == (chosen.gap is None) == (policy != "sdp")
        assert chosen.warm.shape == (9, WARM_WIDTH)
        assert np.isfinite(chosen.warm).all()


@every_policy
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_a_seed_fixes_the_choice_and_the_input_is_untouched(policy, solver, objective):
    wrong = pools.errors(24) * 1.0
    wrong.flags.writeable = False
    options = {"policy": policy, "solver": solver, "objective": objective}
    one, two = (prune(wrong, 8, labels=np.arange(200) % 2, **options) for _ in range(2))
    assert (one.members.tolist(), one.bound) == (two.members.tolist(), two.bound)
    assert one.warm.tobytes() == two.warm.tobytes()


@every_policy
@pytest.mark.parametrize("n", [0, 1, 3, 4, 30])
def test_a_young_pool_with_no_scored_rows_still_gets_voters(policy, solver, n):
    seen = Evidence(np.zeros((n, n)), np.zeros((0, n), int), np.zeros(0, int), np.arange(n))
    chosen = choose(policy, seen, 3, solver=solver)
    assert len(set(chosen.members)) == (n if policy == "all" else min(n, 3))
    assert chosen.gap in (None, 0.0)


@pytest.mark.parametrize("policy", ["kappa", "diversity", "best", "newest"])
def test_sdp_scores_lower_than_each_baseline(policy):
    wrong = pools.errors(50)
    assert prune(wrong, 12).objective < prune(wrong, 12, policy=policy).objective


def test_best_and_newest_take_what_their_names_say():
    seen = Evidence(np.diag([0.3, 0.1, 0.4, 0.2]), None, None, np.array([9, 1, 7, 3]))
    assert choose("best", seen, 2).members.tolist() == [1, 3]
    assert choose("newest", seen, 2).members.tolist() == [0, 2]


@pytest.mark.parametrize("k", [1, 4, 7])
def test_kappa_takes_the_least_alike_pairs_first(k):
    votes, truth = classes(10)
    wrong = votes != truth[:, None]
    pairs = sorted(combinations(range(10), 2), key=lambda p: cohen_kappa_score(*votes[:, p].T))
    queue = [i for pair in pairs for i in sorted(pair, key=lambda i: wrong[:, i].sum())]
    chosen = prune(wrong, k, policy="kappa", votes=votes, labels=truth)
    assert chosen.members.tolist() == sorted(list(dict.fromkeys(queue))[:k])


def test_diversity_starts_from_the_best_and_adds_whoever_disagrees_most():
    votes, truth = classes(12)
    wrong = votes != truth[:, None]
    waiting, taken = sorted(range(12), key=lambda i: wrong[:, i].sum()), []
    while len(taken) < 5:
        taken.append(max(waiting, key=lambda i: (votes[:, taken] != votes[:, [i]]).sum()))
        waiting.remove(taken[-1])
    names = np.array(["ham", "spam", "eggs"])
    chosen = prune(wrong, 5, policy="diversity", votes=names[votes], labels=names[truth].tolist())
    assert chosen.members.tolist() == sorted(taken)


def test_the_balanced_objective_and_weights_can_favour_a_rare_class():
    labels = np.arange(100) < 5
    wrong = np.column_stack([labels, np.arange(100) >= 90])
    assert prune(wrong, 1).members.tolist() == [0]
    assert prune(wrong, 1, objective="balanced", labels=labels).members.tolist() == [1]
    assert prune(wrong, 1, weights=1 + 9 * labels).members.tolist() == [1]


def test_the_residual_objective_pairs_members_whose_errors_cancel():
    chosen = prune([[0.4, -0.4, 0.1], [-0.3, 0.3, 0.1]], 2, objective="residual")
    assert chosen.members.tolist() == [0, 1]


def test_lists_frames_and_other_layouts_give_the_same_choice():
    wrong = pools.errors(30)
    for same in (wrong.tolist(), pd.DataFrame(wrong), np.asfortranarray(wrong, dtype=np.uint8)):
        assert prune(same, np.int32(8)).members.tolist() == prune(wrong, 8).members.tolist()


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("errors", {"errors": [True, False]}),
        ("errors", {"errors": np.zeros((0, 3))}),
        ("errors", {"errors": np.zeros((2, 3, 2))}),
        ("errors", {"errors": np.zeros((1, 10_001))}),
        ("errors", {"errors": [[0, 1], [1]]}),
        ("errors", {"errors": [[0, np.nan]]}),
        ("errors", {"errors": [[0, None]]}),
        ("errors", {"errors": [[0, 0.5]]}),
        ("errors", {"errors": [["spam", "ham"]]}),
        ("errors", {"errors": [[0, 7]], "objective": "residual"}),
        *(("k", {"k": k}) for k in (0, -1, 4, 1.5, True, "2", None)),
        ("policy", {"policy": "oldest"}),
        ("objective", {"objective": None}),
        ("solver", {"solver": "mosek"}),
        ("seed", {"seed": -1}),
        ("labels", {"objective": "balanced"}),
        ("labels", {"votes": np.eye(3)}),
        ("labels", {"labels": [0, 1]}),
        ("labels", {"labels": ["a", "b", np.nan]}),
        ("votes", {"labels": [0, 1, 0], "votes": [0, 1, 0]}),
        *(("weights", {"weights": w}) for w in ([1], [1, -1, 1], [0, 0, 0], [1, 1, np.inf])),
    ],
)
def test_a_bad_argument_is_named(name, arguments):
    with pytest.raises(ValueError, match=rf"^{name}\b"):
        prune(**{"errors": np.eye(3, dtype=bool), "k": 2} | arguments)


def test_the_policies_load_without_their_heavy_optional_imports():
    code = (
        "import sys; from billhook.policies import gdl, pruning, routers;"
        "print(*{'cvxpy', 'sklearn', 'pandas'} & set(sys.modules), end='')"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == ""
