"""A model from untagged rows and a catalogue, and its way to one that has learned."""

import pandas as pd
import pytest

import jmllc
from tests.feedback.clients import local_client, send
from tests.generated import TOPICS, frame, problem, tickets
from tests.support import cli, public_data, refused

CATALOGUE = {name: " ".join(words) for name, words in TOPICS.items()}
ROWS = tickets(150)


@pytest.mark.parametrize(("table", "options"), [(ROWS[["text"]], {}), (ROWS.assign(tags=""), {"labels": "tags"})])
def test_it_suggests_is_unmeasured_and_accepts_nothing(table, options):
    model, test = jmllc.train(table, catalogue=CATALOGUE, **options), tickets(200, 1)
    assert model.card["unmeasured_labels"] == model.label_names == list(TOPICS)
    assert (model.card["estimate"]["measures"]["average_precision"], model.schema.names) == (None, ["text"])
    assert jmllc.evaluate(model, test, labels="tags")["average_precision"] > 0.95
    for promise in ("each", "overall"):
        said = model.tag(test, precision=0.5, promise=promise)
        assert (any(said["labels"]), any(said["accepted"]), said["needs_review"].all()) == (True, False, True)
    assert "no tagged row" in jmllc.evaluate(model, test, expected=True)["withheld"]


def test_from_names_through_a_sheet_to_a_trained_model(tmp_path):
    store, sheet = ("--store", tmp_path / "store"), tmp_path / "sheet.csv"
    ROWS[["text"]].to_csv(tmp_path / "inbox.csv", index=False)
    pd.Series(CATALOGUE, name="description").rename_axis("label").to_csv(tmp_path / "c.csv")
    assert "unmeasured" in cli("train", tmp_path / "inbox.csv", "--catalogue", tmp_path / "c.csv", *store).err
    cli("models", "show", *store)
    cli("next", tmp_path / "inbox.csv", "-n", 40, "-o", sheet, *store)
    filled = pd.read_csv(sheet).merge(ROWS).assign(labels=lambda rows: rows.pop("tags"))
    filled.drop(columns="tags", errors="ignore").to_csv(sheet, index=False)
    assert "As for v1: --catalogue" in cli("train", sheet, "--reuse-settings", *store).err
    card = jmllc.load(store[1]).card
    assert (card["data"]["rows"], card["unmeasured_labels"], card["estimate"]["beats_baseline"]) == (40, [], True)


def test_corrections_alone_teach_it(tmp_path):
    job = {"data": ROWS[["text"]], "store": tmp_path, "feedback": tmp_path / "feedback.db"}
    jmllc.train(ROWS[["text"]], store=tmp_path, catalogue=CATALOGUE)
    with local_client(tmp_path, job["feedback"]) as client:
        assert client.get("/model").is_success
        send(
            client,
            ROWS["text"][:40].tolist(),
            labels=[list(filter(None, tags.split(";"))) for tags in ROWS["tags"][:40]],
        )
    for _ in range(2):
        model = jmllc.train(**job)
        assert (model.card["data"]["rows"], model.card["unmeasured_labels"]) == (40, [])


def test_tags_that_were_only_not_named_are_not_passed_over():
    with refused("--labels tags"):
        jmllc.train(ROWS, catalogue=CATALOGUE)


def test_names_need_a_text():
    with refused("only be matched with a text"):
        jmllc.train(frame(*problem()).filter(like="x"), catalogue=CATALOGUE)


@pytest.mark.parametrize("checked", range(3, 9))
def test_a_few_checked_rows_never_make_a_row_list_most_labels(checked):
    rows = pd.read_csv(public_data("everyday/banking-train.csv.gz")).dropna()
    names = rows["labels"].str.get_dummies(";").columns
    model = jmllc.train(
        rows[100 : 100 + checked], labels="labels", text="text", label_descriptions=dict.fromkeys(names, "")
    )
    unmeasured = set(model.card["unmeasured_labels"])
    assert max(len(unmeasured.intersection(said)) for said in model.predict_labels(rows["text"][:100].tolist())) <= 8
