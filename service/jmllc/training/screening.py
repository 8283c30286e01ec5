"""Evaluate a candidate of the search cheaply, and learn weights for the columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache

import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve, lapack

from jmllc.core.arrays import Array, Matrix, as_dense, lowest, scrambled, squared_norms
from jmllc.core.kernels import Kernel, KernelName, distance_total, paper_bandwidth, separations, squared_distances
from jmllc.core.solver import left_out_ridge
from jmllc.core.targets import Response
from jmllc.data.dataset import Batch
from jmllc.model.card import ColumnWeights, Recipe, WeightingMethod
from jmllc.model.encoding import Encoder, Scale
from jmllc.model.schema import content_keys
from jmllc.training.calibration import calibrated_error
from jmllc.training.features import FeatureSet
from jmllc.training.setup import Setup

SEARCH_ROWS = 2300
WEIGHT_FOLDS = 3
SQUARED_SHARE = 0.1

STEPS = 30
RATE = 0.15
ROWS_IN_A_STEP = 900
FIRST_RIDGE, LEAST_RIDGE = 0.2, 1e-3

PILOT_WIDTH = 0.8
PILOT_RIDGE = 0.5
FLOOR = 0.1  # no column is dropped on the evidence of one pilot
POWER = 0.3  # the full step, 0.5, overfits

LIKELIHOOD_POWERS = (0.6, 1.0)


# Evaluating a candidate.


@dataclass(frozen=True, eq=False)
class Weighting:
    """Weights for the table's columns.

    `factors(None)` gives those learned from all the screen's rows, and `factors(fold)` those learned without a fold.
    """

    method: WeightingMethod
    rounds: int
    factors: Callable[[int | None], Array]


@dataclass(frozen=True)
class Candidate:
    """One point of the search. Its bandwidth and ridge are relative to the data, so that scalings can be compared."""

    scale: Scale
    kernel: KernelName
    width: float  # σ over the mean distance
    ridge: float  # for a linear model, over the rows' variance
    emphasis: tuple[float, ...]
    weighting: Weighting | None = None
    name_strength: float = 0

    @property
    def rounds(self) -> int:
        """How many rounds of learning the column weights took, or 0 without them."""
        return self.weighting.rounds if self.weighting else 0


@dataclass(frozen=True)
class Geometry:
    """The separations (n, n) of the screen's rows under one encoding, in a `unit` that keeps float32 in range.

    They are L1 distances for the Laplacian kernel, and squared Euclidean distances for the others.
    """

    separations: Array
    unit: float
    mean_distance: float
    variance: float


class Screen:
    """Evaluates candidates cheaply: by their leave-one-out scores with S = I, on a sample, in single precision.

    One factorisation must serve every label, so an unknown cell holds its label's mean, and is not evaluated.
    """

    def __init__(self, setup: Setup, rows: Array, folds: Array) -> None:
        """`rows` are indices into the dataset's sample, and `folds` gives each a fold for the column weights."""
        self.features, self.options = setup.features, setup.options
        self.rows, self.folds = rows, folds
        self.batch = setup.dataset.sample[rows]
        self.groups = setup.split.groups(self.batch)
        self.Y = Response.of(self.batch.targets).values
        # Kernels, bandwidths and ridges share a matrix of separations.
        self._geometry = lru_cache(2 * WEIGHT_FOLDS)(self._new_geometry)

    def encoded(self, scale: Scale, emphasis: tuple[float, ...], factors: Array | None) -> tuple[Matrix, float]:
        """Return the encoded rows (n, d) in single precision, and the unit that they were divided by."""
        X = self.features.encoded(self.features.weighted(scale, emphasis, factors), self.rows)
        unit = float(np.sqrt(squared_norms(X).mean())) or 1.0
        return (X / unit).astype(np.float32), unit

    @cached_property
    def _texts(self) -> list[tuple[Array, Array]]:
        """For each text block, the rows' squared distances, and their cosines with the labels' names."""
        found = []
        for text in self.features.texts.values():
            X = text.rows[self.rows].astype(np.float32)
            found.append((squared_distances(X, X), as_dense(X @ text.names.T)))
        return found

    def _summed_separations(self, encoder: Encoder) -> tuple[Array, float]:
        """Return the rows' squared distances (n, n), and the unit of length that they are in.

        Squared distances add up over the blocks, so those of the texts, which are slow to compute, are reused.
        """
        squares = self.features.text_weights(encoder) ** 2
        table = self.features.encoded_table(encoder, self.rows)
        unit = float(np.sqrt(squares.sum()))
        D = np.zeros((len(self.rows),) * 2, np.float32)
        if table:
            X = Encoder(encoder.blocks[: len(table)], encoder.weights[: len(table)]).combine(table)
            X = (X / unit).astype(np.float32)
            D = squared_distances(X, X)
        for square, (distances, _) in zip(squares, self._texts, strict=True):
            D += distances * np.float32(square / unit**2)
        return D, unit

    def _offset(self, candidate: Candidate) -> Array | float:
        """Return what the labels' names add to the scores (n, L) before any fit, or 0 if they are not used."""
        if not candidate.name_strength:
            return 0
        squares = self.features.text_weights(self.features.weighted(candidate.scale, candidate.emphasis, None)) ** 2
        cosines = sum(square * cosines for square, (_, cosines) in zip(squares, self._texts, strict=True))
        return np.asarray(candidate.name_strength / squares.sum() * cosines * self.batch.targets.varying)

    def _new_geometry(
        self,
        metric: KernelName,
        scale: Scale,
        emphasis: tuple[float, ...],
        weighting: Weighting | None,
        without_fold: int | None,
    ) -> Geometry:
        factors = weighting.factors(without_fold) if weighting else None
        if self.features.texts and metric == "rbf":
            D, unit = self._summed_separations(self.features.weighted(scale, emphasis, factors))
        else:
            X, unit = self.encoded(scale, emphasis, factors)
            D = separations(metric, X, X).astype(np.float32, copy=False)
        return Geometry(D, unit, paper_bandwidth(distance_total(metric, D), len(D)), float(D.mean()) / 2 or 1.0)

    def geometry(self, candidate: Candidate, without_fold: int | None = None) -> Geometry:
        """Return the rows' separations under a candidate, with any column weights learned `without_fold`."""
        metric = "laplacian" if candidate.kernel == "laplacian" else "rbf"
        return self._geometry(metric, candidate.scale, candidate.emphasis, candidate.weighting, without_fold)

    def absolute(self, candidate: Candidate, geometry: Geometry) -> tuple[float, float]:
        """Return a candidate's σ and ridge, in the units of the encoded rows."""
        ridge = candidate.ridge * (geometry.variance * geometry.unit**2 if candidate.kernel == "linear" else 1)
        return self.options.sigma or candidate.width * geometry.mean_distance * geometry.unit, ridge

    def scores(self, candidate: Candidate, without_fold: int | None = None) -> Array | None:
        """Return a candidate's leave-one-out scores (n, L), or None if its ridge is too small for float32."""
        geometry = self.geometry(candidate, without_fold)
        sigma, ridge = self.absolute(candidate, geometry)
        ridge = self.options.penalties(ridge).ridge
        D = geometry.separations
        if candidate.kernel == "linear":
            means = D.mean(axis=0)
            K = (means[:, None] + (means - means.mean()) - D) / np.float32(2 * geometry.variance)
            ridge /= geometry.variance * geometry.unit**2
        else:
            K = Kernel(candidate.kernel, float(np.clip(sigma / geometry.unit, 1e-15, 1e15))).overwrite(D.copy())
            np.maximum(K, 1e-9, out=K)  # denormal numbers would slow the factorisation a hundredfold
        offset = self._offset(candidate)
        response = Response.of(self.batch.targets, offset).values if isinstance(offset, np.ndarray) else self.Y
        scores = left_out_ridge(K, response, self.groups, min(ridge, 1e15))
        return None if scores is None else scores + offset

    def cross_fitted_scores(self, candidate: Candidate) -> Array | None:
        """Return a candidate's held-out scores (n, L), or None if its ridge is too small for float32.

        Column weights have seen the labels, so each fold is scored with weights that were learned without it.
        """
        if not candidate.weighting:
            return self.scores(candidate)
        out_of_fold = np.empty_like(self.Y)
        for fold in range(WEIGHT_FOLDS):
            scores = self.scores(candidate, fold)
            if scores is None:
                return None
            out_of_fold[self.folds == fold] = scores[self.folds == fold]
        return out_of_fold

    def error(self, scores: Array | None) -> float:
        """Return the error of `scores` (n, L) as a share of that of the base rates, or infinity if there are none.

        It is mostly the calibrated error, since squared error penalises errors of scale that calibration removes. A
        little squared error still tells settings apart where all of them separate the labels.
        """
        if scores is None or not np.isfinite(scores).all():
            return np.inf
        known = self.batch.targets.known
        squared = float(np.mean((scores - self.Y) ** 2 * known)) / (float(self.Y.var(axis=0).mean()) or 1)
        return SQUARED_SHARE * squared + (1 - SQUARED_SHARE) * calibrated_error(scores, self.batch.targets)


