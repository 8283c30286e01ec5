"""Find how sure a model must be to accept a tag, or to pass a row without review, at each target precision.

A cut is the lowest value that qualifies, or infinity. Throughout, `logits` (n, L) are calibrated and held out, `listed`
(n, L) marks the predicted labels, and `group_of` (n,) numbers the rows whose errors may be correlated.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import betainc, betaincinv, rel_entr

from jmllc.core.arrays import Array, sigmoid
from jmllc.core.targets import Targets
from jmllc.model.decisions import TARGETS, Promise, row_confidence

RISK = 0.1  # of the one-sided Clopper-Pearson bound

# The plain bound is optimistic: the lowest of many cuts is taken, and the search and the calibration have seen the
# held-out scores. So the mistakes seen are scaled by 1 + OPTIMISM / rows, and two more are assumed.
EXTRA_MISTAKES, OPTIMISM = 2, 15
LABEL_RISK = 0.01  # of calling one label bad, or good alone. Among many, the usual risk would pick some by luck.
# A bound that holds although the tags' own probabilities do not expect it to, with this much to spare, has been lucky.
SPARE_MISTAKES = 3
MOST_CUTS = 200

NEWEST_SIGNIFICANCE = 0.25  # It is lax because one period has few rows, and a false alarm only raises a cut.


# The promise for each label.


def _run_ends(values: Array) -> Array:
    """Return the last index of each run of equal values, which are in falling order. A cut cannot part such a run."""
    return np.flatnonzero(np.append(values[1:] < values[:-1], True))


def _falls_short(hits: Array, misses: Array, target: Array | float, significance: float) -> Array:
    """Mark where so many misses would be significantly unlikely at the `target` precision."""
    return np.asarray((misses > 0) & (betainc(np.maximum(misses, 1), hits + 1, 1 - target) < significance))


def design_effect(errors: Array, group_of: Array) -> float:
    """Return how many rows are worth one independent row, given that `errors` are correlated within groups."""
    by_group = np.bincount(np.unique(group_of, return_inverse=True)[1], errors)
    return max(1.0, float(by_group @ by_group) / max(float(errors @ errors), 1e-300))


def _curves(logits: Array, targets: Targets, group_of: Array) -> Iterator[tuple[int, Array, Array, Array]]:
    """Yield each label that has a true positive with a probability above a half, and three arrays.

    They are its possible cuts, from the highest down to that probability, the effective number of rows at or above
    each that have the label, and that of all such rows.
    """
    likely = ((logits > 0) & targets.known).T
    for label in np.flatnonzero((likely & targets.positive.T).any(axis=1)).tolist():
        rows = np.flatnonzero(likely[label])
        rows = rows[np.argsort(-logits[rows, label], kind="stable")]
        values, truth = logits[rows, label], targets.positive[rows, label]
        ends = _run_ends(values)
        hits = truth.cumsum()[ends]
        # Only the end of a run of hits is worth a cut.
        worthwhile = (np.diff(hits, prepend=0) > 0) & np.append(np.diff(hits) < np.diff(ends), True)
        row_weight = 1 / design_effect(truth - sigmoid(values), group_of[rows])
        ends = ends[worthwhile]
        yield label, values[ends], hits[worthwhile] * row_weight, (ends + 1) * row_weight


def label_cuts(logits: Array, targets: Targets, group_of: Array, risk: float = RISK) -> Array:
    """Return (targets, L): each label's lowest cut at which a lower bound on its precision reaches each target."""
    cuts = np.full((len(TARGETS), targets.labels), np.inf)
    for label, values, hits, rows in _curves(logits, targets, group_of):
        bounds = betaincinv(hits, rows - hits + 1, risk)
        best_from_here = np.maximum.accumulate(bounds[::-1])[::-1]
        reaching = np.searchsorted(-best_from_here, -TARGETS, side="right")
        cuts[:, label] = np.append(np.inf, values)[reaching]
    return cuts


