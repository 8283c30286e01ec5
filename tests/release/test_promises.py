"""What earlier releases promised. Never edit the recorded files to make these pass."""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

from jmllc import load
from jmllc.feedback.tables import VERSION as SCHEMA_VERSION
from jmllc.server.app import create_app
from jmllc.server.settings import Settings
from jmllc.store.model_file import FORMAT_VERSION
from tests.feedback.clients import exported, local_client, send
from tests.release.contract import CHANGED_ON_PURPOSE, HERE, loop_answers, losses, surface, trusted_answers
from tests.support import cli

STORES = sorted(HERE.glob("models/*/*"))


@pytest.mark.parametrize("name", ["openapi", "flags", "python"])
def test_nothing_public_has_gone_or_changed(name, pump_store):
    lost = losses(json.loads((HERE / f"{name}.json").read_text()), surface(pump_store)[name])
    assert not [place for place in lost if not place.endswith(CHANGED_ON_PURPOSE)]


def test_a_loss_is_noticed_and_an_addition_is_not():
    old = {"a": {"choices": ["x", "y"], "default": 1}, "b": 2}
    assert not list(losses(old, {"a": {"choices": ["z", "y", "x"], "default": 1}, "b": 2, "c": 3}))
    assert list(losses(old, {"a": {"choices": ["x"], "default": 2}})) == ["/a/choices/y", "/a/default", "/b"]


def test_every_format_has_saved_models():
    assert {store.parent.name for store in STORES} == {f"format-{n}" for n in range(1, FORMAT_VERSION + 1)}


@pytest.mark.parametrize("store", STORES, ids=lambda store: f"{store.parent.name}/{store.name}")
def test_a_saved_model_opens_whole_and_predicts_as_it_did(store):
    expected = pd.read_json(store / "expected.jsonl", lines=True)
    printed = cli("predict", store / "rows.csv", "--store", store, "--output-format", "jsonl").out
    with TestClient(create_app(Settings(store))) as client:
        body = (store / "rows.csv").read_bytes()
        served = client.post("/predict", content=body, headers={"Content-Type": "text/csv"}).json()["predictions"]
        description = client.get("/model").json()
        assert client.post("/explain", json=description["example"]).is_success
    for found in (pd.DataFrame(map(json.loads, printed.splitlines())), pd.DataFrame(served)):
        for name in ("scores", "probabilities"):
            np.testing.assert_allclose(found[name].tolist(), expected[name].tolist(), atol=1e-4)
        for name in ("labels", "vector"):
            assert found[name].tolist() == expected[name].tolist()
    card = json.loads((store / "v1/card.json").read_text())
    assert not list(losses(card, {"model_version": "v1", **description["card"]}))
    assert load(store).correlations("residual").shape == (len(description["label_names"]),) * 2
    cli("models", "show", "--store", store)


@pytest.mark.parametrize("record", sorted(HERE.glob("models/*/*/expected-trust.json")), ids=lambda one: one.parent.name)
def test_a_saved_model_keeps_its_promise_and_its_dependence(record):
    expected, found = json.loads(record.read_text()), trusted_answers(record.parent)
    np.testing.assert_allclose(found.pop("conditional"), expected.pop("conditional"), atol=2e-3)
    if record.parent.parent.name == "format-2":  # which passed rows without any evidence that they were right
        expected["needs_review"] = [True] * len(expected["needs_review"])
    assert found == expected


@pytest.mark.parametrize("schema", range(1, SCHEMA_VERSION + 1))
def test_stored_corrections_are_read_whole_and_can_be_added_to(schema, tmp_path):
    record, path = HERE / "feedback" / f"schema-{schema}", tmp_path / "feedback.db"
    with closing(sqlite3.connect(path)) as database:
        database.executescript((record / "feedback.sql").read_text("utf-8"))
    expected = json.loads((record / "expected.json").read_text())
    assert not list(losses(expected, exported(path)))
    store = shutil.copytree(HERE / "models/format-2/text", tmp_path / "store")
    if schema > 2:  # from when a database knows its store
        shutil.copy(record / "ID", store)
    with local_client(store, path) as client:
        if schema > 1:
            assert not list(losses(json.loads((record / "expected-loop.json").read_text()), loop_answers(client)))
        send(client, ["a new row"], labels=[["login"]])
    assert len(exported(path)) == len(expected) + 1
