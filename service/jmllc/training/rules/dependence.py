"""Learn from held-out errors how each label shifts another's odds, and then the weight of each kind of shift."""

from dataclasses import replace

import numpy as np

from jmllc.core.arrays import Array, as_sparse, sigmoid
from jmllc.core.correlations import pair_counts
from jmllc.core.targets import Targets
from jmllc.model.dependence import TERMS, Dependence
from jmllc.training.rules.calibration import base_rate_logits

MOST_CELLS = 2**23
PRIOR_COUNT = 0.1
TRIAL_ROWS, TRIAL_CELLS = 1500, 2**19  # of each half
MOST_REPEATS = 2  # a row that is tried with many sets of known labels counts as at most this many rows
WEIGHT_PENALTY = 5.0
CHANCE_GAIN = TERMS * MOST_REPEATS / 2  # in log-likelihood: what that many free weights would gain on noise


def _shrunk(log_ratios: Array, seen: Array, expected: Array) -> Array:
    """As far as chance could explain the gap between the two."""
    gaps = (seen - expected) ** 2
    table = (log_ratios * gaps / (gaps + seen + expected + 1e-9)).astype(np.float32)
    np.fill_diagonal(table, 0)
    return np.asarray(table)


def _error_log_ratios(misses: Array, alarms: Array) -> Array:
    """From the weights of l's misses and false alarms, which are equal on average where l is independent of k."""
    return _shrunk(np.log((misses + PRIOR_COUNT) / (alarms + PRIOR_COUNT)), misses, alarms)


def _tables(logits: Array, targets: Targets) -> Dependence:
    """With no weight yet."""
    chances = sigmoid(logits).astype(np.float32)
    base_logits = base_rate_logits(targets.positive.sum(axis=0), targets.known.sum(axis=0))
    misses, alarms, rates = targets.positive * (1 - chances), targets.negative * chances, sigmoid(base_logits)
    true, (both, trials) = as_sparse(targets.positive.T).astype(np.float32), pair_counts(targets)
    lift = np.log((both + rates) / (trials - both + 1 - rates)) - base_logits
    return Dependence(
        if_true=_error_log_ratios(true @ misses, true @ alarms),
        if_false=_error_log_ratios((as_sparse(misses.T) @ alarms).T, alarms.T @ alarms),
        together=_shrunk(lift, both, trials * rates),
        base_logits=base_logits,
        weights=np.zeros(TERMS),
    )


def _trials(tables: Dependence, logits: Array, targets: Targets, random: np.random.Generator) -> Array:
    """Reveal labels at random. A line for each hidden cell: its terms, its logit, its truth and its weight."""
    rows = np.resize(random.permutation(len(targets)), min(TRIAL_ROWS, TRIAL_CELLS // targets.labels))
    repeats = len(rows) / len(targets)
    logits, targets = logits[rows], targets[rows]
    chances = sigmoid(logits)
    revealed = targets.known & (random.random(logits.shape) < random.uniform(0.1, 0.7, (len(rows), 1)))
    odds_of_keeping = np.where(targets.positive, 1, np.clip(10 * chances, 0.03, 1))  # most cells are easy negatives
    kept = targets.known & ~revealed & (random.random(logits.shape) < odds_of_keeping)
    weights = min(1, MOST_REPEATS / repeats) / odds_of_keeping[kept]
    terms = (term()[kept] for term in tables.terms(logits, Targets.of(targets.positive, revealed)))
    return np.column_stack([*terms, logits[kept], targets.positive[kept], weights])


def _weights(trials: Array) -> Array:
    """Ridge logistic regression by Newton's method, with no weight below 0. A slight gain shrinks the weights."""
    terms, (logits, truth, counts) = np.ascontiguousarray(trials[:, :TERMS]), trials[:, TERMS:].T.copy()

    def loss(weights: Array) -> float:
        moved = logits + terms @ weights
        return float(counts @ (np.logaddexp(0, moved) - truth * moved) + WEIGHT_PENALTY * weights @ weights / 2)

    weights = np.zeros(TERMS)
    value = start = loss(weights)
    for _ in range(20):
        chances = sigmoid(logits + terms @ weights)
        gradient = (counts * (chances - truth)) @ terms + WEIGHT_PENALTY * weights
        hessian = terms.T * (counts * chances * (1 - chances)) @ terms + WEIGHT_PENALTY * np.eye(TERMS)
        free, step = (weights > 0) | (gradient < 0), np.zeros(TERMS)
        step[free] = np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
        while np.abs(step).max() > 1e-2 and (trial := loss(np.maximum(weights - step, 0))) > value:
            step /= 2
        if np.abs(step).max() <= 1e-2:
            break
        weights, value = np.maximum(weights - step, 0), trial
    return weights * (1 - (CHANCE_GAIN / max(start - value, CHANCE_GAIN)) ** 2)


def fit_dependence(logits: Array, targets: Targets, group_of: Array) -> Dependence:
    """Each half's tables are tried on the other half, so where labels are independent the weights stay near 0."""
    random, step = np.random.default_rng(0), 1 + targets.known.size // MOST_CELLS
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
