"""JMLLC as scikit-learn estimators."""

import hashlib
import inspect
import os
import warnings
from collections.abc import Sequence
from dataclasses import asdict, replace
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from jmllc.commands import TrainOptions
from jmllc.core.alternation import Loss
from jmllc.core.arrays import Array, Matrix, as_dense, sigmoid
from jmllc.core.kernels import KernelName
from jmllc.core.solver import base_bias
from jmllc.core.targets import Targets
from jmllc.data.dataset import Batch, Dataset
from jmllc.errors import DeclinedError, InputError
from jmllc.model import cells
from jmllc.model.card import ColumnWeights, Goal, Origin, Solver
from jmllc.model.decisions import is_positive
from jmllc.model.encoding import Scale
from jmllc.model.predictor import Model
from jmllc.model.records import from_matrix
from jmllc.model.schema import MOST_LABELS, Feature, Schema, content_keys
from jmllc.old_pickles import upgraded_estimator
from jmllc.store.model_file import Scoring
from jmllc.store.versions import Store
from jmllc.tagger import Tagger
from jmllc.training.fitting import fit_without_held_out
from jmllc.training.gate import Gate
from jmllc.training.pipeline import train
from jmllc.training.report import NOT_CONVERGED, with_label_names
from jmllc.training.search import paper_recipe
from jmllc.training.setup import Setup

Seed = int | np.integer[Any] | np.random.RandomState | None

SIGNED_TARGETS = (
    "The targets are ±1, and so are the predictions. With several labels, scikit-learn's F1, precision and recall "
    "count -1 as positive, and give every model 1.0. To use them, as in GridSearchCV, fit on 0/1 targets."
)


def _without_gaps(y: Any) -> tuple[Any, Array | None]:
    """Return y with 1, which fits either coding, for each unknown label, and a mask of the known ones or None."""
    if y is None or issparse(y):
        return y, None
    if not hasattr(y, "shape"):
        y = np.asarray(y)
    if np.ndim(y) != 2:
        return y, None
    known = ~np.asarray(pd.isna(y))
    if known.all():
        return y, None
    return np.where(known, np.asarray(y), 1).astype(np.float64), known


