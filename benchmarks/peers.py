"""The classifiers that people would pick instead, each with a small cross-validated search.

A peer yields out-of-fold scores for the training rows and scores for the test rows, so that the
caller can give it the calibration and thresholds that jmllc gives itself.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import joblib
import lightgbm
import numpy as np
from scipy import sparse
from scipy.special import logit
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import label_ranking_average_precision_score
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import KFold, ParameterGrid
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC

from jmllc.model.predictor import Model

FOLDS = 3
UNTUNED_LIGHTGBM = {"learning_rate": 0.05, "feature_fraction": 0.3, "num_leaves": 31, "trees": 200}


def is_sparse_counts(X: Any) -> bool:
    return sparse.issparse(X) or bool(X.min() >= 0 and np.count_nonzero(X) < 0.3 * X.size)


def scaled(X: np.ndarray, new: np.ndarray, scale: bool) -> tuple[Any, Any]:
    """TF-IDF for sparse counts and standard scores for the rest, fitted on X alone."""
    scaler = StandardScaler()
    if is_sparse_counts(X):
        X, new, scaler = sparse.csr_matrix(X), sparse.csr_matrix(new), TfidfTransformer()
    return (scaler.fit_transform(X), scaler.transform(new)) if scale else (X, new)


def columns_by_type(model: Model) -> list[list[str]]:
    """The numbers, the categories and the texts, as jmllc took them."""
    kinds = ("number",), ("category", "set"), ("text",)
    return [[feature.name for feature in model.schema.features if feature.type in kind] for kind in kinds]


def text_vectorizers() -> list[TfidfVectorizer]:
    terms = [{"ngram_range": (1, 2)}, {"analyzer": "char_wb", "ngram_range": (2, 5)}]
    return [TfidfVectorizer(sublinear_tf=True, min_df=2, **kind) for kind in terms]


def usual_features(model: Model) -> ColumnTransformer:
    """Standard scores, one-hot categories, and word and character TF-IDF."""
    numbers, categories, texts = columns_by_type(model)
    return make_column_transformer(
        (StandardScaler(), numbers),
        (OneHotEncoder(handle_unknown="ignore"), categories),
        *((vectorizer, column) for column in texts for vectorizer in text_vectorizers()),
        sparse_threshold=1 if texts else 0,
    )


def one_label(y: np.ndarray, rows: int, fit: Callable[[np.ndarray], Any], margin: float = 0) -> Any:
    """`fit(y)`, or a constant score where y has one class and nothing can be fitted."""
    if y.min() != y.max():
        return fit(y)
    return np.full(rows, (margin or np.log(2 * len(y))) * (1 if y[0] else -1))


def logistic(C: float) -> LogisticRegression:
    return LogisticRegression(C=C, solver="liblinear", intercept_scaling=10, tol=1e-3, random_state=0)


def logistic_regression(X: Any, Y: np.ndarray, new: Any, scale: bool, C: float) -> np.ndarray:
    X, new = scaled(X, new, scale)

    def fit(y: np.ndarray) -> np.ndarray:
        return logistic(C).fit(X, y).decision_function(new)

    return np.column_stack([one_label(y, new.shape[0], fit) for y in Y.T])


def rbf_svc(X: Any, Y: np.ndarray, new: Any, scale: bool, C: float, gamma: float) -> np.ndarray:
    X, new = scaled(X, new, scale)
    distances = euclidean_distances(X, squared=True)
    rate = gamma / distances.mean()
    K, K_new = np.exp(-rate * distances), np.exp(-rate * euclidean_distances(new, X, squared=True))

    def fit(y: np.ndarray) -> np.ndarray:
        return SVC(C=C, kernel="precomputed").fit(K, y).decision_function(K_new)

    return np.column_stack([one_label(y, len(K_new), fit, margin=1) for y in Y.T])


def linear_svm(X: Any, Y: np.ndarray, new: Any, C: float) -> np.ndarray:
    def fit(y: np.ndarray) -> np.ndarray:
        return LinearSVC(C=C, dual=True, tol=0.01, random_state=0).fit(X, y).decision_function(new)

    return np.column_stack([one_label(y, new.shape[0], fit, margin=1) for y in Y.T])


def forest(kind: type, X: Any, Y: np.ndarray, new: Any, min_samples_leaf: int) -> np.ndarray:
    # On 0/1 targets squared error splits as Gini does, and one array holds every label's share.
    trees = kind(300, max_features="sqrt", min_samples_leaf=min_samples_leaf, random_state=0)
    return logit(trees.fit(X, Y.astype(float)).predict(new).clip(1e-3, 1 - 1e-3))


def boosted_trees(X: Any, Y: np.ndarray, new: Any, trees: int, threads: int = 1, **settings: Any) -> np.ndarray:
    """One-vs-rest LightGBM. The features are binned once for all labels."""
    settings = {"objective": "binary", "verbose": -1, "num_threads": threads, "seed": 0, **settings}
    binned = lightgbm.Dataset(X, np.zeros(len(Y)), params=settings, free_raw_data=False).construct()

    def fit(y: np.ndarray) -> np.ndarray:
        booster = lightgbm.train(settings, binned.set_label(y.astype(np.float32)), trees)
        return booster.predict(new, raw_score=True, num_threads=threads)

    return np.column_stack([one_label(y, new.shape[0], fit) for y in Y.T])


def classifier_chains(X: Any, Y: np.ndarray, new: Any, scale: bool, C: float) -> np.ndarray:
    """Ten chains of logistic regressions in random orders, with their probabilities averaged."""
    X, new = (sparse.csr_matrix(part) for part in scaled(X, new, scale))
    chains = np.zeros((10, new.shape[0], Y.shape[1]))
    for seed, scores in enumerate(chains):
        order = np.random.default_rng(seed).permutation(Y.shape[1])
        for place, label in enumerate(order):
            known = sparse.hstack([X, Y[:, order[:place]]], format="csr")
            guessed = sparse.hstack([new, scores[:, order[:place]] > 0], format="csr")

            def fit(y: np.ndarray, known: Any = known, guessed: Any = guessed) -> np.ndarray:
                return logistic(C).fit(known, y).decision_function(guessed)

            scores[:, label] = one_label(Y[:, label], new.shape[0], fit)
    return logit((1 / (1 + np.exp(-chains.clip(-30, 30)))).mean(axis=0))


@dataclass(frozen=True)
class Peer:
    library: str
    score: Callable[..., np.ndarray]
    grid: Callable[[bool], dict[str, list[Any]]]  # of whether the features are sparse counts


PEERS = {
    "logistic-regression": Peer(
        "scikit-learn",
        logistic_regression,
        lambda counts: {"scale": [False, True], "C": [0.1, 1, 3, 10] if counts else [0.003, 0.03, 0.3, 3]},
    ),
    "rbf-svc": Peer("scikit-learn", rbf_svc, lambda _: {"scale": [False, True], "C": [1, 4], "gamma": [0.7, 2]}),
    "extra-trees": Peer("scikit-learn", partial(forest, ExtraTreesRegressor), lambda _: {"min_samples_leaf": [1, 3]}),
    "lightgbm": Peer(
        "lightgbm",
        boosted_trees,
        lambda _: {name: [value] for name, value in UNTUNED_LIGHTGBM.items()} | {"num_leaves": [6, 31]},
    ),
    "classifier-chains": Peer(
        "scikit-learn",
        classifier_chains,
        lambda counts: {"scale": [True], "C": [2, 10] if counts else [0.003, 0.03]},
    ),
}
TABLE_PEERS = {
    "extra-trees": PEERS["extra-trees"],
    "random-forest": replace(PEERS["extra-trees"], score=partial(forest, RandomForestRegressor)),
    "lightgbm": Peer(
        "lightgbm",
        boosted_trees,
        lambda _: {"learning_rate": [0.05], "feature_fraction": [0.7], "num_leaves": [4, 16], "trees": [200]},
    ),
}
TEXT_PEERS = {"linear-svm": Peer("scikit-learn", linear_svm, lambda _: {"C": [0.15, 0.6]})}


def searched(peer: Peer, X: np.ndarray, Y: np.ndarray) -> Iterator[tuple[float, dict[str, Any], np.ndarray]]:
    """Each setting's out-of-fold average precision and scores."""
    for settings in ParameterGrid(peer.grid(is_sparse_counts(X))):
        held_out = np.zeros(Y.shape)
        for fit, held in KFold(FOLDS, shuffle=True, random_state=0).split(X):
            held_out[held] = peer.score(X[fit], Y[fit], X[held], **settings)
        yield label_ranking_average_precision_score(Y, held_out), settings, held_out


def peer_scores(name: str, X: Any, Y: np.ndarray, new: Any, cache: Path, peers=PEERS) -> tuple[np.ndarray, np.ndarray]:
    """Out-of-fold and test scores, cached by data, settings and library version."""
    peer = peers[name]
    key = joblib.hash([peer.grid(is_sparse_counts(X)), FOLDS, version(peer.library), X, Y, new])
    path = cache / f"{name}-{key}.npz"
    if not path.exists():
        _, settings, held_out = max(searched(peer, X, Y), key=lambda trial: trial[0])
        cache.mkdir(parents=True, exist_ok=True)
        np.savez(path.with_suffix(".part.npz"), held_out=held_out, test=peer.score(X, Y, new, **settings))
        path.with_suffix(".part.npz").replace(path)
    with np.load(path) as saved:
        return saved["held_out"], saved["test"]
