"""The card's figures: how the model, its twin with S = I and a baseline do on rows that they did not see."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jmllc.core.arrays import Array, sigmoid
from jmllc.core.measures import ZERO_RULE, Tally, ranking_measures
from jmllc.training.calibration import base_rate_logits
from jmllc.training.options import Goal
from jmllc.training.thresholds import Rule, fit_rule, logit_cuts

RULE_FOLDS = 5
CLEAR_GAIN = 2.5  # standard errors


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
    def of_base_rates(cls, positives: Array, rows: int, known: Array, count: int, goal: Goal | None) -> Self:
        """For `count` rows. It gets thresholds for the same goal, from the labels `known`, or F1 would be no contest."""
        logits = base_rate_logits(positives, rows)
        cuts = logit_cuts(np.broadcast_to(logits, known.shape), known, goal or "hamming")
        return cls(np.broadcast_to(logits, (count, len(logits))), np.broadcast_to(logits > cuts, (count, len(logits))))

    def squared_errors(self, Y: Array) -> Array:
        return np.asarray(((sigmoid(self.logits) - Y) ** 2).mean(axis=1))


def _clearly_positive(gains: Array) -> bool:
    return len(gains) > 1 and bool(gains.mean() > CLEAR_GAIN * gains.std() / np.sqrt(len(gains)) + 1e-4)


def estimate(
    method: str, names: list[str], Y: Array, model: Verdicts, independent: Verdicts, baseline: Verdicts
) -> dict[str, Any]:
    compared = {"measures": model, "without_S": independent, "baseline": baseline}
    tallies = {name: Tally(len(names)).add(Y, one.decisions, one.logits) for name, one in compared.items()}
    errors = {name: one.squared_errors(Y) for name, one in compared.items()}
    some = slice(None, None, 1 + Y.size // 2**21)
    precisions = [ranking_measures(Y[some], one.logits[some])[:, -1] for one in (model, baseline)]
    return {
        "method": method,
        "rows": len(Y),
        **{name: tally.measures() | {"brier": float(errors[name].mean())} for name, tally in tallies.items()},
        "beats_baseline": _clearly_positive(errors["baseline"] - errors["measures"])
        or _clearly_positive(precisions[0] - precisions[1]),
        "per_label": tallies["measures"].per_label(names),
        "zero_rule": ZERO_RULE,
    }
