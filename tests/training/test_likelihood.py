"""Column weights by marginal likelihood, against differences of the objective as it is written."""

import numpy as np
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist

from jmllc.training.screening import likelihood_factors, likelihood_gradient


def test_the_gradient_is_that_of_the_objective(random):
    X, Y = random.standard_normal((40, 3)), random.standard_normal((40, 2))

    def objective(logs):
        scaled = X * np.exp(logs[:-1])
        K = np.exp(-cdist(scaled, scaled)) + np.exp(logs[-1]) * np.eye(40)
        return 20 * np.log((Y * np.linalg.solve(K, Y)).sum(axis=0)).sum() + np.linalg.slogdet(K)[1]

    expected = approx_fprime(np.log([1, 1, 1, 0.3]), objective, 1e-6)
    np.testing.assert_allclose(likelihood_gradient(X, Y, 0.3), expected, rtol=1e-3, atol=1e-3)


def test_the_columns_that_cause_the_labels_get_the_weight(random):
    X = random.standard_normal((300, 8)).astype(np.float32)
    factors = likelihood_factors(X, np.sign(X[:, :1] * X[:, 1:2]), seed=0)
    assert factors[:2].min() > 3 * factors[2:].max()
