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


@pytest.mark.parametrize(("tensor", "cause"), [(X[:, :3].copy(), "3 values"), (X * np.nan, "finite")])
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
