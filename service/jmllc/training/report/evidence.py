"""The basis of the card's figures: predictions for rows held out from both the fit and its thresholds."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jmllc.core.arrays import Array
from jmllc.core.solver import KEEP_S
from jmllc.core.targets import Targets
from jmllc.data.dataset import Batch
from jmllc.model.decisions import Decisions
from jmllc.model.inputs.schema import Rows
from jmllc.training.fitting import Fit
from jmllc.training.held_out.split import Split
from jmllc.training.report.trust import TrustTally
from jmllc.training.rules.calibration import base_rate_logits
from jmllc.training.rules.postprocessing import thresholds_of
from jmllc.training.rules.thresholds import Thresholds

THRESHOLD_FOLDS = 5


@dataclass(frozen=True)
class Predictions:
    logits: Array
    positive: Array

    @classmethod
    def of(cls, decisions: Decisions) -> Self:
        return cls(decisions.logits, decisions.listed)


@dataclass(frozen=True)
class Evidence:
    method: str
    rows: Rows
    targets: Targets
    group_of: Array  # each row's group, counted from 0
    model: Predictions
    without_S: Predictions
    base_logits: Array  # of the training rows' base rates
    trust: TrustTally


def _base_logits(fit: Fit) -> Array:
    return base_rate_logits(fit.system.labels.totals, fit.system.labels.known)


def _evaluated(thresholds: Thresholds, scores: Array, targets: Targets, trust: TrustTally | None) -> Predictions:
    if trust:
        trust.add(thresholds, scores, targets)
    return Predictions.of(thresholds.decisions(scores))


def _cross_fitted(fit: Fit, scores: Array, fold_of: Array, trust: TrustTally | None = None) -> Predictions:
    """Each row is decided by thresholds that were fitted without it."""
    predictions = Predictions(np.empty(scores.shape), np.empty(scores.shape, bool))
    for fold in np.unique(fold_of):
        inside = fold_of == fold
        thresholds = thresholds_of(fit, scores, inside if inside.all() else ~inside, whole=trust is not None)
        part = _evaluated(thresholds, scores[inside], fit.held_out.batch.targets[inside], trust)
        predictions.logits[inside], predictions.positive[inside] = part.logits, part.positive
    return predictions


def held_out_evidence(fit: Fit) -> Evidence:
    held, trust = fit.held_out, TrustTally(fit.held_out.batch.targets.labels)
    fold_of = fit.setup.split.folds(held.batch, THRESHOLD_FOLDS)
    model = _cross_fitted(fit, held.scores, fold_of, trust)
    without_S = _cross_fitted(fit, held.scores_without_S, fold_of)
    return Evidence(
        held.method,
        held.batch.rows,
        held.batch.targets,
        fit.held_out_groups,
        model,
        without_S,
        _base_logits(fit),
        trust,
    )


def later_evidence(fit: Fit, later: Batch, split: Split, method: str) -> Evidence:
    """From rows that were held out from the whole job."""
    system, held, options = fit.system, fit.held_out, fit.setup.options
    X, whole = system.encoder.encode(later.rows), system.decomposition
    unmixed = system.solve(options.loss, fit.penalties, KEEP_S, most_fills=1)
    scores, unmixed_scores = (whole.scorer(one.coef, one.intercept).score(X).values for one in (fit.solution, unmixed))
    trust = TrustTally(later.targets.labels)
    model = _evaluated(thresholds_of(fit, held.scores), scores, later.targets, trust)
    without_S = _evaluated(thresholds_of(fit, held.scores_without_S, whole=False), unmixed_scores, later.targets, None)
    return Evidence(
        method, later.rows, later.targets, split.groups(later).codes, model, without_S, _base_logits(fit), trust
    )