# Weights for the columns, from the marginal likelihood of a Gaussian process.


def likelihood_gradient(X: Array, Y: Array, ridge: float) -> Array:
    """Return the gradient (d + 1,) of the objective of `likelihood_factors`, without its prior.

    It is with respect to each log θ and to log ρ. X (n, d) has been multiplied by θ, and Y (n, L) is centred.
    """
    factorise, invert = lapack.get_lapack_funcs(("potrf", "potri"), (X,))
    symmetric_product, add_product = blas.get_blas_funcs(("symm", "gemm"), (X,))
    # The n × n arrays are overwritten, in LAPACK's column order. From the inverse on, only upper triangles are right.
    distances = squared_distances(X, X).T
    np.sqrt(distances, out=distances)
    K = np.exp(-np.minimum(distances, 20))  # denormal numbers would slow the factorisation
    distances[distances <= 1e-2] = np.inf  # closer rows are duplicates, but for rounding
    pairs = np.divide(K, distances, out=distances)
    K.flat[:: len(K) + 1] += ridge
    inverse = invert(factorise(K, overwrite_a=True)[0], overwrite_c=True)[0]
    alpha = symmetric_product(1, inverse, Y)
    shares = alpha / (alpha * Y).sum(axis=0)
    # The objective's derivative with respect to K.
    slope = add_product(-len(X) / 2, shares, alpha, Y.shape[1] / 2, inverse, trans_b=True, overwrite_c=True)
    pairs *= slope
    totals = symmetric_product(1, pairs, np.ones((len(X), 1), X.dtype))
    of_columns = 2 * ((symmetric_product(1, pairs, X) - totals * X) * X).sum(axis=0)
    return np.append(of_columns, ridge * slope.trace())


