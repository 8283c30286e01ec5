import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from jmllc.core.alternation import Penalties
from jmllc.core.bases import eigen_basis
from jmllc.core.solver import KEEP_S, Groups, left_out_ridge, left_out_scores, solve
from tests.generated import problem

PENALTIES = Penalties(0.1, 0.4, 1.0)
CODES = np.array([0, 0, 0, 1, 2, 2, 3, 4, 4, 4, 4, *range(5, 24)])


def refitted(K, Y, codes, S):
    scores = np.empty(Y.shape)
    for group in np.unique(codes):
        inside, outside = codes != group, codes == group
        fit = solve(eigen_basis(K[np.ix_(inside, inside)], Y[inside]), None, "squared", PENALTIES, KEEP_S, S)
        scores[outside] = K[np.ix_(outside, inside)] @ fit.coef + fit.intercept
    return scores


@pytest.mark.parametrize("groups", [Groups(np.arange(30), True), Groups(CODES, True), Groups(CODES, False)])
def test_formulas_equal_real_refits(groups):
    X, labels = problem(rows=30, labels=3)
    K, Y = rbf_kernel(X[groups.codes] if groups.alike else X, gamma=0.2), 2.0 * labels - 1
    basis = eigen_basis(K.copy(), Y)
    S = solve(basis, None, "squared", PENALTIES).S
    assert np.abs(S - np.eye(3)).max() > 0.1
    np.testing.assert_allclose(
        left_out_scores(basis, Y, groups, PENALTIES, S), refitted(K, Y, groups.codes, S), atol=1e-9
    )
    screened = left_out_ridge(K.astype(np.float32), Y, groups, PENALTIES.ridge)
    np.testing.assert_allclose(screened, refitted(K, Y, groups.codes, np.eye(3)), atol=1e-4)
