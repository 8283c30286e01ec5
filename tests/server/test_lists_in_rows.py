"""A vector, a set and a list of words, on every route of a real server."""

import csv
import io

import numpy as np
import pytest

from jmllc import load
from tests.data.examples import delimited, saved
from tests.support import cli, serving

ROW = {"v": [0.5, -1.25, 2.0], "countries": ["France", "India"], "words": ["the", "pump", "is", "up"]}
AS_TEXT = {"v": "[0.5, -1.25, 2.0]", "countries": "India, France", "words": "the pump is up"}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder, countries = tmp_path_factory.mktemp("lists"), ["India", "France, India", "Peru", "France"]
    rows = [
        {"v": v, "countries": countries[at % 4], "words": f"the pump is {tag} on day {at}".split(), "tags": [tag]}
        for at, v in enumerate(np.random.default_rng(0).standard_normal((60, 3)).tolist())
        for tag in ["up" if v[0] > 0 else "down"]
    ]
    cli("train", saved(folder / "a.jsonl", rows), "--labels", "tags", "--preset", "paper", "--store", folder / "store")
    return folder / "store"


@pytest.fixture(scope="module")
def client(store):
    with serving(store) as server:
        yield server.client


@pytest.fixture(scope="module")
def expected(store):
    model = load(store)
    assert [feature.type for feature in model.schema.features] == ["vector", "set", "text"]
    return pytest.approx(model.score(model.rows([ROW])).values[0], abs=1e-4)


@pytest.mark.parametrize("row", [ROW, AS_TEXT, list(ROW.values())])
def test_json(client, expected, row):
    assert client.post("/predict", json={"instances": [row]}).json()["predictions"][0]["scores"] == expected


def test_csv_and_its_echo(client, expected):
    body, headers = delimited([AS_TEXT]), {"Content-Type": "text/csv"}
    [row] = csv.DictReader(
        io.StringIO(client.post("/predict", content=body, headers=headers | {"Accept": "text/csv"}).text)
    )
    assert [float(row["score:down"]), float(row["score:up"])] == expected
    answer = client.post("/predict?echo=true", content=body, headers=headers).json()
    assert answer["predictions"][0]["instance"] == ROW | {"words": AS_TEXT["words"]}


def test_open_inference(client, expected):
    inputs = [
        {"name": "v", "datatype": "FP64", "shape": [1, 3], "data": ROW["v"]},
        {"name": "countries", "datatype": "BYTES", "shape": [1, 2], "data": ROW["countries"]},
        {"name": "words", "datatype": "BYTES", "shape": [1], "data": [AS_TEXT["words"]]},
    ]
    outputs = client.post("/v2/models/jmllc/infer", json={"inputs": inputs}).json()["outputs"]
    assert next(output["data"] for output in outputs if output["name"] == "scores") == expected


def test_a_vector_is_explained_as_one_feature(client):
    answer = client.post("/explain", json={"instances": [ROW], "labels": ["up"], "top": 20}).json()
    assert [effect["feature"] for effect in answer["explanations"][0]["labels"][0]["effects"]].count("v") == 1


def test_the_models_example_is_a_valid_request(client):
    example = client.get("/model").raise_for_status().json()["example"]
    assert client.post("/predict", json=example).is_success


def test_a_vector_of_another_length(client):
    answer = client.post("/predict", json={"instances": [ROW | {"v": [1, 2]}]})
    assert answer.status_code == 422
    assert "has 2 numbers, but this feature has 3" in answer.text
