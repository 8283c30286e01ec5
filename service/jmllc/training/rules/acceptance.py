"""For each label and target, how far down the held-out scores its precision can be promised."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, rel_entr

from jmllc.core.arrays import Array, sigmoid
from jmllc.core.targets import Targets
from jmllc.model.promise import TARGETS

RISK = 0.1  # of the one-sided Clopper-Pearson bound


@dataclass(frozen=True)
class _Curve:
    """One label's possible cuts, from the highest down to a probability of a half, and the evidence above each."""

    logits: Array
    hits: Array
    rows: Array


def design_effect(errors: Array, group_of: Array) -> float:
    """Rows per effective row, where errors are correlated within groups."""
    by_group = np.bincount(np.unique(group_of, return_inverse=True)[1], errors)
    return max(1.0, float(by_group @ by_group) / max(float(errors @ errors), 1e-300))


def _curves(logits: Array, targets: Targets, group_of: Array) -> Iterator[tuple[int, _Curve]]:
    likely = ((logits > 0) & targets.known).T
    for label in np.flatnonzero((likely & targets.positive.T).any(axis=1)).tolist():
        rows = np.flatnonzero(likely[label])
        rows = rows[np.argsort(-logits[rows, label], kind="stable")]
        values, truth = logits[rows, label], targets.positive[rows, label]
        ends = np.flatnonzero(np.append(values[1:] < values[:-1], True))  # a cut cannot part equal scores
        hits = truth.cumsum()[ends]
        # Only the end of a run of hits is worth a cut.
        worthwhile = (np.diff(hits, prepend=0) > 0) & np.append(np.diff(hits) < np.diff(ends), True)
        row_weight = 1 / design_effect(truth - sigmoid(values), group_of[rows])
        yield (
            label,
            _Curve(values[ends[worthwhile]], hits[worthwhile] * row_weight, (ends[worthwhile] + 1) * row_weight),
        )


def label_cuts(logits: Array, targets: Targets, group_of: Array, risk: float = RISK) -> Array:
    """(targets, L). Accept down to the lowest cut at which a lower bound on the precision still reaches the target."""
    cuts = np.full((len(TARGETS), targets.labels), np.inf)
    for label, curve in _curves(logits, targets, group_of):
        bounds = betaincinv(curve.hits, curve.rows - curve.hits + 1, risk)
        best_from_here = np.maximum.accumulate(bounds[::-1])[::-1]
        reaching = np.searchsorted(-best_from_here, -TARGETS, side="right")
        cuts[:, label] = np.append(np.inf, curve.logits)[reaching]
    return cuts


def examples_needed(logits: Array, targets: Targets, group_of: Array, precisions: Array) -> Array:
    """(precisions, L): about how many more positive rows each label needs, or 0 if examples are not what it lacks.

    Evidence grows in step with the rows, so the best cut's shortfall says how many times as many are needed. A label
    with no promising cut needs at least enough to be tested: twice the flawless run that would reach the target.
    `precisions` rise.
    """
    precisions, positives = precisions[:, None], targets.positive.sum(axis=0)
    evidence, wanted = np.zeros((len(precisions), targets.labels)), -np.log(RISK)
    flawless_run = np.ceil(np.log(RISK) / np.log(precisions))
    for label, curve in _curves(logits, targets, group_of):
        shares = curve.hits / curve.rows
        divergence = rel_entr(shares, precisions) + rel_entr(1 - shares, 1 - precisions)
        evidence[:, label] = (curve.rows * divergence * (shares > precisions)).max(axis=1, initial=0)
    needed = np.where(evidence > 0, positives * wanted / np.maximum(evidence, 1e-9), 2 * flawless_run)
    # With examples enough, a cut that is right on only a few of them is due to chance.
    imprecise = (positives >= 2 * flawless_run) & (evidence < wanted / 4)
    needed = np.where(evidence < wanted / 4, np.minimum(needed, 8 * flawless_run), needed)
    more = np.maximum.accumulate(np.maximum(np.ceil(needed - positives), 1))  # no target is easier than a lower one
    return np.where(np.logical_or.accumulate(imprecise), 0, more).astype(int)
