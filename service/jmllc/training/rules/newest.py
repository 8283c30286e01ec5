"""Raise a promise's cuts until they also hold on the newest period, which is the most like the rows to come."""

import numpy as np
from scipy.special import betainc

from jmllc.core.arrays import Array
from jmllc.core.targets import Targets
from jmllc.model.promise import TARGETS, Promise, row_confidence

SIGNIFICANCE = 0.25  # It is lax because one period has few rows, and a false alarm only raises a cut.


def _raised(cuts: Array, values: Array, right: Array, columns: Array, pooled: bool) -> Array:
    """Give each target the cuts of the lowest one from it upwards under which these `values` do not fall short.

    `cuts` is (targets, k), and each value belongs to one of its `columns`, which are judged alone unless `pooled`.
    """
    passing = values >= cuts[:, columns]
    hits, misses = (
        np.array([np.bincount(columns, some & share, cuts.shape[1]) for some in passing]) for share in (right, ~right)
    )
    if pooled:
        hits, misses = hits.sum(axis=1, keepdims=True), misses.sum(axis=1, keepdims=True)
    raised = np.empty(cuts.shape)
    for step, target in enumerate(TARGETS):
        is_short = (misses > 0) & (betainc(np.maximum(misses, 1), hits + 1, 1 - target) < SIGNIFICANCE)
        raised[step] = np.where((hits > 0) & ~is_short, cuts, np.inf)[step:].min(axis=0)
    return np.maximum.accumulate(raised)


def confirmed(promise: Promise, logits: Array, listed: Array, targets: Targets) -> Promise:
    """Return the promise as far as these held-out rows of the newest period bear it out."""
    assert promise.overall_cuts is not None
    assert promise.row_cuts is not None
    assert promise.measured is not None
    rows, labels = np.nonzero(listed & targets.known & (logits > 0))
    tags = logits[rows, labels], targets.positive[rows, labels], labels
    exact = ((listed & targets.known) == targets.positive).all(axis=1)
    whole_rows = row_confidence(logits, listed, promise.measured), exact, listed.any(axis=1).astype(int)
    return Promise(
        _raised(promise.cuts, *tags, pooled=False),
        overall_cuts=_raised(promise.overall_cuts, *tags, pooled=True),
        row_cuts=np.array([_raised(cuts, *whole_rows, pooled=False) for cuts in promise.row_cuts]),
        measured=promise.measured,
    )
