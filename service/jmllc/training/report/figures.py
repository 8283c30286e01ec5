"""The card's figures: how the model, its twin with S = I and a baseline do on rows that they did not see."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jmllc.core.arrays import Array, sigmoid
from jmllc.core.measures import ZERO_RULE, Tally, ranking_measures
from jmllc.training.options import Goal
from jmllc.training.rules.thresholds import Rule, fit_rule

RULE_FOLDS = 5
CLEAR_GAIN = 2.5  # standard errors
LEAST_GAIN = 0.01  # of the baseline's error


@dataclass(frozen=True)
class Verdicts:
    logits: Array
    decisions: Array

    @classmethod
    def by(cls, rule: Rule, scores: Array) -> Self:
        return cls(rule.calibration.logits(scores), scores > rule.shift)

    @classmethod
    def cross_fitted(cls, scores: Array, Y: Array, fold_of: Array, goal: Goal | None, varying: Array) -> Self:
        """Each row is decided by a calibration and thresholds that were fitted without it."""
        verdicts = cls(np.empty(Y.shape), np.empty(Y.shape, bool))
        for fold in np.unique(fold_of):
            inside = fold_of == fold
            others = inside if inside.all() else ~inside
            part = cls.by(fit_rule(scores[others], Y[others], goal, varying), scores[inside])
            verdicts.logits[inside], verdicts.decisions[inside] = part.logits, part.decisions
        return verdicts

    @classmethod
    def of_base_rates(cls, logits: Array, shape: tuple[int, ...]) -> Self:
        return cls(np.broadcast_to(logits, shape), np.broadcast_to(logits > 0, shape))

    def squared_errors(self, Y: Array) -> Array:
        return np.asarray(((sigmoid(self.logits) - Y) ** 2).mean(axis=1))


def _clearly_lower(errors: Array, others: Array) -> bool:
    gains = others - errors
    margin = max(CLEAR_GAIN * gains.std() / np.sqrt(len(gains)), LEAST_GAIN * others.mean()) if len(gains) else 0
    return len(gains) > 1 and bool(gains.mean() > margin)


def _constant_f1(logits: Array, Y: Array) -> dict[str, float]:
    """The best F1 of giving every row the same labels. At a threshold of a half it would be no contest."""
    positives = Y.sum(axis=0)[np.argsort(-logits, kind="stable")]
    micro = 2 * positives.cumsum() / (len(Y) * np.arange(1, len(positives) + 1) + positives.sum())
    return {"micro_f1": float(micro.max()), "macro_f1": float(np.mean(2 * positives / (len(Y) + positives)))}


def estimate(
    method: str, names: list[str], Y: Array, model: Verdicts, independent: Verdicts, base_logits: Array
) -> dict[str, Any]:
    baseline = Verdicts.of_base_rates(base_logits, Y.shape)
    compared = {"measures": model, "without_S": independent, "baseline": baseline}
    tallies = {name: Tally(len(names)).add(Y, one.decisions, one.logits) for name, one in compared.items()}
    errors = {name: one.squared_errors(Y) for name, one in compared.items()}
    some = slice(None, None, 1 + Y.size // 2**21)
    imprecisions = [1 - ranking_measures(Y[some], one.logits[some])[:, -1] for one in (model, baseline)]
    # With rare labels a model can rank well and hardly move the probabilities, but it must not spoil them.
    ranks_better = _clearly_lower(*imprecisions) and not _clearly_lower(errors["baseline"], errors["measures"])
    figures = {name: tally.measures() | {"brier": float(errors[name].mean())} for name, tally in tallies.items()}
    figures["baseline"] |= _constant_f1(base_logits, Y)
    return {
        "method": method,
        "rows": len(Y),
        **figures,
        "beats_baseline": ranks_better or _clearly_lower(errors["measures"], errors["baseline"]),
        "per_label": tallies["measures"].per_label(names),
        "zero_rule": ZERO_RULE,
    }