def likelihood_factors(X: Array, Y: Array, seed: int) -> Array:
    """Return the column weights θ (d,), with a mean square of 1, for float32 rows X (n, d) and targets Y (n, L).

    With K = exp(−‖θ ∘ (x − x′)‖) + ρI on m rows, and each label's own variance maximised out, Adam minimises

        (m/2) Σ_l log(y_lᵀ K⁻¹ y_l) + (L/2) log det K + ½ ‖log θ − mean(log θ)‖²
    """
    random = np.random.default_rng(seed)
    X = X - X.mean(axis=0)
    X = X / (np.sqrt(2 * X.var(axis=0).sum()) or 1)  # so that a usual distance is 1
    logs = np.append(np.zeros(X.shape[1]), np.log(FIRST_RIDGE))
    momentum, second_moment = np.zeros((2, len(logs)))
    for step in range(1, STEPS + 1):
        rows = random.permutation(len(X))[:ROWS_IN_A_STEP]
        some = Y[rows][:, np.ptp(Y[rows], axis=0) > 0]
        if not some.size:
            continue
        scaled = (X[rows] * np.exp(logs[:-1])).astype(X.dtype)
        centred = (some - some.mean(axis=0)).astype(X.dtype)
        gradient = likelihood_gradient(scaled, centred, max(float(np.exp(logs[-1])), LEAST_RIDGE))
        if not np.isfinite(gradient).all():
            break
        gradient = gradient + np.append(logs[:-1] - logs[:-1].mean(), 0)
        momentum = 0.9 * momentum + 0.1 * gradient
        second_moment = 0.999 * second_moment + 0.001 * gradient**2
        logs -= RATE * momentum / (1 - 0.9**step) / (np.sqrt(second_moment / (1 - 0.999**step)) + 1e-8)
    factors = np.exp(logs[:-1])
    return np.asarray(factors / np.sqrt(np.mean(factors**2)))


