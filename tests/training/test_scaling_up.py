"""The Krylov and landmark bases, streaming, and the choice between them."""

import json

import numpy as np
import pytest
from scipy import sparse

from jmllc import JMLLC, load
from jmllc.commands import TrainOptions
from jmllc.errors import InputError
from jmllc.training.setup import Shape, choose_plan
from tests.generated import csv_file, frame, problem
from tests.support import cli

NEW = problem(rows=50, seed=1)[0]


@pytest.mark.parametrize("kernel", ["rbf", "exponential", "laplacian", "linear"])
@pytest.mark.parametrize("labels_lose_rank", [False, True])
def test_krylov_matches_eigen(kernel, labels_lose_rank):
    X, Y = problem(rows=1100)
    if labels_lose_rank:
        Y = np.column_stack([Y, Y[:, 0], 1 - Y[:, 1], np.zeros(1100, int)])
    # Under a weak penalty, twin labels give S mirror-image minima, and rounding picks between them.
    lambda3 = 200 if labels_lose_rank else None
    eigen, krylov = (JMLLC(kernel=kernel, solver=solver, lambda3=lambda3).fit(X, Y) for solver in ("eigen", "krylov"))
    np.testing.assert_allclose(krylov.decision_function(NEW), eigen.decision_function(NEW), atol=1e-4)
    assert krylov.objective_[-1] == pytest.approx(eigen.objective_[-1], rel=1e-6)


def test_a_wide_sparse_linear_model_is_the_same_in_both_bases():
    X, Y = sparse.random_array((400, 6000), density=0.004, format="csr", rng=0), problem(rows=400)[1]
    eigen, krylov = (JMLLC(kernel="linear", solver=solver).fit(X, Y) for solver in ("eigen", "krylov"))
    np.testing.assert_allclose(krylov.weights_, eigen.weights_, atol=1e-4)


@pytest.mark.parametrize(("loss", "tolerance"), [("squared", 1e-4), ("logistic", 2e-2)])
def test_with_every_row_a_landmark_the_model_is_the_exact_one(loss, tolerance):
    X, Y = (np.vstack([part, part[:20]]) for part in problem(rows=100))
    exact, landmarks = JMLLC(loss).fit(X, Y), JMLLC(loss, landmarks=120).fit(X, Y)
    np.testing.assert_allclose(landmarks.decision_function(NEW), exact.decision_function(NEW), atol=tolerance)


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr("jmllc.data.labelled.SAMPLE_ROWS", 500)


def trained(path, store, *options):
    card = json.loads(cli("train", path, "--labels", "y*", "--store", store, "--json", *options).out)
    return card, load(store)


@pytest.mark.usefixtures("small_sample")
def test_a_streamed_linear_model_equals_the_one_fitted_in_memory(tmp_path):
    X, Y = problem(rows=3000)
    (tmp_path / "parts").mkdir()
    for part in range(3):
        frame(X, Y)[part::3].to_parquet(tmp_path / "parts" / f"{part}.parquet", index=False)
    card, model = trained(tmp_path / "parts", tmp_path / "store", "--preset", "paper", "--kernel", "linear")
    assert (card["settings"]["streamed"], card["settings"]["exact"], card["data"]["rows"]) == (True, True, 3000)
    np.testing.assert_allclose(
        model.decision_function(NEW), JMLLC(kernel="linear").fit(X, Y).decision_function(NEW), atol=1e-8
    )
    np.testing.assert_allclose(model.cooccurrence, np.corrcoef(Y.T))