def examples_needed(logits: Array, targets: Targets, group_of: Array, precisions: Array) -> Array:
    """Return (precisions, L): about how many more positive rows each label needs, or 0 if more would not help.

    Evidence grows in step with the rows, so the best cut's shortfall says how many times as many are needed. A label
    with no promising cut needs at least enough to be tested: twice the flawless run that would reach the target.
    `precisions` must be in rising order.
    """
    precisions = precisions[:, None]
    positives = targets.positive.sum(axis=0)
    evidence = np.zeros((len(precisions), targets.labels))
    wanted = -np.log(RISK)
    flawless_run = np.ceil(-wanted / np.log(precisions))
    for label, _, hits, rows in _curves(logits, targets, group_of):
        shares = hits / rows
        divergence = rel_entr(shares, precisions) + rel_entr(1 - shares, 1 - precisions)
        evidence[:, label] = (rows * divergence * (shares > precisions)).max(axis=1, initial=0)
    needed = np.where(evidence > 0, positives * wanted / np.maximum(evidence, 1e-9), 2 * flawless_run)
    # With enough examples, a cut that is right on only a few of them is due to chance.
    imprecise = (positives >= 2 * flawless_run) & (evidence < wanted / 4)
    needed = np.where(evidence < wanted / 4, np.minimum(needed, 8 * flawless_run), needed)
    more = np.maximum.accumulate(np.maximum(np.ceil(needed - positives), 1))  # no target is easier than a lower one
    return np.where(np.logical_or.accumulate(imprecise), 0, more).astype(int)


# The promises for all accepted tags together, and for the rows that pass without review.


def _lowest_cuts(values: Array, right: Array, weights: Array, rows: int, are_logits: bool = False) -> Array:
    """Return (targets,): the lowest cut on `values` at which a lower bound on the share `right` meets each target.

    `weights` says how much evidence each value is, and may have a row for each target. `rows` counts the held-out rows.
    """
    if not len(values):
        return np.full(len(TARGETS), np.inf)
    order = np.argsort(-values, kind="stable")
    values, right, weights = values[order], right[order], weights[..., order]
    ends = _run_ends(values)
    ends = np.unique(ends[np.geomspace(1, len(ends), MOST_CUTS).round().astype(int) - 1])
    hits = (weights * right).cumsum(axis=-1)[..., ends]
    misses = (weights * (1 - right)).cumsum(axis=-1)[..., ends]
    misses = misses * (1 + OPTIMISM / rows) + EXTRA_MISTAKES
    holds = (hits > 0) & (betainc(np.maximum(hits, 1e-9), misses + 1, TARGETS[:, None]) <= RISK)
    if are_logits:
        holds &= sigmoid(-values).cumsum()[ends] + SPARE_MISTAKES <= (ends + 1) * (1 - TARGETS[:, None])
    return np.maximum.accumulate(np.where(holds, values[ends], np.inf).min(axis=1))


def _bad_labels(values: Array, right: Array, labels: Array, pooled: Array, count: int) -> Array:
    """Mark (targets, L) the labels whose tags above the `pooled` cut fall significantly short of each target."""
    counts = np.zeros((2, len(TARGETS) + 1, count))
    np.add.at(counts, (right.astype(int), pooled.searchsorted(values, "right"), labels), 1)
    misses, hits = counts[:, :0:-1].cumsum(axis=1)[:, ::-1]
    return _falls_short(hits, misses, TARGETS[:, None], LABEL_RISK)


def overall_cuts(logits: Array, listed: Array, targets: Targets, group_of: Array) -> Array:
    """Return the cuts (targets, L) at which all accepted tags together reach each target.

    The labels share one cut, except those that fall clearly short or were never right. Any may also qualify alone.
    """
    likely = listed & (logits > 0) & targets.known
    rows, labels = np.nonzero(likely)
    values, right = logits[rows, labels], targets.positive[rows, labels].astype(float)
    weights = np.full(len(rows), 1 / design_effect(right - sigmoid(values), group_of[rows]))
    pooled = _lowest_cuts(values, right, weights, len(logits), are_logits=True)
    sharing = (likely & targets.positive).any(axis=0) & ~_bad_labels(values, right, labels, pooled, targets.labels)
    alone = label_cuts(logits, targets, group_of, LABEL_RISK)
    return np.maximum.accumulate(np.minimum(np.where(sharing, pooled[:, None], np.inf), alone))


