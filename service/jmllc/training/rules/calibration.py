"""Fit p = sigmoid(slope · f + offset) for each label to held-out scores.

Squared-loss scores of rare labels are not comparable with those of common ones, and a rare label has too few
positives for a map of its own. So one map is fitted whose slope and offset vary with a label's base rate, and
each label then departs from it as far as its own rows justify.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jmllc.core.arrays import Array, sigmoid
from jmllc.core.targets import Targets
from jmllc.model.decisions import Calibration

BINS = 256
LEAST_SLOPE = 0.05
OWN_PRECISION = np.array([10.0, 2.0])  # of a label's departure: the stretch of the shared logit, and the shift
SHARED_PRECISION = 0.05


def binned(bins: Array, count: int, weights: Array) -> Array:
    """Sums (count, L) of `weights` (n, L) by each entry's bin."""
    labels = bins.shape[1]
    cells = (bins * labels + np.arange(labels)).ravel()
    return np.bincount(cells, weights.ravel(), count * labels).reshape(count, labels)


@dataclass(frozen=True)
class Histogram:
    """Each label's scores in narrow bins, so that a fit's cost does not grow with the rows."""

    scores: Array
    rows: Array
    positives: Array

    @classmethod
    def of(cls, scores: Array, targets: Targets) -> Self:
        low, span = scores.min(axis=0), np.ptp(scores, axis=0)
        bins = ((scores - low) * ((BINS - 1) / np.maximum(span, 1e-12))).astype(np.int64)
        rows, sums = binned(bins, BINS, targets.known), binned(bins, BINS, scores * targets.known)
        return cls(sums / np.maximum(rows, 1), rows, binned(bins, BINS, targets.positive))

    def loss(self, maps: Array) -> Array:
        logits = self.scores * maps[:, 0] + maps[:, 1]
        return np.asarray((self.rows * np.logaddexp(0, logits) - self.positives * logits).sum(axis=0))

    def fitted(self, start: Array, design: Array, precision: Array, shared: bool) -> Array:
        """The maps (L, 2) of the form start + design · θ, under a normal prior on θ, by Newton's method.

        `design` is (L, 2, k). θ is one vector if `shared`, and otherwise one for each label.
        """

        def pooled(values: Array) -> Array:
            return values.sum(axis=0, keepdims=True) if shared else values

        def maps_at(theta: Array) -> Array:
            return np.asarray(start + (design @ theta[:, :, None])[:, :, 0])

        def objective(theta: Array) -> Array:
            return np.asarray(pooled(self.loss(maps_at(theta))) + theta**2 @ precision / 2)

        theta = np.zeros((1 if shared else len(start), len(precision)))
        inputs = np.stack([self.scores.T, np.ones_like(self.scores.T)], axis=2) @ design  # (L, bins, k)
        value = objective(theta)
        for _ in range(50):
            maps = maps_at(theta)
            p = sigmoid(self.scores * maps[:, 0] + maps[:, 1])
            gradient = pooled(np.einsum("bl,lbk->lk", self.rows * p - self.positives, inputs)) + theta * precision
            weighted = inputs * (self.rows * p * (1 - p)).T[:, :, None]
            hessian = pooled(weighted.transpose(0, 2, 1) @ inputs) + np.diag(precision)
            step = np.linalg.solve(hessian, gradient[:, :, None])[:, :, 0]
            if np.abs(step).max() < 1e-5:
                break
            for _ in range(30):
                worse = (trial := objective(theta - step)) > value + 1e-9
                if not worse.any():
                    break
                step[worse] /= 2
            theta, value = theta - step, trial
        return maps_at(theta)

    def rising(self, maps: Array, shared: bool) -> Calibration:
        """With any slope below the floor raised to it, and its offset fitted again."""
        flat = maps[:, 0] < LEAST_SLOPE
        if flat.any():
            start = np.column_stack([np.maximum(maps[:, 0], LEAST_SLOPE), maps[:, 1]])
            design = np.tile([[0.0], [1.0]], (len(maps), 1, 1))
            maps = np.where(flat[:, None], self.fitted(start, design, np.array([SHARED_PRECISION]), shared), maps)
        return Calibration(maps[:, 0].copy(), maps[:, 1].copy())


def shared_calibration(scores: Array, targets: Targets) -> Calibration:
    """One map for all labels, which leaves their ranking as it is."""
    histogram, labels = Histogram.of(scores, targets), targets.labels
    design = np.tile(np.eye(2), (labels, 1, 1))
    return histogram.rising(histogram.fitted(np.zeros((labels, 2)), design, np.full(2, SHARED_PRECISION), True), True)


def base_rate_logits(positives: Array, rows: Array | int) -> Array:
    return np.asarray(np.log((positives + 0.5) / (rows - positives + 0.5)))


def calibration_by_label(scores: Array, targets: Targets) -> Calibration:
    histogram, labels = Histogram.of(scores, targets), targets.labels
    rarity = base_rate_logits(targets.positive.sum(axis=0), targets.known.sum(axis=0))
    design = np.zeros((labels, 2, 4))
    design[:, 0, 0] = design[:, 1, 2] = 1
    design[:, 0, 1] = design[:, 1, 3] = rarity - rarity.mean()
    shared = histogram.fitted(np.zeros((labels, 2)), design, np.full(4, SHARED_PRECISION), True)
    stretch = np.column_stack([np.maximum(shared[:, 0], 1), shared[:, 1]])  # a flat map could not be stretched
    own = np.stack([stretch, np.tile([0.0, 1.0], (labels, 1))], axis=2)
    return histogram.rising(histogram.fitted(shared, own, OWN_PRECISION, False), False)


def calibrated_error(scores: Array, targets: Targets) -> float:
    """The Brier score once calibrated, as a share of the base rates'."""
    scores, targets = scores[:, targets.varying], targets.of_labels(targets.varying)
    if not scores.size:
        return 1.0
    chances = sigmoid(calibration_by_label(scores, targets).logits(scores))
    return targets.squared_error(chances) / targets.squared_error(targets.rates)
