"""GoEmotions: TF-IDF, alone and with a sentence encoder, against TF-IDF with tuned one-vs-rest logistic regression."""

import sys
import warnings
from dataclasses import replace

import joblib
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import label_ranking_average_precision_score
from sklearn.model_selection import KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline, make_union

from benchmarks.common import CACHE, Split, heading, row, timed
from benchmarks.peers import text_vectorizers
from jmllc.commands import TrainOptions, silent
from jmllc.store.versions import Store
from jmllc.training.calibration import fit_thresholds
from jmllc.training.embedding_cache import Caches
from jmllc.training.pipeline import train
from jmllc.training.pretrained import fetch_sentence_encoder, prepared

MEASURES = ["average_precision", "micro_f1", "macro_f1"]
ENCODER = "Xenova/all-MiniLM-L6-v2"
TEXT_STORE, TEXT_PIPELINE = CACHE / "text-store", CACHE / "text-pipeline.joblib"  # for the serving benchmark


def tuned_peer(texts: np.ndarray, Y: np.ndarray) -> tuple[Pipeline, np.ndarray]:
    """The pipeline with the best of three penalties by 3-fold cross-validation, and its out-of-fold scores."""
    features = make_union(*text_vectorizers())
    X = features.fit_transform(texts).sorted_indices()  # the workers get it read-only, and cannot sort it

    def classifier(C: float) -> OneVsRestClassifier:
        return OneVsRestClassifier(LogisticRegression(C=C, solver="liblinear", dual=True, random_state=0), n_jobs=-1)

    held_out = {C: np.zeros(Y.shape) for C in (0.5, 1.5, 5)}
    for fit, held in KFold(3, shuffle=True, random_state=0).split(X):
        for C, scores in held_out.items():
            scores[held] = logits(classifier(C).fit(X[fit], Y[fit]), X[held])
    best = max(held_out, key=lambda C: label_ranking_average_precision_score(Y, held_out[C]))
    return make_pipeline(features, classifier(best).fit(X, Y).set_params(n_jobs=None)), held_out[best]


def logits(model, rows) -> np.ndarray:
    chances = model.predict_proba(rows).clip(1e-6, 1 - 1e-6)
    return np.log(chances / (1 - chances))


def report(count: int, method: str, figures: dict[str, float], seconds: float) -> None:
    row(f"{count:,}", method, *(figures[name] for name in MEASURES), f"{seconds:.0f}")


def main() -> None:
    warnings.filterwarnings("ignore", "Label not")  # a small sample lacks the rarest labels
    split, encoder = Split("goemotions", "emotions"), fetch_sentence_encoder(ENCODER)
    heading("rows", "method", *MEASURES, "seconds")
    for count in (500, 2000, split.train.size):
        batch, everything = split.train.sample.sampled(count, 0), count == split.train.size
        dataset = replace(split.train, sample=batch, size=count, parts=[])
        runs = {"TF-IDF": TrainOptions(), "TF-IDF and the encoder": TrainOptions(encoder=ENCODER)}
        if everything:
            runs["TF-IDF, `--optimize macro-f1`"] = TrainOptions(optimize="macro-f1")
        for name, options in runs.items():
            with Caches(silent, print) as caches:
                sentences = prepared(encoder, dataset, options, caches)[0] if options.encoder else None
                trained, seconds = timed(train, dataset, options, sentences=sentences)
            report(count, name, split.measures_of(trained.predictor), seconds)
            if everything and name == "TF-IDF":
                Store(TEXT_STORE).promote(Store(TEXT_STORE).add(trained.model()))
        if "--no-peers" in sys.argv:
            continue
        (pipeline, held_out), seconds = timed(tuned_peer, batch.rows.strings[:, 0], batch.Y)
        scores = logits(pipeline, split.test.strings[:, 0])
        for goal in ("micro-f1", "macro-f1")[: 1 + everything]:
            rule = fit_thresholds(held_out, batch.targets, goal, batch.Y.any(axis=0))
            figures = split.measures(rule.calibration.logits(scores), scores > rule.shift)
            report(count, f"logistic regression, thresholds for {goal}", figures, seconds)
        joblib.dump(pipeline, TEXT_PIPELINE)


if __name__ == "__main__":
    main()
