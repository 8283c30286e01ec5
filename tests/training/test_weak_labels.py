"""Weak labels teach a model, and only checked ones judge it."""

import json
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

import jmllc
from tests.generated import frame, problem, weakly_tagged
from tests.support import cli, refused

ROWS, FRESH = weakly_tagged(500), weakly_tagged(1500, seed=1)
CHECKED = ROWS[:80][["text", "tags"]]
WEAK = ROWS[["text", "llm"]].rename(columns={"llm": "tags"})


def pairs(cells):
    return {(row, tag) for row, cell in enumerate(cells) for tag in cell if tag not in ("", "[]")}


def flags_of(rows):
    return rows["tags"].str.get_dummies(";").drop(columns="")


def accepted(model, rows, **options):
    """The number of tags that are accepted at 0.9, and the share of them that is right."""
    said = pairs(model.tag(rows.drop(columns="tags"), precision=0.9, **options)["accepted"])
    return len(said), len(said & pairs(rows["tags"].str.split(";"))) / max(1, len(said))


def micro_f1(model, rows=FRESH):
    return jmllc.evaluate(model, rows)["micro_f1"]


def trained(*data, **options):
    return jmllc.train(*data, **{"labels": "tags", "kernel": "linear"} | options)


@pytest.fixture(scope="module")
def alone():
    return trained(CHECKED)


@pytest.fixture(scope="module")
def model():
    return trained(CHECKED, weak=WEAK)


def test_weak_rows_teach_what_the_checked_ones_lack_and_the_promise_holds(model, alone):
    assert micro_f1(model) > micro_f1(alone) + 0.1
    count, precision = accepted(model, FRESH)
    assert count > 1.5 * accepted(alone, FRESH)[0]
    assert precision >= 0.9


def test_the_card_rests_on_the_checked_rows_alone(model):
    card = model.card
    assert card["data"]["rows"] == card["estimate"]["rows"] == card["promise"]["rows"] == len(model.trained_keys) == 80
    assert card["training_rates"] == pytest.approx(flags_of(CHECKED).mean().tolist())
    assert card["estimate"]["measures"]["micro_f1"] == pytest.approx(micro_f1(model), abs=0.05)
    assert (card["weak"]["rows"], card["weak"]["learned_rows"], card["weak"]["compared_rows"]) == (420, 420, 80)


def test_the_card_says_how_right_the_weak_labels_are(model):
    true, said = (pairs(ROWS[name][:80].str.split(";")) for name in ("tags", "llm"))
    for figures in (model.card["weak"]["overall"], *model.card["weak"]["per_label"]):
        own, given = ({pair for pair in some if figures["label"] in (None, pair[1])} for some in (true, said))
        for name, count in (("precision", len(given)), ("recall", len(own))):
            assert figures[name] == len(own & given) / count
            interval = binomtest(len(own & given), count).proportion_ci(method="wilson")
            assert figures[f"{name}_interval"] == pytest.approx(list(interval), abs=1e-4)


@pytest.mark.parametrize("rows", [FRESH, ROWS[80:]], ids=["new", "learned"])
def test_a_rows_own_weak_labels_improve_its_answer_under_the_promise(model, rows):
    assert accepted(model, rows, weak_labels="llm")[1] >= 0.9
    assert jmllc.evaluate(model, FRESH, weak_labels="llm")["micro_f1"] > micro_f1(model)


def test_rows_without_weak_labels_and_all_scores_stay_as_they_are(model):
    rows = FRESH[:200].assign(llm=FRESH["llm"].where(FRESH.index % 2 == 0))
    plain, helped = (model.tag(rows, precision=0.9, weak_labels=name) for name in (None, "llm"))
    pd.testing.assert_frame_equal(plain[1::2], helped[1::2])
    pd.testing.assert_frame_equal(*(one.filter(regex="^(score|vector)") for one in (plain, helped)))
    assert (plain["probability:bug"] != helped["probability:bug"])[::2].all()
    again = pickle.loads(pickle.dumps(model)).tag(rows, precision=0.9, weak_labels="llm")
    pd.testing.assert_frame_equal(again, helped)


