"""Build a model's card from rows that were held out of both its fit and its thresholds."""

import platform
import time
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any, Self

import numpy as np

from jmllc import __version__
from jmllc.core.arrays import Array, Matrix, is_sparse, ratio, sigmoid, slices
from jmllc.core.measures import ZERO_RULE, Tally, ranking_measures
from jmllc.core.targets import Targets
from jmllc.data.data_checks import Leak
from jmllc.data.dataset import Dataset
from jmllc.errors import Message, Problem, listed, quoted, use
from jmllc.judge.tallies import AcceptanceTally, KnownTally
from jmllc.model.card import (
    Card,
    Data,
    Estimate,
    Figures,
    LabelAcceptance,
    OwnWeakReport,
    PromiseReport,
    PromiseRow,
    Settings,
    non_random_rows,
)
from jmllc.model.decisions import ASSUMES, CARD_TARGETS, SCOPES, is_positive
from jmllc.model.encoding import ENCODED_CELLS
from jmllc.model.explanation import encoded_names
from jmllc.model.schema import Rows, Schema
from jmllc.training.calibration import Thresholds, base_rate_logits
from jmllc.training.cuts import examples_needed
from jmllc.training.features import fit_categories, fit_numbers
from jmllc.training.fitting import Fit, can_suggest, thresholds_of
from jmllc.training.rules import flags_for

TALLIED_CELLS = 2**20

CLEAR_GAIN = 2.5  # standard errors
LEAST_GAIN = 0.01  # of the baseline's error
COMMONEST_SETS = 20


MOST_SUSPECTS = 1000
FEWEST_TO_TELL_A_COPY = 25  # rows. Among fewer, some feature equals some label by chance.

NOT_CONVERGED = "The alternation stopped at its limit before it converged. A larger lambda3 converges sooner."
KRYLOV_FULL = (
    "The Krylov basis filled its space before it converged, so the fit is approximate. Larger penalties converge "
    "sooner."
)
GROUPS_NOT_KEPT = (
    "Nearly every row has a duplicate in another group, so duplicates were held out together, and groups were not."
)
TIME_NOT_KEPT = (
    "The rows could not be held out by time, since nearly all have one time, or most repeat an older row or share its "
    "group. So the figures may not hold for newer rows."
)
NO_BETTER = (
    "This model is no better than the baseline, which predicts each label's base rate, or not by enough to tell "
    "from chance. Its features may say little about these labels, or there may be too few rows."
)


# The promised precision, and the gain from known labels.


