import numpy as np
import pytest
from scipy.special import logit

from jmllc.model.decisions import Calibration, Choice, Decisions
from jmllc.model.scorer import Scores


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        (Choice(), "ca"),
        (Choice(threshold=0.35), "cb"),
        (Choice(threshold=0.1, top_k=3), "cba"),
        (Choice(top_k=1), "c"),
        (Choice(min_labels=3), "cba"),
        (Choice(threshold=0.95, min_labels=1), "c"),
        (Choice(top_k=1, min_labels=2), "cb"),
        (Choice(min_labels=10**12), "cbad"),
    ],
)
def test_options_apply_in_order(choice, expected):
    scores, chances = np.array([[0.1, -0.1, 0.7, 0.0]]), np.array([[0.3, 0.4, 0.9, 0.2]])
    decisions = Decisions(Scores(scores, None), Calibration(np.ones(4), logit(chances[0]) - scores[0]), choice)
    assert decisions.named(decisions.listed, np.array(list("abcd"), object)) == [list(expected)]


def test_a_score_of_zero_is_negative():
    scores = Scores(np.array([[-1.0, 0.0, 1e-300]]), None)
    assert Decisions(scores, Calibration(np.ones(3), np.zeros(3))).vector.tolist() == [[-1, -1, 1]]