# Weights for the columns, from how steeply a pilot model's scores change along each.


def mean_squared_gradients(X: Array, K: Array, alpha: Array) -> Array:
    """Return (d,): Σ_il (∂f_l/∂x_d)² at the rows of X (n, d), up to a constant, for f = Kα with an RBF kernel.

    The gradient at row i is Σ_j K_ij α_jl (x_j − x_i). Expanding its square avoids an n × d × L array.
    """
    scores = K @ alpha
    pairs = (K.T @ K) * (alpha @ alpha.T) - 2 * K * (scores @ alpha.T)
    return np.asarray(np.einsum("id,id->d", pairs @ X, X) + np.einsum("il,il->i", scores, scores) @ X**2)


def relevance_factors(X: Matrix, Y: Array, width: int) -> Array:
    """Return weights (width,) for the first columns of the float32 rows X (n, d), whose ±1 labels are Y (n, L)."""
    D = squared_distances(X, X)
    K = Kernel("rbf", PILOT_WIDTH * paper_bandwidth(distance_total("rbf", D), len(D))).overwrite(D)
    factor = cho_factor(K + PILOT_RIDGE * np.eye(len(K), dtype=K.dtype), overwrite_a=True, check_finite=False)
    alpha = cho_solve(factor, (Y - Y.mean(axis=0)).astype(K.dtype), check_finite=False)
    table = as_dense(X[:, :width])
    steepness = np.maximum(mean_squared_gradients(table - table.mean(axis=0), K, alpha), 0).astype(np.float64)
    return np.asarray((steepness / (steepness.mean() or 1) + FLOOR) ** POWER)


# Column weights in the search and in a recipe, and the correction for the optimism that they cause.


def another_round(screen: Screen, candidate: Candidate) -> Weighting:
    """Return the candidate's column weights, multiplied by those that a pilot model fitted with them suggests."""
    width = len(screen.features.table_columns(candidate.scale))

    def factors(without_fold: int | None) -> Array:
        before = candidate.weighting.factors(without_fold) if candidate.weighting else np.ones(width)
        X = screen.encoded(candidate.scale, candidate.emphasis, before)[0]
        seen = np.flatnonzero(screen.folds != without_fold)
        return np.asarray(before * relevance_factors(X[seen], screen.Y[seen], width))

    return Weighting("relevance", candidate.rounds + 1, cache(factors))


def likelihood_weightings(screen: Screen, candidate: Candidate) -> list[Weighting]:
    """Return the column weights that maximise the marginal likelihood: shrunk towards equal ones, and in full."""
    X = screen.encoded(candidate.scale, candidate.emphasis, None)[0]

    @cache
    def factors(without_fold: int | None) -> Array:
        seen = screen.folds != without_fold
        return likelihood_factors(as_dense(X)[seen], screen.Y[seen], screen.options.seed)

    def tempered(power: float) -> Weighting:
        return Weighting("likelihood", 1, lambda without_fold: factors(without_fold) ** power)

    return [tempered(power) for power in LIKELIHOOD_POWERS]


