"""The same rows give the same scores, whatever their format and whichever way they come in."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from tests.data.examples import FORMATS, delimited, tickets
from tests.support import cli, serving


def predicted(path, store):
    lines = cli("predict", path, "--store", store, "--output-format", "jsonl").out.splitlines()
    return [json.loads(line)["scores"] for line in lines]


def assert_close(scores, expected):
    assert np.std(expected, axis=0).min() > 0.01
    np.testing.assert_allclose(scores, expected, atol=1e-4, rtol=0)


@pytest.fixture(scope="module")
def expected(ticket_model):
    return ticket_model.decision_function(tickets(60))


@pytest.mark.parametrize("format", FORMATS)
def test_training_on_any_format(write, trained, expected, format):
    model = trained(write(tickets(), f"data.{format}"), "--labels", "tags")
    assert_close(model.decision_function(tickets(60)), expected)


@pytest.mark.parametrize("packing", ["", ".gz"])
@pytest.mark.parametrize("format", FORMATS)
def test_predicting_any_format_in_any_column_order(write, ticket_store, expected, format, packing):
    records = [dict(reversed(row.items())) for row in tickets(60)]
    assert_close(predicted(write(records, f"data.{format}{packing}"), ticket_store), expected)


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet", "xlsx"])
def test_a_code_that_lost_its_zeros(write, ticket_store, expected, format):
    records = [row | {"code": int(row["code"])} for row in tickets(60)]
    assert_close(predicted(write(records, f"data.{format}"), ticket_store), expected)


def test_the_library(write, ticket_model, expected):
    frame = pd.DataFrame(tickets(60))
    in_order = frame[ticket_model.schema.names]
    from_csv = pd.read_csv(write(tickets(60)), parse_dates=["due"])
    for rows in [frame, frame.convert_dtypes(), frame.rename(columns=str.upper), from_csv, in_order.to_numpy()]:
        assert_close(ticket_model.decision_function(rows), expected)


def test_http(ticket_store, expected):
    with serving(ticket_store) as server:
        responses = [server.client.post("/predict", json={"instances": tickets(60)})] + [
            server.client.post(
                "/predict",
                content=delimited(tickets(60), delimiter).encode(charset),
                headers={"Content-Type": f"text/csv; charset={charset}"},
            )
            for delimiter, charset in [(",", "utf-8"), (";", "cp1252")]
        ]
    for response in responses:
        predictions = response.json()["predictions"]
        assert_close([row["scores"] for row in predictions], expected)
        assert [row["id"] for row in predictions] == [row["ticket"] for row in tickets(60)]


@pytest.mark.parametrize("name", ["data.csv", "data.libsvm", "data.svm.gz", "data.arff", "data.mat", "data.mat.gz"])
def test_numeric_formats(write, trained, tmp_path, random, name):
    X, Y = (random.normal(size=(30, 4)) * (random.random((30, 4)) < 0.7)).round(4), random.integers(2, size=(30, 2))
    table = pd.DataFrame(np.hstack([X, Y]), columns=["f1", "f2", "f3", "f4", "a", "b"])
    savemat(tmp_path / "plain.mat", {"data": X, "target": 2 * Y.T - 1})

    def entries(row, pattern):
        return [pattern.format(at, at + 1, value) for at, value in enumerate(row) if value]

    header = "@relation 'r: -C -2'\n" + "".join(f"@attribute {column} real\n" for column in table) + "@data\n"
    libsvm = "".join(
        " ".join([",".join(entries(y, "{0}")), *entries(x, "{1}:{2}")]) + "\n" for x, y in zip(X, Y, strict=True)
    )
    contents = {
        "csv": table.to_csv(index=False),
        "libsvm": libsvm,
        "svm": libsvm,
        "arff": header + "".join("{" + ",".join(entries(row, "{0} {2}")) + "}\n" for row in table.to_numpy()),
        "mat": (tmp_path / "plain.mat").read_bytes(),
    }
    path = write(contents[name.split(".")[1]], name)
    expected = trained(write(contents["csv"]), "--labels", "a,b", "--scale", "none").decision_function(X)
    assert_close(predicted(path, tmp_path / "store"), expected)
    assert_close(trained(path, "--scale", "none").decision_function(X), expected)
