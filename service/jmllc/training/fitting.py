"""Fit a recipe: solve the model, score held-out rows, set the thresholds, and drop what the model does not need."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jmllc.core.alternation import Stopping
from jmllc.core.arrays import Array, as_dense, column_means, is_sparse, lowest, scrambled
from jmllc.core.solver import Solution
from jmllc.data.dataset import Batch
from jmllc.model.card import Recipe, SearchReport
from jmllc.model.decisions import Decisions, Postprocessing
from jmllc.model.encoding import Block
from jmllc.model.weak import FEWEST_COMPARED, can_judge
from jmllc.model.words import TextBlock
from jmllc.training.calibration import (
    FixedMap,
    Thresholds,
    fit_dependence,
    fit_thresholds,
    logit_cuts,
    shared_calibration,
)
from jmllc.training.cuts import fit_promise
from jmllc.training.decomposition import thinned
from jmllc.training.screening import optimism_of
from jmllc.training.search import best_penalties
from jmllc.training.setup import Setup
from jmllc.training.system import System, held_out_scorer, system_of
from jmllc.training.text_features import name_rows

FOLD_STOPPING = {"paper": Stopping(tolerance=1e-6), "auto": Stopping(tolerance=1e-4)}
FEWEST_REPORTED = 50
THRESHOLD_FOLDS = 5

ALL = slice(None)

THINNING_SHARE = 0.005  # of the variance of a label's held-out scores, which dropping support rows may disturb
PRUNED_SHARE = 0.02  # of a text's squared coefficients, which the columns that are dropped may hold
SMALL_MODEL = 2**19  # coefficients

MOST_RESEMBLANCE_ROWS = 5000
# For where the other labels' names are codes, and predict nothing: a cosine 0.25 above the usual is an even chance.
USUAL_SLOPE, USUAL_OFFSET = 16.0, -4.0
LEAST_USEFUL_SLOPE = 4.0
FEWEST_TO_CALIBRATE_NAMES = 50  # rows. On fewer, one odd row could make every row list most labels.


# Solving, and scoring held-out rows.


@dataclass(frozen=True)
class HeldOut:
    """Training rows, scored by fits that did not see them. Calibration, thresholds and the card use these alone."""

    batch: Batch
    scores: Array
    scores_without_S: Array
    method: str
    correction: str  # how the scores were changed afterwards, in words that follow the method


@dataclass(frozen=True, kw_only=True)
class Fit(System):
    """A solved system, with the scores of its held-out rows and the thresholds that follow from those."""

    recipe: Recipe  # with its penalties
    solution: Solution
    held_out: HeldOut
    search: SearchReport | None = None
    as_weak_rows: HeldOut | None = None  # the same rows, scored as unchecked weak rows, if the fit learned from such
    usual_map: FixedMap | None = None  # for labels with few checked rows
    resemblance_map: FixedMap | None = None  # for labels that are scored by their descriptions

    @cached_property
    def thresholds(self) -> Thresholds:
        """The thresholds that the model serves, which are fitted to all the held-out rows."""
        fitted = thresholds_of(self, self.held_out.scores)
        return fitted.overridden(self.setup.unmeasured, self.resemblance_map) if self.resemblance_map else fitted

    @property
    def decisions(self) -> Decisions:
        """What those thresholds make of the held-out rows."""
        return self.thresholds.decisions(self.held_out.scores)

    @cached_property
    def threshold_folds(self) -> Array:
        """Each held-out row's fold, for judging it by thresholds that were fitted without it."""
        return self.setup.split.folds(self.held_out.batch, THRESHOLD_FOLDS)

    @cached_property
    def held_out_groups(self) -> Array:
        """For each held-out row, a number that it shares with those whose errors may be correlated with its own."""
        return self.setup.split.related(self.held_out.batch)

    @cached_property
    def held_out_periods(self) -> Array:
        """Each held-out row's period, counted from 0 for the newest."""
        return self.setup.split.period_of(self.held_out.batch)

    @cached_property
    def reported_rows(self) -> Array:
        """A mask of the held-out rows behind the card's figures: the newest period, or more if that is small."""
        periods = self.held_out_periods
        return periods <= np.bincount(periods).cumsum().searchsorted(FEWEST_REPORTED)

    @property
    def varying(self) -> Array:
        """A mask (L,) of the labels that the training rows do not all agree on."""
        return self.decomposition.basis.varying

    @property
    def unmeasured(self) -> Array:
        """A mask (L,) of the labels that are scored without any checked row: by a description, or by weak labels."""
        return np.asarray(self.setup.unmeasured | (bool(self.setup.checked) & (self.labels.known == 0)))

    def some_rows(self, count: int) -> Array:
        """Return the indices of a fixed random sample of at most `count` training rows."""
        return lowest(scrambled(self.dataset.sample.positions, 1), count)


