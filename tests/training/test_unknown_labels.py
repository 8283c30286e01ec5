"""Labels that nobody has checked, against fits on the known rows alone and against a generic optimiser."""

import json

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, recall_score
from sklearn.metrics.pairwise import rbf_kernel

import jmllc
from jmllc import JMLLC, JMLLCCV
from jmllc.core.alternation import Penalties
from jmllc.core.solver import Gram, KnownCells
from jmllc.core.targets import Response, Targets
from tests.generated import frame, problem
from tests.support import cli

X, Y = problem(rows=150)
NEW, NEW_Y = problem(rows=2000, seed=1)
PINNED_S = {"lambda1": 0.2, "lambda2": 0.3, "lambda3": 1e12}


def hidden(labels, share=0.5, seed=0):
    return np.where(np.random.default_rng(seed).random(labels.shape) < share, np.nan, labels)


def ridge_scores(K, y, K_new, ridge):
    """Kernel ridge regression with a free intercept, from its bordered system."""
    ones = np.ones((len(y), 1))
    solution = np.linalg.solve(np.block([[K + ridge * np.eye(len(y)), ones], [ones.T, 0]]), np.append(y, 0))
    return K_new @ solution[:-1] + solution[-1]


@pytest.mark.parametrize("solver", [{"solver": "eigen"}, {"solver": "krylov"}, {"landmarks": len(X)}], ids=str)
def test_squared_loss_equals_a_refit_of_each_label_on_its_known_rows(solver):
    given = hidden(Y)
    found = JMLLC(sigma=2.0, **PINNED_S, **solver).fit(X, given).decision_function(NEW)
    for scores, y in zip(found.T, given.T, strict=True):
        rows, signs = X[~np.isnan(y)], 2 * y[~np.isnan(y)] - 1
        expected = ridge_scores(rbf_kernel(rows, gamma=1 / 8), signs, rbf_kernel(NEW, rows, gamma=1 / 8), 0.5)
        np.testing.assert_allclose(scores, expected, atol=5e-4)


def test_logistic_loss_equals_a_refit_of_each_label_on_its_known_rows():
    given = hidden(Y)
    found = JMLLC("logistic", kernel="linear", **PINNED_S).fit(X, given).decision_function(NEW)
    for scores, y in zip(found.T, given.T, strict=True):
        refit = LogisticRegression(C=1, tol=1e-10).fit(X[~np.isnan(y)], y[~np.isnan(y)])
        np.testing.assert_allclose(scores, refit.decision_function(NEW), atol=5e-3)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_with_s_learned_the_fit_is_a_minimum_of_the_masked_objective(loss):
    given, (width, labels) = hidden(Y), (X.shape[1], Y.shape[1])
    model = JMLLC(loss, kernel="linear", lambda1=0.2, lambda2=0.3, lambda3=5).fit(X, given)
    signs, free = 2 * given - 1, ~np.eye(labels, dtype=bool)

    def objective(values):
        W, intercept, mixing = np.split(values, [width * labels, (width + 1) * labels])
        W, S = W.reshape(width, labels), np.eye(labels)
        S[free] = mixing
        scores, Q, away = X @ W @ S + intercept, W.T @ W, S - np.eye(labels)
        errors = (scores - signs) ** 2 if loss == "squared" else np.log1p(np.exp(-signs * scores))
        shrinkage = 0.2 * np.trace(S.T @ Q @ S) + 0.3 * np.trace(Q @ (np.eye(labels) + away @ away.T))
        return np.nansum(errors) + shrinkage + 5 * np.sum(S**2)

    intercept = model.decision_function(np.zeros((1, width)))[0]
    ours = np.concatenate([model.weights_.ravel(), intercept, model.S_[free]])
    assert np.abs(model.S_[free]).max() > 0.01
    assert objective(ours) == pytest.approx(minimize(objective, ours).fun, rel=1e-5)


