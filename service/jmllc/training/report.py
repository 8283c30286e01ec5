"""Build a model's card from rows that were held out of both its fit and its thresholds."""

import platform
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
from jmllc.data.dataset import Batch, Dataset
from jmllc.errors import Message, Problem, listed, quoted, use
from jmllc.judge.tallies import AcceptanceTally, KnownTally
from jmllc.model.card import (
    Card,
    Data,
    Estimate,
    Figures,
    LabelAcceptance,
    PromiseReport,
    PromiseRow,
    SearchReport,
    Settings,
)
from jmllc.model.decisions import ASSUMES, CARD_TARGETS, SCOPES, Decisions, Scope, is_positive
from jmllc.model.encoding import ENCODED_CELLS
from jmllc.model.schema import Rows, Schema
from jmllc.training.calibration import Thresholds, base_rate_logits
from jmllc.training.cuts import examples_needed
from jmllc.training.features import fit_categories, fit_numbers
from jmllc.training.fitting import Fit, can_suggest, thresholds_of
from jmllc.training.rules import flags_for

TALLIED_CELLS = 2**20

THRESHOLD_FOLDS = 5

CLEAR_GAIN = 2.5  # standard errors
LEAST_GAIN = 0.01  # of the baseline's error
COMMONEST_SETS = 20

LEAST_SHARE = 0.01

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


# Measure the promised precision and the use of known labels, on rows held out from both.


class PromiseTallies(dict[tuple[Scope, float], AcceptanceTally]):
    """For each promise and target of the card."""

    def __init__(self, labels: int) -> None:
        super().__init__({(scope, at): AcceptanceTally(at, labels) for scope in SCOPES for at in CARD_TARGETS})

    def add(self, plain: Decisions, targets: Targets) -> None:
        for (scope, precision), tally in self.items():
            promised = plain.at_precision(precision, scope)
            tally.add(targets, promised.listed, promised.accepted, promised.needs_review)


