"""SetFit with the same encoder, on banking-small: its accuracy, training time and serving rate beside jmllc's.

SetFit needs PyTorch, so it runs in an environment of its own, with `pip install setfit fastapi uvicorn pandas`:

    python -m benchmarks.setfit_peer /path/to/that/python
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
STEPS, RATES, PENALTIES = (0, 100, 400), (2e-5, 1e-4), (1, 10, 100, 1000)


def flags(rows: pd.DataFrame, names: list[str]) -> np.ndarray:
    return rows["labels"].fillna("").str.get_dummies(";").reindex(columns=names, fill_value=0).to_numpy()


def tuned_body(texts: list[str], Y: np.ndarray, steps: int, rate: float):
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained(ENCODER, multi_target_strategy="one-vs-rest")
    if steps:
        quiet = {"save_strategy": "no", "report_to": "none", "show_progress_bar": False}
        settings = TrainingArguments(
            output_dir=tempfile.gettempdir(), max_steps=steps, body_learning_rate=rate, **quiet
        )
        rows = Dataset.from_dict({"text": texts, "label": Y.tolist()})
        Trainer(model=model, args=settings, train_dataset=rows).train_embeddings(texts, Y.tolist(), args=settings)
    return model


def head(X: np.ndarray, Y: np.ndarray, C: float):
    from sklearn.linear_model import LogisticRegression
    from sklearn.multiclass import OneVsRestClassifier

    return OneVsRestClassifier(LogisticRegression(C=C, max_iter=1000)).fit(X, Y)


def fit_setfit(train: str, test: str, folder: str) -> None:
    """The steps, the rate, the head's penalty and one threshold are chosen on a third of the training rows."""
    import joblib
    from sklearn.metrics import f1_score, label_ranking_average_precision_score

    rows, new, started = pd.read_csv(train).sample(frac=1, random_state=0), pd.read_csv(test), time.perf_counter()
    names = list(rows["labels"].dropna().str.get_dummies(";"))
    texts, Y, cut, trials = rows["text"].tolist(), flags(rows, names), len(rows) // 3, {}

    def precision(truth: np.ndarray, chances: np.ndarray) -> float:
        return label_ranking_average_precision_score(truth[truth.any(axis=1)], chances[truth.any(axis=1)])

    for steps, rate in dict.fromkeys((steps, rate * bool(steps)) for steps in STEPS for rate in RATES):
        X = tuned_body(texts[cut:], Y[cut:], steps, rate).encode(texts)
        trials |= {(steps, rate, C): head(X[cut:], Y[cut:], C).predict_proba(X[:cut]) for C in PENALTIES}
    steps, rate, C = best = max(trials, key=lambda trial: precision(Y[:cut], trials[trial]))
    threshold = max(np.arange(0.05, 0.6, 0.05), key=lambda at: f1_score(Y[:cut], trials[best] > at, average="micro"))
    model = tuned_body(texts, Y, steps, rate)
    model.model_head = head(model.encode(texts), Y, C)
    seconds, truth = time.perf_counter() - started, flags(new, names)
    chances = model.model_head.predict_proba(model.encode(new["text"].tolist()))
    model.save_pretrained(folder)
    figures = precision(truth, chances), f1_score(truth, chances > threshold, average="micro"), seconds
    by_steps = {trial: round(precision(Y[:cut], found), 3) for trial, found in trials.items()}
    joblib.dump((best, [float(figure) for figure in figures], str(by_steps)), Path(folder, "figures.joblib"))


def serve_setfit(folder: str, port: str) -> None:
    """With the heads' weights in one matrix, as for the other peers."""
    import uvicorn
    from fastapi import FastAPI
    from setfit import SetFitModel

    model, app = SetFitModel.from_pretrained(folder), FastAPI()
    heads = [one for one in model.model_head.estimators_ if hasattr(one, "coef_")]
    weights, bias = np.vstack([one.coef_ for one in heads]).T, np.concatenate([one.intercept_ for one in heads])

    @app.get("/readyz")
    async def ready() -> dict:
        return {}

    @app.post("/predict")
    def predict(body: dict) -> dict:
        return {"scores": (model.encode(body["instances"], show_progress_bar=False) @ weights + bias).tolist()}

    uvicorn.run(app, port=int(port), log_level="warning", access_log=False)


def main(python: str) -> None:
    import joblib

    import jmllc
    from benchmarks.common import CACHE, everyday_file, heading, row, timed
    from benchmarks.serving_tuned import measured

    files, folder = [everyday_file("banking-small", part) for part in ("train", "test")], CACHE / "setfit"
    if not (folder / "figures.joblib").exists():
        subprocess.run([python, __file__, "fit", *files, folder], check=True, stdout=sys.stderr)
    best, theirs, trials = joblib.load(folder / "figures.joblib")
    print(f"SetFit's (steps, rate, C): {best}, of {trials}")
    texts = pd.read_csv(files[1])["text"].tolist()
    heading("banking-small", "average precision", "micro-F1", "training, s", "one-row requests a second", "of 32 rows")
    with tempfile.TemporaryDirectory() as store, mock.patch.dict(os.environ, JMLLC_CACHE=store):
        model, seconds = timed(jmllc.train, files[0], labels="labels", encoder="all-MiniLM-L6-v2", store=store)
        ours = [*map(jmllc.evaluate(model, files[1]).get, ("average_precision", "micro_f1")), seconds]
        servers = {"jmllc": (ours, ("jmllc", store)), "SetFit": (theirs, ([python, __file__, "serve"], folder))}
        for name, (figures, server) in servers.items():
            rates = (
                f"{measured(server, texts[:count], connections)[0]:.1f}" for count, connections in ((1, 16), (32, 4))
            )
            row(name, *figures[:2], f"{figures[2]:.0f}", *rates)


if __name__ == "__main__":
    {"fit": fit_setfit, "serve": serve_setfit}[sys.argv[1]](*sys.argv[2:]) if sys.argv[2:] else main(sys.argv[1])
