"""Promises about many things together: all labels' accepted tags, and the rows that pass without review."""

import numpy as np
from scipy.special import betainc

from jmllc.core.arrays import Array, sigmoid
from jmllc.core.targets import Targets
from jmllc.model.promise import TARGETS, Promise, row_confidence
from jmllc.training.rules.acceptance import RISK, design_effect, label_cuts

# The plain bound is too bold: the lowest of many cuts is taken, and the search and the calibration have seen the
# held-out scores. So each cut is charged two more mistakes, and its own are scaled by 1 + OPTIMISM / rows.
EXTRA_MISTAKES, OPTIMISM = 2, 15
LABEL_RISK = 0.01  # of calling one label bad, or good alone. Among many, the usual risk would pick some by luck.
# Of the mistakes that a target allows, the share that the tags' own probabilities may expect. Where they expect more, a
# bound that holds all the same has had a lucky sample.
MOST_EXPECTED = 0.7
MOST_CUTS = 200


def _lowest_cuts(values: Array, right: Array, weights: Array, rows: int, are_logits: bool = False) -> Array:
    """(targets,): the lowest value from which up a lower bound on the share that is `right` reaches each target.

    `weights` says how much evidence each value is, and may have a row for each target.
    """
    if not len(values):
        return np.full(len(TARGETS), np.inf)
    order = np.argsort(-values, kind="stable")
    values, right, weights = values[order], right[order], weights[..., order]
    ends = np.flatnonzero(np.append(values[1:] < values[:-1], True))  # a cut cannot part equal values
    ends = np.unique(ends[np.geomspace(1, len(ends), MOST_CUTS).round().astype(int) - 1])
    hits, misses = ((weights * share).cumsum(axis=-1)[..., ends] for share in (right, 1 - right))
    misses = misses * (1 + OPTIMISM / rows) + EXTRA_MISTAKES
    holds = (hits > 0) & (betainc(np.maximum(hits, 1e-9), misses + 1, TARGETS[:, None]) <= RISK)
    if are_logits:
        holds &= sigmoid(-values).cumsum()[ends] / (ends + 1) <= MOST_EXPECTED * (1 - TARGETS[:, None])
    return np.maximum.accumulate(np.where(holds, values[ends], np.inf).min(axis=1))


def _bad_labels(values: Array, right: Array, labels: Array, pooled: Array, count: int) -> Array:
    """(targets, L): the labels whose tags above the pooled cut fall significantly short of the target."""
    counts = np.zeros((2, len(TARGETS) + 1, count))
    np.add.at(counts, (right.astype(int), pooled.searchsorted(values, "right"), labels), 1)
    misses, hits = counts[:, :0:-1].cumsum(axis=1)[:, ::-1]
    return np.asarray((misses > 0) & (betainc(np.maximum(misses, 1), hits + 1, 1 - TARGETS[:, None]) < LABEL_RISK))


def overall_cuts(logits: Array, listed: Array, targets: Targets, group_of: Array) -> Array:
    """(targets, L). Labels share one cut, except those that are bad or were never right. Any may qualify alone."""
    likely = listed & (logits > 0) & targets.known
    rows, labels = np.nonzero(likely)
    values, right = logits[rows, labels], targets.positive[rows, labels].astype(float)
    weights = np.full(len(rows), 1 / design_effect(right - sigmoid(values), group_of[rows]))
    pooled = _lowest_cuts(values, right, weights, len(logits), are_logits=True)
    sharing = (likely & targets.positive).any(axis=0) & ~_bad_labels(values, right, labels, pooled, targets.labels)
    alone = label_cuts(logits, targets, group_of, LABEL_RISK)
    return np.maximum.accumulate(np.minimum(np.where(sharing, pooled[:, None], np.inf), alone))


def row_cuts(logits: Array, listed: Array, targets: Targets, group_of: Array, cuts: Array, measured: Array) -> Array:
    """(targets, 2), for rows with no label and with some. Only a row whose tags are all accepted is evidence.

    A row that was checked in part counts for that part, and is right as far as its other labels are likely to be.
    """
    confidence, (rows, labels) = row_confidence(logits, listed, measured), np.nonzero(listed)
    targets_reached = np.full(len(logits), len(TARGETS))
    np.minimum.at(targets_reached, rows, (cuts[:, labels] <= logits[rows, labels]).sum(axis=0))
    checked = targets.known @ measured / max(1, measured.sum())
    weights = checked * (targets_reached > np.arange(len(TARGETS))[:, None])
    unchecked = np.where(targets.known, np.where(listed, np.inf, -np.inf), logits)
    right = ((listed & targets.known) == targets.positive).all(axis=1) * np.exp(
        row_confidence(unchecked, listed, measured)
    )

    def cuts_of(kind: Array) -> Array:
        some = kind & (confidence > np.log(0.5))
        effect = design_effect(right[some] - np.exp(confidence[some]), group_of[some])
        return _lowest_cuts(confidence[some], right[some], weights[:, some] / effect, len(logits))

    tagged = np.asarray(listed.any(axis=1))
    return np.column_stack([cuts_of(~tagged), cuts_of(tagged)])


def fit_promise(logits: Array, listed: Array, targets: Targets, group_of: Array) -> Promise:
    each, overall = label_cuts(logits, targets, group_of), overall_cuts(logits, listed, targets, group_of)
    measured = targets.known.any(axis=0).astype(float)
    rows = [row_cuts(logits, listed, targets, group_of, cuts, measured) for cuts in (each, overall)]
    return Promise(each, overall_cuts=overall, row_cuts=np.array(rows), measured=measured)
