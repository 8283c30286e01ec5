"""Each step against an oracle that shares no code with it."""

import numpy as np
import pytest
from scipy.linalg import solve_sylvester
from scipy.optimize import approx_fprime, minimize
from sklearn.metrics.pairwise import rbf_kernel

from jmllc.core.alternation import Penalties, Stopping
from jmllc.core.bases import eigen_basis
from jmllc.core.solver import LogisticSteps, SquaredSteps, base_bias, solve
from jmllc.core.targets import Response, Targets
from tests.generated import problem

PENALTIES = Penalties(0.1, 0.5, 2.0)
X, LABELS = problem(rows=25, labels=3)
K, Y = rbf_kernel(X, gamma=0.2), 2.0 * LABELS - 1
BASIS = eigen_basis(K.copy(), Y)
SOME_S = np.eye(3) + np.array([[0, 0.3, -0.2], [0.1, 0, 0.5], [-0.6, 0.2, 0]])
OFF_DIAGONAL = ~np.eye(3, dtype=bool)


def objective(loss, alpha, intercept, S):
    """The paper's objective, written out."""
    F, Q, off = K @ alpha @ S + intercept, alpha.T @ K @ alpha, S - np.eye(3)
    fit = np.sum((F - Y) ** 2) if loss == "squared" else np.sum(np.logaddexp(0, -Y * F))
    return fit + 0.1 * np.trace(S.T @ Q @ S) + 0.5 * np.trace(Q @ (np.eye(3) + off @ off.T)) + 2.0 * np.sum(S**2)


def with_unit_diagonal(entries):
    S = np.eye(3)
    S[OFF_DIAGONAL] = entries
    return S


def steps_for(loss):
    return SquaredSteps(BASIS, PENALTIES) if loss == "squared" else LogisticSteps(BASIS, Y, PENALTIES)


def test_squared_alpha_step_solves_the_sylvester_equation():
    centre, off = np.eye(25) - 1 / 25, SOME_S - np.eye(3)
    inverse = np.linalg.inv(SOME_S @ SOME_S.T)
    expected = solve_sylvester(
        centre @ K @ centre + 0.1 * np.eye(25),
        0.5 * (np.eye(3) + off @ off.T) @ inverse,
        centre @ Y @ SOME_S.T @ inverse,
    )
    np.testing.assert_allclose(BASIS.back(steps_for("squared").alpha_step(SOME_S).Z), expected, atol=1e-10)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_s_step_agrees_with_a_generic_optimiser(loss):
    state = steps_for(loss).alpha_step(SOME_S)
    alpha = BASIS.back(state.Z)

    def of_entries(entries):
        S = with_unit_diagonal(entries)
        return objective(loss, alpha, state.level - K.mean(axis=0) @ alpha @ S, S)

    expected = with_unit_diagonal(minimize(of_entries, np.zeros(6), tol=1e-12).x)
    np.testing.assert_allclose(steps_for(loss).s_step(state), expected, atol=2e-4)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_the_alternation_reaches_a_joint_minimum(loss):
    found = solve(BASIS, Response.of(Targets.of(Y > 0)), loss, PENALTIES)
    root = np.linalg.inv(np.linalg.cholesky(K)).T  # conditions the generic problem

    def of_everything(x):
        return objective(loss, root @ x[:75].reshape(25, 3), x[75:78], with_unit_diagonal(x[78:]))

    assert found.objectives[-1] == pytest.approx(objective(loss, found.alpha, found.intercept, found.S), rel=1e-9)
    assert found.objectives[-1] == pytest.approx(minimize(of_everything, np.zeros(84)).fun, rel=1e-6)
    assert found.converged
    assert np.all(np.diff(found.objectives) <= 0)
    assert np.all(found.S.diagonal() == 1)


def test_logistic_gradients_match_numerical_ones(random):
    steps = steps_for("logistic")
    for function, x in [
        (steps.alpha_objective(SOME_S), random.standard_normal((26, 3))),
        (steps.s_objective(steps.alpha_step(SOME_S)), SOME_S),
    ]:
        numerical = approx_fprime(x.ravel(), lambda flat, f=function, x=x: f(flat.reshape(x.shape))[0], 1e-7)
        np.testing.assert_allclose(function(x)[1].ravel(), numerical, atol=1e-4)


def test_running_out_of_alternations_is_reported():
    assert not solve(BASIS, None, "squared", PENALTIES, Stopping(alternations=1)).converged


def test_the_base_bias_is_finite_where_s_is_singular():
    np.testing.assert_allclose(base_bias(SOME_S, np.array([1.0, 2, 3])) @ SOME_S, [1, 2, 3])
    np.testing.assert_allclose(base_bias(np.ones((2, 2)), np.array([1.0, 3])), [1, 1])
