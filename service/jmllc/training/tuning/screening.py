"""Judge a candidate cheaply: by its leave-one-out scores with S = I, on a sample, in single precision."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from jmllc.core.arrays import Array, Matrix, squared_norms
from jmllc.core.kernels import Kernel, KernelName, distance_total, paper_bandwidth, separations
from jmllc.core.leave_out import Groups, left_out_ridge
from jmllc.model.blocks.numbers import Scale
from jmllc.training.encoding.feature_set import Encoding, Features
from jmllc.training.held_out.split import stratified_folds
from jmllc.training.options import TrainOptions
from jmllc.training.rules.calibration import calibrated_error
from jmllc.training.tuning.relevance import relevance_factors

RELEVANCE_FOLDS = 3
SQUARED_SHARE = 0.1


@dataclass(frozen=True)
class Candidate:
    scale: Scale
    kernel: KernelName
    width: float  # σ over the mean distance
    ridge: float  # for a linear model, over the rows' variance
    emphasis: tuple[float, ...] = ()
    rounds: int = 0  # of relevance weighting


@dataclass(frozen=True)
class Geometry:
    """The sample's separations under one encoding, in units that keep single precision in range."""

    separations: Array
    unit: float
    mean_distance: float
    variance: float


class Screen:
    def __init__(self, features: Features, rows: Array, Y: Array, groups: Groups, options: TrainOptions) -> None:
        self.features, self.rows, self.groups, self.options = features, rows, groups, options
        self.Y = np.where(Y, 1.0, -1.0)
        self.folds = stratified_folds(Y, groups, RELEVANCE_FOLDS, options.seed)
        # Kernels, bandwidths and ridges share a matrix of separations.
        self._geometry = lru_cache(2 * RELEVANCE_FOLDS)(self._new_geometry)
        self._relevance: dict[Any, Array] = {}

    def encoding(self, scale: Scale, emphasis: tuple[float, ...], rounds: int, blind_to: int | None = None) -> Encoding:
        """With relevance weights learned from all of the sample but the fold `blind_to`."""
        if not rounds:
            return Encoding(scale, emphasis)
        key = scale, emphasis, rounds, blind_to
        if key not in self._relevance:
            before, seen = self.encoding(scale, emphasis, rounds - 1, blind_to), np.flatnonzero(self.folds != blind_to)
            factors = relevance_factors(self._rows(before)[0][seen], self.Y[seen], self.features.table_width(scale))
            self._relevance[key] = factors * (1 if before.relevance is None else before.relevance)
        return Encoding(scale, emphasis, self._relevance[key])

    def _rows(self, encoding: Encoding) -> tuple[Matrix, float]:
        X = self.features.encoded(self.features.encoder(encoding), self.rows)
        unit = float(np.sqrt(squared_norms(X).mean())) or 1.0
        return (X / unit).astype(np.float32), unit

    def _new_geometry(self, metric: KernelName, *encoding: Any) -> Geometry:
        X, unit = self._rows(self.encoding(*encoding))
        D = separations(metric, X, X).astype(np.float32, copy=False)
        return Geometry(D, unit, paper_bandwidth(distance_total(metric, D), len(D)), float(D.mean()) / 2 or 1.0)

    def geometry(self, candidate: Candidate, blind_to: int | None = None) -> Geometry:
        metric = "laplacian" if candidate.kernel == "laplacian" else "rbf"
        return self._geometry(metric, candidate.scale, candidate.emphasis, candidate.rounds, blind_to)

    def absolute(self, candidate: Candidate, geometry: Geometry) -> tuple[float, float]:
        """σ and the ridge, in the units of the encoded rows."""
        ridge = candidate.ridge * (geometry.variance * geometry.unit**2 if candidate.kernel == "linear" else 1)
        return self.options.sigma or candidate.width * geometry.mean_distance * geometry.unit, ridge

    def scores(self, candidate: Candidate, blind_to: int | None = None) -> Array | None:
        geometry = self.geometry(candidate, blind_to)
        sigma, ridge = self.absolute(candidate, geometry)
        ridge, D = self.options.penalties(ridge).ridge, geometry.separations
        if candidate.kernel == "linear":
            means = D.mean(axis=0)
            K = (means[:, None] + (means - means.mean()) - D) / np.float32(2 * geometry.variance)
            ridge /= geometry.variance * geometry.unit**2
        else:
            K = Kernel(candidate.kernel, float(np.clip(sigma / geometry.unit, 1e-15, 1e15))).overwrite(D.copy())
            np.maximum(K, 1e-9, out=K)  # denormal numbers would slow the factorisation a hundredfold
        return left_out_ridge(K, self.Y, self.groups, min(ridge, 1e15))

    def honest_scores(self, candidate: Candidate) -> Array | None:
        """Relevance weights have seen the labels, so each fold is scored with weights that were blind to it."""
        if not candidate.rounds:
            return self.scores(candidate)
        honest = np.empty_like(self.Y)
        for fold in range(RELEVANCE_FOLDS):
            if (scores := self.scores(candidate, fold)) is None:
                return None
            honest[self.folds == fold] = scores[self.folds == fold]
        return honest

    def error(self, scores: Array | None) -> float:
        """As a share of the base rates'. Squared error alone would punish faults of scale that calibration mends,
        but a little of it still tells settings apart where all of them separate the labels."""
        if scores is None or not np.isfinite(scores).all():
            return np.inf
        squared = float(np.mean((scores - self.Y) ** 2)) / (float(self.Y.var(axis=0).mean()) or 1)
        return SQUARED_SHARE * squared + (1 - SQUARED_SHARE) * calibrated_error(scores, self.Y > 0)