@pytest.mark.usefixtures("small_sample")
def test_a_file_sorted_by_label_streams_as_well_as_a_shuffled_one(tmp_path):
    table, test = frame(*problem(rows=6000)), csv_file(tmp_path / "test.csv", rows=2000, seed=1)
    figures = []
    for name, rows in {"shuffled": table, "sorted": table.sort_values(["y0", "y1", "y2", "y3"])}.items():
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
        options = "--landmarks", 150, "--test", test, "--suspects", tmp_path / "suspects.csv"
        card, model = trained(tmp_path / f"{name}.csv", tmp_path / name, *options)
        assert (card["settings"]["streamed"], card["settings"]["exact"]) == (True, False)
        assert model.scorer.support.shape == (150, 5)
        assert card["estimate"]["measures"]["micro_f1"] == pytest.approx(card["test"]["micro_f1"], abs=0.03)
        figures.append(card["test"]["micro_f1"])
    assert figures[0] == pytest.approx(figures[1], abs=0.015)
    assert min(figures) > 0.75


@pytest.mark.usefixtures("small_sample")
@pytest.mark.parametrize(
    "options", [["--solver", "krylov"], ["--loss", "logistic", "--landmarks", 60], ["--solver", "eigen"]]
)
def test_rows_beyond_the_sample_are_loaded_for_solvers_that_cannot_stream(options, tmp_path):
    test = csv_file(tmp_path / "test.csv", rows=2000, seed=1)
    card, _ = trained(csv_file(tmp_path / "train.csv", rows=1200), tmp_path / "store", "--test", test, *options)
    assert (card["data"]["rows"], card["settings"]["streamed"]) == (1200, False)
    assert card["estimate"]["measures"]["micro_f1"] == pytest.approx(card["test"]["micro_f1"], abs=0.04)


@pytest.mark.parametrize(
    ("rows", "labels", "width", "kernel", "gigabytes", "expected"),
    [
        (2000, 20, 100, "rbf", 16, ("eigen", False)),
        (20_000, 20, 100, "rbf", 16, ("krylov", False)),
        (20_000, 20, 100, "rbf", 1, ("landmarks", True)),
        (13_000, 983, 500, "rbf", 16, ("landmarks", False)),
        (10**6, 20, 100, "rbf", 16, ("landmarks", True)),
        (10**6, 20, 100, "linear", 16, ("columns", True)),
        (40_000, 28, 200_000, "linear", 16, ("krylov", False)),
    ],
)
def test_the_plan_follows_the_shape_and_the_memory(rows, labels, width, kernel, gigabytes, expected, monkeypatch):
    monkeypatch.setattr("jmllc.training.setup.room", lambda _: gigabytes * 2**30)
    monkeypatch.setattr("jmllc.training.setup.processors", lambda: 2)
    plan = choose_plan(Shape(rows, labels, width, 800, min(rows, 50_000)), kernel, TrainOptions(), False)
    assert (plan.basis, plan.streamed) == expected
    assert plan.memory < gigabytes * 2**30


def test_a_fit_that_cannot_be_held_is_refused_with_the_figure():
    with pytest.raises(InputError, match=r"1,000,000 rows with the eigen solver needs about 24,\d+\.\d GiB"):
        choose_plan(Shape(10**6, 20, 100, 800, 50_000), "rbf", TrainOptions(solver="eigen"), False)


def test_the_memory_limit_is_honoured(tmp_path):
    data = csv_file(tmp_path / "train.csv")
    refusal = cli("train", data, "--labels", "y*", "--store", tmp_path / "store", "--memory-limit", "10MB", code=2)
    assert "more memory" in refusal.err


@pytest.mark.usefixtures("small_sample")
def test_rules_are_held_against_every_row_of_a_stream(tmp_path):
    X, Y = problem(rows=3000)
    Y[:, 1] = 1 - Y[:, 0]
    Y[2990, :2] = 1
    frame(X, Y).to_csv(tmp_path / "train.csv", index=False)
    card, model = trained(tmp_path / "train.csv", tmp_path / "store", "--kernel", "linear", "--exclusive", "y0,y1")
    assert card["settings"]["streamed"]
    assert [row["row"] for row in card["rules"]["breaking"]] == [2991]
    assert not any({"y0", "y1"} <= set(labels) for labels in model.predict_labels(NEW, threshold=0))
