"""Learn from held-out errors what one label says of another, and then how far to believe it."""

import numpy as np

from jmllc.core.arrays import Array, as_sparse, sigmoid
from jmllc.core.targets import Targets
from jmllc.model.dependence import Dependence

MOST_CELLS = 2**23
PRIOR_COUNT = 0.1
TRIAL_ROWS, TRIAL_CELLS = 1500, 2**19  # of each half
MOST_REPEATS = 2  # a row that is tried with many sets of known labels is worth no more rows than this
WEIGHT_PENALTY = 5.0


def _sums(chances: Array, targets: Targets) -> Array:
    """(2, 2, L, L): with label k true or false, the weight of label l's misses and of its false alarms.

    Where k says nothing of l, the two are equal on average.
    """
    chances = chances.astype(np.float32)
    misses, alarms = targets.positive * (1 - chances), targets.negative * chances
    true, missed = as_sparse(targets.positive.T).astype(np.float32), as_sparse(misses.T)
    return np.array([[true @ misses, true @ alarms], [(missed @ alarms).T, alarms.T @ alarms]])


def _tables(sums: Array) -> Array:
    """(2, L, L): log ratios, each shrunk as far as chance could explain it."""
    misses, alarms = sums[:, 0], sums[:, 1]
    contrast = (misses - alarms) ** 2
    tables = np.log((misses + PRIOR_COUNT) / (alarms + PRIOR_COUNT)) * contrast / (contrast + misses + alarms + 1e-9)
    for table in tables:
        np.fill_diagonal(table, 0)
    return np.asarray(tables)


def _trials(tables: Array, logits: Array, targets: Targets, random: np.random.Generator) -> Array:
    """Reveal labels at random. A line for each hidden cell: its three terms, its logit, its truth and its weight."""
    rows = np.resize(random.permutation(len(targets)), min(TRIAL_ROWS, TRIAL_CELLS // targets.labels))
    repeats = len(rows) / len(targets)
    logits, targets = logits[rows], targets[rows]
    chances = sigmoid(logits)
    revealed = targets.known & (random.random(logits.shape) < random.uniform(0.1, 0.7, (len(rows), 1)))
    terms = Dependence(tables[0], tables[1], np.ones(3)).terms(chances, Targets.of(targets.positive, revealed))
    odds_of_keeping = np.where(targets.positive, 1, np.clip(10 * chances, 0.03, 1))  # most cells are easy negatives
    kept = targets.known & ~revealed & (random.random(logits.shape) < odds_of_keeping)
    weights = min(1, MOST_REPEATS / repeats) / odds_of_keeping[kept]
    return np.column_stack([terms[kept], logits[kept], targets.positive[kept], weights])


def _weights(trials: Array) -> Array:
    """Ridge logistic regression by Newton's method, with no weight below 0."""
    terms, (logits, truth, counts) = np.ascontiguousarray(trials[:, :3]), trials[:, 3:].T.copy()

    def loss(weights: Array) -> float:
        moved = logits + terms @ weights
        return float(counts @ (np.logaddexp(0, moved) - truth * moved) + WEIGHT_PENALTY * weights @ weights / 2)

    weights = np.zeros(3)
    value = loss(weights)
    for _ in range(20):
        chances = sigmoid(logits + terms @ weights)
        gradient = (counts * (chances - truth)) @ terms + WEIGHT_PENALTY * weights
        hessian = terms.T * (counts * chances * (1 - chances)) @ terms + WEIGHT_PENALTY * np.eye(3)
        free, step = (weights > 0) | (gradient < 0), np.zeros(3)
        step[free] = np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
        while np.abs(step).max() > 1e-2 and (trial := loss(np.maximum(weights - step, 0))) > value:
            step /= 2
        if np.abs(step).max() <= 1e-2:
            break
        weights, value = np.maximum(weights - step, 0), trial
    return weights


def fit_dependence(logits: Array, targets: Targets, group_of: Array) -> Dependence:
    """Each half's tables are tried on the other half, so where labels are independent the weights stay near 0."""
    random, step = np.random.default_rng(0), 1 + targets.known.size // MOST_CELLS
    logits, targets = logits[::step], targets[::step]
    second = np.unique(group_of[::step], return_inverse=True)[1] % 2 == 1
    halves = [(logits[rows], targets[rows]) for rows in (~second, second) if rows.any()]
    sums = [_sums(sigmoid(some_logits), some_targets) for some_logits, some_targets in halves]
    if_true, if_false = _tables(np.sum(sums, axis=0))
    if len(halves) < 2:
        return Dependence(if_true, if_false, np.zeros(3))
    trials = [_trials(_tables(taught), *tried, random) for taught, tried in zip(sums, halves[::-1], strict=True)]
    return Dependence(if_true, if_false, _weights(np.vstack(trials)))
