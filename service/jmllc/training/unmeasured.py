"""Score a label that has a description and no row, by how much a text resembles the description.

The resemblance is calibrated on the other labels' names, which are independent of the fit too.
"""

from dataclasses import replace

import numpy as np

from jmllc.core.arrays import as_dense, column_means
from jmllc.model.decisions import Calibration
from jmllc.training.encoding.texts import name_rows
from jmllc.training.fitting import Fit
from jmllc.training.rules.calibration import shared_calibration
from jmllc.training.rules.thresholds import Thresholds, logit_cuts

MOST_ROWS = 5000
# For where the other labels' names are codes, and predict nothing: a cosine 0.25 above the usual is an even chance.
USUAL_SLOPE, USUAL_OFFSET = 16.0, -4.0
LEAST_USEFUL_SLOPE = 4.0


def can_suggest(fit: Fit) -> bool:
    return fit.system.decomposition.support is None and bool(fit.setup.features.texts)


def with_unmeasured(fit: Fit, thresholds: Thresholds) -> tuple[Fit, Thresholds]:
    """Such a label has the row and the column of I in S, so its weights are its coefficients."""
    setup, system, unmeasured = fit.setup, fit.system, fit.setup.unmeasured
    if not unmeasured.any() or not can_suggest(fit):
        return fit, thresholds
    encoder, texts = system.encoder, list(setup.features.texts.values())
    pairs = zip(encoder.blocks[-len(texts) :], texts, strict=True)  # a block of words may have lost some since
    names = [text.names if block is text.block else block.encode(name_rows(setup.dataset)) for block, text in pairs]
    weights = setup.features.name_weights(encoder, names)
    usual = column_means(system.X) @ weights
    resemblance = as_dense(system.X[:MOST_ROWS] @ weights) - usual
    slope, offset, cut = USUAL_SLOPE, USUAL_OFFSET, 0.0
    if unmeasured.all():  # with nothing to calibrate on, a row gets one label on average
        offset = -slope * max(float(np.quantile(resemblance, 1 - 1 / max(2, len(unmeasured)))), 1e-3)
    elif fit.varying.any():
        resemblance = resemblance[:, fit.varying]
        targets = system.response.targets[:MOST_ROWS].of_labels(fit.varying)
        if (learned := shared_calibration(resemblance, targets)).slope[0] > LEAST_USEFUL_SLOPE:
            slope, offset = learned.slope[0], learned.offset[0]
            cut = logit_cuts(learned.logits(resemblance), targets, "micro-f1")[0]
    alpha = fit.solution.alpha.copy()
    alpha[:, unmeasured] = as_dense(weights[:, unmeasured])
    solution = replace(fit.solution, alpha=alpha, intercept=np.where(unmeasured, -usual, fit.solution.intercept))
    calibration = Calibration(
        np.where(unmeasured, slope, thresholds.calibration.slope),
        np.where(unmeasured, offset, thresholds.calibration.offset),
    )
    shift = np.where(unmeasured, (cut - offset) / slope, thresholds.shift)
    return replace(fit, solution=solution), replace(thresholds, calibration=calibration, shift=shift)
