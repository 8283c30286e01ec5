"""Default jmllc against the usual peers on everyday tables and texts: trees for tables, a linear SVM for text.

The peers' scores are cached, so an interrupted run resumes.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, MultiLabelBinarizer

import jmllc
from benchmarks.common import CACHE, everyday_file, heading, measures, row
from benchmarks.peers import TABLE_PEERS, TEXT_PEERS, columns_by_type, peer_scores, text_vectorizers, usual_features
from jmllc.core.targets import Targets
from jmllc.model.predictor import Model
from jmllc.training.calibration import fit_thresholds

TABLES = ["ai4i", "steel", "infarction", "boardgames", "water"]
TEXTS = ["netflix", "cooking", "reuters", "amazon", "banking", "banking-small"]
MEASURES = ["average_precision", "micro_f1"]


def labelled_frame(name: str, part: str, label_names: list[str]) -> tuple[pd.DataFrame, np.ndarray]:
    frame = pd.read_csv(everyday_file(name, part))
    tags = [set(text.split(";")) & set(label_names) for text in frame.pop("labels").fillna("")]
    return frame, MultiLabelBinarizer(classes=label_names).fit_transform(tags).astype(bool)


def encodings(model: Model) -> dict[str, Any]:
    """Where texts stand beside other columns, the peer may also read each row as one text."""
    found = {"": usual_features(model)}
    if columns_by_type(model)[2] and len(model.schema.features) > 1:
        joining = FunctionTransformer(lambda rows: rows.fillna("").astype(str).agg(" ".join, axis=1))
        found[", cells joined"] = make_pipeline(joining, make_union(*text_vectorizers()))
    return found


def peers_measures(name: str, model: Model) -> dict[str, dict[str, Any]]:
    """On the model's labels and columns, with jmllc's calibration and threshold, fitted to out-of-fold scores."""
    (rows, Y), (new, truth) = (labelled_frame(name, part, model.label_names) for part in ("train", "test"))
    found = {}
    for manner, features in encodings(model).items():
        X, X_new, peers = (
            features.fit_transform(rows),
            features.transform(new),
            TEXT_PEERS if name in TEXTS else TABLE_PEERS,
        )
        for peer in peers:
            held_out, scores = peer_scores(peer, X, Y, X_new, CACHE, peers)
            rule = fit_thresholds(held_out, Targets.of(Y), "micro-f1", Y.any(axis=0) & ~Y.all(axis=0))
            found[peer + manner] = measures(truth, rule.calibration.logits(scores), scores > rule.shift)
    return found


def report(name: str, with_peers: bool) -> list[float]:
    with tempfile.TemporaryDirectory() as store:
        files = {"data": everyday_file(name, "train"), "test": everyday_file(name, "test")}
        model = jmllc.train(**files, labels="labels", store=store)
        megabytes = Path(store, model.version, "model.joblib").stat().st_size / 1e6
    peers = peers_measures(name, model) if with_peers else {"none": dict.fromkeys(MEASURES, np.nan)}
    best = max(peers, key=lambda peer: peers[peer]["average_precision"])
    figures = [one[measure] for measure in MEASURES for one in (model.card["test"], peers[best])]
    card = model.card["estimate"]["measures"]["average_precision"]
    row(name, best, card, *figures, f"{megabytes:.1f}")
    return [card, *figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=TABLES + TEXTS)
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    heading("set", "best peer", "the card", "average precision", "peer's", "micro-F1", "peer's", "model, MB")
    figures = [report(name, not arguments.no_peers) for name in arguments.sets]
    row("mean", "", *np.mean(figures, axis=0).tolist(), "")


if __name__ == "__main__":
    main()
