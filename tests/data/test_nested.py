"""Columns inside objects, lists of records inside a document, and folders of texts."""

import json

import pandas as pd
import pytest

import jmllc
from tests.data.examples import read
from tests.feedback.clients import exported, local_client, send
from tests.generated import tickets
from tests.support import cli, refused

FLAT = tickets(40).assign(size=lambda rows: rows.index % 5 / 2)
RECORDS = [
    {"meta": {"key": f"K{at}"}, "fields": {"body": {"en": row.text}, "size": row.size, "labels": row.tags.split(";")}}
    for at, row in enumerate(FLAT.itertuples())
]
OPTIONS = {"labels": "fields.labels", "text": "fields.body.*", "numeric": "fields.size", "id": "meta.key"}


def saved(folder, ending):
    path, table = folder / f"a.{ending}", pd.DataFrame(RECORDS)
    if ending == "json":
        path.write_text(json.dumps({"total": 40, "result": {"issues": RECORDS}, "warnings": []}))
    elif ending == "jsonl":
        table.to_json(path, orient="records", lines=True)
    else:
        table.to_parquet(path) if ending == "parquet" else table.to_csv(path, index=False)
    return path


@pytest.mark.parametrize("ending", ["json", "jsonl", "parquet", "csv"])
def test_a_nested_file_trains_tags_and_retrains_as_the_flat_one_does(ending, tmp_path):
    path, flat = saved(tmp_path, ending), jmllc.train(FLAT, labels="tags", preset="paper")
    jmllc.train(path, store=tmp_path / "store", preset="paper", **OPTIONS)
    model = jmllc.train(path, store=tmp_path / "store", preset="paper")
    assert model.schema.names == ["fields.body.en", "fields.size"]
    tagged = model.tag(path, keep="*", fields="labels")
    assert (list(tagged), tagged["labels"].tolist()) == (["meta", "fields", "id", "labels"], flat.predict_labels(FLAT))
    assert jmllc.evaluate(model, path)["micro_f1"] == jmllc.evaluate(flat, FLAT)["micro_f1"]
    assert model.predict_labels(pd.DataFrame(RECORDS)) == flat.predict_labels(FLAT)


def test_requests_and_corrections_may_be_nested_or_flat(tmp_path):
    jmllc.train(saved(tmp_path, "jsonl"), store=tmp_path / "store", preset="paper", **OPTIONS)
    flat = {"meta.key": "K0", "fields.body.en": FLAT["text"][0], "fields.size": 0.0}
    with local_client(tmp_path / "store", tmp_path / "feedback.db") as client:
        one, other = client.post("/predict", json={"instances": [RECORDS[0], flat]}).json()["predictions"]
        assert (one, one["id"]) == (other, "K0")
        [error] = client.post("/predict", json={"instances": [{"fields": {"size": 1}}]}).json()["detail"]
        assert (error["type"], error["place"]["feature"]) == ("missing_feature", "fields.body.en")
        send(client, [RECORDS[0]], labels=[["login"]])
    assert exported(tmp_path / "feedback.db")[0]["row"] == flat


def test_a_path_that_leads_nowhere_or_is_not_given_is_named(tmp_path):
    with refused("'fields.lables', which is not a column"):
        read(saved(tmp_path, "jsonl"), "fields.lables")
    assert "--labels fields.labels" in cli("train", saved(tmp_path, "jsonl"), "--store", tmp_path, code=2).err
    with refused("--text fields.body.en"):
        read(saved(tmp_path, "jsonl"), "fields.labels")


def test_two_lists_of_records_are_ambiguous(write):
    with refused("several lists of records: 'tickets', 'users'"):
        read(write(json.dumps({"tickets": RECORDS, "users": [{"name": "a"}]}), "a.json"), "tags")


@pytest.mark.parametrize("ending", ["tsv", "key"])
def test_a_folder_of_documents(ending, tmp_path):
    for folder in ("tagged", "new"):
        (tmp_path / folder).mkdir()
        for at, row in enumerate(FLAT.itertuples()):
            (tmp_path / folder / f"d{at}.txt").write_text("\ufeff" + row.text + "\r\n", "utf-8")
            (tmp_path / "tagged" / f"d{at}.{ending}").write_text(row.tags.replace(";", "\n"))
    model, flat = jmllc.train(tmp_path / "tagged"), jmllc.train(FLAT[["text", "tags"]], labels="tags")
    tagged = model.tag(tmp_path / "new")
    assert (tagged["id"][10], tagged["labels"].tolist()) == ("d10", flat.predict_labels(FLAT[["text"]]))
    (tmp_path / "tagged" / f"d0.{ending}").unlink()
    with pytest.warns(jmllc.ReadingWarning, match="no file of labels"):
        assert jmllc.train(tmp_path / "tagged").card["data"]["digest"] != model.card["data"]["digest"]