def row_cuts(logits: Array, listed: Array, targets: Targets, group_of: Array, cuts: Array, measured: Array) -> Array:
    """Return (targets, 2): the confidence that a row needs to pass without review, if it has no label or has some.

    Only a row whose tags are all accepted under `cuts` is evidence. A row that was checked in part counts for that
    part, and is right as far as its other labels are likely to be.
    """
    confidence = row_confidence(logits, listed, measured)
    rows, labels = np.nonzero(listed)
    targets_reached = np.full(len(logits), len(TARGETS))
    np.minimum.at(targets_reached, rows, (cuts[:, labels] <= logits[rows, labels]).sum(axis=0))
    checked = targets.known @ measured / max(1, measured.sum())
    weights = checked * (targets_reached > np.arange(len(TARGETS))[:, None])
    # Infinite logits make the known cells certain, so that only the others lower a row's confidence.
    unchecked = np.where(targets.known, np.where(listed, np.inf, -np.inf), logits)
    exact = targets.exactly(listed)
    right = exact * np.exp(row_confidence(unchecked, listed, measured))

    def cuts_of(kind: Array) -> Array:
        some = kind & (confidence > np.log(0.5))
        effect = design_effect(right[some] - np.exp(confidence[some]), group_of[some])
        return _lowest_cuts(confidence[some], right[some], weights[:, some] / effect, len(logits))

    tagged = np.asarray(listed.any(axis=1))
    return np.column_stack([cuts_of(~tagged), cuts_of(tagged)])


# The whole promise, which is confirmed on the newest period, which is the most like the rows to come.


def _raised(cuts: Array, values: Array, right: Array, columns: Array, pooled: bool) -> Array:
    """Return `cuts` (targets, k), raised where the `values` that pass them are `right` too seldom.

    Each target takes the first cut, from its own upwards, above which the values do not fall significantly short. Each
    value belongs to one of the k `columns`, which are judged separately unless `pooled`.
    """
    passing = values >= cuts[:, columns]
    hits = np.array([np.bincount(columns, some & right, cuts.shape[1]) for some in passing])
    misses = np.array([np.bincount(columns, some & ~right, cuts.shape[1]) for some in passing])
    if pooled:
        hits, misses = hits.sum(axis=1, keepdims=True), misses.sum(axis=1, keepdims=True)
    raised = np.empty(cuts.shape)
    for step, target in enumerate(TARGETS):
        is_short = _falls_short(hits, misses, target, NEWEST_SIGNIFICANCE)
        raised[step] = np.where((hits > 0) & ~is_short, cuts, np.inf)[step:].min(axis=0)
    return np.maximum.accumulate(raised)


def fit_promise(
    logits: Array, listed: Array, targets: Targets, group_of: Array, newest: Array | None = None
) -> Promise:
    """Return the cuts for every target precision: for each label, for all tags together, and for whole rows.

    They are raised until they also hold on the rows that `newest` marks, if it is given.
    """
    each = label_cuts(logits, targets, group_of)
    overall = overall_cuts(logits, listed, targets, group_of)
    measured = targets.known.any(axis=0).astype(float)
    by_row = [row_cuts(logits, listed, targets, group_of, cuts, measured) for cuts in (each, overall)]
    if newest is not None:
        logits, listed, targets = logits[newest], listed[newest], targets[newest]
        rows, labels = np.nonzero(listed & targets.known & (logits > 0))
        tags = logits[rows, labels], targets.positive[rows, labels], labels
        each = _raised(each, *tags, pooled=False)
        overall = _raised(overall, *tags, pooled=True)
        exact = targets.exactly(listed)
        whole_rows = row_confidence(logits, listed, measured), exact, listed.any(axis=1).astype(int)
        by_row = [_raised(cuts, *whole_rows, pooled=False) for cuts in by_row]
    return Promise(each, overall_cuts=overall, row_cuts=np.array(by_row), measured=measured)