class _Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Takes an (n, L) matrix of 0/1 or ±1 labels, or a vector of any two classes, and predicts in the same coding."""

    # Attributes are pickled under their names, the private ones too, so those names are fixed.
    _model: Scoring | Tagger

    def __setstate__(self, state: dict[str, Any]) -> None:
        parameters = inspect.signature(type(self)).parameters.values()  # some may be newer than the pickle
        defaults = {one.name: one.default for one in parameters if one.default is not one.empty}
        self.__dict__.update(defaults | upgraded_estimator(state))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        tags.classifier_tags.multi_class = False
        return tags

    def _checked(self, X: Any, y: Any) -> dict[str, Any]:
        """Validate the training data, and return it as keyword arguments for `_dataset`."""
        names = [str(name) for name in getattr(y, "columns", [])]
        y, known = _without_gaps(y)
        X, y = validate_data(
            self, X, y, accept_sparse="csr", dtype=np.float64, multi_output=True, ensure_min_samples=2, copy=True
        )
        Y = self._labels(as_dense(y))
        names = names or [f"label{at}" for at in range(Y.shape[1])]
        return {"X": X, "positive": Y, "known": known, "label_names": names}

    def _labels(self, y: Array) -> Array:
        """Record how y codes its labels, and return them as a boolean (n, L) matrix."""
        self._coding = np.unique(y)
        self._flat = y.ndim == 1
        if self._flat:
            check_classification_targets(y)
            if len(self._coding) > 2:
                raise InputError("Only binary classification is supported. Give one column for each label.")
        if not self._flat or len(self._coding) == 1:
            absent = -1 if y.dtype.kind in "if" and (y == -1).any() else 0
            if not np.isin(self._coding, (absent, 1)).all():
                raise InputError(
                    "labels must all be 0/1, or all ±1; a vector may have any two classes, but not one class."
                )
            self._coding = np.array([absent, 1]).astype(y.dtype)
        Y = (y == self._coding[1]).reshape(len(y), -1)
        if Y.shape[1] > MOST_LABELS:
            raise InputError(f"there are {Y.shape[1]:,} labels, and the limit is {MOST_LABELS:,}.")
        if Y.shape[1] > 1 and self._coding[0] == -1:
            warnings.warn(SIGNED_TARGETS, stacklevel=4)
        # As in scikit-learn's other multi-label classifiers, which its scorers rely on.
        self.classes_ = self._coding if Y.shape[1] == 1 else np.arange(Y.shape[1])
        return np.asarray(Y)

    def _feature_schema(self, X: Matrix) -> Schema:
        names = getattr(self, "feature_names_in_", [f"x{at}" for at in range(X.shape[1])])
        return Schema([Feature(name, "number") for name in names], sparse=not isinstance(X, np.ndarray))

    def _set_fitted(self, model: Scoring | Tagger, alpha: Array, S: Array, converged: bool) -> None:
        self._model = model
        scorer = model.scorer
        for name in ("alpha_", "weights_"):
            self.__dict__.pop(name, None)
        setattr(self, "weights_" if scorer.support is None else "alpha_", alpha)
        self.S_ = S
        self.b_ = base_bias(S, scorer.intercept)
        self.sigma_ = None if scorer.support is None else scorer.kernel.sigma
        if not converged:
            warnings.warn(NOT_CONVERGED, ConvergenceWarning, stacklevel=3)

    def decision_function(self, X: Any) -> Array:
        """Return the scores f(x), whose signs are the predictions: (n, L), or (n,) if the target was a vector.

        Args:
            X: Rows with the columns that were fitted.
        """
        check_is_fitted(self, "S_")
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        scores = self._model.scorer.score(self._model.encoder.encode(from_matrix(self._model.schema, X))).values
        return scores[:, 0] if self._flat else scores

    def predict(self, X: Any) -> Array:
        """Return the predicted labels, in the coding that was fitted.

        Args:
            X: Rows with the columns that were fitted.
        """
        present = is_positive(self.decision_function(X))
        return np.asarray(self._coding[present.astype(int)])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows whose known labels are all predicted correctly.

        Args:
            X: Rows with the columns that were fitted.
            y: Their true labels.
            sample_weight: A weight for each row.
        """
        predicted = self.predict(X)
        y, known = _without_gaps(y)
        expected = y.toarray() if hasattr(y, "toarray") else np.asarray(y)
        agrees = (predicted == expected.reshape(predicted.shape)).reshape(len(predicted), -1)
        right = agrees.all(axis=1, where=True if known is None else known)
        return float(np.average(right, weights=sample_weight))

    def _servable(self) -> Model:
        """Return the complete, calibrated model that `save` stores."""
        raise NotImplementedError


def _dataset(
    schema: Schema, X: Matrix, positive: Array, known: Array | None, label_names: list[str], groups: Any = None
) -> Dataset:
    check_consistent_length(X, groups)
    if groups is not None:
        groups = np.array([cells.string(group) for group in column_or_1d(groups).tolist()], object)
    batch = Batch(from_matrix(schema, X), Targets.of(positive, known), np.arange(len(positive)), groups=groups)
    return Dataset(schema, label_names, batch, len(positive))


def _fingerprinted(dataset: Dataset) -> Dataset:
    digest = hashlib.sha256(content_keys(dataset.sample.rows).tobytes() + dataset.sample.targets.signs.tobytes())
    return replace(dataset, origin=Origin(name="arrays", digest=digest.hexdigest()))


