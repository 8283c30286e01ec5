"""Learn what a row's own weak labels add to a fit, and measure how right the weak labels are."""

from dataclasses import replace

import numpy as np

from jmllc.core.arrays import Array, sigmoid
from jmllc.core.measures import wilson_interval
from jmllc.core.targets import Targets
from jmllc.model.card import OwnWeakReport, WeakFigures, WeakReport
from jmllc.model.schema import content_keys
from jmllc.model.weak import FEWEST_COMPARED, Combiner, WeakLabels
from jmllc.training.calibration import logistic_weights
from jmllc.training.fitting import Fit, HeldOut
from jmllc.training.report import own_weak_report
from jmllc.training.weak_rows import WeakRows, features_decide

LABEL_PRECISION = 2.0
SAME_MAP = (1.0, 0.0, 0.0)  # The combined scores are logits already.


def _combined(fit: Fit, held: HeldOut, logits: Array, weak: Targets) -> tuple[Combiner, Fit]:
    """Learn how the `weak` labels of `held` rows improve on their `logits` (n, L).

    Return the combiner, and a fit whose held-out scores are the combined ones.
    """
    has = weak.checked
    batch, logits, weak = held.batch[has], logits[has], weak[has]
    truth = Targets.of(batch.Y, batch.targets.known & weak.known)
    weight, trust, constant = logistic_weights([logits, weak.positive], truth, np.array([1.0, 0, 0]))
    shared = weight * logits + trust * weak.positive + constant

    # Each label's weak yes and no get an offset of their own, by one Newton step that each row is then left out of.
    chances = sigmoid(shared)
    slopes, curvatures = (truth.positive - chances) * truth.known, chances * (1 - chances) * truth.known
    slope, curvature = (
        np.array([(cells * said).sum(axis=0) for said in (weak.negative, weak.positive)])
        for cells in (slopes, curvatures)
    )
    others = np.where(weak.positive, *slope[::-1]) - slopes
    left_out = others / (np.where(weak.positive, *curvature[::-1]) - curvatures + LABEL_PRECISION)
    scores = np.where(weak.known, shared + left_out, logits)
    offsets = slope / (curvature + LABEL_PRECISION) + np.array([[constant], [constant + trust]])

    held = replace(held, batch=batch, scores=scores)
    fit = replace(fit, held_out=held, usual_map=SAME_MAP, resemblance_map=None)
    thresholds = fit.thresholds
    assert thresholds.postprocessing.promise
    combiner = Combiner(weight, offsets, thresholds.shift, thresholds.folded(), thresholds.postprocessing.promise)
    return combiner, fit


def _figures(label: str | None, given: int, true: int, both: int) -> WeakFigures:
    return WeakFigures(
        label=label,
        given=given,
        true=true,
        precision=both / given if given else None,
        precision_interval=wilson_interval(both, given),
        recall=both / true if true else None,
        recall_interval=wilson_interval(both, true),
    )


def _report(weak: WeakRows, covered: Array, learned_rows: int, with_own: OwnWeakReport | None) -> WeakReport:
    truth, said = weak.checked.sample.targets, weak.labels_of(weak.checked.sample)
    compared = truth.known & said.known & covered
    cells = np.array([said.positive, truth.positive, said.positive & truth.positive])
    counts = (cells & compared).sum(axis=1).T
    by_label = zip(weak.checked.label_names, counts.tolist(), strict=True)
    return WeakReport(
        files=weak.files,
        rows=len(weak.others),
        learned_rows=learned_rows,
        new_labels=weak.new_labels,
        compared_rows=int(compared.any(axis=1).sum()),
        overall=_figures(None, *counts.sum(axis=0).tolist()),
        per_label=[_figures(label, *some) for label, some in by_label if any(some)],
        with_own=with_own,
    )


def weak_parts(weak: WeakRows, fit: Fit) -> tuple[WeakLabels, WeakReport, list[Array]]:
    """Return what a model keeps of the weak labels, its card's section on them, and its held-out logits with them.

    There are logits (n, L) for each combiner.
    """
    held, learned, others = fit.held_out, fit.as_weak_rows, weak.others
    own = weak.labels_of(held.batch)
    covered = np.asarray(others.Y.any(axis=0) | own.positive.any(axis=0))
    own = Targets.of(own.positive, own.known & covered & held.batch.targets.known)
    kinds = list(filter(None, [held, learned])) if own.checked.sum() >= FEWEST_COMPARED else []
    combiners, all_logits, with_own = [], [], None
    for kind in kinds:
        logits = fit.thresholds.calibration.logits(kind.scores)
        combiner, own_fit = _combined(fit, kind, logits, own)
        combiners.append(combiner)
        logits[own.checked] = own_fit.thresholds.calibration.logits(own_fit.held_out.scores)
        all_logits.append(logits)
        with_own = with_own or own_weak_report(own_fit)
    is_learned = np.isin(np.arange(len(others)), weak.learnable if learned else [])
    keys, firsts = np.unique(content_keys(others.rows, loose=True), return_index=True)
    if not features_decide(others):  # A new row would get the weak labels of another.
        keys, firsts = keys[:0], firsts[:0]
    cells = np.packbits([others.Y[firsts], others.targets.known[firsts]], axis=2)
    kept = WeakLabels(combiners, covered, keys, cells, is_learned[firsts])
    return kept, _report(weak, covered, int(is_learned.sum()), with_own), all_logits
