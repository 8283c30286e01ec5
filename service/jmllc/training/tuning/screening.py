"""Evaluate a candidate cheaply: by its leave-one-out scores with S = I, on a sample, in single precision.

One factorisation must serve every label, so an unknown cell holds its label's mean, and is not evaluated.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from jmllc.core.arrays import Array, Matrix, as_dense, squared_norms
from jmllc.core.kernels import Kernel, KernelName, distance_total, paper_bandwidth, separations, squared_distances
from jmllc.core.leave_out import left_out_ridge
from jmllc.core.response import Response
from jmllc.model.blocks.encoder import Encoder
from jmllc.model.blocks.numbers import Scale
from jmllc.model.card import WeightingMethod
from jmllc.training.rules.calibration import calibrated_error
from jmllc.training.setup import Setup

SEARCH_ROWS = 2300
WEIGHT_FOLDS = 3
SQUARED_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Weighting:
    """Factors for the table's columns, learned from all the screen's rows, or from all but one fold of them."""

    method: WeightingMethod
    rounds: int
    factors: Callable[[int | None], Array]


@dataclass(frozen=True)
class Candidate:
    scale: Scale
    kernel: KernelName
    width: float  # σ over the mean distance
    ridge: float  # for a linear model, over the rows' variance
    emphasis: tuple[float, ...]
    weighting: Weighting | None = None
    name_strength: float = 0

    @property
    def rounds(self) -> int:
        return self.weighting.rounds if self.weighting else 0


@dataclass(frozen=True)
class Geometry:
    """The sample's separations under one encoding, in units that keep single precision in range."""

    separations: Array
    unit: float
    mean_distance: float
    variance: float


class Screen:
    def __init__(self, setup: Setup, rows: Array, folds: Array) -> None:
        """`rows` are places in the dataset's sample, and `folds` theirs for cross-fitting column weights."""
        self.features, self.options, self.rows, self.folds = setup.features, setup.options, rows, folds
        self.batch = setup.dataset.sample[rows]
        self.groups, self.Y = setup.split.groups(self.batch), Response.of(self.batch.targets).values
        # Kernels, bandwidths and ridges share a matrix of separations.
        self._geometry = lru_cache(2 * WEIGHT_FOLDS)(self._new_geometry)

    def encoded(self, scale: Scale, emphasis: tuple[float, ...], factors: Array | None) -> tuple[Matrix, float]:
        """The rows in single precision, and the unit that they are in."""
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
        """Squared distances add up over the blocks, so the texts', which are slow to find, are found once."""
        squares, table = self.features.text_weights(encoder) ** 2, self.features.encoded_table(encoder, self.rows)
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
        metric = "laplacian" if candidate.kernel == "laplacian" else "rbf"
        return self._geometry(metric, candidate.scale, candidate.emphasis, candidate.weighting, without_fold)

    def absolute(self, candidate: Candidate, geometry: Geometry) -> tuple[float, float]:
        """σ and the ridge, in the units of the encoded rows."""
        ridge = candidate.ridge * (geometry.variance * geometry.unit**2 if candidate.kernel == "linear" else 1)
        return self.options.sigma or candidate.width * geometry.mean_distance * geometry.unit, ridge

    def scores(self, candidate: Candidate, without_fold: int | None = None) -> Array | None:
        geometry = self.geometry(candidate, without_fold)
        sigma, ridge = self.absolute(candidate, geometry)
        ridge, D = self.options.penalties(ridge).ridge, geometry.separations
        if candidate.kernel == "linear":
            means = D.mean(axis=0)
            K = (means[:, None] + (means - means.mean()) - D) / np.float32(2 * geometry.variance)
            ridge /= geometry.variance * geometry.unit**2
        else:
            K = Kernel(candidate.kernel, float(np.clip(sigma / geometry.unit, 1e-15, 1e15))).overwrite(D.copy())
            np.maximum(K, 1e-9, out=K)  # denormal numbers would slow the factorisation a hundredfold
        offset = self._offset(candidate)
        aims = Response.of(self.batch.targets, offset).values if isinstance(offset, np.ndarray) else self.Y
        scores = left_out_ridge(K, aims, self.groups, min(ridge, 1e15))
        return None if scores is None else scores + offset

    def cross_fitted_scores(self, candidate: Candidate) -> Array | None:
        """Column weights have seen the labels, so each fold is scored with weights learned without it."""
        if not candidate.weighting:
            return self.scores(candidate)
        out_of_fold = np.empty_like(self.Y)
        for fold in range(WEIGHT_FOLDS):
            if (scores := self.scores(candidate, fold)) is None:
                return None
            out_of_fold[self.folds == fold] = scores[self.folds == fold]
        return out_of_fold

    def error(self, scores: Array | None) -> float:
        """As a share of the base rates'. Squared error alone would penalise errors of scale that calibration removes,
        but a little of it still tells settings apart where all of them separate the labels."""
        if scores is None or not np.isfinite(scores).all():
            return np.inf
        known = self.batch.targets.known
        squared = float(np.mean((scores - self.Y) ** 2 * known)) / (float(self.Y.var(axis=0).mean()) or 1)
        return SQUARED_SHARE * squared + (1 - SQUARED_SHARE) * calibrated_error(scores, self.batch.targets)