class JMLLC(_Classifier):
    """JMLLC with fixed settings. None means the paper's value.

    Fitted attributes: `alpha_` (or `weights_` for a linear model), `S_`, `b_`, `sigma_`, `solver_`, and
    `objective_`, the objective after each α-step. The estimator keeps its training rows, from which `save`
    calibrates it.

    Args:
        loss: "squared" or "logistic".
        kernel: "rbf", "exponential", "laplacian" or "linear".
        sigma: The kernel's bandwidth.
        lambda1: The penalty on the final scores' weights.
        lambda2: The penalty on the base scores' weights.
        lambda3: The penalty on S.
        solver: "auto", "eigen", "krylov" or "landmarks".
        landmarks: Approximate the kernel with this many rows.
        random_state: An integer or a RandomState. The same seed gives the same model, and None means 0.
    """

    __module__ = "jmllc"  # the name that pickles hold
    _model: Scoring

    def __init__(
        self,
        loss: Loss = "squared",
        kernel: KernelName = "rbf",
        sigma: float | None = None,
        lambda1: float | None = None,
        lambda2: float | None = None,
        lambda3: float | None = None,
        solver: Solver = "auto",
        *,
        landmarks: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.loss, self.kernel, self.sigma, self.solver = loss, kernel, sigma, solver
        self.lambda1, self.lambda2, self.lambda3 = lambda1, lambda2, lambda3
        self.landmarks, self.random_state = landmarks, random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Learn α, S and b.

        Args:
            X: Numbers, dense or sparse, with a row for each example.
            y: A column of 0/1 or ±1 for each label, with NaN where it is unknown; or a vector of two classes.
        """
        options = _options(self.get_params(), preset="paper")
        data = self._checked(X, y)
        dataset = _dataset(self._feature_schema(data["X"]), **data)
        system, solution = fit_without_held_out(Setup.of(dataset, options), paper_recipe(options))
        decomposition = system.decomposition
        plan = system.problem.plan
        if plan.basis == "landmarks" and not options.wants_landmarks:
            problem = f"An exact fit needs more memory than there is, so {plan.size:,} landmarks approximate it."
            warnings.warn(f"{problem} Set `landmarks` to say that this is wanted.", stacklevel=2)
        converged = solution.converged and (decomposition.basis.exact or plan.basis == "landmarks")
        scorer = decomposition.scorer(solution.coef, solution.intercept)
        self._set_fitted(Scoring(dataset.schema, system.encoder, scorer), solution.alpha, solution.S, converged)
        self.objective_ = np.array(solution.objectives)
        self.solver_ = plan.solver
        # Held-out scores would double the time of some fits, so they wait for `save`, which repeats this one.
        landmarks = plan.size if plan.basis == "landmarks" else None
        resolved = {"solver": plan.solver, "landmarks": landmarks, "random_state": options.seed}
        self._training_data = data
        self._fitted_parameters = self.get_params() | resolved
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"_model": self._model.to_plain()} if hasattr(self, "_model") else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if saved := vars(self).get("_model"):
            self._model = Scoring.from_plain(saved)

    def _servable(self) -> Model:
        dataset = _dataset(self._model.schema, **self._training_data)
        return train(_fingerprinted(dataset), _options(self._fitted_parameters, preset="paper")).model()


class _Brief(dict[str, Any]):
    """Column weights that do not flood the screen when `best_params_` is printed."""

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def __repr__(self) -> str:
        return f"<weights for {len(self['columns']):,} columns>"


class JMLLCCV(_Classifier):
    """JMLLC that tunes itself as `jmllc train` does. A given value is fixed, and None is tuned.

    Fitted attributes: `alpha_` (or `weights_`), `S_`, `b_`, `sigma_`, `best_params_`, and `card_`, which has the
    held-out estimates and what was tried. `JMLLCCV(**best_params_)` repeats the model.

    Args:
        loss: "squared" or "logistic".
        kernel: "rbf", "exponential", "laplacian" or "linear".
        sigma: The kernel's bandwidth.
        lambda1: The penalty on the final scores' weights.
        lambda2: The penalty on the base scores' weights.
        lambda3: The penalty on S.
        solver: "auto", "eigen", "krylov" or "landmarks".
        landmarks: Approximate the kernel with this many rows.
        scale: How the columns are scaled, such as "standard", "rank" or "none".
        optimize: What the thresholds aim for: "micro-f1", "macro-f1" or "hamming".
        time_budget: Stop searching after this many seconds.
        column_weights: The learned weights in another JMLLCCV's `best_params_`.
        random_state: An integer or a RandomState. The same seed gives the same model, and None means 0.
    """

    __module__ = "jmllc"  # the name that pickles hold
    _model: Tagger

    def __init__(
        self,
        *,
        loss: Loss = "squared",
        kernel: KernelName | None = None,
        scale: Scale | None = None,
        sigma: float | None = None,
        lambda1: float | None = None,
        lambda2: float | None = None,
        lambda3: float | None = None,
        solver: Solver = "auto",
        landmarks: int | None = None,
        optimize: Goal = "micro-f1",
        time_budget: float | None = None,
        column_weights: dict[str, Any] | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.loss, self.kernel, self.scale, self.sigma = loss, kernel, scale, sigma
        self.lambda1, self.lambda2, self.lambda3 = lambda1, lambda2, lambda3
        self.solver, self.landmarks, self.optimize = solver, landmarks, optimize
        self.time_budget, self.column_weights, self.random_state = time_budget, column_weights, random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Search for the settings, and then learn α, S and b.

        Args:
            X: Numbers, dense or sparse, with a row for each example.
            y: A column of 0/1 or ±1 for each label, with NaN where it is unknown; or a vector of two classes.
            groups: A name for each row. Rows that share one are held out together.
        """
        options = _options(self.get_params(), preset="auto")
        data = self._checked(X, y)
        trained = train(_fingerprinted(_dataset(self._feature_schema(data["X"]), **data, groups=groups)), options)
        model = Tagger.of(trained.model())
        self._set_fitted(model, model.alpha, model.S, model.card["converged"])
        self.card_ = model.card
        tuned = ("scale", "kernel", "sigma", "lambda1", "lambda2", "lambda3")
        self.best_params_ = {name: value for name, value in model.card["settings"].items() if name in tuned}
        if weights := trained.recipe.encoding.column_weights:
            self.best_params_["column_weights"] = _Brief(asdict(weights))
        return self

    def predict_proba(self, X: Any) -> Array:
        """Return calibrated probabilities: (n, L), or (n, 2) if the target was a vector.

        Args:
            X: Rows with the columns that were fitted.
        """
        scores = self.decision_function(X)
        probabilities = sigmoid(self._model.calibration.logits(scores))
        return np.column_stack([1 - probabilities, probabilities]) if self._flat else probabilities

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        best = state.get("best_params_", {})
        if "column_weights" in best:
            self.best_params_ = best | {"column_weights": _Brief(best["column_weights"])}

    def _servable(self) -> Model:
        return self._model


def _options(given: dict[str, Any], **fixed: Any) -> TrainOptions:
    """Turn an estimator's parameters into training options, with an integer seed for `random_state`."""
    parameters = dict(given)
    seed = parameters.pop("random_state") or 0
    if not isinstance(seed, Integral | np.random.RandomState):
        raise InputError(f"random_state must be an integer, a RandomState or None, not {seed!r}.")
    weights = parameters.get("column_weights")
    if weights is not None:
        try:
            parameters["column_weights"] = ColumnWeights(**weights)
        except TypeError:
            raise InputError("column_weights must come from a fitted JMLLCCV's best_params_.") from None
    seed = seed.randint(2**31 - 1) if isinstance(seed, np.random.RandomState) else seed
    return TrainOptions(seed=int(seed), **parameters, **fixed)


def save(
    estimator: JMLLC | JMLLCCV,
    store: str | os.PathLike[str] = "model_store",
    label_names: Sequence[str] | None = None,
    *,
    feature_names: Sequence[str] | None = None,
    promote: bool = True,
    force: bool = False,
) -> str:
    """Store a fitted estimator as a new version, ready to serve, and return the version's name.

    Args:
        estimator: A fitted JMLLC or JMLLCCV.
        store: The folder of model versions.
        label_names: By default those of the frame of targets that was fitted.
        feature_names: By default those of the frame of features that was fitted.
        promote: Whether to make it the current model. If the gate declines it, `DeclinedError` is raised.
        force: Promote it even if the gate declines it.
    """
    if not isinstance(estimator, _Classifier):
        raise InputError(
            f"save takes a JMLLC or a JMLLCCV, not a {type(estimator).__name__}. Pass a search's best_estimator_. "
            "A pipeline's other steps cannot be stored, but JMLLCCV scales features itself."
        )
    check_is_fitted(estimator, "S_")
    model = estimator._servable()
    schema = model.schema
    labels = _names(label_names, model.label_names, "label_names")
    names = _names(feature_names, schema.names, "feature_names")
    features = [replace(feature, name=name) for feature, name in zip(schema.features, names, strict=True)]
    schema = replace(schema, features=features, passed_over=[name for name in labels if name not in names])
    card = with_label_names(model.card, dict(zip(model.label_names, labels, strict=True)))
    model = replace(model, label_names=labels, schema=schema, card=card)
    target = Store(Path(store))
    with target.writing():
        model = replace(model, version=target.add(model))
        if promote and (reason := Gate(force=force).promote(target, model).declined):
            raise DeclinedError(model.version, reason)
    return model.version


def _names(given: Sequence[str] | None, default: list[str], argument: str) -> list[str]:
    names = default if given is None else [str(name) for name in given]
    if len(set(names)) != len(names) or len(names) != len(default):
        raise InputError(f"{argument} must be {len(default):,} distinct names.")
    return names
