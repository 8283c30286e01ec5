"""The default models of the everyday sets, trained once for all the serving benchmarks, and their peers."""

import argparse
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

from benchmarks.common import CACHE, checkout_environment, everyday_file
from benchmarks.peer_model import Embedder, Peer
from benchmarks.peers import columns_by_type, usual_features
from jmllc.model.predictor import Model
from jmllc.training.pretrained import fetch_sentence_encoder

ENCODER = "Xenova/all-MiniLM-L6-v2"
WITH_ENCODER = "+encoder"  # after a set's name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "a folder with a store for each set. Only those that it lacks are trained."
    parser.add_argument("--stores", type=Path, default=CACHE / "tuned", help=text)


def everyday_rows(name: str, part: str) -> tuple[list[dict], list[list[str]]]:
    """The rows as a client would send them, and their labels."""
    frame = pd.read_csv(everyday_file(name.removesuffix(WITH_ENCODER), part))
    labels = [text.split(";") if text else [] for text in frame.pop("labels").fillna("")]
    return frame.astype(object).where(frame.notna(), None).to_dict("records"), labels


def tuned_store(name: str, stores: Path) -> Path:
    if not (stores / name / "CURRENT").exists():
        file = everyday_file(name.removesuffix(WITH_ENCODER), "train")
        words = ["train", file, "--labels", "labels", "--store", stores / name]
        words += ["--encoder", ENCODER] if name.endswith(WITH_ENCODER) else []
        subprocess.run(
            [sys.executable, "-m", "jmllc", *words], env=checkout_environment(), check=True, capture_output=True
        )
    return stores / name


def fitted_peer(name: str, model: Model) -> Peer:
    """One untuned fit, on every core where the library can."""
    records, labels = everyday_rows(name, "train")
    Y = MultiLabelBinarizer(classes=model.label_names).fit_transform(labels)
    frame = pd.DataFrame(records)
    numbers, categories, texts = columns_by_type(model)
    if not texts:
        codes = {column: {value: at for at, value in enumerate(frame[column].unique())} for column in categories}
        X = Peer(model.label_names, numbers, codes).matrix(records)
        trees = [LGBMClassifier(num_leaves=16, verbose=-1).fit(X, y).booster_ for y in Y.T]
        return Peer(model.label_names, numbers, codes, trees=trees)
    if model.encoder.sentences:
        exact = fetch_sentence_encoder(ENCODER)
        features = Embedder(exact.onnx.tobytes(), exact.tokenizer, texts[0])
        X = features.transform(frame)
    else:
        features = usual_features(model)
        X = features.fit_transform(frame)
    machines = [LinearSVC(C=0.3, tol=0.01).fit(X, y) for y in Y.T]
    weights = np.ascontiguousarray(np.vstack([machine.coef_ for machine in machines]).T)
    bias = np.concatenate([machine.intercept_ for machine in machines])
    return Peer(model.label_names, features=features, weights=weights, bias=bias)


def tuned_peer(name: str, model: Model, stores: Path) -> tuple[str, Path]:
    """What the peer is, and its file."""
    if not (path := stores / f"{name}-peer.joblib").exists():
        joblib.dump(fitted_peer(name, model), path)
    if not any(feature.type == "text" for feature in model.schema.features):
        return "LightGBM", path
    return "the float32 encoder, linear SVM" if model.encoder.sentences else "linear SVM", path
