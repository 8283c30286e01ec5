"""The servers that jmllc's is compared with. Run as: python -m benchmarks.servers KIND MODEL PORT"""

import sys
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel


class Rows(BaseModel):
    instances: list[list[float]]


class Texts(BaseModel):
    instances: list[str]


class Records(BaseModel):
    instances: list[dict[str, float | str | None]]


@dataclass
class Embedder:
    """A sentence encoder under ONNX Runtime, with mean pooling, on texts of like length together."""

    onnx: bytes
    tokenizer: str
    column: str

    def __getstate__(self) -> dict:
        return {name: value for name, value in vars(self).items() if name != "runtime"}

    @cached_property
    def runtime(self) -> tuple:
        from onnxruntime import InferenceSession
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_str(self.tokenizer)
        tokenizer.padding = None
        return tokenizer.compile(), InferenceSession(self.onnx)

    def transform(self, frame) -> np.ndarray:
        tokenizer, session = self.runtime
        tokens = [encoding.ids for encoding in tokenizer.encode_batch(list(frame[self.column]))]
        order, vectors = np.argsort(list(map(len, tokens))), []
        for rows in np.split(order, range(32, len(order), 32)):
            ids = np.array([tokens[row] + [0] * (len(tokens[rows[-1]]) - len(tokens[row])) for row in rows])
            mask = (ids > 0).astype(np.int64)
            [states] = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})
            vectors.append(np.einsum("btd,bt->bd", states, mask))
        X = np.vstack(vectors)[np.argsort(order)]
        return X / np.linalg.norm(X, axis=1, keepdims=True)


@dataclass
class Peer:
    """LightGBM's boosters called directly, or the weights of every label's SVM in one matrix: each at its fastest."""

    numbers: list[str] = field(default_factory=list)
    codes: dict[str, dict[str, int]] = field(default_factory=dict)
    trees: list = field(default_factory=list)
    features: Any = None
    weights: Any = None
    bias: Any = None

    def matrix(self, records: list[dict]) -> np.ndarray:
        cells = [
            [row[name] for name in self.numbers] + [known.get(row[name]) for name, known in self.codes.items()]
            for row in records
        ]
        return np.array(cells, float)

    def scores(self, records: list[dict]) -> np.ndarray:
        if self.trees:
            X = self.matrix(records)
            return np.column_stack([booster.predict(X, raw_score=True, num_threads=1) for booster in self.trees])
        import pandas as pd

        return self.features.transform(pd.DataFrame(records).fillna(np.nan)) @ self.weights + self.bias


def answer(scores: np.ndarray) -> dict:
    """The fields that jmllc gives, but for the `unfamiliar` flag."""
    names = [f"label{at}" for at in range(scores.shape[1])]
    parts = zip(
        np.where(scores > 0, 1, -1).tolist(), scores.tolist(), (1 / (1 + np.exp(-scores))).tolist(), strict=True
    )
    predictions = [
        {
            "labels": [n for n, sign in zip(names, vector, strict=True) if sign > 0],
            "vector": vector,
            "scores": f,
            "probabilities": p,
        }
        for vector, f, p in parts
    ]
    return {"label_names": names, "predictions": predictions}


def fastapi_server(kind: str, path: str, port: int) -> None:
    app = FastAPI()

    @app.get("/readyz")
    async def ready() -> dict:
        return {}

    if kind == "empty":
        app.post("/predict")(ready)
    else:
        import joblib

        model = joblib.load(path)

        def predict(rows: Rows) -> dict:
            return answer(model.predict(np.array(rows.instances)))

        def predict_texts(texts: Texts) -> dict:
            return answer(model.decision_function(texts.instances))

        def predict_records(records: Records) -> dict:
            return answer(model.scores(records.instances))

        app.post("/predict")({"ridge": predict, "text": predict_texts, "records": predict_records}[kind])
    uvicorn.run(app, port=port, log_level="warning", access_log=False)


def litserve_server(path: str, port: int) -> None:
    import litserve

    from benchmarks.litserve_api import KernelRidgeApi

    api = KernelRidgeApi(path, max_batch_size=16, batch_timeout=0.001)
    server = litserve.LitServer(api, accelerator="cpu", healthcheck_path="/readyz", fast_queue=True)
    server.run(host="127.0.0.1", port=port, log_level="warning", generate_client_file=False)


if __name__ == "__main__":
    kind, path, port = sys.argv[1], sys.argv[2], int(sys.argv[3])
    litserve_server(path, port) if kind == "litserve" else fastapi_server(kind, path, port)
