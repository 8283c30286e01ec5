import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import label_ranking_average_precision_score

import jmllc
from jmllc.core.targets import Targets
from jmllc.model.decisions import Dependence
from jmllc.training.calibration import fit_dependence
from tests.judge.shop import LABELS, flags, products
from tests.support import cli

ROWS = products(2500, 1)
TRUTH = pd.DataFrame(flags(ROWS.tags), columns=LABELS)


@pytest.mark.parametrize("value", [True, False])
def test_probabilities_follow_the_conditional_rate(plain, value):
    taught, chosen = pd.DataFrame(flags(products(1200, 0).tags), columns=LABELS), TRUTH.gift == value
    rates = taught[taught.gift == value].mean()
    chances = plain.predict_proba(ROWS[chosen], known=[{"gift": value}] * chosen.sum())
    assert chances.mean(axis=0) == pytest.approx(rates.to_numpy(), abs=0.05)
    assert set(chances[:, LABELS.index("gift")]) == {value}
    assert abs(rates.wrapped - taught.wrapped.mean()) > 0.2


def test_a_row_of_which_nothing_is_known_is_answered_as_usual(plain, monkeypatch):
    informed = plain.predict_proba(ROWS[:3], known=[{}, None, {"gift": None}])
    monkeypatch.delattr(Dependence, "shifts")
    assert (informed == plain.predict_proba(ROWS[:3])).all()


def test_independent_labels_move_nothing(random):
    logits = random.normal(-2, 1.5, (1500, 30))
    targets = Targets.of(random.random(logits.shape) < expit(logits))
    dependence = fit_dependence(logits, targets, np.arange(1500))
    assert np.abs(dependence.shifts(logits, targets)).mean() < 0.05


def test_the_reported_gain_is_that_of_new_rows(plain, shop, random):
    several = TRUTH.sum(axis=1) > 1
    truth = TRUTH[several].to_numpy()
    told = (random.random(truth.shape) * truth).argmax(axis=1)
    rest = np.arange(len(LABELS)) != told[:, None]
    before, after = (
        label_ranking_average_precision_score(*(cells[rest].reshape(len(rest), -1) for cells in (truth, chances)))
        for known in (None, [{LABELS[at]: True} for at in told])
        for chances in [plain.predict_proba(ROWS[several], known=known)]
    )
    assert after - before > 0.01
    for report in (plain.card["known"], jmllc.evaluate(plain, shop / "test.csv", known=True)["known"]):
        assert report["with_known"] - report["average_precision"] == pytest.approx(after - before, abs=0.01)


def test_the_conditional_matrix_has_the_signs_of_the_dependence(plain):
    matrix = pd.DataFrame(plain.correlations("conditional"), LABELS, LABELS)
    assert matrix.wrapped.gift > 2
    assert matrix.food.pets < -1
    assert abs(matrix.sale.gift) < 0.3


@pytest.fixture
def completed(shop, tmp_path):
    def run(columns, *options, code=0):
        ROWS[:3].drop(columns="tags").assign(**columns).to_csv(tmp_path / "part.csv", index=False)
        words = tmp_path / "part.csv", "--store", shop / "store", "--output-format", "jsonl"
        return cli("predict", *words, "--known", *options, code=code)

    return run


LISTED, ANSWERED = [{"gift": True, "tea": True}, {}, {"sale": True}], [{"gift": True}, {}, {"gift": False}]


@pytest.mark.parametrize(
    ("columns", "options", "known"),
    [
        ({"tags": ["gift;tea", "", "sale"]}, [], LISTED),
        ({"tags": ["Gift, TEA ", " ", "sale"]}, [], LISTED),
        ({"tags": ['["gift", "tea"]', "[]", '["sale"]']}, [], LISTED),
        ({"so far": ["gift/tea", "", "sale"]}, ["--labels", "so far", "--label-separator", "/"], LISTED),
        ({"gift": ["x", "", ""], "tea": ["x", "", ""], "sale": ["", "", "x"]}, [], LISTED),
        ({"tags": ["", "", ""]}, [], [{}] * 3),
        ({"gift": ["1", "", "0"]}, [], ANSWERED),
        ({"gift": ["yes", "", "no"], "sale": ""}, [], ANSWERED),
        ({"gift": [1, -1, 0]}, ["--unknown-label", "-1"], ANSWERED),
        ({"tags": ['{"gift": true}', "", '{"gift": false}']}, [], ANSWERED),
    ],
)
def test_a_partly_tagged_file_is_completed(completed, plain, columns, options, known):
    outcome = completed(columns, *options)
    found = [json.loads(line) for line in outcome.out.splitlines()]
    assert np.allclose([row["probabilities"] for row in found], plain.predict_proba(ROWS[:3], known=known))
    assert [row["labels"] for row in found] == plain.predict_labels(ROWS[:3], known=known)
    assert [row["vector"] for row in found] == plain.predict(ROWS[:3]).tolist()
    assert "Ignored" not in outcome.err


@pytest.mark.parametrize(
    ("columns", "code", "message"),
    [
        ({}, 2, "finds no label column: 'tags'"),
        ({"gift": [1, -1, 0]}, 2, "--unknown-label -1"),
        ({"tags": ["gifts", "", "tea"]}, 0, "lacks these known tags, so they are not among its labels: 'gifts'"),
    ],
)
def test_what_cannot_be_used_is_named(completed, columns, code, message):
    assert message in completed(columns, code=code).err


def test_known_tags_stay_with_their_rows_around_empty_lines(shop, tmp_path):
    header, *lines = ROWS[:4].assign(tags=["rare", "", "", "rare"]).to_csv(index=False).splitlines()
    (tmp_path / "part.csv").write_text("\n".join([header, lines[0], ",,,,,,,", *lines[1:]]))
    out = cli("predict", tmp_path / "part.csv", "--store", shop / "store", "--known", "--keep", "*").out
    assert (pd.read_csv(io.StringIO(out))["probability:rare"] == 1).tolist() == [True, False, False, False, True]
