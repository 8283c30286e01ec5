"""evaluate, compare and the gate."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, bootstrap
from sklearn.metrics import accuracy_score, f1_score

import jmllc
from jmllc.core.measures import Sums, interval, shares
from tests.generated import frame, problem
from tests.judge.shop import LABELS, flags, products
from tests.support import cli

ROWS = products(2500, 1)
TRUTH = flags(ROWS.tags)


def predicted(shop, *options):
    return pd.read_csv(io.StringIO(cli("predict", shop / "test.csv", "--store", shop / "store", *options).out))


def evaluated(shop, *options):
    return json.loads(cli("evaluate", shop / "test.csv", "--store", shop / "store", "--json", *options).out)


@pytest.mark.parametrize("rows", [200, 5000])
def test_intervals_are_those_of_an_ordinary_bootstrap(rows, random):
    values, sums = random.beta(2, 3, size=rows), Sums(2, resampled=True)
    for part in np.array_split(values, 3):
        sums.add(np.column_stack([part, np.ones(len(part))]))
    low, high = bootstrap([values], np.mean, n_resamples=2000, method="percentile").confidence_interval
    assert interval(shares(*sums.samples().T)) == pytest.approx([low, high], abs=0.12 * (high - low))


@pytest.mark.parametrize("rows", [1, 5, 12, 50])
def test_intervals_of_few_rows_hold_the_true_share(rows):
    bounds = []
    for right in range(rows + 1):
        sums = Sums(2, resampled=True)
        sums.add(np.column_stack([np.arange(rows) < right, np.ones(rows)]))
        bounds.append(interval(shares(*sums.samples().T)))
    for truth in (0.05, 0.5, 0.8, 0.9, 0.97):
        holding = [right for right, (low, high) in enumerate(bounds) if low <= truth <= high]
        assert binom.pmf(holding, rows, truth).sum() > 0.91, truth


def test_a_few_right_rows_do_not_look_certain(shop, tmp_path):
    is_right = (flags(predicted(shop).labels) == TRUTH).all(axis=1)
    ROWS[np.asarray(is_right)].head(10).to_csv(tmp_path / "right.csv", index=False)
    result = json.loads(cli("evaluate", tmp_path / "right.csv", "--store", shop / "store", "--json").out)
    for name in ("micro_f1", "macro_f1", "subset_accuracy"):
        low, high = result["intervals"][name]
        assert low < 0.97 * result[name] <= high, name


@pytest.mark.parametrize(
    "options", [[], ["--threshold", 0.8], ["--top-k", 1], ["--min-labels", 4], ["--model", "v2", "--top-k", 2]]
)
def test_evaluate_measures_what_predict_writes(shop, options):
    options = [*options, "--precision", 0.9]
    answers, result = predicted(shop, *options), evaluated(shop, *options)
    listed, accepted, unreviewed = flags(answers.labels), flags(answers.accepted), ~answers.needs_review
    assert result["micro_f1"] == pytest.approx(f1_score(TRUTH, listed, average="micro"))
    assert result["subset_accuracy"] == pytest.approx(accuracy_score(TRUTH, listed))
    assert all(low <= result[name] <= high for name, (low, high) in result["intervals"].items())
    assert [result["promise"][name] for name in ("accepted", "reached", "recall", "unreviewed")] == pytest.approx(
        [accepted.sum(), TRUTH[accepted].mean(), accepted[TRUTH].mean(), unreviewed.mean()]
    )


def test_a_label_that_falls_short_of_the_promise_is_named(shop, tmp_path):
    ROWS.assign(x4=-ROWS.x4).to_csv(tmp_path / "later.csv", index=False)
    out = cli("evaluate", tmp_path / "later.csv", "--store", shop / "store", "--precision", 0.9).out
    assert "Significantly short of it: 'sale'." in out


def test_the_errors_file_has_the_wrong_rows_with_the_most_confident_first(shop, plain, tmp_path):
    evaluated(shop, "--errors", tmp_path / "errors.csv")
    errors, listed = pd.read_csv(tmp_path / "errors.csv"), flags(predicted(shop).labels)
    confidence = np.where(listed != TRUTH, np.abs(plain.predict_proba(ROWS) - TRUTH), 0).max(axis=1)
    rows = errors.row.to_numpy() - 1
    assert sorted(rows) == np.flatnonzero(confidence).tolist()
    assert errors.confidence.tolist() == pytest.approx(confidence[rows], abs=1e-6)
    assert errors.confidence.is_monotonic_decreasing
    assert errors.id.tolist() == ROWS.id[rows].tolist()
    assert (flags(errors.missed) == (TRUTH & ~listed)[rows]).all()
    assert (flags(errors.wrongly_listed) == (listed & ~TRUTH)[rows]).all()


def test_rows_that_a_model_was_trained_on_are_pointed_out(shop, plain, ruled):
    mixed = pd.concat([products(1200, 0)[:50], ROWS[:150]])
    assert "50 of the 200 rows are also in the training data" in jmllc.evaluate(plain, mixed)["warnings"][0]
    assert [text[:6] for text in jmllc.compare(plain, ruled, mixed)["warnings"]] == ["v1: 50", "v2: 50"]
    assert jmllc.evaluate(plain, ROWS[:150])["warnings"] == []


def test_a_report_never_replaces_its_input(shop):
    cli("evaluate", shop / "test.csv", "--store", shop / "store", "--errors", shop / "test.csv", code=2)
    assert len(pd.read_csv(shop / "test.csv")) == len(ROWS)


def test_compare_pairs_the_rows(shop, tmp_path):
    words = "compare", "v1", "v2", shop / "test.csv", "--store", shop / "store"
    result = json.loads(cli(*words, "--json", "--changes", tmp_path / "changes.csv").out)
    old, new = (flags(predicted(shop, "--model", version).labels) for version in ("v1", "v2"))
    gains = (new == TRUTH).all(axis=1) * 1 - (old == TRUTH).all(axis=1)
    found, error = result["measures"]["subset_accuracy"], 1.96 * gains.std() / np.sqrt(len(gains))
    assert found["interval"] == pytest.approx([gains.mean() - error, gains.mean() + error], abs=error / 4)
    by_label = dict(zip(LABELS, f1_score(TRUTH, new, average=None) - f1_score(TRUTH, old, average=None), strict=True))
    for kind, sign in (("better_labels", 1), ("worse_labels", -1)):
        expected = {name: gain for name, gain in by_label.items() if gain * sign > 0}
        assert {label["label"]: label["difference"] for label in result[kind]} == pytest.approx(expected)
    changes, changed = pd.read_csv(tmp_path / "changes.csv"), (old != new).any(axis=1)
    assert changes.id.tolist() == ROWS.id[changed].tolist()
    assert (flags(changes.added) == (new & ~old)[changed]).all()
    assert f"The tags of {changed.sum():,} rows changed" in cli(*words).out


def test_a_model_does_not_differ_from_itself(plain):
    result = jmllc.compare(plain, plain, ROWS[:200], precision=0.9)
    assert {(*found["interval"], found["verdict"]) for found in result["measures"].values()} == {(0, 0, "unclear")}
    assert (result["changed_rows"]["count"], result["better_labels"], result["worse_labels"]) == (0, [], [])


def test_models_of_pure_noise_are_seldom_told_apart(random):
    def noise(rows):
        return frame(random.standard_normal((rows, 5)), (random.random((rows, 4)) < 0.5) * 1)

    old, new = (jmllc.train(noise(60), labels="y*", preset="paper") for _ in range(2))
    verdicts = [jmllc.compare(old, new, noise(150))["measures"]["hamming_loss"]["verdict"] for _ in range(20)]
    assert verdicts.count("unclear") >= 17


@pytest.mark.parametrize("as_lists", [True, False])
def test_the_gate_credits_new_labels_and_quotes_figures_that_evaluate_gives(as_lists, tmp_path):
    def saved(name, rows, seed, labels):
        X, Y = problem(rows, seed=seed)
        tags = [";".join(f"y{at}" for at in np.flatnonzero(row[:labels])) for row in Y]
        table = frame(X, Y[:, :0]).assign(y=tags) if as_lists else frame(X, Y[:, :labels])
        table.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    options = "--labels", "y*", "--preset", "paper", "--store", tmp_path / "store"
    gated = *options, "--promote-if-better", "--test", (test := saved("test.csv", 400, 1, 4))
    cli("train", saved("old.csv", 200, 0, 2), *options)
    said = cli("train", saved("new.csv", 200, 0, 4), *gated).err
    best = jmllc.evaluate(tmp_path / "store", test)
    assert best["model_version"] == "v2"
    assert f"is {best['micro_f1']:.4f}, which beats" in said
    assert "v1 misses every tag of 'y2', 'y3'" in said
    said = cli("train", saved("few.csv", 12, 2, 4), *gated, code=3).err
    assert f"does not beat {best['micro_f1']:.4f} of v2" in said
    assert jmllc.load(tmp_path / "store").version == "v2"
