"""Figures for rows that nobody has tagged: `evaluate --expected`, and the sentence that ends `next`."""

import json
import re

import numpy as np
import pytest

import jmllc
from jmllc.core.measures import MEASURES
from tests.generated import frame, problem
from tests.judge.shop import products
from tests.support import cli

OVERALL = {"precision": 0.9, "promise": "overall"}


def test_expected_figures_are_those_that_the_tags_would_show(plain, shop):
    rows = products(2500, 1)
    true = jmllc.evaluate(plain, shop / "test.csv", **OVERALL)
    expected = jmllc.evaluate(plain, rows.drop(columns="tags"), expected=True, **OVERALL)
    assert expected.keys() >= true.keys()
    for name in set(MEASURES) - {"coverage", "subset_accuracy"}:
        assert expected[name] == pytest.approx(true[name], abs=0.04), name
    for name in ("accepted", "reached", "recall", "unreviewed"):
        assert expected["promise"][name] == pytest.approx(true["promise"][name], abs=0.03), name


def test_noise_is_not_expected_to_do_better_than_it_does(random):
    noise = frame(random.standard_normal((2150, 8)), (random.random((2150, 6)) < 0.3) * 1)
    model = jmllc.train(noise[:150], labels="y*")
    expected, true = (jmllc.evaluate(model, noise[150:], expected=how)["micro_f1"] for how in (True, False))
    assert expected == pytest.approx(true, abs=0.05)


@pytest.mark.parametrize(
    ("trained", "change", "reason"),
    [
        (60, lambda rows: rows[200:], "60 rows"),
        (150, lambda rows: rows[200:] * 50, "unlike"),
        (150, lambda rows: rows[:150], "all of these"),
    ],
)
def test_figures_are_withheld_with_their_reason(trained, change, reason):
    rows = frame(*problem(400))
    model = jmllc.train(rows[:trained], labels="y*")
    found = jmllc.evaluate(model, change(rows.filter(like="x")), expected=True)
    assert [found[name] for name in MEASURES] == [None] * len(MEASURES)
    assert reason in found["withheld"]
    assert reason in found["warnings"][0]


def test_next_says_what_share_would_be_applied_and_how_that_has_moved(tmp_path):
    store, pool = ("--store", tmp_path / "store"), tmp_path / "pool.csv"
    products(1500, 1).drop(columns="tags").to_csv(pool, index=False)
    products(1500, 1).to_csv(tmp_path / "truth.csv", index=False)
    said = []
    for rows in (60, 120, 600):
        products(600, 0)[:rows].to_csv(tmp_path / "train.csv", index=False)
        cli("train", tmp_path / "train.csv", "--labels", "tags", "--kernel", "linear", *store)
        said.append(cli("next", pool, "-n", 5, *store).err.splitlines()[-1])
    assert "%" not in said[0]
    assert "No earlier figure" in said[1]
    shares = re.search(r"expected to apply (\d+)%.* up from (\d+)% with v2", said[2])
    flags = "--precision", 0.9, "--promise", "overall", "--json", *store
    true = [json.loads(cli("evaluate", tmp_path / "truth.csv", "--model", v, *flags).out) for v in ("v3", "v2")]
    assert np.array(shares.groups(), float) / 100 == pytest.approx([one["promise"]["recall"] for one in true], abs=0.05)
