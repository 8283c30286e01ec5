import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator

from jmllc import JMLLC, JMLLCCV, load, save
from jmllc.errors import InputError
from jmllc.training.setup import Plan
from tests.generated import problem

X, Y = problem()
NEW = problem(rows=30, seed=1)[0]
FORMS = [{"loss": loss, "kernel": kernel} for loss in ("squared", "logistic") for kernel in ("rbf", "linear")]
NOT_APPLICABLE = {
    ("JMLLC", "check_array_api_input"),  # runs only where SciPy's array API mode is on
    ("JMLLCCV", "check_array_api_input"),
    ("JMLLC", "check_classifiers_multilabel_output_format_predict_proba"),  # it has no probabilities
}
# The checks expect a threshold of a half, which is what `hamming` gives.
CHECKS = [
    pytest.param(estimator, check, id=f"{type(estimator).__name__}-{check.func.__name__}")
    for prototype in (JMLLC(), JMLLCCV(kernel="rbf", scale="standard", optimize="hamming"))
    for estimator, check in estimator_checks_generator(prototype)
    if (type(estimator).__name__, check.func.__name__) not in NOT_APPLICABLE
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("estimator", "check"), CHECKS)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_scores_are_the_papers_formula():
    model, sigma = JMLLC().fit(X, Y), pdist(X).mean()
    base = np.exp(-cdist(NEW, X, "sqeuclidean") / (2 * sigma**2)) @ model.alpha_ + model.b_
    np.testing.assert_allclose(model.decision_function(NEW), base @ model.S_, atol=1e-9)


def test_with_one_label_the_linear_forms_are_ridge_and_logistic_regression():
    y = 2 * Y[:, 0] - 1
    ours = JMLLC(kernel="linear").fit(X, y).decision_function(NEW)
    np.testing.assert_allclose(ours, Ridge(0.51).fit(X, y).predict(NEW), atol=1e-10)
    ours = JMLLC("logistic", "linear").fit(X, y).decision_function(NEW)
    np.testing.assert_allclose(ours, LogisticRegression(C=50, tol=1e-10).fit(X, y).decision_function(NEW), atol=1e-3)


@pytest.mark.parametrize("form", FORMS)
def test_awkward_labels_and_rows(form):
    labels = np.column_stack([Y[:, 0], Y[:, 0], 1 - Y[:, 0], np.zeros(120), np.ones(120)]).astype(int)
    features = np.column_stack([X, np.full(120, 0.1)])
    model = JMLLC(**form).fit(np.tile(features, (2, 1)), np.tile(labels, (2, 1)))
    scores = model.decision_function(features)
    assert np.isfinite(scores).all()
    np.testing.assert_allclose(scores[:, 0], scores[:, 1], atol=1e-3)
    np.testing.assert_allclose(scores[:, 0], -scores[:, 2], atol=1e-3)
    assert (model.predict(features)[:, 3:] == [0, 1]).all()
    np.testing.assert_array_equal(model.S_[3:], np.eye(5)[3:])
    np.testing.assert_array_equal(model.S_[:, 3:], np.eye(5)[:, 3:])


@pytest.mark.parametrize(
    "estimator", [*(JMLLC(**form) for form in FORMS), JMLLC(solver="krylov"), JMLLC(landmarks=5), JMLLCCV()]
)
def test_equal_rows_give_the_commoner_class(estimator, tmp_path):
    model = estimator.fit(np.full((12, 3), 7.7), np.array([[1, 0, 0]] * 11 + [[0, 1, 0]]))
    assert model.predict([[7.7] * 3]).tolist() == [[1, 0, 0]]
    save(model, tmp_path)
    assert load(tmp_path).predict([[7.7] * 3]).tolist() == [[1, -1, -1]]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_a_large_offset_loses_no_precision(form, storage):
    plain, shifted = (JMLLC(**form).fit(storage(X.round(2) + offset), Y) for offset in (0, 1.7e9))
    np.testing.assert_allclose(shifted.decision_function(NEW + 1.7e9), plain.decision_function(NEW), atol=2e-3)


@pytest.mark.parametrize("columns", [[0, 1, 2, 3, 4], [0, 1, 2, 3, 0]])
def test_a_linear_model_keeps_narrow_columns_beside_a_very_wide_one(columns):
    y, narrow, times = 2.0 * Y[:, 0] - 1, X[:, columns], np.random.default_rng(7).standard_normal((120, 1))
    design = np.block([[narrow, times, np.ones((120, 1))], [np.sqrt(0.51) * np.eye(5), np.zeros((5, 2))]])
    expected = design[:120] @ np.linalg.lstsq(design, np.append(y, np.zeros(5)))[0]  # so wide that it goes unpenalised
    wide = np.column_stack([narrow, 1.7e18 + 1e16 * times])
    np.testing.assert_allclose(JMLLC(kernel="linear").fit(wide, y).decision_function(wide), expected, atol=1e-8)