def fit_without_held_out(setup: Setup, recipe: Recipe) -> tuple[System, Solution]:
    """Solve a recipe that has its penalties. This skips the held-out scores, which double the time of some fits."""
    assert recipe.penalties
    system = system_of(setup, recipe, with_rows=False)
    return system, system.solve(recipe.penalties)


def held_out_of(setup: Setup, recipe: Recipe, batch: Batch, scores: Array, without_S: Array, method: str) -> HeldOut:
    """Return those of some held-out rows that are free of leakage, with any known optimism taken off."""
    correction = ""
    if optimism := optimism_of(setup, recipe):
        scores, without_S = optimism.corrected(scores, batch), optimism.corrected(without_S, batch)
        correction = ", less an approximate correction for what the column weights had seen"
    kept = setup.split.evaluable(batch)
    return HeldOut(batch if kept.all() else batch[kept], scores[kept], without_S[kept], method, correction)


def fit_recipe(setup: Setup, recipe: Recipe) -> Fit:
    """Solve a recipe, and score held-out rows with it.

    A recipe fresh from the search gets its penalties here, where every row has been decomposed.
    """
    system = system_of(setup, recipe)
    scorer = held_out_scorer(system)
    penalties = recipe.penalties or best_penalties(setup, recipe, scorer)
    recipe = replace(recipe, penalties=penalties)
    solution = system.solve(penalties)
    setup.progress("Scoring held-out rows")
    scores = scorer.with_S(penalties, FOLD_STOPPING[setup.options.preset])
    [without_S] = scorer.without_S([penalties])
    held_out = held_out_of(setup, recipe, scorer.batch, scores, without_S, scorer.method)
    return Fit(**vars(system), recipe=recipe, solution=solution, held_out=held_out)


# Thresholds.


def thresholds_of(fit: Fit, scores: Array, rows: Array | slice = ALL, whole: bool = True) -> Thresholds:
    """Fit the calibration and the thresholds to the chosen `rows` of the held-out `scores` (n, L).

    If `whole`, the promise and the labels' dependence are fitted too.
    """
    scores, targets = scores[rows], fit.held_out.batch.targets[rows]
    constraints = fit.setup.constraints.used
    thresholds = fit_thresholds(scores, targets, fit.setup.options.goal, fit.varying)
    if fit.usual_map:
        slope, offset, shift = fit.usual_map
        held = fit.held_out
        few = held.batch.targets.known.sum(axis=0) < FEWEST_COMPARED
        few = fit.varying & (few | (not can_judge(held.batch.targets, held.scores > shift)))
        thresholds = thresholds.overridden(few, (slope, offset, shift * fit.setup.options.tuned))
    thresholds = replace(thresholds, postprocessing=Postprocessing(constraints=constraints))
    if not whole:
        return thresholds
    decisions = thresholds.decisions(scores)
    groups = fit.held_out_groups[rows]
    periods = fit.held_out_periods[rows]
    newest = periods == periods.min() if periods.any() else None
    promise = fit_promise(decisions.logits, decisions.listed, targets, groups, newest)
    dependence = fit_dependence(decisions.logits, targets, groups)
    return replace(thresholds, postprocessing=Postprocessing(promise, dependence, constraints))


# Making a tuned model smaller and faster.


def slimmed(fit: Fit) -> Fit:
    """Return a tuned fit with fewer support rows or terms, where that moves its scores far less than its errors do."""
    if not fit.setup.options.tuned:
        return fit
    return _with_fewer_terms(fit) if fit.decomposition.support is None else _with_fewer_rows(fit)


def _with_fewer_rows(fit: Fit) -> Fit:
    """Thin the support rows, but only if they are dense, are all the rows, and no solver was asked for."""
    whole = fit.decomposition
    if fit.setup.options.solver != "auto" or fit.problem.plan.basis == "landmarks" or is_sparse(whole.support):
        return fit
    assert whole.support is not None
    variances = fit.held_out.scores.var(axis=0)
    # The mean is added so that a label whose scores hardly vary, and so say little, does not prevent all thinning.
    allowed = THINNING_SHARE * (variances + variances.mean()) * fit.varying
    fewer = thinned(whole.kernel, whole.support, fit.solution, allowed)
    if not fewer:
        return fit
    rows, alpha = fewer
    decomposition = replace(whole, support=whole.support[rows], support_rows=rows)
    return replace(fit, decomposition=decomposition, solution=replace(fit.solution, alpha=alpha))


