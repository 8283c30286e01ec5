import csv
import gzip
import io
import json

import numpy as np
import pandas as pd
import pytest

from tests.data.examples import TAGS, delimited, tickets
from tests.support import ROOT, cli


@pytest.fixture
def predict(ticket_store):
    return lambda *arguments, code=0: cli("predict", *arguments, "--store", ticket_store, code=code)


def test_the_command_says_how_much_a_precision_accepts(tmp_path, monkeypatch):
    monkeypatch.setattr("jmllc.tagging.TAGGED_CELLS", 30)
    cli("train", ROOT / "examples/pumps.csv", "--labels", "faults", "--store", store := tmp_path / "store")
    options = "--store", store, "--precision", "0.8", "-o", tmp_path / "out.parquet"
    said = cli("predict", ROOT / "examples/pumps-test.csv", *options).err
    table = pd.read_parquet(tmp_path / "out.parquet")
    assert (accepted := table["accepted"].map(len).sum())
    assert f"Accepted {accepted} tags at 0.8. Rows to review: {table['needs_review'].sum()}." in said


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.jsonl", "out.parquet"])
def test_outputs_keep_order_and_ids(write, predict, tmp_path, ticket_model, small_chunks, monkeypatch, name):
    monkeypatch.setattr("jmllc.data.writers.ROW_GROUP_CELLS", 100)
    monkeypatch.setattr("jmllc.tagging.TAGGED_CELLS", 30)
    records, path = tickets(200)[::-1], tmp_path / name
    outcome = predict(write(records), "-o", path)
    assert (outcome.out, outcome.err.splitlines()[-1]) == ("", "Tagged 200 rows with model v1.")
    if ".csv" in name:
        table = pd.read_csv(path, keep_default_na=False)
        labels = [cell.split(";") if cell else [] for cell in table["labels"]]
        found = [table[[f"{part}:{tag}" for tag in TAGS]] for part in ("vector", "score", "probability")]
    else:
        table = pd.read_parquet(path) if name == "out.parquet" else pd.read_json(path, lines=True)
        labels = list(map(list, table["labels"]))
        found = [np.stack(table[part]) for part in ("vector", "scores", "probabilities")]
    assert table["id"].tolist() == [row["ticket"] for row in records]
    assert labels == ticket_model.predict_labels(records)
    for part, method in zip(found, ("predict", "decision_function", "predict_proba"), strict=True):
        np.testing.assert_allclose(part, getattr(ticket_model, method)(records), atol=1e-4)


@pytest.mark.parametrize("choice", [{"threshold": 0.9}, {"top_k": 1}, {"threshold": 1, "min_labels": 2}])
def test_decision_options(write, predict, ticket_model, choice):
    options = [f"--{name.replace('_', '-')}={value}" for name, value in choice.items()]
    lines = predict(write(tickets()), "--output-format", "jsonl", *options).out.splitlines()
    labels = [json.loads(line)["labels"] for line in lines]
    assert labels == ticket_model.predict_labels(tickets(), **choice) != ticket_model.predict_labels(tickets())


@pytest.mark.parametrize("name", ["-", "new.parquet", "old.csv"])
def test_a_late_error_leaves_nothing(write, predict, tmp_path, small_chunks, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    records, old = tickets(200), write("before", "old.csv")
    records[-1]["amount"] = "12,5x"
    outcome = predict(write(records), "-o", name, code=2)
    assert "line 201, column 'amount'" in outcome.err
    assert (outcome.out, old.read_text()) == ("", "before")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data.csv", "old.csv"]


@pytest.mark.parametrize(
    ("name", "message"),
    [("parts/1.csv", "is an input"), ("out.ods", "cannot write ods"), ("absent/out.csv", "cannot write")],
)
def test_outputs_that_are_refused(write, predict, tmp_path, name, message):
    part = write(tickets(), "parts/1.csv")
    assert message in predict(part.parent, "-o", tmp_path / name, code=2).err
    assert part.read_text(encoding="utf-8") == delimited(tickets())


def test_a_header_alone_gives_a_header(write, predict, tmp_path):
    predict(write(",".join(tickets()[0])), "-o", tmp_path / "out.csv.gz")
    [line] = gzip.decompress((tmp_path / "out.csv.gz").read_bytes()).splitlines()
    assert line.startswith(b"id,labels,unfamiliar,vector:hip hop,")


def test_text_is_safe_in_a_spreadsheet(write, trained, tmp_path):
    ids = {"=1+1": "'=1+1", "@SUM(A1)": "'@SUM(A1)", "-2+3": "'-2+3", "\tx": "'\tx", "-5": "-5", 'a,"b"': 'a,"b"'}
    path = write([{"key": key, "x": at, "tags": ["=evil()"]} for at, key in enumerate(ids)], "data.jsonl")
    trained(path, "--labels", "tags", "--id", "key")
    rows = list(csv.DictReader(io.StringIO(cli("predict", path, "--store", tmp_path / "store").out)))
    assert [row["id"] for row in rows] == list(ids.values())
    assert {row["labels"] for row in rows} == {"'=evil()"}
