"""--reuse-settings"""

import shutil
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import jmllc
from tests.generated import frame, problem, tickets
from tests.release.contract import HERE
from tests.release.record import tables
from tests.support import cli


def with_idle_columns(rows=400, seed=0):
    X, Y = problem(rows=rows, seed=seed)
    return frame(np.hstack([X, np.random.default_rng(seed + 9).standard_normal((rows, 12))]), Y)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (with_idle_columns(), {"labels": "y*"}),
        (frame(*problem()), {"labels": "y*", "loss": "logistic", "optimize": "hamming", "landmarks": 40, "seed": 3}),
        (frame(*problem()), {"labels": "y*", "preset": "paper"}),
        (tickets().assign(size=np.arange(200) % 7 / 2), {"labels": "tags"}),
    ],
)
def test_the_same_rows_give_the_same_model_and_card_without_a_search(table, options, tmp_path):
    first = jmllc.train(table, store=tmp_path, **options)
    with mock.patch("jmllc.training.pipeline.search", side_effect=AssertionError):
        second = jmllc.train(table, store=tmp_path, reuse_settings=True)
    np.testing.assert_array_equal(second.decision_function(table), first.decision_function(table))
    assert (second.card["settings"], second.card["estimate"]) == (first.card["settings"], first.card["estimate"])
    assert (second.version, second.card["search"]) == ("v2", None)


def test_new_rows_and_a_new_label_are_learned_with_the_old_weights(tmp_path):
    first = jmllc.train(with_idle_columns(300).drop(columns="y3"), labels="y*", store=tmp_path)
    more, test = pd.concat([with_idle_columns(300), with_idle_columns(600, 1)]), with_idle_columns(2000, 2)
    second = jmllc.train(more, labels="y*", store=tmp_path, reuse_settings=True, test=test)
    assert first.recipe.encoding.column_weights
    assert (second.recipe.encoding, second.label_names[-1]) == (first.recipe.encoding, "y3")
    assert second.card["estimate"]["measures"]["micro_f1"] == pytest.approx(second.card["test"]["micro_f1"], abs=0.025)


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [({}, ["--kernel", "linear"], "--kernel is not that of v1"), ({"x9": 1.5}, [], "features are not those of v1")],
)
def test_a_recipe_that_does_not_apply_is_searched_for_again(change, options, words, tmp_path):
    table, job = frame(*problem()), [tmp_path / "a.csv", "--labels", "y*", "--store", tmp_path, "--reuse-settings"]
    table.to_csv(tmp_path / "a.csv", index=False)
    assert "no current model" in cli("train", *job, "--kernel", "rbf").err
    table.assign(**{name: table["x0"] ** 2 * value for name, value in change.items()}).to_csv(job[0], index=False)
    assert words in cli("train", *job, *options, "--force").err
    assert jmllc.load(tmp_path).card["search"]


@pytest.mark.parametrize("name", ["kernel", "linear", "mixed", "text"])
def test_a_format_1_model_lends_what_it_has(name, tmp_path):
    store = shutil.copytree(HERE / "models/format-1" / name, tmp_path / "store")
    tables()[name][0].head(60).to_csv(tmp_path / "a.csv", index=False)
    assert "searching for the rest" in cli("train", tmp_path / "a.csv", "--store", store, "--reuse-settings").err
    old, new = (jmllc.load(store, version).card["settings"] for version in ("v1", "v2"))
    assert all(old[key] == new[key] for key in ("preset", "loss", "kernel", "scale"))
    assert old["lambda2"] == new["lambda2"] or name == "mixed"  # which had weights on its groups of features


def test_a_search_makes_a_refit_needless_but_not_the_reverse(tmp_path):
    def version(table, **options):
        return jmllc.train(table, labels="y*", store=tmp_path, skip_unchanged=True, **options).version

    old, new = frame(*problem()), frame(*problem(seed=1))
    assert [version(old), version(old, reuse_settings=True)] == ["v1", "v1"]
    assert [version(new, reuse_settings=True), version(new, reuse_settings=True), version(new)] == ["v2", "v2", "v3"]