def _pruned(block: Block, strengths: Array, needed: Array) -> tuple[Block, Array]:
    """Return a block of terms without its weakest columns, unless they are `needed`, and a mask of those kept."""
    kept = np.ones(block.width, bool)
    if not isinstance(block, TextBlock) or not block.sharing:
        return block, kept
    order = np.argsort(strengths, kind="stable")
    kept[order] = (strengths[order].cumsum() >= PRUNED_SHARE * strengths.sum()) | needed[order]
    columns = np.where(kept, kept.cumsum() - 1, -1).astype(np.int32)[block.sharing.columns]
    return replace(block, sharing=replace(block.sharing, columns=columns)), kept


def _with_fewer_terms(fit: Fit) -> Fit:
    """Drop the terms with the smallest coefficients from a large linear model of texts."""
    encoder, solution, features = fit.encoder, fit.solution, fit.setup.features
    if not features.texts or solution.alpha.size <= SMALL_MODEL:
        return fit
    coef = solution.coef
    ends = np.cumsum([block.width for block in encoder.blocks])[:-1]
    needed = abs(features.name_weights(encoder)) @ fit.setup.unmeasured > 0
    strengths = np.split(np.einsum("dl,dl->d", coef, coef), ends)
    blocks, marks = zip(*map(_pruned, encoder.blocks, strengths, np.split(needed, ends)), strict=True)
    kept = np.concatenate(marks)
    intercept = solution.intercept + (column_means(fit.X) * ~kept) @ coef  # the mean scores stay
    solution = replace(solution, alpha=solution.alpha[kept], intercept=intercept)
    return replace(fit, encoder=replace(encoder, blocks=list(blocks)), X=fit.X[:, kept], solution=solution)


# Labels that have a description and no row.


def can_suggest(fit: Fit) -> bool:
    """Return whether the model can score a label by its description alone, as only a linear model of texts can."""
    return fit.decomposition.support is None and bool(fit.setup.features.texts)


def with_unmeasured(fit: Fit) -> Fit:
    """Return the fit, with each label that has a description and no row scored by resemblance.

    Such a label has the row and the column of I in S, so its description's weights are its coefficients. The
    resemblance is calibrated on the other labels' names, which are independent of the fit too.
    """
    setup, encoder, unmeasured = fit.setup, fit.encoder, fit.setup.unmeasured
    if not unmeasured.any() or not can_suggest(fit):
        return fit
    texts = list(setup.features.texts.values())
    pairs = zip(encoder.blocks[-len(texts) :], texts, strict=True)  # a block of words may have lost some since
    names = [text.names if block is text.block else block.encode(name_rows(setup.dataset)) for block, text in pairs]
    weights = setup.features.name_weights(encoder, names)
    usual = column_means(fit.X) @ weights
    resemblance = as_dense(fit.X[:MOST_RESEMBLANCE_ROWS] @ weights) - usual
    slope, offset = USUAL_SLOPE, USUAL_OFFSET
    cut = 0.0
    if unmeasured.all():  # with nothing to calibrate on, a row gets one label on average
        offset = -slope * max(float(np.quantile(resemblance, 1 - 1 / max(2, len(unmeasured)))), 1e-3)
    elif fit.varying.any() and len(resemblance) >= FEWEST_TO_CALIBRATE_NAMES:
        resemblance = resemblance[:, fit.varying]
        targets = fit.response.targets[:MOST_RESEMBLANCE_ROWS].of_labels(fit.varying)
        learned = shared_calibration(resemblance, targets)
        if learned.slope[0] > LEAST_USEFUL_SLOPE:
            slope, offset = learned.slope[0], learned.offset[0]
            cut = logit_cuts(learned.logits(resemblance), targets, "micro-f1")[0]
    alpha = fit.solution.alpha.copy()
    alpha[:, unmeasured] = as_dense(weights[:, unmeasured])
    solution = replace(fit.solution, alpha=alpha, intercept=np.where(unmeasured, -usual, fit.solution.intercept))
    return replace(fit, solution=solution, resemblance_map=(slope, offset, (cut - offset) / slope))