def test_an_empty_list_says_that_the_source_gave_no_label_and_a_blank_says_nothing(model):
    rows = pd.DataFrame({"text": [FRESH["text"][0]] * 3, "llm": ["[]", "", " Bug"]})
    empty, blank, given = model.tag(rows, weak_labels="llm")["probability:bug"]
    assert empty < blank < given


@pytest.mark.parametrize("kind", ["noise", "inverted", "renamed", "another task"])
def test_bad_weak_labels_cost_nothing_and_break_no_promise(alone, kind):
    flags = flags_of(ROWS)
    cells = {"noise": flags.sample(frac=1, random_state=0), "inverted": 1 - flags}.get(kind, np.roll(flags, 1, axis=1))
    names = [f"other {name}" for name in flags] if kind == "another task" else flags.columns
    weak = pd.DataFrame(np.asarray(cells), columns=names).assign(text=ROWS["text"])
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        model = trained(CHECKED, weak=weak, weak_labels=list(names))
    assert any("not labels of the model" in str(one.message) for one in said) == (kind == "another task")
    assert model.label_names == alone.label_names
    assert micro_f1(model) >= micro_f1(alone) - 0.01
    count, precision = accepted(model, FRESH)
    assert not count or precision >= 0.9


def test_weak_labels_that_match_the_checked_noise_give_no_figure_for_new_rows(random):
    X, _ = problem(rows=400)
    rows = frame(X, random.random((400, 4)) < 0.4)
    card = jmllc.train(rows[:60], labels="y*", weak=rows).card
    assert not card["estimate"]["beats_baseline"]
    assert not any(line["accepted"] for line in card["promise"]["overall"])
    assert card["weak"]["with_own"]["micro_f1"] > 0.95


def test_with_no_checked_row_the_model_is_unmeasured_and_accepts_nothing():
    model = trained(weak=WEAK)
    assert model.card["unmeasured_labels"] == model.label_names
    assert model.card["data"]["rows"] == model.card["estimate"]["rows"] == 0
    assert micro_f1(model) > 0.8
    with pytest.warns(UserWarning, match="weak labels were not used"):
        said = model.tag(FRESH, precision=0.5, weak_labels="llm")
    assert not said["accepted"].any()
    assert said["needs_review"].all()


@pytest.mark.parametrize("checked", [2, 5, 12, 25])
def test_the_first_checked_rows_do_no_harm(checked):
    assert micro_f1(trained(CHECKED[:checked], weak=WEAK)) > 0.8


@pytest.mark.parametrize(
    "options", [{}, {"solver": "krylov"}, {"landmarks": 60}, {"preset": "paper"}, {"kernel": "linear"}], ids=str
)
def test_every_solver_learns_from_weak_rows(options, random):
    X, Y = problem(rows=900, noise=0.1)
    rows, weak = frame(X, Y), frame(X, np.where(random.random(Y.shape) < 0.03, ~(Y > 0), Y > 0))[:400]
    model, alone = (jmllc.train(rows[:25], labels="y*", weak=some, **options) for some in (weak, None))
    assert model.card["weak"]["learned_rows"] == 375
    assert micro_f1(model, rows[400:]) > micro_f1(alone, rows[400:])


def test_the_logistic_loss_uses_only_a_rows_own_weak_labels():
    weak = trained(CHECKED, weak=WEAK, loss="logistic").card["weak"]
    assert not weak["learned_rows"]
    assert weak["with_own"]
    with refused("weak labels alone"):
        trained(weak=WEAK, loss="logistic")


def test_neither_kind_of_label_is_a_feature_for_the_other(model):
    rows = ROWS.assign(tags=ROWS["tags"].replace("", "[]").where(ROWS.index < 80))
    together = trained(rows, weak_labels="llm", blank_labels="unknown")
    apart = trained(ROWS[:80], weak=rows, weak_labels="llm")
    for one in (together, apart):
        assert one.schema.names == ["text"]
        assert one.card["weak"]["overall"] == model.card["weak"]["overall"]
        assert one.card["weak"]["learned_rows"] == 420
    with refused("must name a column beside"):
        trained(CHECKED, weak_labels="tags")


