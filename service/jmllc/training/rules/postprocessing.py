"""Fit to held-out scores all that follows a score: calibration, thresholds, the promise and the labels' dependence."""

from dataclasses import replace

from jmllc.core.arrays import Array
from jmllc.model.decisions import Postprocessing
from jmllc.training.fitting import Fit
from jmllc.training.rules.acceptance import fit_promise
from jmllc.training.rules.dependence import fit_dependence
from jmllc.training.rules.thresholds import Thresholds, fit_thresholds

ALL = slice(None)


def thresholds_of(fit: Fit, scores: Array, rows: Array | slice = ALL, whole: bool = True) -> Thresholds:
    """From some of the held-out rows. The promise and the dependence are left out unless it is `whole`."""
    scores, targets, constraints = scores[rows], fit.held_out.batch.targets[rows], fit.setup.constraints.used
    thresholds = fit_thresholds(scores, targets, fit.setup.options.goal, fit.varying)
    if not whole:
        return replace(thresholds, postprocessing=Postprocessing(constraints=constraints))
    held_out = thresholds.decisions(scores).logits, targets, fit.held_out_groups[rows]
    return replace(
        thresholds, postprocessing=Postprocessing(fit_promise(*held_out), fit_dependence(*held_out), constraints)
    )
