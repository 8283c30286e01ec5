"""The basis of the card's figures: predictions for rows held out from both the fit and its thresholds."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jmllc.core.arrays import Array
from jmllc.core.targets import Targets
from jmllc.model.inputs.schema import Rows
from jmllc.training.fitting import Fit
from jmllc.training.report.trust import TrustTally
from jmllc.training.rules.postprocessing import thresholds_of

THRESHOLD_FOLDS = 5


@dataclass(frozen=True)
class Predictions:
    logits: Array
    positive: Array

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(self.logits[rows], self.positive[rows])


@dataclass(frozen=True)
class Evidence:
    """What the model says of every held-out row, and what the same model with S = I says."""

    rows: Rows
    targets: Targets
    model: Predictions
    without_S: Predictions
    trust: TrustTally  # of the reported rows alone


def _cross_fitted(fit: Fit, scores: Array, fold_of: Array, trust: TrustTally | None = None) -> Predictions:
    """Each row is decided by thresholds that were fitted without it."""
    predictions = Predictions(np.empty(scores.shape), np.empty(scores.shape, bool))
    for fold in np.unique(fold_of):
        inside = fold_of == fold
        thresholds = thresholds_of(fit, scores, inside if inside.all() else ~inside, whole=trust is not None)
        if trust and (reported := inside & fit.reported_rows).any():
            trust.add(thresholds, scores[reported], fit.held_out.batch.targets[reported])
        decisions = thresholds.decisions(scores[inside])
        predictions.logits[inside], predictions.positive[inside] = decisions.logits, decisions.listed
    return predictions


def held_out_evidence(fit: Fit) -> Evidence:
    held, trust = fit.held_out, TrustTally(fit.held_out.batch.targets.labels)
    fold_of = fit.setup.split.folds(held.batch, THRESHOLD_FOLDS)
    model = _cross_fitted(fit, held.scores, fold_of, trust)
    without_S = _cross_fitted(fit, held.scores_without_S, fold_of)
    return Evidence(held.batch.rows, held.batch.targets, model, without_S, trust)
