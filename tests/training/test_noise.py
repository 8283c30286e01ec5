"""On labels that are pure noise, no way of holding rows out may beat the baseline."""

import numpy as np
import pandas as pd
import pytest

import jmllc
from tests.generated import frame

# Where every row is repeated, any column tells the labels.
pytestmark = pytest.mark.filterwarnings("ignore:The feature .* restates the labels")


def noise(rows, features=10, labels=5, rate=0.45, seed=0):
    random = np.random.default_rng(seed)
    return frame(random.standard_normal((rows, features)), (random.random((rows, labels)) < rate) * 1)


def words(rows):
    random = np.random.default_rng(1)
    return [" ".join(f"w{number}" for number in random.integers(0, 600, 12)) for _ in range(rows)]


def repeated(table, times):
    """Each copy of a row is in a group of its own."""
    return pd.concat([table] * times).assign(batch=[f"b{at}" for at in range(len(table) * times)])


def assert_finds_nothing(model, method):
    estimate = model.card["estimate"]
    assert method in estimate["method"]
    assert not estimate["beats_baseline"]
    for figures in (estimate["measures"], estimate["without_S"]):
        assert figures["brier"] > 0.96 * estimate["baseline"]["brier"]
    assert all(row["recall"] < 0.02 for row in model.card["promise"]["targets"])


@pytest.mark.parametrize("grouped", [{}, {"group": "batch"}], ids=["duplicates", "groups"])
@pytest.mark.parametrize(
    ("options", "method"),
    [
        ({}, "leave-one-out"),
        ({"preset": "paper", "lambda2": 0.01, "sigma": 1.0}, "leave-one-out"),
        ({"kernel": "rbf", "landmarks": 100}, "leave-one-out"),
        ({"kernel": "rbf", "loss": "logistic"}, "folds"),
        ({"kernel": "rbf", "solver": "krylov"}, "folds"),
    ],
    ids=str,
)
def test_in_memory(options, method, grouped):
    table = repeated(noise(150), 3)
    assert_finds_nothing(jmllc.train(table, labels="y*", **options, **grouped or {"ignore": "batch"}), method)


@pytest.mark.parametrize("grouped", [{"ignore": "batch"}, {"group": "batch"}], ids=["duplicates", "groups"])
def test_streamed(grouped):
    model = jmllc.train(repeated(noise(150), 360), labels="y*", preset="paper", sigma=1.0, landmarks=150, **grouped)
    assert model.card["settings"]["streamed"]
    assert_finds_nothing(model, "a hold-out")
    assert model.card["estimate"]["measures"]["hamming_loss"] > 0.35


@pytest.mark.parametrize("grouped", [{"ignore": "batch"}, {"group": "batch"}], ids=["duplicates", "groups"])
def test_with_terms_weighed_by_the_labels(grouped, monkeypatch):
    monkeypatch.setattr("jmllc.training.setup.TERM_WEIGHT_ROWS", 100)
    table = repeated(noise(400, features=0).assign(text=words(400)), 2)
    model = jmllc.train(table, labels="y*", text="text", kernel="linear", **grouped)
    assert model.card["estimate"]["rows"] < 300
    assert_finds_nothing(model, "")


def test_by_time_when_new_rows_repeat_old_ones():
    table = pd.concat([noise(400), noise(400)[:50], noise(60, seed=1)])
    model = jmllc.train(table.assign(day=np.arange(len(table))), labels="y*", time="day", kernel="rbf")
    assert_finds_nothing(model, "the newest rows")


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_with_unknown_labels(loss, random):
    table = noise(300)
    table = table.filter(like="x").join(table.filter(like="y").where(random.random((300, 5)) < 0.5))
    model = jmllc.train(pd.concat([table] * 2), labels="y*", blank_labels="unknown", loss=loss, kernel="rbf")
    assert_finds_nothing(model, "folds")


def test_s_gets_no_credit_for_what_it_memorised():
    table, test = (noise(rows, 20, 150, 0.15, seed) for rows, seed in ((400, 0), (3000, 1)))
    card = jmllc.train(table, labels="y*", preset="paper", test=test).card
    with_S, without_S = (card["estimate"][part]["average_precision"] for part in ("measures", "without_S"))
    assert with_S == pytest.approx(without_S, abs=0.005)
    assert with_S == pytest.approx(card["test"]["average_precision"], abs=0.008)


def test_the_baseline_gets_the_commonest_set_of_labels_right():
    sets = ["a;b"] * 30 + ["c"] * 25 + ["d"] * 25 + ["e"] * 20  # no label reaches a half
    table = noise(100, labels=0).assign(tags=sets)
    assert jmllc.train(table, labels="tags", preset="paper").card["estimate"]["baseline"]["subset_accuracy"] == 0.3


def test_equally_common_labels_do_not_weaken_the_baseline():
    tables = (noise(400, labels=0, seed=seed).assign(tags=["a", "b", "c", "d"] * 100) for seed in range(8))
    estimates = [jmllc.train(table, labels="tags", preset="paper").card["estimate"] for table in tables]
    assert estimates[0]["baseline"]["average_precision"] == pytest.approx((1 + 1 / 2 + 1 / 3 + 1 / 4) / 4)
    assert sum(estimate["beats_baseline"] for estimate in estimates) <= 1  # any test of significance has false alarms
