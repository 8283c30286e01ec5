"""Sample pickles and what they answered. Only public names are used, so any release can record its own:

PYTHONPATH=RELEASE/service python -m tests.release.pickled FOLDER
"""

import gzip
import json
import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest import mock

import joblib
import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import jmllc
from tests.generated import FILLER, TOPICS, frame, problem, tickets

HERE = Path(__file__).parent
METHODS = ["predict", "decision_function", "predict_proba", "predict_labels"]
ATTRIBUTES = ["S_", "b_", "sigma_", "solver_", "objective_", "classes_", "best_params_", "label_names", "version"]
ALSO_WITH_JOBLIB = {"fixed", "tuned-pipeline", "tuned-unfitted", "loaded-text"}


def opened(path):
    if path.suffix == ".joblib":
        return joblib.load(path)
    with gzip.open(path) as file:
        return pickle.load(file)


def described_rows(X):
    if isinstance(X, pd.DataFrame):
        return {"kind": "frame", "values": json.loads(X.to_json(orient="records"))}
    sparse = isinstance(X, csr_array)
    return {"kind": "sparse" if sparse else "array", "values": (X.toarray() if sparse else X).tolist()}


def rows_of(described):
    return {"frame": pd.DataFrame, "sparse": csr_array, "array": np.array}[described["kind"]](described["values"])


def last_step(thing):
    return thing[-1] if isinstance(thing, Pipeline) else thing


def answers(thing, X):
    """As JSON has them. An estimator that is not fitted has only its parameters."""
    own = last_step(thing)
    found = {name: getattr(own, name) for name in ATTRIBUTES if hasattr(own, name)}
    if found:
        found |= {name: getattr(thing, name)(X) for name in METHODS if hasattr(thing, name)}
    if hasattr(own, "get_params"):
        found["parameters"] = own.get_params()
    return json.loads(json.dumps(found, default=lambda value: value.tolist()))


def estimators():
    X, Y = problem(rows=44)
    X, counts = X.round(3), csr_array((problem(rows=44, features=60)[0] > 1.2) * 2.0)
    table = frame(X, Y)
    features, labels = table.filter(like="x"), table.filter(like="y")
    exclusive = pd.DataFrame({"on": Y[:, 0], "off": 1 - Y[:, 0], "other": Y[:, 1]})
    cases = {
        "fixed": (jmllc.JMLLC(), X, Y),
        "fixed-sparse": (jmllc.JMLLC(kernel="exponential", landmarks=20, random_state=3), counts, Y),
        "fixed-frame": (jmllc.JMLLC(loss="logistic", kernel="linear"), features, labels),
        "fixed-vector": (jmllc.JMLLC(), X, np.array(["no", "yes"])[Y[:, 0]]),
        "fixed-pipeline": (make_pipeline(StandardScaler(), jmllc.JMLLC(lambda3=9)), X, Y),
        "tuned-frame": (jmllc.JMLLCCV(kernel="rbf", scale="rank"), features, exclusive),
        "tuned-sparse": (jmllc.JMLLCCV(kernel="rbf"), counts, Y),
        "tuned-pipeline": (make_pipeline(StandardScaler(), jmllc.JMLLCCV(kernel="linear")), X, Y),
    }
    if hasattr(jmllc, "train"):  # 0.1.0 had neither unknown labels nor column weights as a parameter
        wide = np.random.default_rng(0).standard_normal((94, 6)).round(3)
        cases["fixed-unknown"] = jmllc.JMLLC(), X, np.where(np.arange(Y.size).reshape(Y.shape) % 7, Y, np.nan)
        cases["tuned-weights"] = jmllc.JMLLCCV(kernel="rbf"), wide, (np.abs(wide[:, :2]) > 0.7) * 1
    for name, (estimator, rows, targets) in cases.items():
        yield name, estimator.fit(rows[4:], targets[4:]), rows[:4]
    yield "fixed-unfitted", jmllc.JMLLC(kernel="laplacian"), X[:4]
    yield "tuned-unfitted", make_pipeline(StandardScaler(), jmllc.JMLLCCV(kernel="rbf", optimize="hamming")), X[:4]


def write_sentence_encoder(folder):
    """The smallest there can be: a vector for each word."""
    import onnx
    from onnx import TensorProto, helper, numpy_helper

    words = ["[UNK]", *FILLER, *(word for topic in TOPICS.values() for word in topic)]
    vectors = np.random.default_rng(0).standard_normal((len(words), 8)).astype(np.float32)
    graph = helper.make_graph(
        [helper.make_node("Gather", ["vectors", "input_ids"], ["states"])],
        "words",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "tokens"])],
        [helper.make_tensor_value_info("states", TensorProto.FLOAT, ["texts", "tokens", 8])],
        [numpy_helper.from_array(vectors, "vectors")],
    )
    (folder / "1_Pooling").mkdir(parents=True)
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]), folder / "model.onnx"
    )
    vocabulary = {"type": "WordLevel", "vocab": {word: at for at, word in enumerate(words)}, "unk_token": "[UNK]"}
    tokenizer = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": vocabulary}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "1_Pooling/config.json").write_text('{"pooling_mode_mean_tokens": true}')


def models():
    """Between them they have every kind of block. Files are written to the working directory."""
    newest = HERE / "models" / ("format-2" if hasattr(jmllc, "train") else "format-1")
    stores = {f"loaded-{store.name}": store for store in sorted(newest.iterdir())}
    if newest.name != "format-1":
        stores["loaded-format-1"] = HERE / "models/format-1/linear"
    for name, store in stores.items():
        yield name, jmllc.load(store), pd.read_csv(store / "rows.csv").head(4)
    texts = tickets(44).assign(age=[row / 2 if row % 3 else None for row in range(44)])
    texts[4:].to_csv("tickets.csv", index=False)
    write_sentence_encoder(Path("encoder"))
    flags = ["--labels", "tags", "--encoder", "encoder", "--preset", "paper", "--store", "store"]
    subprocess.run([sys.executable, "-m", "jmllc", "train", "tickets.csv", *flags], check=True, capture_output=True)
    yield "loaded-encoder", jmllc.load("store"), texts[:4]
    if hasattr(jmllc, "train"):
        yield "trained", jmllc.train(texts[4:], labels="tags", encoder="encoder", preset="paper"), texts[:4]


def record_pickles(folder):
    """Adds the samples that the folder lacks."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), mock.patch.dict(os.environ, JMLLC_CACHE=scratch):
        for name, thing, X in (*estimators(), *models()):
            if (folder / f"{name}.json").exists():
                continue
            rows = described_rows(X)
            # Answered first, since what a model caches as it predicts can end up in its pickle.
            expected = {"rows": rows, "answers": answers(thing, rows_of(rows))}
            (folder / f"{name}.json").write_text(json.dumps(expected) + "\n")
            (folder / f"{name}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(thing), mtime=0))
            if name in ALSO_WITH_JOBLIB:
                joblib.dump(thing, folder / f"{name}.joblib", compress=9)


if __name__ == "__main__":
    record_pickles(Path(sys.argv[1]).resolve())
