"""jmllc train --feedback, against training on a file into which the same corrections were made."""

import json
import shutil
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import jmllc
from jmllc.data import labelled
from jmllc.training import pipeline
from tests.feedback.clients import TICKETS, local_client, send
from tests.support import ROOT, cli, eventually

FIXED = {"preset": "paper", "scale": "standard"}


def retrain(store, database, *options, code=0):
    command = "train", TICKETS, "--feedback", database, "--reuse-settings", "--skip-unchanged", "--json"
    return json.loads(cli(*command, "--store", store, *options, code=code).out)


def test_corrections_give_the_model_of_a_corrected_file(random, database, tmp_path):
    X = pd.DataFrame(random.normal(size=(70, 2)), columns=["x", "y"]).assign(key=[f"k{n}" for n in range(70)])
    data = X[:50].assign(a=1.0 * (X["x"] > 0), b=1.0 * (X["y"] > 0))
    jmllc.train(data, labels="a,b", id="key", store=tmp_path / "store", **FIXED)
    rows, expected = X.to_dict("records"), pd.concat([data, X[50:]]).assign(new=np.nan)
    with local_client(tmp_path / "store", database) as client:
        send(client, rows[:2], labels=[["a"], []])  # before there is a new label
        expected.loc[[0, 1], ["a", "b"]] = [[1, 0], [0, 0]]
        send(client, [rows[2] | {"x": 9.0}], known=[{"b": True}])  # its cells have changed, and `a` stays
        expected.loc[2, ["x", "b"]] = 9.0, 1
        send(client, [{"x": row["x"], "y": row["y"]} for row in rows[:4:3]], known=[{"a": False}] * 2)  # by content
        expected.loc[[0, 3], "a"] = 0
        send(client, rows[50:65], labels=[["new"]] * 4 + [["b"]] * 11)
        expected.loc[50:64, ["a", "b", "new"]] = [[0, 0, 1]] * 4 + [[0, 1, 0]] * 11
        send(client, rows[64:], known=[{"a": True, "unused": False}] * 6)
        expected.loc[64:, "a"] = 1
    ours = jmllc.train(data, labels="a,b", id="key", feedback=database, **FIXED)
    theirs = jmllc.train(expected, labels="a,b,new", id="key", blank_labels="unknown", **FIXED)
    assert ours.label_names == ["a", "b", "new"]
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-5)
    counts = {"corrections": 26, "corrected_rows": 4, "added_rows": 20, "new_labels": ["new"]}
    assert ours.card["data"]["feedback"].items() > counts.items()


def test_data_beyond_the_sample_are_corrected_too(random, tmp_path, monkeypatch):
    data = pd.DataFrame(random.normal(size=(400, 2)), columns=["x", "y"]).assign(a=lambda rows: rows["x"] > 0, b=False)
    data.loc[::2, "b"] = True
    jmllc.train(data, labels="a,b", store=tmp_path / "store", **FIXED)
    fixed = pd.concat([data, data[:20].assign(x=lambda rows: rows["x"] + 1)], ignore_index=True)
    fixed.loc[300:, ["a", "b"]] = True, False
    with local_client(tmp_path / "store", tmp_path / "f.db") as client:
        send(client, fixed[300:][["x", "y"]].to_dict("records"), labels=[["a"]] * 120)
    theirs = jmllc.train(fixed, labels="a,b", preset="paper")
    monkeypatch.setattr(labelled, "SAMPLE_ROWS", 100)
    ours = jmllc.train(data, labels="a,b", feedback=tmp_path / "f.db", preset="paper")
    np.testing.assert_allclose(ours.decision_function(data), theirs.decision_function(data), atol=1e-4)
    with pytest.raises(ValueError, match="no row left"):
        jmllc.next_rows(ours, fixed)


def test_the_service_follows_and_forgetting_trains_a_row_out(store, tmp_path):
    database, inbox = tmp_path / "f.db", pd.read_csv(ROOT / "examples/inbox.csv")
    rows = inbox[inbox["text"].str.contains("delete my data")].drop_duplicates("text")[:6].to_dict("records")
    with local_client(store, database, reload_interval=0.02) as client:
        send(client, rows, known=[{"privacy": True}] * 6)
        card = retrain(store, database)
        assert any("unchecked rows count as lacking" in warning for warning in card["warnings"])
        eventually(lambda: client.get("/model").json()["model_version"] == "v2")
        answers = client.post("/predict", json={"instances": ["please delete my data", "my parcel is late"]}).json()[
            "predictions"
        ]
        assert ["privacy" in answer["labels"] for answer in answers] == [True, False]
        assert retrain(store, database)["skipped"]
        send(client, rows[:1], labels=[["privacy"]])
        newest = client.get("/feedback").json()["versions"][0]
        assert (newest["model_version"], newest["rows"], newest["trained_on"]) == ("v2", 0, 1)
    cli("feedback", "forget", *(row["ticket_id"] for row in rows), "--feedback", database)
    assert retrain(store, database)["data"]["rows"] == 150
    assert "privacy" not in jmllc.load(store).label_names


