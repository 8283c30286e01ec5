"""A model that drops support rows must score new rows as the whole fit does, or keep them all."""

import numpy as np
import pytest

import jmllc
from tests.generated import frame, problem


@pytest.fixture(autouse=True)
def small_models_are_thinned(monkeypatch):
    monkeypatch.setattr("jmllc.training.decomposition.FEWEST_KEPT", 60)
    monkeypatch.setattr("jmllc.training.decomposition.ROUND", 20)


def trained(X, Y, **options):
    return jmllc.train(frame(X, Y), labels="y*", scale="standard", lambda1=0.3, lambda2=0.3, **options)


@pytest.mark.parametrize("kernel", ["laplacian", "rbf", "exponential"])
def test_fewer_rows_give_nearly_the_same_scores_on_new_rows(kernel, tmp_path):
    X, Y = problem(rows=600, features=2)
    X[300:350] = X[:50]
    trained(X, Y, kernel=kernel, sigma=2.0, store=tmp_path)
    thin, whole = jmllc.load(tmp_path), trained(X, Y, kernel=kernel, sigma=2.0, solver="eigen")
    assert len(thin.alpha) == thin.card["settings"]["support_rows"] <= 300
    assert len(whole.alpha) == 600
    new = problem(rows=2000, features=2, seed=1)[0]
    scores, expected = thin.decision_function(new), whole.decision_function(new)
    assert np.mean((scores - expected) ** 2) < 0.015 * expected.var(axis=0).mean()
    support = thin.encoder.encode(thin.rows(X[np.array(thin.support_ids) - 1]))
    K = thin.scorer.kernel.between(thin.encoder.encode(thin.rows(new)), support)
    np.testing.assert_allclose(scores, (K @ thin.alpha + thin.b) @ thin.S, atol=1e-4)


def test_every_row_is_kept_where_each_matters_and_by_the_paper_preset(random):
    noise = random.standard_normal((300, 30)), random.integers(0, 2, (300, 3))
    assert len(trained(*noise, kernel="laplacian").alpha) == 300
    assert len(trained(*problem(rows=300, features=2), preset="paper").alpha) == 300
