import numpy as np
import pytest

from jmllc.core.kernels import Kernel
from jmllc.loop.choosing import NOISE, most_informative


@pytest.mark.parametrize("labelled", [0, 6])
def test_each_choice_is_the_one_that_a_refit_finds_best(random, labelled):
    count, X = 25, random.normal(size=(25 + labelled, 3))
    K, weights = Kernel("rbf").between(X, X), random.random(count)
    centring = np.eye(len(X)) - np.r_[np.ones(count), np.zeros(labelled)] / count
    prior = centring @ K @ centring.T
    prior /= prior.diagonal()[:count].mean()

    def variance_left(rows):
        explained = prior[:, rows] @ np.linalg.inv(prior[np.ix_(rows, rows)] + NOISE * np.eye(len(rows))) @ prior[rows]
        return weights @ (prior - explained).diagonal()[:count]

    known = list(range(count, len(X)))
    for _ in range(count):
        known.append(min(set(range(count)) - set(known), key=lambda row: variance_left([*known, row])))
    assert most_informative(K, weights, count + 5).tolist() == known[labelled:]
