"""The card's figures: how the model, the same with S = I and a baseline do on rows that they did not see."""

import numpy as np

from jmllc.core.arrays import Array, ratio, sigmoid
from jmllc.core.measures import ZERO_RULE, Tally, ranking_measures
from jmllc.core.targets import Targets
from jmllc.model.card import Estimate, Figures
from jmllc.model.decisions import is_positive
from jmllc.training.fitting import Fit
from jmllc.training.report.evidence import Evidence, Predictions
from jmllc.training.rules.calibration import base_rate_logits

CLEAR_GAIN = 2.5  # standard errors
LEAST_GAIN = 0.01  # of the baseline's error
COMMONEST_SETS = 20


def _clearly_lower(errors: Array, others: Array, group_of: Array) -> bool:
    """Rows that were held out together are one piece of evidence, however many they are."""
    gains = others - errors
    if len(np.unique(group_of)) < 2:
        return False
    standard_error = np.linalg.norm(np.bincount(group_of, gains - gains.mean())) / len(gains)
    return bool(gains.mean() > max(CLEAR_GAIN * standard_error, LEAST_GAIN * others.mean()))


def _best_constant_answers(logits: Array, targets: Targets) -> Figures:
    """What giving every row the same labels can reach. A threshold of a half would make the baseline too weak."""
    order = np.argsort(-logits, kind="stable")
    positives, cells = targets.positive.sum(axis=0)[order], targets.known.sum(axis=0)[order]
    checked = targets[targets.checked]
    _, first, counts = np.unique(np.packbits(checked.positive, axis=1), axis=0, return_index=True, return_counts=True)
    answers = checked.positive[first[np.argsort(-counts)[:COMMONEST_SETS]]]
    exact = [((answer & checked.known) == checked.positive).all(axis=1).mean() for answer in answers]
    return {
        "micro_f1": float(ratio(2 * positives.cumsum(), cells.cumsum() + positives.sum()).max()),
        "macro_f1": float(ratio(2 * positives, cells + positives).mean()),
        "subset_accuracy": float(max(exact, default=0)),
    }


def _beats(model: Predictions, baseline: Predictions, targets: Targets, group_of: Array) -> bool:
    ours, theirs = (
        ((sigmoid(one.logits) - targets.positive) ** 2 * targets.known).sum(axis=1) for one in (model, baseline)
    )
    if _clearly_lower(ours, theirs, group_of):
        return True
    # With rare labels a model can rank well and hardly move the probabilities, but it must not spoil them.
    ranked = np.flatnonzero(targets.rankable)[:: 1 + targets.known.size // 2**21]
    misses, base_misses = (
        1 - ranking_measures(targets[ranked], one.logits[ranked])[:, -1] for one in (model, baseline)
    )
    return _clearly_lower(misses, base_misses, group_of[ranked]) and not _clearly_lower(theirs, ours, group_of)


def _method(fit: Fit) -> str:
    if not fit.setup.split.periods:
        return fit.held_out.method + fit.setup.split.description + fit.held_out.correction
    rows = "the newest rows" if not fit.reported_rows.all() or not fit.held_out_periods.any() else "all periods"
    return f"{rows}, each scored by a fit without its period{fit.setup.split.description}{fit.held_out.correction}"


def estimate(fit: Fit, evidence: Evidence) -> Estimate:
    """Return the figures of the reported rows."""
    names, labels, rows = fit.system.dataset.label_names, fit.system.labels, fit.reported_rows
    targets, base_rates = evidence.targets[rows], base_rate_logits(labels.totals, labels.known)
    # A tie counts against the true label, so equally common labels would make the baseline worse than a guess.
    base_logits = np.broadcast_to(base_rates - 1e-12 * np.arange(len(names)), targets.known.shape)
    model, baseline = evidence.model[rows], Predictions(base_logits, is_positive(base_logits))
    compared = model, evidence.without_S[rows], baseline
    tallies = [Tally(len(names)).add(targets, one.positive, one.logits) for one in compared]
    figures = [
        tally.measures() | {"brier": targets.squared_error(sigmoid(one.logits))}
        for tally, one in zip(tallies, compared, strict=True)
    ]
    found = Estimate(
        method=_method(fit),
        rows=len(targets),
        measures=figures[0],
        without_S=figures[1],
        baseline=figures[2] | _best_constant_answers(base_rates, targets),
        beats_baseline=_beats(model, baseline, targets, fit.held_out_groups[rows]),
        per_label=tallies[0].per_label(names),
        zero_rule=ZERO_RULE,
    )
    if not rows.all():
        everything = Tally(len(names)).add(evidence.targets, evidence.model.positive, evidence.model.logits)
        found["all_periods_micro_f1"] = everything.measures()["micro_f1"]
    return found
