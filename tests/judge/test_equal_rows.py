"""Figures hold on fresh rows where different rows often have equal features, as in a survey."""

import numpy as np
import pandas as pd
import pytest

import jmllc
from tests.feedback.clients import local_client, ok, send, upload
from tests.generated import frame, problem, tickets
from tests.support import refused

NAMES = ["a", "b"]


def comments(rows, seed, stock_tags):
    """Tickets of which two in five say only "no comment", with one of the `stock_tags`."""
    table, random = tickets(rows, seed), np.random.default_rng(seed)
    is_stock = random.random(rows) < 0.4
    table.loc[is_stock] = [["no comment", tag] for tag in random.choice(stock_tags, is_stock.sum())]
    return table


def survey(rows, seed):
    random = np.random.default_rng(seed)
    answers = pd.DataFrame(random.integers(1, 4, (rows, 2)), columns=["x", "y"])
    Y = random.random((rows, 2)) < answers.to_numpy() * 0.35 - 0.2
    return answers.assign(id=1000 * seed + np.arange(rows), a=Y[:, 0].astype(int), b=Y[:, 1].astype(int))


def test_a_stock_answer_is_counted_and_measured_as_the_served_model_treats_it():
    model, fresh = jmllc.train(comments(200, 0, ["nothing"]), labels="tags"), comments(1000, 1, ["nothing"])
    counted = jmllc.count(model, fresh[["text"]]).set_index("label").loc["nothing"]
    assert counted["low"] <= (fresh["tags"] == "nothing").sum() <= counted["high"]
    measured = jmllc.evaluate(model, fresh)
    assert model.card["estimate"]["measures"]["micro_f1"] == pytest.approx(measured["micro_f1"], abs=0.03)
    assert measured["trained_on_rows"] == 0


@pytest.mark.parametrize("seed", range(4))
def test_the_promise_sees_the_errors_of_a_stock_answer(seed):
    stock_tags = ["billing"] * 3 + ["login"] * 2
    model = jmllc.train(comments(300, seed, stock_tags), labels="tags", kernel="linear")
    assert jmllc.evaluate(model, comments(1000, 9, stock_tags), precision=0.95)["promise"]["reached"] >= 0.94


def test_new_answers_to_a_survey_are_no_training_rows(tmp_path):
    table, fresh = survey(300, 0), survey(600, 1)
    jmllc.train(table.assign(a=table["a"].to_numpy()[::-1]), labels=NAMES, store=tmp_path)
    model = jmllc.train(table, test=fresh, promote_if_better=True, store=tmp_path)
    assert jmllc.load(tmp_path).version == "v2"
    expected = jmllc.evaluate(model, fresh.drop(columns=NAMES), expected=True)["micro_f1"]
    assert expected == pytest.approx(jmllc.evaluate(model, fresh)["micro_f1"], abs=0.06)
    assert len(jmllc.next_rows(model, fresh.drop(columns=NAMES), 5)) == 5


def test_another_rows_weak_labels_are_not_taken_for_a_new_rows():
    table, fresh = survey(900, 0), survey(900, 1)
    counts = jmllc.count(jmllc.train(table[:200], labels=NAMES, weak=table), fresh.drop(columns=NAMES))
    assert fresh[NAMES].sum().between(*counts.set_index("label")[["low", "high"]].T.to_numpy()).all()
    with refused("equal features but other weak labels"):
        jmllc.train(table[:200].drop(columns="id"), labels=NAMES, weak=table.drop(columns="id"))


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_the_last_row_of_a_pool_is_chosen_beside_equal_training_rows(kernel):
    model = jmllc.train(pd.concat([frame(*problem(rows=20))] * 2), labels="y*", kernel=kernel)
    assert len(jmllc.next_rows(model, frame(*problem(rows=30, seed=1))[:1].filter(like="x"))) == 1


def test_copies_of_rare_short_texts_are_no_stock_answers():
    table = tickets(200).assign(text=lambda rows: rows["text"].str.split().str[:4].str.join(" "))
    table["tags"] = np.where(np.arange(200) % 12, "usual", "urgent")
    model = jmllc.train(pd.concat([table, *[table[::12]] * 4]), labels="tags", kernel="rbf")
    assert next(one["f1"] for one in model.card["estimate"]["per_label"] if one["label"] == "urgent") < 0.7


def test_tagged_answers_to_a_survey_join_the_random_sample():
    model, fresh = jmllc.train(survey(100, 0), labels=NAMES), survey(900, 1).astype({"a": float, "b": float})
    fresh.loc[400:, NAMES] = np.nan
    assert jmllc.count(model, fresh).attrs["random_rows"] >= 400


@pytest.mark.filterwarnings("ignore:.*unlike any in training")
def test_counts_allow_for_training_rows_that_are_copies():
    covered = []
    for seed in range(8):
        rows = frame(*problem(rows=1560, seed=seed, noise=3))
        model = jmllc.train(pd.concat([rows[:60]] * 8), labels="y*", kernel="linear")
        counts = jmllc.count(model, rows[60:].filter(like="x")).set_index("label")
        covered += list((rows[60:].filter(like="y") > 0).sum().between(counts["low"], counts["high"]))
    assert np.mean(covered) >= 0.85


def test_one_answer_in_the_queue_does_not_stand_for_everyone_who_said_the_same(tmp_path):
    stock_tags = ["happy"] * 7 + ["unhappy"] * 3
    jmllc.train(comments(300, 0, stock_tags), labels="tags", store=tmp_path)
    fresh = comments(1000, 1, stock_tags)
    with local_client(tmp_path, tmp_path / "f.db") as client:
        upload(client, fresh[["text"]].to_csv(index=False))
        send(client, ["no comment"], labels=[["happy"]])
        report = ok(client.get("/queue/counts"))
    [line] = (one for one in report["counts"] if one["label"] == "unhappy")
    assert line["low"] <= (fresh["tags"] == "unhappy").sum() <= line["high"]
    assert "only repeat others" in report["warnings"][0]