@pytest.mark.filterwarnings("ignore:The targets are ±1")
@pytest.mark.parametrize("coding", [Y, 2 * Y - 1, Y.astype(bool), Y.astype(float)])
def test_predictions_come_in_the_coding_given(coding):
    predicted = JMLLC().fit(X, coding).predict(X)
    assert predicted.dtype == coding.dtype
    assert set(np.unique(predicted)) == set(np.unique(coding))
    assert (predicted == coding).mean() > 0.8


def test_pipeline_grid_search_and_pickle():
    pipeline = make_pipeline(StandardScaler(), JMLLC())
    search = GridSearchCV(pipeline, {"jmllc__lambda2": [0.5, 1e5]}, scoring="f1_micro", cv=3).fit(X, Y)
    assert search.best_params_ == {"jmllc__lambda2": 0.5}
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(NEW), search.predict(NEW))


def test_not_converging_warns(monkeypatch):
    monkeypatch.setattr("jmllc.core.solver.alternate", lambda steps, S, _: (steps.alpha_step(S), [1.0], False))
    with pytest.warns(ConvergenceWarning, match="lambda3"):
        JMLLC().fit(X, Y)


@pytest.mark.parametrize(
    "parameters",
    [{"lambda2": 0}, {"lambda3": -1}, {"sigma": np.nan}, {"kernel": "cubic"}, {"loss": "logistic", "solver": "krylov"}],
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(InputError, match=next(iter(parameters))):
        JMLLC(**parameters).fit(X, Y)


@pytest.mark.parametrize("estimator", [*(JMLLC(**form) for form in FORMS), JMLLC(landmarks=30), JMLLCCV()])
def test_a_saved_estimator_predicts_the_same_from_arrays_frames_and_dicts(estimator, tmp_path):
    frame, new = (pd.DataFrame(rows, columns=list("abcde")) for rows in (X, NEW))
    assert save(estimator.fit(frame, Y), tmp_path, label_names=list("wxyz")) == "v1"
    for path in (tmp_path, tmp_path / "v1", tmp_path / "v1" / "model.joblib"):
        model = load(path)
        assert (model.version, model.label_names) == ("v1", list("wxyz"))
        for rows in (NEW, new[list("edcba")], new.to_dict("records"), sparse.csr_array(NEW)):
            np.testing.assert_allclose(model.decision_function(rows), estimator.decision_function(new), atol=1e-4)
    np.testing.assert_allclose(model.S, estimator.S_, atol=1e-9)


def test_a_pipeline_cannot_be_saved(tmp_path):
    with pytest.raises(InputError, match="other steps"):
        save(make_pipeline(StandardScaler(), JMLLC()).fit(X, Y), tmp_path)


def test_the_best_parameters_repeat_a_model_with_column_weights(random):
    rows, labels = problem(rows=400)
    noisy = np.hstack([rows, random.standard_normal((400, 20))])
    tuned = JMLLCCV().fit(noisy, labels)
    again = JMLLCCV(**json.loads(json.dumps(tuned.best_params_))).fit(noisy, labels)
    assert repr(tuned.best_params_["column_weights"]) == "<weights for 25 columns>"
    np.testing.assert_allclose(again.decision_function(noisy), tuned.decision_function(noisy), atol=1e-5)


def test_signed_targets_warn_of_scikit_learns_scorers():
    with pytest.warns(UserWarning, match="0/1 targets"):
        JMLLC().fit(X, 2 * Y - 1)


def test_any_kind_of_seed():
    def alpha(seed):
        return JMLLC(landmarks=20, random_state=seed).fit(X, Y).alpha_

    np.testing.assert_array_equal(alpha(np.int64(5)), alpha(5))
    np.testing.assert_array_equal(alpha(np.random.RandomState(1)), alpha(np.random.RandomState(1)))
    assert not np.array_equal(alpha(np.random.RandomState(1)), alpha(np.random.RandomState(2)))


def test_the_estimator_is_exact_where_the_paper_preset_is_and_says_when_it_cannot_be(monkeypatch):
    monkeypatch.setattr("jmllc.training.setup.EIGEN_ROWS_WITHOUT_KRYLOV", 50)
    assert JMLLC().fit(X, Y).solver_ == "eigen"
    monkeypatch.setattr("jmllc.training.setup._eigen", lambda *_: Plan("eigen", np.inf))
    monkeypatch.setattr("jmllc.training.setup._krylov", lambda *_: Plan("krylov", np.inf))
    with pytest.warns(UserWarning, match="landmarks approximate it"):
        assert JMLLC().fit(X, Y).solver_ == "landmarks"