def _short_keys(batch: Batch) -> Array:
    return (content_keys(batch.rows) >> np.uint64(24)).astype(np.int64)


def saved_weights(screen: Screen, candidate: Candidate) -> ColumnWeights | None:
    """Return a candidate's column weights in the form that a recipe stores, or None if it has none."""
    weighting = candidate.weighting
    if not weighting:
        return None
    keys = _short_keys(screen.batch)
    folds = range(WEIGHT_FOLDS)
    return ColumnWeights(
        columns=screen.features.table_columns(candidate.scale),
        factors=weighting.factors(None).tolist(),
        blind_factors=[weighting.factors(fold).tolist() for fold in folds],
        folds=[np.unique(keys[screen.folds == fold]).tolist() for fold in folds],
    )


def given_weighting(features: FeatureSet, scale: Scale, weights: ColumnWeights) -> Weighting:
    """Return stored column weights as a weighting of this table's columns, which are matched by name."""

    def factors(without_fold: int | None) -> Array:
        saved = weights.factors if without_fold is None else weights.blind_factors[without_fold]
        return features.aligned(scale, weights.columns, saved)

    return Weighting("given", 1, factors)


@dataclass(frozen=True)
class Optimism:
    """By how much column weights raise the held-out scores of the rows that they were learned from."""

    positions: Array
    excess: Array  # (rows, L)

    def corrected(self, scores: Array, held: Batch) -> Array:
        """Return a copy of the `held` rows' scores (n, L), less the excess of any that the weights had seen."""
        _, here, there = np.intersect1d(held.positions, self.positions, assume_unique=True, return_indices=True)
        scores = scores.copy()
        scores[here] -= self.excess[there]
        return scores


def learning_folds(batch: Batch, weights: ColumnWeights | None) -> Array:
    """Return (n,): the fold of each row that the column weights were learned from, and -1 for the other rows."""
    fold_of = np.full(len(batch), -1)
    if weights:
        keys = _short_keys(batch)
        for fold, members in enumerate(weights.folds):
            fold_of[np.isin(keys, members)] = fold
    return fold_of


def optimism_of(setup: Setup, recipe: Recipe) -> Optimism | None:
    """Estimate how far a recipe's column weights raise the held-out scores, or return None if they saw no row.

    The estimate is the screen's scores with those weights, less its scores with weights learned without each row. It is
    also None if those scores cannot be computed.
    """
    encoding = recipe.encoding
    sample = setup.dataset.sample
    fold_of = learning_folds(sample, encoding.column_weights)
    rows = np.flatnonzero(fold_of >= 0)
    rows = rows[lowest(scrambled(sample.positions[rows], setup.options.seed), SEARCH_ROWS)]
    if len(rows) < 2:
        return None
    assert encoding.column_weights
    assert recipe.sigma
    assert recipe.penalties
    # Out-of-fold weights have another scale, which a fixed σ could not follow.
    screen = Screen(replace(setup, options=replace(setup.options, sigma=None)), rows, fold_of[rows])
    weighting = given_weighting(setup.features, encoding.scale, encoding.column_weights)
    unit = Candidate(encoding.scale, recipe.kernel, 1.0, 1.0, setup.features.emphasis(encoding), weighting)
    sigma, ridge = screen.absolute(unit, screen.geometry(unit))
    candidate = replace(
        unit, width=recipe.sigma / sigma, ridge=recipe.penalties.ridge / ridge, name_strength=recipe.name_strength
    )
    seen = screen.scores(candidate)
    out_of_fold = screen.cross_fitted_scores(candidate)
    return None if seen is None or out_of_fold is None else Optimism(screen.batch.positions, seen - out_of_fold)
