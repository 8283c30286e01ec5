import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from jmllc.core.measures import Tally
from jmllc.core.targets import PairSums, Targets


def test_a_worked_case():
    truth = np.array([[1, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0], [1, 1, 1, 1]], bool)
    scores = np.array([[0.9, 0.5, -0.1, -0.7], [0.3, 0.3, -1, -1], [1, -1, -1, -1], [1, 1, 1, 1]])
    tally = Tally(4).add(Targets.of(truth), scores > 0, scores)
    # Row 1 ranks its labels first and third. Row 2's label ties for first, so counts as second. The rest are unranked.
    assert tally.ranked_rows == 2
    assert tally.measures() == pytest.approx(
        {
            "hamming_loss": 4 / 16,
            "one_error": 1 / 2,
            "coverage": (2 + 1) / 2,
            "ranking_loss": (1 / 4 + 1 / 3) / 2,
            "average_precision": ((1 + 2 / 3) / 2 + 1 / 2) / 2,
            "micro_f1": 12 / 16,
            "macro_f1": (4 / 6 + 4 / 5 + 2 / 3 + 1) / 4,
            "subset_accuracy": 1 / 4,
        }
    )


@given(st.integers(0, 10**6), st.integers(3, 8))
def test_measures_agree_with_scikit_learn_through_ties_and_chunks(seed, labels):
    random = np.random.default_rng(seed)
    truth, scores = random.random((30, labels)) < 0.4, random.integers(-2, 3, (30, labels)).astype(float)
    found = (
        Tally(labels)
        .add(Targets.of(truth[:7]), scores[:7] > 0, scores[:7])
        .add(Targets.of(truth[7:]), scores[7:] > 0, scores[7:])
        .measures()
    )
    ranked = truth.any(axis=1) & ~truth.all(axis=1)
    pair = truth[ranked], scores[ranked]
    assert found["coverage"] == pytest.approx(metrics.coverage_error(*pair) - 1)
    assert found["ranking_loss"] == pytest.approx(metrics.label_ranking_loss(*pair))
    assert found["average_precision"] == pytest.approx(metrics.label_ranking_average_precision_score(*pair))
    assert found["macro_f1"] == pytest.approx(metrics.f1_score(truth, scores > 0, average="macro", zero_division=0))


def test_a_single_label_cannot_be_ranked():
    truth = np.array([[True], [False]])
    assert Tally(1).add(Targets.of(truth), truth, truth * 1.0).measures()["average_precision"] is None


def test_correlations_are_undefined_for_a_constant_column(random):
    A = np.column_stack([random.random((50, 2)), np.ones(50)])
    found = PairSums.of(A, np.ones(A.shape, bool)).correlations
    np.testing.assert_allclose(found[:2, :2], np.corrcoef(A[:, :2].T))
    assert np.isnan(found[2]).all()
