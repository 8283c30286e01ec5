"""Fit to held-out scores all that follows a score: calibration, thresholds, the promise and the labels' dependence."""

from dataclasses import replace

from jmllc.core.arrays import Array
from jmllc.model.decisions import Postprocessing
from jmllc.training.fitting import Fit
from jmllc.training.rules.dependence import fit_dependence
from jmllc.training.rules.newest import confirmed
from jmllc.training.rules.pooled import fit_promise
from jmllc.training.rules.thresholds import Thresholds, fit_thresholds

ALL = slice(None)


def thresholds_of(fit: Fit, scores: Array, rows: Array | slice = ALL, whole: bool = True) -> Thresholds:
    """From some of the held-out rows. The promise and the dependence are left out unless it is `whole`."""
    scores, targets, constraints = scores[rows], fit.held_out.batch.targets[rows], fit.setup.constraints.used
    thresholds = fit_thresholds(scores, targets, fit.setup.options.goal, fit.varying)
    thresholds = replace(thresholds, postprocessing=Postprocessing(constraints=constraints))
    if not whole:
        return thresholds
    decisions, groups = thresholds.decisions(scores), fit.held_out_groups[rows]
    promise = fit_promise(decisions.logits, decisions.listed, targets, groups)
    if (periods := fit.held_out_periods[rows]).any():
        newest = periods == periods.min()
        promise = confirmed(promise, decisions.logits[newest], decisions.listed[newest], targets[newest])
    dependence = fit_dependence(decisions.logits, targets, groups)
    return replace(thresholds, postprocessing=Postprocessing(promise, dependence, constraints))
