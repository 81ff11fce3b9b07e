import numpy as np
import pytest

from billhook.policies.objectives import balanced_matrix, paper_matrix, residual_matrix
from tests.policies import pools


def equation_2(wrong):
    rows, n = wrong.shape
    matrix = np.zeros((n, n))
    for i in range(n):
        for j in range(n):
            both = (wrong[:, i] & wrong[:, j]).sum()
            if i == j:
                matrix[i, j] = both / rows
            elif both:
                matrix[i, j] = (both / wrong[:, i].sum() + both / wrong[:, j].sum()) / 2
    return matrix


@pytest.mark.parametrize("kind", pools.KINDS)
def test_the_paper_matrix_is_equation_2(kind):
    wrong = pools.errors(7, kind=kind)
    np.testing.assert_allclose(paper_matrix(wrong), equation_2(wrong))


def test_every_class_counts_alike_in_the_balanced_matrix():
    wrong, labels = pools.errors(6), np.repeat(["a", "b", "c"], [180, 15, 5])
    expected = sum(equation_2(wrong[labels == label]) for label in "abc") / 3
    np.testing.assert_allclose(balanced_matrix(wrong, labels), expected)


@pytest.mark.parametrize("shape", [(50, 6), (50, 6, 3)])
def test_the_residual_form_is_the_brier_score_of_the_averaged_members(shape):
    residuals, members = np.random.default_rng(0).uniform(-1, 1, shape), [0, 2, 5]
    brier = (residuals[:, members].mean(axis=1) ** 2).sum() / 50
    assert pools.score(residual_matrix(residuals), members) / 9 == pytest.approx(brier)


def test_a_weight_counts_as_that_many_copies_of_a_row():
    wrong, labels = pools.errors(6), np.arange(200) % 3
    weights = np.random.default_rng(0).integers(0, 4, 200) * (labels != 2)
    copies = np.repeat(np.arange(200), weights)
    for build in (paper_matrix, residual_matrix):
        np.testing.assert_allclose(build(wrong, weights), build(wrong[copies]))
    np.testing.assert_allclose(
        balanced_matrix(wrong, labels, weights), balanced_matrix(wrong[copies], labels[copies])
    )


@pytest.mark.parametrize("rows", [0, 5])
def test_no_evidence_gives_a_matrix_of_zeros(rows):
    wrong, nothing = np.ones((rows, 3), dtype=bool), np.zeros(rows)
    for matrix in (
        paper_matrix(wrong, nothing),
        residual_matrix(wrong, nothing),
        balanced_matrix(wrong, nothing, nothing),
    ):
        assert matrix.tolist() == [[0.0] * 3] * 3
