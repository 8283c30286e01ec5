import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binomtest

import jmllc
from jmllc.core.targets import Targets
from jmllc.model.decisions import Promise
from jmllc.training.cuts import examples_needed, label_cuts
from tests.generated import frame
from tests.judge.shop import products
from tests.support import cli


def fit_promise(*held_out):
    return Promise(label_cuts(*held_out))


def calibrated(random, rows, labels):
    logits = random.normal(0, 3, (rows, labels))
    return logits, Targets.of(random.random(logits.shape) < expit(logits))


@pytest.mark.parametrize(("target", "run"), [(0.8, 11), (0.9, 22), (0.95, 45), (0.99, 230)])
def test_a_label_needs_a_flawless_run_of_a_certain_length(target, run):
    def cut(rows, group_size=1):
        truth = Targets.of(np.ones((rows, 1)))
        return fit_promise(np.linspace(1, 3, rows)[:, None], truth, np.arange(rows) // group_size).cuts_for(
            target, "each"
        )[0]

    assert (cut(run), cut(run - 1)) == (1, np.inf)
    assert cut(run, group_size=5) == np.inf


def test_the_cut_is_the_lowest_whose_exact_bound_reaches_the_target(random):
    logits, targets = calibrated(random, 300, 1)
    cuts = np.sort(logits[(logits > 0) & targets.positive])
    tests = (binomtest(int(targets.positive[logits >= cut].sum()), int(np.sum(logits >= cut))) for cut in cuts)
    bounds = np.array([test.proportion_ci(0.8).low for test in tests])
    promise = fit_promise(logits, targets, np.arange(300))
    for target in (0.5, 0.75, 0.9, 0.925, 0.99):
        assert promise.cuts_for(target, "each")[0] == cuts[bounds >= target].min(initial=np.inf)


@pytest.mark.parametrize("target", [0.9, 0.95])
def test_nine_labels_in_ten_keep_the_promise_in_the_long_run(target, random):
    cuts = fit_promise(*calibrated(random, 600, 300), np.arange(600)).cuts_for(target, "each")
    later = random.normal(0, 3, 100_000)
    reached = np.array([expit(later[later >= cut]).mean() for cut in cuts if cut < np.inf])
    assert len(reached) > 200
    assert np.sum(reached < target) <= 0.13 * len(cuts)


def test_a_label_just_below_the_target_passes_about_one_time_in_three(random):
    """The figure that docs/trust.md gives: the lowest of many cuts is taken, so the nominal risk of a tenth is low."""
    logits = random.uniform(0.1, 4, (400, 1000))
    cuts = fit_promise(logits, Targets.of(random.random(logits.shape) < 0.89), np.arange(400)).cuts_for(0.9, "each")
    assert 0.2 < np.mean(cuts < np.inf) < 0.4


def test_unchecked_cells_are_no_evidence(random):
    logits, targets = calibrated(random, 600, 1)
    checked = np.arange(600) < 400
    masked = fit_promise(logits, targets.hiding(~checked), np.arange(600))
    assert (masked.cuts == fit_promise(logits[:400], targets[:400], np.arange(400)).cuts).all()


def test_a_flawless_label_is_told_how_many_examples_it_lacks():
    needed = examples_needed(np.ones((30, 1)), Targets.of(np.ones((30, 1))), np.arange(30), np.array([0.95]))
    assert needed.tolist() == [[15]]


def test_the_cards_table_foretells_new_rows(plain, shop):
    lines = {line["precision"]: line for line in plain.card["promise"]["targets"]}
    assert list(lines) == [0.8, 0.9, 0.95, 0.99]
    for target in (0.8, 0.9, 0.95):
        found = jmllc.evaluate(plain, shop / "test.csv", precision=target)["promise"]
        assert found["reached"] > target - 0.01
        for share in ("recall", "unreviewed"):
            assert found[share] == pytest.approx(lines[target][share], abs=0.1)
    assert lines[0.95]["too_little_evidence"]["rare"] > 10
    assert all({"gift", "wrapped"} <= set(line["not_precise_enough"]) for line in lines.values())
    shown = cli("models", "show", "v1", "--store", shop / "store").out
    assert all(text in shown for text in ("true tags accepted", "99.0%", "too little evidence", "The promise holds"))


def test_a_row_with_a_tag_that_is_not_accepted_or_an_unfamiliar_one_needs_review(plain):
    rows = pd.concat([products(300, 2), products(1, 3).assign(x4=500)])
    said = plain.tag(rows, threshold=0.9, precision=0.95, promise="each").to_dict("records")
    doubtful = [one for one in said if one["labels"] != one["accepted"] or one["unfamiliar"]]
    assert len(doubtful) > 10
    assert all(one["needs_review"] for one in doubtful)
    assert said[-1]["labels"]
    assert not said[-1]["accepted"]


def test_pure_noise_earns_no_promise_no_gain_and_no_rule(random):
    noise = frame(random.standard_normal((600, 20)), (random.random((600, 8)) < 0.3) * 1)
    card = jmllc.train(noise, labels="y*", kernel="linear").card
    lines = [*card["promise"]["targets"], *card["promise"]["overall"]]
    assert [(line["accepted"], line["unreviewed"], line["accepted_labels"]) for line in lines] == [(0, 0, [])] * 8
    assert abs(card["known"]["with_known"] - card["known"]["average_precision"]) < 0.015
    assert card["rules"]["found"] is None
