"""A short tour through every dependency. `.ci/versions` repeats it on the oldest and the newest that we allow."""

import io
import json
import signal
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score

import jmllc
from tests.generated import TOPICS, frame, problem, tickets
from tests.support import cli, eventually, minilm_folder, serving, unavailable

XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True, double_precision=15),
    "parquet": lambda table, path: table.to_parquet(path, index=False),
    "xlsx": lambda table, path: table.to_excel(path, index=False, engine="xlsxwriter"),
}


def needs(module):
    return find_spec(module) or unavailable(f"{module} is not installed")


def test_every_format_trains_the_same_model_and_takes_its_results(tmp_path):
    X, Y = problem()
    expected = jmllc.train(frame(X, Y), labels="y*", preset="paper").decision_function(X)
    for ending, write in WRITERS.items():
        data, results, store = tmp_path / f"data.{ending}", tmp_path / f"results.{ending}", tmp_path / ending
        write(frame(X, Y), data)
        cli("train", data, "--labels", "y*", "--preset", "paper", "--store", store)
        np.testing.assert_allclose(jmllc.load(store).decision_function(X), expected, atol=1e-5)
        cli("predict", data, "--store", store, "--keep", "*", "--output", results)
        assert results.stat().st_size > data.stat().st_size


def test_the_commands_describe_themselves_and_refuse_a_wrong_flag():
    for command in ("train", "predict", "evaluate", "serve", "models", "feedback", "learn", "teach"):
        assert "--help" in cli(command, "--help").out
    assert "--workers" in cli("serve", "--workers", "many", code=2).err


def test_an_estimator_works_in_scikit_learn_and_is_served(tmp_path):
    X, Y = problem(300)
    assert cross_val_score(jmllc.JMLLC(), X, Y, cv=2, scoring="f1_micro").min() > 0.6
    jmllc.save(fitted := jmllc.JMLLC().fit(X, Y), tmp_path)
    tensor = {"name": "input", "datatype": "FP64", "shape": list(X.shape), "data": X.tolist()}
    with serving(tmp_path) as server:
        predictions = server.client.post("/predict", json={"instances": X.tolist()}).json()["predictions"]
        outputs = server.client.post("/v2/models/jmllc/infer", json={"inputs": [tensor]}).json()["outputs"]
    for scores in ([row["scores"] for row in predictions], np.reshape(outputs[1]["data"], Y.shape)):
        np.testing.assert_allclose(scores, fitted.decision_function(X), atol=1e-4)


def test_a_tuned_model_is_served_corrected_and_retrained(pumps, tmp_path):
    store, feedback = tmp_path / "store", ("--feedback", tmp_path / "feedback.db")
    training = "train", pumps, "--labels", "faults", "--store", store
    cli(*training)
    assert json.loads(cli("evaluate", pumps, "--store", store, "--json").out)
    with serving(store, "--workers", 2, "--drain-seconds", 0, *feedback) as server:
        client = server.client
        for path in ("/", "/docs", "/openapi.json", "/static/main.js", "/correlations", "/v2/models/jmllc"):
            assert client.get(path).status_code == 200, path
        example = client.get("/model").json()["example"]
        assert client.post("/explain", json=example).json()["explanations"]
        assert client.get("/correlations?kind=other").json()["detail"][0]["type"] == "literal_error"
        headers = {"Content-Type": "text/csv", "Accept": XLSX}
        workbook = client.post("/predict", content=pumps.read_bytes(), headers=headers).content
        assert len(pd.read_excel(io.BytesIO(workbook), engine="calamine")) == 400
        assert "jmllc_rows_total 400" in client.get("/metrics").text
        assert client.post("/feedback", json=example | {"labels": [["rust"]]}).json()["stored"] == 1
        assert client.post("/queue", content=pumps.read_bytes(), headers={"Content-Type": "text/csv"}).is_success
        cli("learn", *training[1:], "--once", *feedback)
        assert len(client.post("/queue/next", json={"rows": 10}).json()["rows"]) == 10
        assert len(pd.read_csv(io.BytesIO(client.get("/queue/export").content))) == 400
        assert client.get("/progress").json()["checked"] == 1
        eventually(lambda: "rust" in client.post("/predict", json=example).json()["label_names"])
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(60) == 0


@pytest.mark.parametrize("embeddings", [False, True], ids=["words", "embeddings"])
def test_texts_are_learned(embeddings):
    options = {"encoder": minilm_folder()} if embeddings and needs("onnxruntime") else {}
    model = jmllc.train(tickets(80), labels="tags", **options)
    texts = [f"please help with my {words[0]} today" for words in TOPICS.values()]
    assert model.predict_labels(texts) == [[tag] for tag in TOPICS]


@pytest.mark.filterwarnings("ignore")  # distributed's own, as it closes its sockets
def test_dask_fits_what_one_process_does(tmp_path):
    needs("distributed")
    from distributed import LocalCluster

    X, Y = problem(400)
    frame(X, Y).to_parquet(data := tmp_path / "data.parquet")
    options = {"labels": "y*", "preset": "paper", "landmarks": 50}
    with LocalCluster(n_workers=1, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        shared = jmllc.train(data, dask=cluster.scheduler_address, **options)
    np.testing.assert_allclose(
        shared.decision_function(X), jmllc.train(data, **options).decision_function(X), atol=1e-4
    )
