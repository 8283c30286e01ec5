import json

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit
from sklearn.metrics import f1_score, hamming_loss
from sklearn.metrics.pairwise import rbf_kernel

import jmllc
from jmllc import JMLLC, JMLLCCV, load, save
from jmllc.core.solver import Groups
from jmllc.core.targets import Targets
from jmllc.training.calibration import calibration_by_label
from jmllc.training.screening import mean_squared_gradients
from jmllc.training.split import stratified_folds
from tests.generated import TOPICS, frame, problem, tickets
from tests.support import cli

X, Y = problem(rows=500)
NEW, NEW_Y = problem(rows=3000, seed=1)


def card_of(table, tmp_path, *options):
    table.to_csv(tmp_path / "data.csv", index=False)
    return json.loads(
        cli("train", tmp_path / "data.csv", "--labels", "y*", "--store", tmp_path / "store", "--json", *options).out
    )


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_tuning_mends_bad_units_and_the_card_foretells_the_result(loss):
    units = np.array([1e4, 1, 1e-3, 1, 50])
    tuned, paper = JMLLCCV(loss=loss).fit(X * units, Y), JMLLC(loss).fit(X * units, Y)
    achieved, untuned = (f1_score(NEW_Y, model.predict(NEW * units), average="micro") for model in (tuned, paper))
    assert achieved > untuned + 0.1
    assert tuned.card_["estimate"]["measures"]["micro_f1"] == pytest.approx(achieved, abs=0.03)
    assert tuned.card_["estimate"]["beats_baseline"]
    chances = tuned.predict_proba(NEW * units)
    for low in np.arange(0, 1, 0.25):
        band = (chances >= low) & (chances < low + 0.25)
        assert NEW_Y[band].mean() == pytest.approx(chances[band].mean(), abs=0.06)


def test_irrelevant_columns_are_weighed_down_without_flattering_the_card(random):
    noisy, new = (np.hstack([rows, random.standard_normal((len(rows), 40))]) for rows in (X, NEW))
    weighted, plain = JMLLCCV().fit(noisy, Y), JMLLCCV(scale="standard").fit(noisy, Y)
    achieved = hamming_loss(NEW_Y, weighted.predict(new))
    assert achieved < hamming_loss(NEW_Y, plain.predict(new)) - 0.02
    assert weighted.card_["estimate"]["measures"]["hamming_loss"] == pytest.approx(achieved, abs=0.02)


def test_gradient_sums_match_numerical_gradients(random):
    rows, alpha = X[:15], random.standard_normal((15, 2))
    slopes = [approx_fprime(row, lambda x: (rbf_kernel(x[None], rows, gamma=0.5) @ alpha)[0]) for row in rows]
    found = mean_squared_gradients(rows, rbf_kernel(rows, gamma=0.5), alpha)
    np.testing.assert_allclose(found, np.square(slopes).sum(axis=(0, 1)), rtol=1e-5)


def test_given_values_are_fixed_and_a_seed_repeats():
    given = {"kernel": "laplacian", "scale": "minmax", "sigma": 1.5, "lambda2": 0.3, "lambda3": 7.0}
    assert JMLLCCV(**given).fit(X, Y).best_params_.items() >= given.items()
    np.testing.assert_array_equal(JMLLCCV().fit(X, Y).alpha_, JMLLCCV().fit(X, Y).alpha_)


def test_a_spent_time_budget_still_gives_a_model():
    model = JMLLCCV(time_budget=0).fit(X, Y)
    assert (len(model.card_["search"]["trials"]), model.card_["search"]["finished"]) == (1, False)
    assert model.card_["estimate"]["beats_baseline"]


@pytest.mark.parametrize(
    "options", [[], ["--loss", "logistic"], ["--landmarks", 100], ["--solver", "krylov"], ["--preset", "paper"]]
)
def test_duplicates_do_not_vouch_for_each_other(options, random, tmp_path):
    table = frame(random.standard_normal((100, 20)), (random.random((100, 4)) < 0.4) * 1)
    card = card_of(pd.concat([table] * 4), tmp_path, *options)
    assert not card["estimate"]["beats_baseline"]
    assert any("no better than the baseline" in warning for warning in card["warnings"])


@pytest.mark.parametrize("size", [10, 70])
def test_groups_do_not_vouch_for_each_other(size, random, tmp_path):
    """Labels belong to the machine, and its readings identify it, so nothing carries over to a new machine."""
    machine = np.repeat(np.arange(20), size)
    readings = random.standard_normal((20, 10))[machine] + 0.05 * random.standard_normal((len(machine), 10))
    table = frame(readings, (random.random((20, 8)) < 0.5)[machine] * 1).assign(machine=machine)
    fixed = "--kernel", "rbf", "--scale", "none"
    assert card_of(table, tmp_path, "--ignore", "machine", *fixed)["estimate"]["measures"]["hamming_loss"] < 0.05
    grouped = card_of(table, tmp_path, "--group", "machine", *fixed)["estimate"]
    assert grouped["measures"]["hamming_loss"] > 0.35
    assert ("leave-one-out" if size == 10 else "5 stratified folds") in grouped["method"]


def test_rows_that_repeat_by_nature_can_be_learned(random, tmp_path):
    colour = random.choice(["red", "green", "blue"], 300)
    card = card_of(pd.DataFrame({"colour": colour, "y0": colour == "red", "y1": colour != "blue"}), tmp_path)
    assert card["estimate"]["measures"]["hamming_loss"] == 0
    assert load(tmp_path / "store").predict_labels([["red"], ["blue"]])[1] == []
    assert any("'colour' copies the label" in warning for warning in card["warnings"])


