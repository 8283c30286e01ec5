"""What the card's figures rest on: decisions for rows that neither the fit nor its rule had seen."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jmllc.core.arrays import Array
from jmllc.core.solver import KEEP_S, solve
from jmllc.core.targets import Targets
from jmllc.data.dataset import Batch
from jmllc.model.decisions import Decisions
from jmllc.training.fitting import Fit
from jmllc.training.held_out.split import Split
from jmllc.training.rules.calibration import base_rate_logits
from jmllc.training.rules.thresholds import fit_rule

RULE_FOLDS = 5


@dataclass(frozen=True)
class Verdicts:
    logits: Array
    positive: Array

    @classmethod
    def of(cls, decisions: Decisions) -> Self:
        return cls(decisions.logits, decisions.positive)


@dataclass(frozen=True)
class Evidence:
    method: str
    targets: Targets
    group_of: Array  # each row's group, counted from 0
    model: Verdicts
    without_S: Verdicts
    base_logits: Array  # of the training rows' base rates


def _base_logits(fit: Fit) -> Array:
    return base_rate_logits(fit.system.together.diagonal(), fit.system.decomposition.basis.rows)


def _cross_fitted(fit: Fit, scores: Array, fold_of: Array) -> Verdicts:
    """Each row is decided by a calibration and thresholds that were fitted without it."""
    targets = fit.held_out.batch.targets
    verdicts = Verdicts(np.empty(scores.shape), np.empty(scores.shape, bool))
    for fold in np.unique(fold_of):
        inside = fold_of == fold
        others = inside if inside.all() else ~inside
        part = fit_rule(scores[others], targets[others], fit.setup.options.goal, fit.varying).decisions(scores[inside])
        verdicts.logits[inside], verdicts.positive[inside] = part.logits, part.positive
    return verdicts


def held_out_evidence(fit: Fit) -> Evidence:
    held = fit.held_out
    fold_of = fit.setup.split.folds(held.batch, RULE_FOLDS)
    model, without_S = (_cross_fitted(fit, scores, fold_of) for scores in (held.scores, held.scores_without_S))
    return Evidence(
        held.method, held.batch.targets, fit.setup.split.groups(held.batch).codes, model, without_S, _base_logits(fit)
    )


def later_evidence(fit: Fit, later: Batch, split: Split, method: str) -> Evidence:
    """From rows that the whole job was kept from."""
    system, held, options = fit.system, fit.held_out, fit.setup.options
    X, whole = system.encoder.encode(later.rows), system.decomposition
    unmixed = solve(whole.basis, system.dataset.sample.signs, options.loss, fit.penalties, KEEP_S)
    verdicts = []
    for solution, held_scores in ((fit.solution, held.scores), (unmixed, held.scores_without_S)):
        rule = fit_rule(held_scores, held.batch.targets, options.goal, fit.varying)
        verdicts.append(Verdicts.of(rule.decisions(whole.scorer(solution.coef, solution.intercept).score(X).values)))
    return Evidence(method, later.targets, split.groups(later).codes, verdicts[0], verdicts[1], _base_logits(fit))