class TrustTally:
    """Counts on held-out rows how well each of the card's promises holds, and how much known labels help."""

    def __init__(self, labels: int) -> None:
        self.promises = {(scope, at): AcceptanceTally(at, labels) for scope in SCOPES for at in CARD_TARGETS}
        self.known = KnownTally()

    def add(self, thresholds: Thresholds, scores: Array, targets: Targets, with_known: bool) -> None:
        """Count what each promise accepts of rows with these `scores` (n, L), and how much of that is right."""
        for rows in slices(len(targets), TALLIED_CELLS // targets.labels):
            plain, truth = thresholds.decisions(scores[rows]), targets[rows]
            for (scope, precision), tally in self.promises.items():
                promised = plain.at_precision(precision, scope)
                tally.add(truth, promised.listed, promised.accepted, promised.needs_review)
            if with_known:
                self.known.reveal(plain, truth)


def _promise_row(
    served: AcceptanceTally, checked: AcceptanceTally, cuts: Array, needed: Array, names: list[str]
) -> PromiseRow:
    """Return the card's figures for one scope and target.

    How much is accepted is counted with the `served` cuts. How much of that is right is `checked` in folds.
    """
    figures = served.figures()
    in_folds = checked.figures()
    figures["reached"] = in_folds["reached"] if figures["accepted"] else None
    figures["unreviewed_right"] = in_folds["unreviewed_right"] if figures["unreviewed"] else None
    accepted = [at for at in np.argsort(-served.accepted, kind="stable") if cuts[at] < np.inf]
    never = [at for at in np.argsort(needed, kind="stable") if cuts[at] == np.inf]
    counts = [(names[at], int(checked.accepted[at]), int(checked.right[at])) for at in accepted]
    return PromiseRow(
        **figures,
        accepted_labels=[
            LabelAcceptance(label=name, accepted=n, reached=right / n if n else None) for name, n, right in counts
        ],
        too_little_evidence={names[at]: int(needed[at]) for at in never if needed[at]},
        not_precise_enough=[names[at] for at in never if not needed[at]],
    )


def promise_report(tally: TrustTally, fit: Fit) -> PromiseReport:
    """Return the card's section on the promise: what each target precision accepts, and how much of it is right."""
    rows, targets = fit.reported_rows, fit.held_out.batch.targets
    names = fit.dataset.label_names
    promise = fit.thresholds.postprocessing.promise
    assert promise
    served = TrustTally(len(names))
    served.add(fit.thresholds, fit.held_out.scores[rows], targets[rows], with_known=False)
    by_target = examples_needed(fit.decisions.logits, targets, fit.held_out_groups, np.array(CARD_TARGETS))
    each, overall = (
        [
            _promise_row(
                served.promises[scope, at], tally.promises[scope, at], promise.cuts_for(at, scope), needed, names
            )
            for at, needed in zip(CARD_TARGETS, by_target, strict=True)
        ]
        for scope in SCOPES
    )
    return PromiseReport(assumes=ASSUMES, rows=int(rows.sum()), targets=each, overall=overall)


# Predictions for rows that were held out of both the fit and its thresholds.


@dataclass(frozen=True)
class Predictions:
    """Some rows' true labels, their calibrated logits (n, L), and a mask (n, L) of the labels that are predicted."""

    targets: Targets
    logits: Array
    positive: Array

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(self.targets[rows], self.logits[rows], self.positive[rows])

    def tally(self) -> Tally:
        """Count how right the predictions are."""
        return Tally(self.targets.labels).add(self.targets, self.positive, self.logits)


def _cross_fitted(fit: Fit, scores: Array, trust: TrustTally | None = None) -> Predictions:
    """Return predictions for held-out `scores` (n, L), each from thresholds fitted without the row's fold.

    If a `trust` tally is given, the reported rows are added to it.
    """
    predictions = Predictions(fit.held_out.batch.targets, np.empty(scores.shape), np.empty(scores.shape, bool))
    for fold in np.unique(fit.threshold_folds):
        inside = fit.threshold_folds == fold
        thresholds = thresholds_of(fit, scores, inside if inside.all() else ~inside, whole=bool(trust))
        if trust:
            reported = inside & fit.reported_rows
            trust.add(thresholds, scores[reported], predictions.targets[reported], with_known=True)
        decisions = thresholds.decisions(scores[inside])
        predictions.logits[inside] = decisions.logits
        predictions.positive[inside] = decisions.listed
    return predictions


def held_out_evidence(fit: Fit) -> tuple[Predictions, TrustTally]:
    """Predict every held-out row by thresholds that were fitted without it, and tally the reported ones."""
    trust = TrustTally(len(fit.dataset.label_names))
    return _cross_fitted(fit, fit.held_out.scores, trust), trust


def own_weak_report(fit: Fit) -> OwnWeakReport:
    """Return the card's figures for a fit whose held-out scores have been combined with the rows' own weak labels."""
    said, trust = held_out_evidence(fit)
    micro_f1 = said[fit.reported_rows].tally().measures()["micro_f1"]
    return OwnWeakReport(micro_f1=micro_f1, promise=promise_report(trust, fit))


# The card's figures, for the model, the same model with S = I, and a baseline.


def _clearly_lower(errors: Array, others: Array, group_of: Array) -> bool:
    """Return whether `errors` (n,) are significantly lower than `others`. A group of rows counts as one sample."""
    gains = others - errors
    if len(np.unique(group_of)) < 2:
        return False
    standard_error = np.linalg.norm(np.bincount(group_of, gains - gains.mean())) / len(gains)
    return bool(gains.mean() > max(CLEAR_GAIN * standard_error, LEAST_GAIN * others.mean()))


def _best_constant_answers(logits: Array, targets: Targets) -> Figures:
    """Return the best figures that giving every row the same labels can reach.

    A threshold of a half would make the baseline too weak.
    """
    order = np.argsort(-logits, kind="stable")
    positives = targets.positive.sum(axis=0)[order]
    cells = targets.known.sum(axis=0)[order]
    checked = targets[targets.checked]
    _, first, counts = np.unique(np.packbits(checked.positive, axis=1), axis=0, return_index=True, return_counts=True)
    answers = checked.positive[first[np.argsort(-counts)[:COMMONEST_SETS]]]
    exact = [((answer & checked.known) == checked.positive).all(axis=1).mean() for answer in answers]
    return {
        "micro_f1": float(ratio(2 * positives.cumsum(), cells.cumsum() + positives.sum()).max()),
        "macro_f1": float(ratio(2 * positives, cells + positives).mean()),
        "subset_accuracy": float(max(exact, default=0)),
    }


def _beats(model: Predictions, baseline: Predictions, group_of: Array) -> bool:
    """Return whether the model is clearly better than the baseline, in its probabilities or in its ranking."""
    targets = model.targets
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
    method = fit.held_out.method
    if fit.setup.split.periods:
        rows = "all periods" if fit.reported_rows.all() and fit.held_out_periods.any() else "the newest rows"
        method = f"{rows}, each scored by a fit without its period"
    return method + fit.setup.split.description + fit.held_out.correction


def estimate(fit: Fit, predictions: Predictions) -> Estimate:
    """Return the card's held-out figures for the model, the same model with S = I, and a baseline of base rates."""
    names = fit.dataset.label_names
    rows = fit.reported_rows
    model = predictions[rows]
    targets = model.targets
    base_rates = base_rate_logits(fit.labels.totals, fit.labels.known)
    # A tie counts against the true label, so equally common labels would make the baseline worse than a guess.
    base_logits = np.broadcast_to(base_rates - 1e-12 * np.arange(len(names)), targets.known.shape)
    baseline = Predictions(targets, base_logits, is_positive(base_logits))
    compared = model, _cross_fitted(fit, fit.held_out.scores_without_S)[rows], baseline
    tallies = [one.tally() for one in compared]
    figures = [
        tally.measures() | {"brier": targets.squared_error(sigmoid(one.logits))}
        for tally, one in zip(tallies, compared, strict=True)
    ]
    found = Estimate(
        method=_method(fit),
        rows=int(targets.checked.sum()),
        measures=figures[0],
        without_S=figures[1],
        baseline=figures[2] | _best_constant_answers(base_rates, targets),
        beats_baseline=_beats(model, baseline, fit.held_out_groups[rows]),
        per_label=tallies[0].per_label(names),
        zero_rule=ZERO_RULE,
    )
    if not rows.all():
        found["all_periods_micro_f1"] = predictions.tally().measures()["micro_f1"]
    return found


def selection_warnings(dataset: Dataset) -> list[Problem]:
    """Return a warning if enough rows came from `jmllc next` or from feedback to bias the held-out figures."""
    counts = non_random_rows(dataset.origin, dataset.size)
    if not counts:
        return []
    which = " and ".join(f"{count:,} {how}" for how, count in counts.items())
    cause = (
        f"Of the {dataset.size:,} training rows, {which}. Such rows are no random sample, and are usually harder than "
        "the rest. The held-out estimate and the promise of precision rest on them, so on ordinary rows both may be "
        "off."
    )
    return [Problem(cause, use("with rows drawn at random, to check them", test=None))]


# Faults in the training data: labels that are probably wrong, and features that copy a label.


def suspects(fit: Fit) -> list[dict[str, Any]]:
    """Return the given labels that the held-out scores contradict, the most strongly contradicted first."""
    held, logits = fit.held_out.batch, fit.decisions.logits
    disagreement = -held.targets.signs * logits
    rows, labels = np.nonzero(disagreement > 0)
    strongest = np.argsort(-disagreement[rows, labels], kind="stable")[:MOST_SUSPECTS]
    numbers = fit.dataset.row_numbers(held)
    return [
        {
            "row": int(numbers[row]),
            "id": None if held.ids is None else held.ids[row],
            "label": fit.dataset.label_names[label],
            "given": int(held.Y[row, label]),
            "probability": float(sigmoid(logits[row, label])),
        }
        for row, label in zip(rows[strongest], labels[strongest], strict=True)
    ]


def _all_but_equal(X: Matrix, targets: Targets) -> Array:
    """Mark (d, L) where a column of X and a label correlate beyond ±0.99, over the rows where the label is known."""
    shares = targets.known / targets.known.sum(axis=0)
    rates = targets.rates
    covariances = X.T @ (shares * (targets.positive - rates))
    spreads = np.sqrt(np.maximum((X * X).T @ shares - (X.T @ shares) ** 2, 0))
    return np.asarray((spreads > 0) & (np.abs(covariances) > 0.99 * spreads * np.sqrt(rates * (1 - rates))))


def _named_columns(schema: Schema, rows: Rows) -> Iterator[tuple[list[str], Matrix]]:
    """Yield the categories and numbers a block at a time: each column's feature name, and the encoded columns."""
    for block in (fit_categories(schema, rows), fit_categories(schema, rows, "set")):
        if owners := encoded_names(schema, block):
            yield owners, (block.encode(rows) > 0).astype(float)
    owners, numbers = schema.number_owners, rows.all_numbers
    for part in slices(len(owners), len(owners) if is_sparse(numbers) else ENCODED_CELLS // len(rows)):
        yield owners[part], fit_numbers(numbers[:, part], "none").encode(Rows.of_numbers(numbers[:, part]))


def copied_labels(dataset: Dataset) -> list[Message]:
    """Return a warning for each feature, up to ten, that is all but equal to a label, as a leak would be."""
    batch = dataset.sample.sampled(5000, 0)
    has_both = np.minimum(batch.Y.sum(axis=0), batch.targets.negative.sum(axis=0)) >= 5
    usable = np.flatnonzero(has_both & (batch.targets.known.sum(axis=0) >= FEWEST_TO_TELL_A_COPY))
    found: dict[str, str] = {}
    for names, X in _named_columns(dataset.schema, batch.rows):
        for part in slices(len(usable), 2**21 // len(names)):
            for column, label in np.argwhere(_all_but_equal(X, batch.targets.of_labels(usable[part]))):
                found.setdefault(names[column], dataset.label_names[usable[part][label]])
    return [Leak(name, f"copies the label {quoted(label)}") for name, label in list(found.items())[:10]]


# The card and the warnings.


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _settings(fit: Fit) -> Settings:
    penalties = fit.recipe.penalties
    assert penalties
    kernel, support = fit.decomposition.kernel, fit.decomposition.support
    options = fit.setup.options
    plan = fit.problem.plan
    sentences = fit.encoder.sentences
    encoder_name = "tfidf" if fit.setup.features.texts else None
    encoder_bits = None
    if sentences:
        encoder_name = sentences.name
        encoder_bits = 8 if sentences.quantised else 32
    return Settings(
        preset=options.preset,
        loss=options.loss,
        kernel=kernel.name,
        scale=fit.recipe.encoding.scale,
        relevance_weights=fit.recipe.encoding.column_weights is not None,
        encoder=encoder_name,
        encoder_bits=encoder_bits,
        encoder_layers=sentences.layers if sentences else None,
        name_strength=fit.recipe.name_strength if fit.prior is not None else 0.0,
        sigma=None if support is None else float(kernel.sigma),
        lambda1=penalties.lambda1,
        lambda2=penalties.lambda2,
        lambda3=penalties.lambda3,
        optimize=options.goal,
        solver=plan.solver,
        landmarks=support.shape[0] if support is not None and plan.basis == "landmarks" else None,
        support_rows=None if support is None else support.shape[0],
        exact=fit.decomposition.basis.exact,
        streamed=plan.streamed,
        seed=options.seed,
    )


def _unmeasured_warnings(fit: Fit) -> list[Message]:
    if fit.setup.checked and fit.unmeasured.all():
        return [
            "No row is checked, so this model goes by the weak labels alone. It is unmeasured, and accepts nothing."
        ]
    names = listed([fit.dataset.label_names[at] for at in np.flatnonzero(fit.setup.unmeasured)])
    if not names:
        return []
    if fit.setup.unmeasured.all():
        return [
            "No row is tagged, so this model goes by the labels' names alone. It is unmeasured, and accepts nothing."
        ]
    if not can_suggest(fit):
        return [Problem(f"No row has {names}.", use("to suggest them by their descriptions", kernel="linear"))]
    return [f"No row has {names}. They are suggested by their descriptions alone, and are unmeasured."]


def warnings_of(fit: Fit, card: Card) -> list[Message]:
    """Return all the warnings about a fit and its training data, in the order in which they are shown."""
    conditions = {
        NOT_CONVERGED: not fit.solution.converged,
        KRYLOV_FULL: fit.problem.plan.basis == "krylov" and not fit.decomposition.basis.exact,
        GROUPS_NOT_KEPT: fit.dataset.sample.groups is not None and not fit.setup.split.by_group,
        TIME_NOT_KEPT: fit.dataset.sample.times is not None and not fit.setup.split.periods,
    }
    found: list[Message] = [text for text, holds in conditions.items() if holds]
    checked = fit.setup.checked or fit.dataset
    found += [*_unmeasured_warnings(fit), *selection_warnings(checked)]
    found += fit.setup.constraints.warnings
    if not card["estimate"]["beats_baseline"] and not fit.unmeasured.all():
        found.append(NO_BETTER)
    return [*fit.dataset.warnings, *(copied_labels(checked) if checked.size else ()), *found]


def card_of(fit: Fit, predictions: Predictions, trust: TrustTally, started: float) -> Card:
    """Build a fit's card, without the test figures, the fingerprint and the warnings, which the job adds.

    `started` is when training began, by `time.monotonic`.
    """
    dataset, labels = fit.dataset, fit.labels
    names = dataset.label_names
    rows = fit.setup.checked.size if fit.setup.checked else fit.decomposition.basis.rows
    data = Data(
        **dataset.origin,
        group_column=dataset.reading.group_column,
        time_column=dataset.reading.time_column,
        rows=rows,
        features=len(dataset.schema.features),
        labels=len(names),
        unknown_cells=int(np.sum(rows - labels.known[~fit.unmeasured])),
    )
    return Card(
        created=_now(),
        data=data,
        settings=_settings(fit),
        objective=fit.solution.objectives[-1],
        alternations=len(fit.solution.objectives) - 1,
        converged=fit.solution.converged,
        training_rates=ratio(labels.totals, labels.known).tolist(),
        unmeasured_labels=[names[at] for at in np.flatnonzero(fit.unmeasured)],
        estimate=estimate(fit, predictions),
        promise=promise_report(trust, fit),
        known=trust.known.report(),
        rules=fit.setup.constraints.report,
        predicted_rates=fit.decisions.positive.mean(axis=0).tolist(),
        search=fit.search,
        test=None,
        warnings=[],
        seconds=round(time.monotonic() - started, 2),
        libraries={"jmllc": __version__, "python": platform.python_version()}
        | {name: version(name) for name in ("numpy", "scipy", "joblib")},
        fingerprint=None,
    )


def with_label_names(card: Card, names: dict[str, str]) -> Card:
    """Return a copy of an estimator's card for saving: dated now, and with each label renamed as `names` says."""
    card = deepcopy(card)
    card["created"] = _now()
    for figures in card["estimate"]["per_label"]:
        figures["label"] = names[figures["label"]]
    rows = [*card["promise"]["targets"], *card["promise"].get("overall", [])] if "promise" in card else []
    for row in rows:
        for accepted in row.get("accepted_labels", []):
            accepted["label"] = names[accepted["label"]]
        row["too_little_evidence"] = {names[label]: count for label, count in row["too_little_evidence"].items()}
        row["not_precise_enough"] = [names[label] for label in row["not_precise_enough"]]
    if "rules" in card and (found := card["rules"]["found"]):
        found["parents"] = {names[child]: [names[one] for one in some] for child, some in found["parents"].items()}
        for group in found["exclusive"]:
            group["labels"] = [names[label] for label in group["labels"]]
        card["rules"]["options"] = flags_for(found)
    return card