def test_time_judges_on_the_newest_rows(tmp_path):
    drifted = np.vstack([Y[:400], 1 - Y[400:]])
    table = frame(X, drifted).assign(day=pd.date_range("2024-01-01", periods=500)).sample(frac=1, random_state=0)
    estimate = card_of(table, tmp_path, "--time", "day")["estimate"]
    assert (estimate["rows"], estimate["beats_baseline"]) == (100, False)
    assert estimate["measures"]["hamming_loss"] > 0.7
    assert "day" not in load(tmp_path / "store").schema.names


def test_each_goal_wins_its_own_measure_and_the_vector_stays_the_sign():
    def rare(seed, rows):
        random = np.random.default_rng(seed)
        features = random.standard_normal((rows, 6))
        return features, (features + 1.2 * random.standard_normal((rows, 6)) > [-0.5, 0.5, 2, 2.5, 2.8, 3]) * 1

    (features, labels), (new, truth), results = rare(0, 1000), rare(1, 20_000), {}
    for goal in ("micro-f1", "macro-f1", "hamming"):
        model = JMLLCCV(optimize=goal, kernel="linear", scale="none").fit(features, labels)
        predicted = model.predict(new)
        np.testing.assert_array_equal(
            predicted, ((new - np.median(features, axis=0)) @ model.weights_ + model.b_) @ model.S_ > 0
        )
        results[goal] = [
            *(f1_score(truth, predicted, average=a) for a in ("micro", "macro")),
            -hamming_loss(truth, predicted),
        ]
    assert np.argmax(list(results.values()), axis=0).tolist() == [0, 1, 2]


def test_calibration_recovers_a_known_map_and_never_falls(random):
    scores = random.standard_normal((20_000, 3))
    found = calibration_by_label(
        scores, Targets.of(random.random((20_000, 3)) < expit(scores * [3, 1, -1] + [-2, 0.5, 0]))
    )
    np.testing.assert_allclose([*found.slope[:2], *found.offset[:2]], [3, 1, -2, 0.5], atol=0.12)
    assert found.slope[2] > 0


def test_the_paper_preset_keeps_its_own_ranking(tmp_path):
    save(JMLLC().fit(X, Y), tmp_path)
    model = load(tmp_path)
    np.testing.assert_array_equal(model.predict_proba(NEW).argsort(), model.decision_function(NEW).argsort())


def test_folds_keep_groups_whole_and_spread_rare_labels():
    labels = np.zeros((100, 2), bool)
    labels[:10, 0] = labels[:, 1] = True
    folds = stratified_folds(labels, Groups(np.arange(100) // 2, False), 5, seed=0)
    assert (folds[::2] == folds[1::2]).all()
    assert np.bincount(folds[:10]).tolist() == [2] * 5


def test_suspects_are_the_flipped_labels(random, tmp_path):
    features, labels = problem(rows=600, noise=0)
    flipped = random.random(labels.shape) < 0.02
    table = frame(features, labels ^ flipped).assign(code=[f"T{row}" for row in range(600)])
    card_of(table, tmp_path, "--suspects", tmp_path / "suspects.csv")
    top = pd.read_csv(tmp_path / "suspects.csv")[:25]
    assert flipped[top["row"] - 1, top["label"].str[1].astype(int)].sum() >= 22
    assert top["id"].tolist() == [f"T{row - 1}" for row in top["row"]]


def test_residual_correlation_is_what_the_features_leave_unexplained(random, tmp_path):
    x, hidden, noise = random.standard_normal(800), random.standard_normal(800), random.standard_normal((800, 4))
    card_of(frame(x[:, None], (np.column_stack([x, x, hidden, hidden]) + 0.5 * noise > 0) * 1), tmp_path)
    model = load(tmp_path / "store")
    assert min(model.cooccurrence[0, 1], model.cooccurrence[2, 3], model.residual[2, 3]) > 0.45
    assert abs(model.residual[0, 1]) < 0.15


@pytest.mark.parametrize("scale", ["none", "standard", "rank"])
def test_unfamiliar_flags_one_ordinary_row_in_a_hundred_and_nearly_all_in_wrong_units(scale, tmp_path):
    save(JMLLCCV(kernel="rbf", scale=scale).fit(X + 20, Y), tmp_path)
    model = load(tmp_path)
    shares = [
        model.score(model.rows(rows)).unfamiliar.mean() for rows in (NEW + 20, (NEW + 20) * 1.8 + 32, (NEW + 20) / 1000)
    ]
    assert 0.001 < shares[0] < 0.035
    assert min(shares[1:]) > 0.99


def test_the_kernel_is_chosen_again_once_the_groups_are_weighed():
    """Three texts outweigh the numbers at first, and a linear model then leads."""
    table = frame(*problem(rows=400, features=4, labels=3)).assign(
        **{f"text{n}": tickets(400, n)["text"] for n in range(3)}
    )
    table = table.join(tickets(400)["tags"].str.get_dummies(";")[list(TOPICS)].add_prefix("y_"))
    trials = jmllc.train(table, labels="y*").card["search"]["trials"]
    assert next(trial for trial in trials if set(trial["group_weights"].values()) == {1})["kernel"] == "linear"
    assert next(trial for trial in trials if trial["won"])["kernel"] != "linear"