def test_weak_rows_are_matched_by_id_and_a_later_file_wins():
    ids = [f"T{at:04}" for at in range(len(ROWS))]
    weak = WEAK.assign(id=ids, text=WEAK["text"] + " (edited)")
    right = ROWS[["text", "tags"]].assign(id=ids, tags=ROWS["tags"].str.upper())
    report = trained(CHECKED.assign(id=ids[:80]), id="id", weak=[weak, right[:80]]).card["weak"]
    assert (report["rows"], report["compared_rows"]) == (420, 80)
    assert report["overall"]["precision"] == report["overall"]["recall"] == 1


def test_a_label_that_no_checked_row_has_is_suggested_and_never_accepted():
    weak = WEAK.assign(tags=WEAK["tags"].where(WEAK.index != 99, "hallucinated"))
    with pytest.warns(jmllc.ReadingWarning, match="passed over: 'hallucinated'"):
        model = trained(ROWS[~ROWS["tags"].str.contains("praise")][:40][["text", "tags"]], weak=weak)
    assert model.card["weak"]["new_labels"] == ["praise"]
    assert "praise" not in model.tag(FRESH, precision=0.5)["accepted"].sum()


def test_a_weak_file_that_lacks_a_feature_is_refused():
    with refused("lacks columns that the other rows have: 'price'"):
        trained(CHECKED.assign(price=np.arange(80) % 7 + 0.5), weak=WEAK)


def test_counts_use_the_remembered_weak_labels_and_never_take_them_as_checked(model, alone):
    widths = []
    for one in (model, alone):
        counts = jmllc.count(one, ROWS[["text"]])
        assert flags_of(ROWS).sum().between(*counts[["low", "high"]].to_numpy().T).sum() >= 4  # of five at 95%
        widths.append((counts["high"] - counts["low"]).sum())
    assert widths[0] < 0.8 * widths[1]
    with refused("its tags are weak labels"):
        jmllc.count(model, WEAK)
    pd.testing.assert_frame_equal(jmllc.count(model, WEAK, weak_labels="tags"), jmllc.count(model, ROWS[["text"]]))


def test_a_test_file_that_contradicts_the_promise_withdraws_it_for_weak_rows_too():
    model = trained(CHECKED, weak=WEAK, test=FRESH[["text"]].assign(tags=FRESH["tags"].to_numpy()[::-1]))
    assert accepted(model, FRESH, weak_labels="llm")[0] == 0


def test_the_store_remembers_weak_files(tmp_path):
    checked, weak, store = tmp_path / "checked.csv", tmp_path / "weak.csv", tmp_path / "store"
    CHECKED.to_csv(checked, index=False)
    ROWS[["text", "llm"]].to_csv(weak, index=False)

    def train(*options, code=0):
        return cli("train", *options, "--store", store, code=code)

    assert "--weak-labels llm" in train("--weak", weak, code=2).err
    assert "It is unmeasured" in train("--weak", weak, "--weak-labels", "llm", "--kernel", "linear").err
    assert "It is unmeasured" in train().err
    assert "of the weak tags are right" in train(checked, "--labels", "tags").out
    assert "weak tags right" in cli("models", "show", "--store", store).out
    assert "Nothing to do" in train("--skip-unchanged").err
    ROWS[["text", "llm"]][:300].to_csv(weak, index=False)
    assert json.loads(train("--skip-unchanged", "--json").out)["weak"]["rows"] == 220
    weak.unlink()
    assert "which has gone" in train(code=2).err
    assert "weak" not in json.loads(train("--weak", "", "--json").out)
    assert "weak" not in json.loads(train("--json").out)


def test_checked_rows_with_hardly_a_tag_do_not_undo_good_weak_labels():
    is_tagged = ROWS["tags"] != ""
    checked = pd.concat([ROWS[~is_tagged][:24], ROWS[is_tagged][:2]])[["text", "tags"]]
    assert micro_f1(trained(checked, weak=WEAK[is_tagged])) > 0.86