def _in_parts(thresholds: Thresholds, scores: Array, targets: Targets) -> Iterator[tuple[Decisions, Targets]]:
    for rows in slices(len(targets), TALLIED_CELLS // targets.labels):
        yield thresholds.decisions(scores[rows]), targets[rows]


class TrustTally:
    def __init__(self, labels: int) -> None:
        self.rows, self.promises, self.known = 0, PromiseTallies(labels), KnownTally()

    def add(self, thresholds: Thresholds, scores: Array, targets: Targets) -> None:
        """Rows that were held out from `thresholds`."""
        self.rows += len(scores)
        for plain, some in _in_parts(thresholds, scores, targets):
            self.promises.add(plain, some)
            self.known.reveal(plain, some)


def _line(
    served: AcceptanceTally, checked: AcceptanceTally, cuts: Array, needed: Array, names: list[str]
) -> PromiseRow:
    """How much is accepted is counted with the served cuts. Only how much of that is right needs folds."""
    figures, in_folds = served.figures(), checked.figures()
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


def promise_report(tally: TrustTally, fit: Fit, thresholds: Thresholds) -> PromiseReport:
    held, names, promise = fit.held_out, fit.system.dataset.label_names, thresholds.postprocessing.promise
    assert promise
    served, targets = PromiseTallies(len(names)), held.batch.targets
    for plain, some in _in_parts(thresholds, held.scores[fit.reported_rows], targets[fit.reported_rows]):
        served.add(plain, some)
    logits = thresholds.decisions(held.scores).logits
    by_target = examples_needed(logits, targets, fit.held_out_groups, np.array(CARD_TARGETS))
    each, overall = (
        [
            _line(served[scope, at], tally.promises[scope, at], promise.cuts_for(at, scope), needed, names)
            for at, needed in zip(CARD_TARGETS, by_target, strict=True)
        ]
        for scope in SCOPES
    )
    return PromiseReport(assumes=ASSUMES, rows=tally.rows, targets=each, overall=overall)


# The basis of the card's figures: predictions for rows held out from both the fit and its thresholds.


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


# The card's figures: how the model, the same with S = I and a baseline do on rows that they did not see.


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


# Say when the held-out rows were not a fair sample.


def selection_warnings(dataset: Dataset) -> list[Problem]:
    origin = dataset.origin
    counts = {
        "were chosen by `jmllc next`": origin.get("chosen_rows", 0),
        "came as feedback": origin["feedback"]["added_rows"] if "feedback" in origin else 0,
    }
    if sum(counts.values()) < LEAST_SHARE * dataset.size:
        return []
    which = " and ".join(f"{count:,} {how}" for how, count in counts.items() if count)
    cause = (
        f"Of the {dataset.size:,} training rows, {which}. Such rows are no random sample, and are usually harder than "
        "the rest. The held-out estimate and the promise of precision rest on them, so on ordinary rows both may be "
        "off."
    )
    return [Problem(cause, use("with rows drawn at random, to check them", test=None))]


# Faults in the training data: labels that are probably wrong, and features that copy a label.


def suspects(dataset: Dataset, held: Batch, logits: Array) -> list[dict[str, Any]]:
    """The given labels that held-out probabilities contradict, the most strongly contradicted first."""
    doubt = -held.signs * logits
    rows, labels = np.nonzero(doubt > 0)
    numbers = dataset.row_numbers(held)
    return [
        {
            "row": int(numbers[rows[at]]),
            "id": None if held.ids is None else held.ids[rows[at]],
            "label": dataset.label_names[labels[at]],
            "given": int(held.Y[rows[at], labels[at]]),
            "probability": float(sigmoid(logits[rows[at], labels[at]])),
        }
        for at in np.argsort(-doubt[rows, labels], kind="stable")[:MOST_SUSPECTS]
    ]


def _all_but_equal(X: Matrix, targets: Targets) -> Array:
    """(d, L): whether a column and a label correlate beyond ±0.99, over the rows where the label is known."""
    shares, rates = targets.known / targets.known.sum(axis=0), targets.rates
    covariances = X.T @ (shares * (targets.positive - rates))
    spreads = np.sqrt(np.maximum((X * X).T @ shares - (X.T @ shares) ** 2, 0))
    return np.asarray((spreads > 0) & (np.abs(covariances) > 0.99 * spreads * np.sqrt(rates * (1 - rates))))


def _named_columns(schema: Schema, rows: Rows) -> Iterator[tuple[list[str], Matrix]]:
    """The categories and numbers as columns, a block at a time, with the feature that each column comes from."""
    for block in (fit_categories(schema, rows), fit_categories(schema, rows, "set")):
        pairs = zip(block.columns, block.categories, strict=True)
        if owners := [schema.textual[at].name for at, names in pairs for _ in names]:
            yield owners, (block.encode(rows) > 0).astype(float)
    owners = [f.name for f in schema.numeric] + [f.name for f, _ in schema.vectors for _ in range(f.width or 0)]
    numbers = rows.all_numbers
    for part in slices(len(owners), len(owners) if is_sparse(numbers) else ENCODED_CELLS // len(rows)):
        yield owners[part], fit_numbers(numbers[:, part], "none").encode(Rows.of_numbers(numbers[:, part]))


def copied_labels(dataset: Dataset) -> list[Message]:
    """A warning for each feature that is all but equal to a label, as a leak would be."""
    batch = dataset.sample.sampled(5000, 0)
    has_both = np.minimum(batch.Y.sum(axis=0), batch.targets.negative.sum(axis=0)) >= 5
    usable = np.flatnonzero(has_both & (batch.targets.known.sum(axis=0) >= FEWEST_TO_TELL_A_COPY))
    found: dict[str, str] = {}
    for names, X in _named_columns(dataset.schema, batch.rows):
        for part in slices(len(usable), 2**21 // len(names)):
            for column, label in np.argwhere(_all_but_equal(X, batch.targets.of_labels(usable[part]))):
                found.setdefault(names[column], dataset.label_names[usable[part][label]])
    return [Leak(name, f"copies the label {quoted(label)}") for name, label in list(found.items())[:10]]


# Build a fit's card.


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _settings(fit: Fit) -> Settings:
    options, system, penalties = fit.setup.options, fit.system, fit.penalties
    kernel, support, plan = system.decomposition.kernel, system.decomposition.support, system.problem.plan
    sentences = system.encoder.sentences
    return Settings(
        preset=options.preset,
        loss=options.loss,
        kernel=kernel.name,
        scale=fit.recipe.encoding.scale,
        relevance_weights=fit.recipe.encoding.column_weights is not None,
        encoder=sentences.name if sentences else "tfidf" if fit.setup.features.texts else None,
        encoder_bits=(8 if sentences.quantised else 32) if sentences else None,
        encoder_layers=sentences.layers if sentences else None,
        name_strength=fit.recipe.name_strength if system.prior is not None else 0.0,
        sigma=None if support is None else float(kernel.sigma),
        lambda1=penalties.lambda1,
        lambda2=penalties.lambda2,
        lambda3=penalties.lambda3,
        optimize=options.goal,
        solver=plan.solver,
        landmarks=support.shape[0] if support is not None and plan.basis == "landmarks" else None,
        support_rows=None if support is None else support.shape[0],
        exact=system.decomposition.basis.exact,
        streamed=plan.streamed,
        seed=options.seed,
    )


def _unmeasured_warnings(fit: Fit) -> list[Message]:
    names = listed([fit.system.dataset.label_names[at] for at in np.flatnonzero(fit.setup.unmeasured)])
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
    system = fit.system
    conditions = {
        NOT_CONVERGED: not fit.solution.converged,
        KRYLOV_FULL: system.problem.plan.basis == "krylov" and not system.decomposition.basis.exact,
        GROUPS_NOT_KEPT: system.dataset.sample.groups is not None and not fit.setup.split.by_group,
        TIME_NOT_KEPT: system.dataset.sample.times is not None and not fit.setup.split.periods,
    }
    found: list[Message] = [text for text, holds in conditions.items() if holds]
    found += [*_unmeasured_warnings(fit), *selection_warnings(system.dataset)]
    found += fit.setup.constraints.warnings(system.dataset.label_names)
    found += [] if card["estimate"]["beats_baseline"] or fit.setup.unmeasured.all() else [NO_BETTER]
    return [*system.dataset.warnings, *copied_labels(system.dataset), *found]


def card_of(fit: Fit, thresholds: Thresholds, evidence: Evidence, search: SearchReport | None, seconds: float) -> Card:
    """Without the test figures, the fingerprint and the warnings, which the job completes."""
    dataset, labels, constraints = fit.system.dataset, fit.system.labels, fit.setup.constraints
    names, rows = dataset.label_names, fit.system.decomposition.basis.rows
    data = Data(
        **dataset.origin,
        group_column=dataset.reading.group_column,
        time_column=dataset.reading.time_column,
        rows=rows,
        features=len(dataset.schema.features),
        labels=len(names),
        unknown_cells=int(np.sum(rows - labels.known[~fit.setup.unmeasured])),
    )
    return Card(
        created=_now(),
        data=data,
        settings=_settings(fit),
        objective=fit.solution.objectives[-1],
        alternations=len(fit.solution.objectives) - 1,
        converged=fit.solution.converged,
        training_rates=ratio(labels.totals, labels.known).tolist(),
        unmeasured_labels=[names[at] for at in np.flatnonzero(fit.setup.unmeasured)],
        estimate=estimate(fit, evidence),
        promise=promise_report(evidence.trust, fit, thresholds),
        known=evidence.trust.known.report(),
        rules=constraints.report(names),
        predicted_rates=thresholds.decisions(fit.held_out.scores).positive.mean(axis=0).tolist(),
        search=search,
        test=None,
        warnings=[],
        seconds=round(seconds, 2),
        libraries={"jmllc": __version__, "python": platform.python_version()}
        | {name: version(name) for name in ("numpy", "scipy", "joblib")},
        fingerprint=None,
    )


def with_label_names(card: Card, names: dict[str, str]) -> Card:
    """An estimator's card as it is saved: dated now, and with new names by the old ones."""
    card = deepcopy(card)
    card["created"] = _now()
    for figures in card["estimate"]["per_label"]:
        figures["label"] = names[figures["label"]]
    for row in [*card["promise"]["targets"], *card["promise"].get("overall", [])] if "promise" in card else []:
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
