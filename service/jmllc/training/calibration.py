"""Fit the probabilities, the thresholds and the labels' dependence to held-out scores.

Squared-loss scores of rare labels are not comparable with those of common ones, and a rare label has too few
positives for a map of its own. So one map is fitted whose slope and offset vary with a label's base rate, and
each label then departs from it as far as its own rows justify.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jmllc.core.arrays import Array, as_sparse, ratio, sigmoid
from jmllc.core.solver import minimise
from jmllc.core.targets import Targets, pair_counts
from jmllc.model.card import Goal
from jmllc.model.decisions import (
    AS_TRAINED,
    NO_POSTPROCESSING,
    TERMS,
    Calibration,
    Decisions,
    Dependence,
    Postprocessing,
)
from jmllc.model.scorer import Scores

FixedMap = tuple[float, float, float]  # a slope, an offset and a shift

BINS = 256
LEAST_SLOPE = 0.05
OWN_PRECISION = np.array([10.0, 2.0])  # of a label's departure: the stretch of the shared logit, and the shift
SHARED_PRECISION = 0.05

EDGES = np.linspace(-8, 2, 201)  # the logits at which a cut may fall

MOST_DEPENDENCE_CELLS = 2**23
PRIOR_COUNT = 0.1
TRIAL_ROWS, TRIAL_CELLS = 1500, 2**19  # of each half
MOST_REPEATS = 2  # a row that is tried with many sets of known labels counts as at most this many rows
WEIGHT_PENALTY = 5.0
CHANCE_GAIN = TERMS * MOST_REPEATS / 2  # in log-likelihood: what that many free weights would gain on noise

USUAL_CURVATURE = 0.05  # a typical p(1 − p). It only sets the first guess at a Hessian, and so the speed of a fit.


# Calibration: p = sigmoid(slope · f + offset) for each label.


def binned(bins: Array, count: int, weights: Array) -> Array:
    """Sum `weights` (n, L) by the `bins` (n, L) that they fall in, giving (count, L)."""
    labels = bins.shape[1]
    cells = (bins * labels + np.arange(labels)).ravel()
    return np.bincount(cells, weights.ravel(), count * labels).reshape(count, labels)


class Histogram:
    """Each label's scores in narrow bins, so that the cost of calibration does not grow with the rows.

    The arrays are (BINS, L): each bin's mean score, its number of rows, and how many of those have the label.
    """

    def __init__(self, scores: Array, targets: Targets) -> None:
        """Put the known cells of `scores` (n, L) into bins of equal width, label by label."""
        low = scores.min(axis=0)
        span = np.ptp(scores, axis=0)
        bins = ((scores - low) * ((BINS - 1) / np.maximum(span, 1e-12))).astype(np.int64)
        self.rows = binned(bins, BINS, targets.known)
        self.positives = binned(bins, BINS, targets.positive)
        self.scores = binned(bins, BINS, scores * targets.known) / np.maximum(self.rows, 1)

    def fitted(self, start: Array, design: Array, precision: Array, shared: bool) -> Array:
        """Fit slopes and offsets (L, 2) of the form start + design · θ, by Newton's method.

        `design` is (L, 2, k), and `precision` (k,) is that of a normal prior on θ. θ is one vector if `shared`, and
        otherwise one for each label.
        """

        def pooled(values: Array) -> Array:
            return values.sum(axis=0, keepdims=True) if shared else values

        def maps_at(theta: Array) -> Array:
            return np.asarray(start + (design @ theta[:, :, None])[:, :, 0])

        def logits_at(theta: Array) -> Array:
            slopes, offsets = maps_at(theta).T
            return np.asarray(self.scores * slopes + offsets)

        def objective(theta: Array) -> Array:
            logits = logits_at(theta)
            losses = (self.rows * np.logaddexp(0, logits) - self.positives * logits).sum(axis=0)
            return np.asarray(pooled(losses) + theta**2 @ precision / 2)

        theta = np.zeros((1 if shared else len(start), len(precision)))
        inputs = np.stack([self.scores.T, np.ones_like(self.scores.T)], axis=2) @ design  # (L, bins, k)
        value = objective(theta)
        for _ in range(50):
            p = sigmoid(logits_at(theta))
            gradient = pooled(np.einsum("bl,lbk->lk", self.rows * p - self.positives, inputs)) + theta * precision
            weighted = inputs * (self.rows * p * (1 - p)).T[:, :, None]
            hessian = pooled(weighted.transpose(0, 2, 1) @ inputs) + np.diag(precision)
            step = np.linalg.solve(hessian, gradient[:, :, None])[:, :, 0]
            if np.abs(step).max() < 1e-5:
                break
            for _ in range(30):
                trial = objective(theta - step)
                worse = trial > value + 1e-9
                if not worse.any():
                    break
                step[worse] /= 2
            theta = theta - step
            value = trial
        return maps_at(theta)

    def rising(self, maps: Array, shared: bool) -> Calibration:
        """Return `maps` (L, 2) as a calibration. A slope below LEAST_SLOPE is raised, and its offset refitted."""
        slopes, offsets = maps.T
        flat = slopes < LEAST_SLOPE
        if flat.any():
            start = np.column_stack([np.maximum(slopes, LEAST_SLOPE), offsets])
            design = np.tile([[0.0], [1.0]], (len(maps), 1, 1))
            maps = np.where(flat[:, None], self.fitted(start, design, np.array([SHARED_PRECISION]), shared), maps)
        return Calibration(*maps.T.copy())


def shared_calibration(scores: Array, targets: Targets) -> Calibration:
    """Fit one slope and one offset to the `scores` (n, L) of all labels, which keeps their ranking as it is."""
    histogram = Histogram(scores, targets)
    design = np.tile(np.eye(2), (targets.labels, 1, 1))
    maps = histogram.fitted(np.zeros((targets.labels, 2)), design, np.full(2, SHARED_PRECISION), shared=True)
    return histogram.rising(maps, shared=True)


def base_rate_logits(positives: Array, rows: Array | int) -> Array:
    """Return the log-odds of `positives` among `rows`, smoothed so that they are always finite."""
    return np.asarray(np.log((positives + 0.5) / (rows - positives + 0.5)))


def calibration_by_label(scores: Array, targets: Targets) -> Calibration:
    """Fit a slope and an offset for each label to `scores` (n, L), shrunk towards those usual at its base rate."""
    histogram = Histogram(scores, targets)
    labels = targets.labels
    rarity = base_rate_logits(targets.positive.sum(axis=0), targets.known.sum(axis=0))
    design = np.zeros((labels, 2, 4))
    design[:, 0, 0] = design[:, 1, 2] = 1
    design[:, 0, 1] = design[:, 1, 3] = rarity - rarity.mean()
    shared = histogram.fitted(np.zeros((labels, 2)), design, np.full(4, SHARED_PRECISION), shared=True)
    stretch = np.column_stack([np.maximum(shared[:, 0], 1), shared[:, 1]])  # a flat map could not be stretched
    own = np.stack([stretch, np.tile([0.0, 1.0], (labels, 1))], axis=2)
    return histogram.rising(histogram.fitted(shared, own, OWN_PRECISION, shared=False), shared=False)


def calibrated_error(scores: Array, targets: Targets) -> float:
    """Return the Brier score of `scores` (n, L) once they are calibrated, divided by that of the base rates."""
    scores, targets = scores[:, targets.varying], targets.of_labels(targets.varying)
    if not scores.size:
        return 1.0
    probabilities = sigmoid(calibration_by_label(scores, targets).logits(scores))
    return targets.squared_error(probabilities) / targets.squared_error(targets.rates)


# Decision thresholds.


def logit_cuts(logits: Array, targets: Targets, goal: Goal) -> Array:
    """Return for each label (L,) the threshold on the calibrated `logits` (n, L) that is best for the `goal`."""
    if goal == "hamming":
        return np.zeros(targets.labels)  # with calibrated probabilities, a half makes the fewest mistakes
    bins = np.clip((logits - EDGES[0]) / (EDGES[1] - EDGES[0]) + 1, 0, len(EDGES)).astype(np.int64)
    # Counting each row half by its label and half by its probability smooths the curves of rare labels.
    smoothed = (targets.positive + sigmoid(logits)) / 2 * targets.known
    rows = binned(bins, len(EDGES) + 1, targets.known)
    hits = binned(bins, len(EDGES) + 1, smoothed)
    if goal == "micro-f1":
        rows, hits = rows.sum(axis=1, keepdims=True), hits.sum(axis=1, keepdims=True)
    predicted = np.cumsum(rows[::-1], axis=0)[::-1]
    found = np.cumsum(hits[::-1], axis=0)[::-1]
    f1 = ratio(2 * found[1:], predicted[1:] + found[0])
    best = f1 >= f1.max(axis=0) - 1e-12
    return np.broadcast_to(EDGES @ best / best.sum(axis=0), targets.labels).copy()  # the middle of a plateau


@dataclass(frozen=True)
class Thresholds:
    """All that turns scores into decisions. A label is predicted where its score exceeds its `shift`."""

    calibration: Calibration
    shift: Array
    postprocessing: Postprocessing = NO_POSTPROCESSING

    def folded(self) -> Calibration:
        """Return the calibration that gives the same probabilities once `shift` is subtracted from the scores."""
        return Calibration(self.calibration.slope, self.calibration.logits(self.shift))

    def overridden(self, labels: Array, fixed: FixedMap) -> Self:
        """Return the thresholds with a `fixed` map in place of the fitted one, for the labels that a mask marks."""
        fitted = self.calibration.slope, self.calibration.offset, self.shift
        slope, offset, shift = np.where(labels, np.array(fixed)[:, None], fitted)
        return replace(self, calibration=Calibration(slope, offset), shift=shift)

    def decisions(self, scores: Array) -> Decisions:
        """Return the decisions that a model with these thresholds makes for unshifted `scores` (n, L)."""
        return Decisions(Scores(scores - self.shift, None), self.folded(), AS_TRAINED, self.postprocessing)


def fit_thresholds(scores: Array, targets: Targets, goal: Goal | None, varying: Array | None = None) -> Thresholds:
    """Fit a calibration, and a threshold for each label that suits the `goal`, to held-out `scores` (n, L).

    Without a goal this is as in the paper: the plain sign decides, and the scores keep their ranking. Labels that are
    not `varying` in training keep their constant score, and get their base rate as a probability.
    """
    shift = np.zeros(targets.labels)
    if goal is None:
        return Thresholds(shared_calibration(scores, targets), shift)
    varying = np.ones(len(shift), bool) if varying is None else varying
    rows = np.where(targets.known.any(axis=0), targets.known.sum(axis=0), len(targets))
    base_logits = base_rate_logits(targets.positive.sum(axis=0), rows)
    slope = np.abs(base_logits) / np.maximum(np.abs(scores.mean(axis=0)), 1)
    offset = np.zeros(len(shift))
    varying = varying & targets.known.any(axis=0)
    if varying.any():
        scores, targets = scores[:, varying], targets.of_labels(varying)
        fitted = calibration_by_label(scores, targets)
        slope[varying], offset[varying] = fitted.slope, fitted.offset
        shift[varying] = (logit_cuts(fitted.logits(scores), targets, goal) - fitted.offset) / fitted.slope
    return Thresholds(Calibration(slope, offset), shift)


# Label dependence: how a known label shifts another's odds, and the weight of each kind of shift.


def _shrunk(log_ratios: Array, seen: Array, expected: Array) -> Array:
    """Shrink `log_ratios` (L, L) towards 0, as far as chance could explain the gap between `seen` and `expected`."""
    gaps = (seen - expected) ** 2
    table = (log_ratios * gaps / (gaps + seen + expected + 1e-9)).astype(np.float32)
    np.fill_diagonal(table, 0)
    return np.asarray(table)


def _error_log_ratios(misses: Array, alarms: Array) -> Array:
    """Return the shrunk log ratios [k, l] of label l's misses to its false alarms, given label k's value.

    The two weights are equal on average where l is independent of k.
    """
    return _shrunk(np.log((misses + PRIOR_COUNT) / (alarms + PRIOR_COUNT)), misses, alarms)


def _tables(logits: Array, targets: Targets) -> Dependence:
    """Return the dependence tables for calibrated `logits` (n, L), with every weight still 0."""
    probabilities = sigmoid(logits).astype(np.float32)
    base_logits = base_rate_logits(targets.positive.sum(axis=0), targets.known.sum(axis=0))
    rates = sigmoid(base_logits)
    misses = targets.positive * (1 - probabilities)
    alarms = targets.negative * probabilities
    true = as_sparse(targets.positive.T).astype(np.float32)
    both, trials = pair_counts(targets)
    lift = np.log((both + rates) / (trials - both + 1 - rates)) - base_logits
    return Dependence(
        if_true=_error_log_ratios(true @ misses, true @ alarms),
        if_false=_error_log_ratios((as_sparse(misses.T) @ alarms).T, alarms.T @ alarms),
        together=_shrunk(lift, both, trials * rates),
        base_logits=base_logits,
        weights=np.zeros(TERMS),
    )


def _trials(tables: Dependence, logits: Array, targets: Targets, random: np.random.Generator) -> Array:
    """Reveal some labels at random, and return (cells, TERMS + 3) for a sample of the cells that stay hidden.

    Each row of the result has a cell's dependence terms, its logit, its true value and its sample weight.
    """
    rows = np.resize(random.permutation(len(targets)), min(TRIAL_ROWS, TRIAL_CELLS // targets.labels))
    repeats = len(rows) / len(targets)
    logits, targets = logits[rows], targets[rows]
    probabilities = sigmoid(logits)
    revealed = targets.known & (random.random(logits.shape) < random.uniform(0.1, 0.7, (len(rows), 1)))
    keep_rate = np.where(targets.positive, 1, np.clip(10 * probabilities, 0.03, 1))  # most cells are easy negatives
    kept = targets.known & ~revealed & (random.random(logits.shape) < keep_rate)
    weights = min(1, MOST_REPEATS / repeats) / keep_rate[kept]
    terms = (term()[kept] for term in tables.terms(logits, Targets.of(targets.positive, revealed)))
    return np.column_stack([*terms, logits[kept], targets.positive[kept], weights])


def _weights(trials: Array) -> Array:
    """Fit the weights (TERMS,) to the result of `_trials`, by ridge logistic regression with no weight below 0.

    If the gain in likelihood is little more than chance would give, the weights are shrunk.
    """
    terms = np.ascontiguousarray(trials[:, :TERMS])
    logits, truth, counts = trials[:, TERMS:].T.copy()

    def loss(weights: Array) -> float:
        moved = logits + terms @ weights
        return float(counts @ (np.logaddexp(0, moved) - truth * moved) + WEIGHT_PENALTY * weights @ weights / 2)

    weights = np.zeros(TERMS)
    value = start = loss(weights)
    for _ in range(20):
        probabilities = sigmoid(logits + terms @ weights)
        gradient = (counts * (probabilities - truth)) @ terms + WEIGHT_PENALTY * weights
        hessian = terms.T * (counts * probabilities * (1 - probabilities)) @ terms + WEIGHT_PENALTY * np.eye(TERMS)
        free = (weights > 0) | (gradient < 0)
        step = np.zeros(TERMS)
        step[free] = np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
        while np.abs(step).max() > 1e-2 and (trial := loss(np.maximum(weights - step, 0))) > value:
            step /= 2
        if np.abs(step).max() <= 1e-2:
            break
        weights = np.maximum(weights - step, 0)
        value = trial
    return weights * (1 - (CHANCE_GAIN / max(start - value, CHANCE_GAIN)) ** 2)


def fit_dependence(logits: Array, targets: Targets, group_of: Array) -> Dependence:
    """Learn from held-out `logits` (n, L) how knowing some of a row's labels shifts the odds of its others.

    The rows are halved by `group_of` (n,), and each half's tables are tried on the other half. So where labels are
    independent, the weights stay near 0.
    """
    random = np.random.default_rng(0)
    step = 1 + targets.known.size // MOST_DEPENDENCE_CELLS
    logits, targets = logits[::step], targets[::step]
    second = np.unique(group_of[::step], return_inverse=True)[1] % 2 == 1
    tables = _tables(logits, targets)
    if not second.any():
        return tables
    trials = [
        _trials(_tables(logits[~tried], targets[~tried]), logits[tried], targets[tried], random)
        for tried in (second, ~second)
    ]
    return replace(tables, weights=_weights(np.vstack(trials)))


# Weights for several kinds of evidence, which all labels share.


def logistic_weights(inputs: list[Array], truth: Targets, start: Array) -> Array:
    """Fit a weight for each of the `inputs` (n, L), and then a constant, to the known cells, shrunk towards `start`."""
    X = np.column_stack([*(one[truth.known] for one in inputs), np.ones(truth.known.sum())])
    y = truth.positive[truth.known]
    inverse = np.linalg.inv(USUAL_CURVATURE * X.T @ X + SHARED_PRECISION * np.eye(len(start)))

    def loss(weights: Array) -> tuple[float, Array]:
        logits, pull = X @ weights, SHARED_PRECISION * (weights - start)
        value = np.logaddexp(0, logits).sum() - logits @ y + pull @ (weights - start) / 2
        return float(value), (sigmoid(logits) - y) @ X + pull

    return minimise(loss, start, lambda gradient: inverse @ gradient)
