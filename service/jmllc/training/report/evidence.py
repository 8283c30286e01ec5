"""What the card's figures rest on: decisions for rows that neither the fit nor its rule had seen."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jmllc.core.arrays import Array
from jmllc.core.solver import KEEP_S
from jmllc.core.targets import Targets
from jmllc.data.dataset import Batch
from jmllc.model.decisions import Decisions
from jmllc.training.fitting import Fit
from jmllc.training.held_out.split import Split
from jmllc.training.report.trust import TrustTally
from jmllc.training.rules.calibration import base_rate_logits
from jmllc.training.rules.postprocessing import rule_of
from jmllc.training.rules.thresholds import Rule

RULE_FOLDS = 5


@dataclass(frozen=True)
class Verdicts:
    logits: Array
    positive: Array

    @classmethod
    def of(cls, decisions: Decisions) -> Self:
        return cls(decisions.logits, decisions.listed)


@dataclass(frozen=True)
class Evidence:
    method: str
    targets: Targets
    group_of: Array  # each row's group, counted from 0
    model: Verdicts
    without_S: Verdicts
    base_logits: Array  # of the training rows' base rates
    trust: TrustTally


def _base_logits(fit: Fit) -> Array:
    return base_rate_logits(fit.system.labels.totals, fit.system.labels.known)


def _judged(rule: Rule, scores: Array, targets: Targets, trust: TrustTally | None) -> Verdicts:
    if trust:
        trust.add(rule, scores, targets)
    return Verdicts.of(rule.decisions(scores))


def _cross_fitted(fit: Fit, scores: Array, fold_of: Array, trust: TrustTally | None = None) -> Verdicts:
    """Each row is decided by a rule that was fitted without it."""
    verdicts = Verdicts(np.empty(scores.shape), np.empty(scores.shape, bool))
    for fold in np.unique(fold_of):
        inside = fold_of == fold
        rule = rule_of(fit, scores, inside if inside.all() else ~inside, whole=trust is not None)
        part = _judged(rule, scores[inside], fit.held_out.batch.targets[inside], trust)
        verdicts.logits[inside], verdicts.positive[inside] = part.logits, part.positive
    return verdicts


def held_out_evidence(fit: Fit) -> Evidence:
    held, trust = fit.held_out, TrustTally(fit.held_out.batch.targets.labels)
    fold_of = fit.setup.split.folds(held.batch, RULE_FOLDS)
    model = _cross_fitted(fit, held.scores, fold_of, trust)
    without_S = _cross_fitted(fit, held.scores_without_S, fold_of)
    return Evidence(held.method, held.batch.targets, fit.held_out_groups, model, without_S, _base_logits(fit), trust)


def later_evidence(fit: Fit, later: Batch, split: Split, method: str) -> Evidence:
    """From rows that the whole job was kept from."""
    system, held, options = fit.system, fit.held_out, fit.setup.options
    X, whole = system.encoder.encode(later.rows), system.decomposition
    unmixed = system.solve(options.loss, fit.penalties, KEEP_S, most_fills=1)
    scores, unmixed_scores = (whole.scorer(one.coef, one.intercept).score(X).values for one in (fit.solution, unmixed))
    trust = TrustTally(later.targets.labels)
    model = _judged(rule_of(fit, held.scores), scores, later.targets, trust)
    without_S = _judged(rule_of(fit, held.scores_without_S, whole=False), unmixed_scores, later.targets, None)
    return Evidence(method, later.targets, split.groups(later).codes, model, without_S, _base_logits(fit), trust)
