import numpy as np
import pytest
from scipy.special import logit

from jmllc.model.decisions import Choice, chosen_labels, signs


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
    assert chosen_labels(np.array(list("abcd"), object), scores, logit(chances), choice) == [list(expected)]


def test_a_score_of_zero_is_negative():
    assert signs(np.array([-1.0, 0.0, 1e-300])).tolist() == [-1, -1, 1]