def test_hiding_rows_is_leaving_them_out(random):
    K, held = rbf_kernel(X, gamma=0.2), random.random(len(X)) < 0.3
    response = Response.of(Targets.of(Y)).hiding(held)
    scores = KnownCells(Gram(len(X), K.__matmul__, None), response).scores(Penalties(0.2, 0.3, 1), np.eye(4), 1e-10)
    for found, y in zip(scores[held].T, Y.T, strict=True):
        expected = ridge_scores(K[~held][:, ~held], 2 * y[~held] - 1, K[held][:, ~held], 0.5)
        np.testing.assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_tuning_on_half_the_cells_stays_calibrated_and_the_card_foretells_the_result(loss):
    rows, labels = problem(rows=500)
    given = hidden(labels)
    masked, as_no = (JMLLCCV(loss=loss, kernel="rbf").fit(rows, some) for some in (given, np.nan_to_num(given)))
    ours, theirs = (brier_score_loss(NEW_Y.ravel(), model.predict_proba(NEW).ravel()) for model in (masked, as_no))
    assert ours < 0.75 * theirs
    assert masked.predict_proba(NEW).mean() == pytest.approx(NEW_Y.mean(), abs=0.03)
    assert masked.card_["estimate"]["measures"]["brier"] == pytest.approx(ours, abs=0.02)
    assert masked.card_["data"]["unknown_cells"] == np.isnan(given).sum()


def test_the_card_the_correlations_and_evaluate_skip_unknown_cells(tmp_path):
    given = frame(X, hidden(Y))
    given.to_csv(tmp_path / "blank.csv", index=False)
    given.fillna(-1).to_csv(tmp_path / "marked.csv", index=False)
    job = "--labels", "y*", "--preset", "paper", "--store", tmp_path / "store"
    cli("train", tmp_path / "blank.csv", *job, "--blank-labels", "unknown")
    figures = json.loads(cli("evaluate", tmp_path / "blank.csv", *job[-2:], "--json").out)
    model, labels = jmllc.load(tmp_path / "store"), given.filter(like="y")
    marked = jmllc.train(tmp_path / "marked.csv", labels="y*", preset="paper", unknown_label=-1)
    np.testing.assert_array_equal(model.decision_function(NEW), marked.decision_function(NEW))
    np.testing.assert_allclose(model.card["training_rates"], labels.mean())
    np.testing.assert_allclose(model.correlations("cooccurrence"), labels.corr(), atol=1e-12)
    wrong = (model.predict(X) > 0) != labels
    assert figures["hamming_loss"] == pytest.approx(wrong.to_numpy()[labels.notna()].mean())


def test_a_label_added_for_a_quarter_of_the_rows_keeps_its_recall():
    table = frame(*problem(rows=400)).assign(id=[f"r{at}" for at in range(400)])
    model = jmllc.train([table.drop(columns="y3"), table[["id", "y3"]][:100]], labels="y*", id="id", kernel="rbf")
    assert recall_score(NEW_Y[:, 3], model.predict(NEW)[:, model.label_names.index("y3")] > 0) > 0.7


def test_a_label_that_is_only_ever_confirmed_is_not_given_to_every_row():
    table = frame(X, Y.astype(float))
    table["y0"] = table["y0"].where(table["y0"] == 1)
    with pytest.warns(jmllc.ReadingWarning, match="always true"):
        model = jmllc.train(table, labels="y*", blank_labels="unknown", kernel="rbf")
    assert np.mean(model.predict(NEW)[:, 0] > 0) < NEW_Y[:, 0].mean() + 0.15
    assert any("No row is known to lack 'y0'" in warning for warning in model.card["warnings"])


def test_a_cluster_refuses_unknown_labels_by_name():
    with pytest.raises(ValueError, match="unknown labels"):
        jmllc.train(frame(X, hidden(Y)), labels="y*", blank_labels="unknown", dask="local")


def test_a_feature_that_copies_a_label_is_noticed_where_the_label_is_known():
    table = frame(X, hidden(Y)).assign(leak=Y[:, 2] * 3 + 1)
    with pytest.warns(jmllc.ReadingWarning, match="leak"):
        warnings = jmllc.train(table, labels="y*", blank_labels="unknown", preset="paper").card["warnings"]
    assert [text for text in warnings if "copies" in text] == [
        "The feature 'leak' copies the label 'y2'. Pass --ignore leak if it will not be known in time."
    ]