def test_a_restart_keeps_the_corrections_after_the_first_model_is_pruned(store, tmp_path):
    first = "train", TICKETS, "--labels", "tags", "--kernel", "linear", "--store", store
    with local_client(store, tmp_path / "f.db") as client:
        send(client, ["the coupon was not honoured"], labels=[["billing"]])
    cli(*first, "--feedback", tmp_path / "f.db", "--reuse-settings")
    shutil.rmtree(store / "v1")
    assert json.loads(cli(*first, "--skip-unchanged", "--json").out)["skipped"]
    assert "Applied 1 corrections" in cli(*first).err


def test_the_gate_declines_bad_corrections_and_test_rows_among_them_are_reported(store, tmp_path):
    test = pd.read_csv(ROOT / "examples/first-50.csv")
    with local_client(store, tmp_path / "f.db") as client:
        send(client, (test[["ticket_id"]][:7].assign(text="edited")).to_dict("records"), labels=[[]] * 7)
        send(client, pd.read_csv(TICKETS)[:90].to_dict("records"), labels=[["bug"]] * 90)
    gated = "--test", ROOT / "examples/first-50.csv", "--promote-if-better"
    card = retrain(store, tmp_path / "f.db", *gated, code=3)
    assert any(warning.startswith("7 rows of first-50.csv have been corrected") for warning in card["warnings"])
    assert retrain(store, tmp_path / "f.db", *gated)["skipped"]
    assert jmllc.load(store).version == "v1"


def test_corrections_keep_their_group_and_time(random, tmp_path):
    days = pd.date_range("2025-01-01", periods=60).astype(str)
    data = pd.DataFrame(
        {"x": random.normal(size=60), "day": days, "site": np.resize(list("pqrstu"), 60), "a": [0, 1] * 30}
    )
    options = {"labels": "a", "group": "site", "time": "day", **FIXED}
    jmllc.train(data, store=tmp_path / "store", **options)
    rows = [{"x": n, "day": "2026-01-01", "site": "p" if n < 5 else "new"} for n in range(15)]
    with local_client(tmp_path / "store", tmp_path / "f.db") as client:
        send(client, rows, labels=[["a"]] * 15)
    with mock.patch("jmllc.training.job.train", wraps=pipeline.train) as training:
        jmllc.train(data, feedback=tmp_path / "f.db", **options)
    added = training.call_args.args[0].sample[60:]
    assert added.groups.tolist() == [row["site"] for row in rows]
    assert added.times.tolist() == [pd.Timestamp("2026-01-01").timestamp()] * 15


def test_another_models_corrections_are_refused(pump_store, store, tmp_path):
    with local_client(shutil.copytree(pump_store, tmp_path / "pumps"), tmp_path / "f.db") as client:
        send(client, [["A", 61, 2.1, 5.4, 120, 700]], labels=[["leak"]])
    command = "train", TICKETS, "--feedback", tmp_path / "f.db", "--store", store
    assert "the rows of another store" in cli(*command, code=2).err
    assert "no correction fits" in cli(*command, "--other-feedback", code=2).err


def test_the_live_precision_is_that_of_the_tags_that_predict_accepted(ticket_store, tmp_path):
    texts = sorted({f"{text} Order 7" for text in pd.read_csv(ROOT / "examples/first-50.csv")["text"]})
    with local_client(ticket_store, tmp_path / "f.db") as client:
        answers = client.post("/predict", json={"instances": texts, "precision": 0.9}).json()["predictions"]
        send(client, texts, labels=[["bug", "login"]] * len(texts))
        figures, metrics = client.get("/feedback").json()["versions"][0]["accepted"], client.get("/metrics").text
    right = [name in ("bug", "login") for answer in answers for name in answer["accepted"]]
    assert 0 < sum(right) < len(right)
    assert {"precision": 0.9, "confirmed": sum(right), "removed": len(right) - sum(right)} in figures
    assert f'accepted_tags_total{{outcome="confirmed",precision="0.9",version="v1"}} {sum(right)}.0' in metrics
