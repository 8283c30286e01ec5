"""The Open Inference Protocol, through NVIDIA's own client."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

from jmllc import JMLLC, load, save
from tests.generated import problem
from tests.support import serving

X, Y = problem()

# The client runs on gevent, so it gets a process of its own.
CLIENT = """
import pickle, sys, tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype
port, tensors, binary = pickle.load(sys.stdin.buffer)
client = triton.InferenceServerClient(f"127.0.0.1:{port}")
inputs = [
    triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)).set_data_from_numpy(array, binary)
    for name, array in tensors.items()
]
found = {"up": [client.is_server_live(), client.is_server_ready(), *map(client.is_model_ready, ["jmllc", "x"])]}
found |= {"server": client.get_server_metadata(), "model": client.get_model_metadata("jmllc")}
try:
    result = client.infer("jmllc", inputs, outputs=None if binary else [triton.InferRequestedOutput("scores", False)])
    found |= {name: result.as_numpy(name) for name in ("vector", "scores", "probabilities")}
except InferenceServerException as error:
    found["error"] = error.status(), error.message()
pickle.dump(found, sys.stdout.buffer)
"""


def through_triton(server, tensors, binary=True):
    return pickle.loads(
        subprocess.check_output([sys.executable, "-c", CLIENT], input=pickle.dumps((server.port, tensors, binary)))
    )


@pytest.fixture(scope="module")
def numeric(tmp_path_factory):
    store = tmp_path_factory.mktemp("numeric")
    save(JMLLC().fit(X, Y), store)
    with serving(store) as server:
        yield server, load(store)


def test_the_clients_defaults(numeric):
    server, model = numeric
    found = through_triton(server, {"input": X.astype(np.float32)})
    assert found["up"] == [True, True, True, False]
    assert (found["server"]["name"], found["model"]["inputs"][0]["shape"]) == ("jmllc", [-1, 5])
    np.testing.assert_array_equal(found["vector"], model.predict(X))
    np.testing.assert_allclose(found["probabilities"], model.predict_proba(X), atol=1e-4)


def test_json_tensors_and_a_chosen_output(numeric):
    found = through_triton(numeric[0], {"input": X}, binary=False)
    np.testing.assert_allclose(found["scores"], numeric[1].decision_function(X), atol=1e-4)
    assert found["vector"] is None


@pytest.mark.parametrize(("tensor", "cause"), [(X[:, :3].copy(), "3 values"), (X * np.inf, "finite")])
def test_errors_reach_the_client(numeric, tensor, cause):
    status, message = through_triton(numeric[0], {"input": tensor})["error"]
    assert status == "400"
    assert cause in message


def test_a_mixed_model_takes_a_tensor_for_each_feature(pump_server, pump_store):
    model = load(pump_store)
    row = model.schema.example()
    tensors = {name: np.array([value] * 2, object if name == "pump" else float) for name, value in row.items()}
    np.testing.assert_allclose(
        through_triton(pump_server, tensors)["scores"], model.decision_function([row] * 2), atol=1e-4
    )


def test_nan_in_a_binary_tensor_is_a_missing_value(numeric, pump_server, pump_store):
    gappy = np.where(np.eye(5, dtype=bool), np.nan, X[:5])
    with_nulls = [[None if np.isnan(cell) else cell for cell in row] for row in gappy.tolist()]
    found = through_triton(numeric[0], {"input": gappy})["scores"]
    np.testing.assert_allclose(found, numeric[1].decision_function(with_nulls), atol=1e-4)
    row = load(pump_store).schema.example() | {"flow": None}
    tensors = {name: np.array([value], object if name == "pump" else float) for name, value in row.items()}
    found = through_triton(pump_server, tensors)["scores"]
    np.testing.assert_allclose(found, load(pump_store).decision_function(row), atol=1e-4)


@pytest.mark.parametrize("path", ["/v2/models/{name}/infer", "/v2/models/{name}/versions/{version}/infer"])
def test_the_examples_in_the_docs_work(numeric, pump_server, path):
    for server in (numeric[0], pump_server):
        operation = server.client.get("/openapi.json").json()["paths"][path]["post"]
        address = path.format(**{one["name"]: one["example"] for one in operation["parameters"]})
        answer = server.client.post(address, json=operation["requestBody"]["content"]["application/json"]["example"])
        [expected] = server.client.post("/predict", json=server.client.get("/model").json()["example"]).json()[
            "predictions"
        ]
        assert answer.json()["outputs"][1]["data"] == pytest.approx(expected["scores"], abs=1e-4)


def test_the_docs_list_each_route_once(pump_server):
    paths = pump_server.client.get("/openapi.json").json()["paths"]
    assert {len(operation["tags"]) for path in paths.values() for operation in path.values()} == {1}


def test_the_id_column_is_passed_over_and_any_request_id_is_echoed(pump_server, pump_store):
    def infer(row, **fields):
        inputs = [{"name": n, "datatype": "BYTES", "shape": [len(v)], "data": v} for n, v in row.items()]
        return pump_server.client.post("/v2/models/jmllc/infer", json={"inputs": inputs, **fields}).json()

    row = {name: [value] for name, value in load(pump_store).schema.example().items()}
    assert infer(row | {"reading": ["R1"]}, id="") == infer(row) | {"id": ""}
    assert "same number of rows" in infer(row | {"reading": ["R1", "R2"]})["error"]
    assert "takes the inputs" in infer(row | {"raeding": ["R1"]})["error"]
    assert infer(row, parameters={"priority": 1, "timeout": 5, "content_type": "np"}) == infer(row)
    assert "Did you mean 'precision'" in infer(row, parameters={"precison": 0.9})["error"]
    assert "no field 'threshold'" in infer(row, parameters={"threshold": 0.9})["error"]
    assert "id is a string" in infer(row, id=0)["error"]


@pytest.mark.parametrize(
    ("data", "shape", "status"),
    [
        (X[:2].tolist(), [2, 5], 200),
        (X[:2].ravel().tolist(), [2, 5], 200),
        (X[:2].T.tolist(), [2, 5], 400),
        (X[:2].reshape(1, 10).tolist(), [2, 5], 400),
        (X[:2].reshape(10, 1).tolist(), [2, 5], 400),
        (X[:2, :, None].tolist(), [2, 5], 400),
        ([[1, 2, 3, 4], [1, 2, 3, 4, 5, 6]], [2, 5], 400),
        (X[:1].T.tolist(), [5], 400),
    ],
)
def test_nested_data_must_have_its_shape(numeric, data, shape, status):
    inputs = [{"name": "input", "datatype": "FP64", "shape": shape, "data": data}]
    response = numeric[0].client.post("/v2/models/jmllc/infer", json={"inputs": inputs})
    assert (response.status_code, "does not fit its shape" in response.text) == (status, status == 400)


NAMES_CLIENT = """
import pickle, sys, tritonclient.http as triton
port, X, binary = pickle.load(sys.stdin.buffer)
client, rows = triton.InferenceServerClient(f"127.0.0.1:{port}"), triton.InferInput("input", list(X.shape), "FP64")
rows.set_data_from_numpy(X)
wanted = [triton.InferRequestedOutput(name, binary_data=binary) for name in ("label_names", "vector")]
asked, unasked = client.infer("jmllc", [rows], outputs=wanted), client.infer("jmllc", [rows])
found = asked.as_numpy("label_names"), asked.as_numpy("vector"), unasked.as_numpy("label_names")
pickle.dump([*found, client.get_model_metadata("jmllc")], sys.stdout.buffer)
"""


@pytest.mark.parametrize("binary", [False, True])
def test_label_names_are_in_the_metadata_and_an_output_on_request(tmp_path, binary):
    save(fitted := JMLLC().fit(X, Y[:, :2]), tmp_path, label_names=["größe", "b"])
    with serving(tmp_path) as server:
        output = subprocess.check_output(
            [sys.executable, "-c", NAMES_CLIENT], input=pickle.dumps((server.port, X, binary))
        )
    names, vector, unasked, metadata = pickle.loads(output)
    assert [name.decode() if binary else name for name in names] == metadata["label_names"] == ["größe", "b"]
    np.testing.assert_array_equal(vector > 0, fitted.decision_function(X) > 0)
    assert unasked is None
