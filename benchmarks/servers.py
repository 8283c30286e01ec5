"""The servers that jmllc's is compared with. Run as: python -m benchmarks.servers KIND MODEL PORT"""

import sys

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
