"""Where each label's decision falls, chosen on held-out scores."""

from dataclasses import dataclass

import numpy as np

from jmllc.core.arrays import Array, ratio, sigmoid
from jmllc.core.targets import Targets
from jmllc.model.choice import AS_TRAINED, Choice
from jmllc.model.decisions import NO_POSTPROCESSING, Calibration, Decisions, Postprocessing
from jmllc.model.recipe import Goal
from jmllc.model.scorer import Scores
from jmllc.training.rules.calibration import base_rate_logits, binned, calibration_by_label, shared_calibration

EDGES = np.linspace(-8, 2, 201)  # the logits at which a cut may fall


def logit_cuts(logits: Array, targets: Targets, goal: Goal) -> Array:
    """For each label, the calibrated logit above which it is predicted."""
    if goal == "hamming":
        return np.zeros(targets.labels)  # with calibrated probabilities, a half makes the fewest mistakes
    bins = np.clip((logits - EDGES[0]) / (EDGES[1] - EDGES[0]) + 1, 0, len(EDGES)).astype(np.int64)
    # Counting each row half by its label and half by its probability smooths the curves of rare labels.
    smoothed = (targets.positive + sigmoid(logits)) / 2 * targets.known
    rows, hits = (binned(bins, len(EDGES) + 1, weights) for weights in (targets.known, smoothed))
    if goal == "micro-f1":
        rows, hits = rows.sum(axis=1, keepdims=True), hits.sum(axis=1, keepdims=True)
    predicted, found = (np.cumsum(counts[::-1], axis=0)[::-1] for counts in (rows, hits))
    f1 = ratio(2 * found[1:], predicted[1:] + found[0])
    best = f1 >= f1.max(axis=0) - 1e-12
    return np.broadcast_to(EDGES @ best / best.sum(axis=0), targets.labels).copy()  # the middle of a plateau


@dataclass(frozen=True)
class Thresholds:
    """A label is predicted where its score exceeds its `shift`, which is chosen through the calibration."""

    calibration: Calibration
    shift: Array
    postprocessing: Postprocessing = NO_POSTPROCESSING

    def folded(self) -> Calibration:
        """The same probabilities, for scores from which the shift has been subtracted."""
        return Calibration(self.calibration.slope, self.calibration.logits(self.shift))

    def decisions(self, scores: Array, choice: Choice = AS_TRAINED, known: Targets | None = None) -> Decisions:
        """Those of a model with these thresholds."""
        return Decisions(Scores(scores - self.shift, None), self.folded(), choice, self.postprocessing, known)


def fit_thresholds(scores: Array, targets: Targets, goal: Goal | None, varying: Array | None = None) -> Thresholds:
    """Without a goal this is as in the paper: the plain sign, and the scores' own ranking.

    Labels that are not `varying` in training keep their constant score, and get their base rate as a probability.
    """
    shift = np.zeros(targets.labels)
    if goal is None:
        return Thresholds(shared_calibration(scores, targets), shift)
    varying = np.ones(len(shift), bool) if varying is None else varying
    base_logits = base_rate_logits(targets.positive.sum(axis=0), targets.known.sum(axis=0))
    slope = np.abs(base_logits) / np.maximum(np.abs(scores.mean(axis=0)), 1)
    offset = np.zeros(len(shift))
    if (varying := varying & targets.known.any(axis=0)).any():
        scores, targets = scores[:, varying], targets.of_labels(varying)
        fitted = calibration_by_label(scores, targets)
        slope[varying], offset[varying] = fitted.slope, fitted.offset
        shift[varying] = (logit_cuts(fitted.logits(scores), targets, goal) - fitted.offset) / fitted.slope
    return Thresholds(Calibration(slope, offset), shift)
