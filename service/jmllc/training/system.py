"""Encode and decompose the training rows for a recipe, in memory or streamed, and choose how to hold rows out."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from jmllc.core.alternation import Penalties, Stopping
from jmllc.core.arrays import Array, Matrix, as_dense, as_sparse, size_in_bytes, slices
from jmllc.core.bases import Moments
from jmllc.core.solver import CONVERGED, Solution, solve, solve_known
from jmllc.core.targets import PairSums, Response, Targets
from jmllc.data.dataset import Batch, Dataset, Part
from jmllc.errors import InputError, listed, use
from jmllc.model.card import Recipe
from jmllc.model.encoding import Encoder
from jmllc.model.schema import content_keys
from jmllc.resources import WORKING_ROOM, room
from jmllc.training.decomposition import (
    ROUGH_TOLERANCE,
    Decomposition,
    FeatureMap,
    FeatureSpace,
    FitProblem,
    Fold,
    Folds,
    HeldOutScorer,
    LeaveOneOut,
    decompose,
    masked_fold,
    refitted_fold,
    summed,
)
from jmllc.training.setup import STREAMED_ROWS, WITHOUT_UNKNOWN, Setup, held_out_rows
from jmllc.training.split import Split, needs_refits

TOLERANCE = {"paper": 4e-6, "auto": 1e-3}  # of the iterative solvers
# A tuned model is chosen by held-out figures, which converge long before the objective's eighth digit does.
STOPPING = {"paper": CONVERGED, "auto": Stopping(tolerance=1e-6)}
MOST_FILLS = {"paper": 100, "auto": 2}  # of the unknown labels

FOLDS = 5
FOLDS_FOR_S = 3
# A Krylov fit is the whole cost of a large job, so it holds folds out only until they have this many rows.
ENOUGH_ROWS = 2000


# Streaming: one pass over rows that need not fit in memory. The same functions run here and on a cluster's workers.


@dataclass(frozen=True)
class Pass:
    """All that a worker needs in order to sum its part of a dataset."""

    encoder: Encoder
    features: FeatureMap
    unfitted: Array  # the labels that no row has, and that may be unknown
    split: Split
    held_share: float
    most_kept: int  # of the held-out rows, for scoring


@dataclass
class Sums:
    """What a pass gathers from some rows. The sums of a dataset's parts add up to those of the whole.

    It has the moments of the fitted rows and of the held-out rows, a sample of the held-out rows, the sums of the
    labels, and a key of every row's content.
    """

    fitted: Moments | None = None
    held: Moments | None = None
    labels: PairSums | None = None
    held_rows: list[Batch] = field(default_factory=list)
    keys: list[Array] = field(default_factory=list)

    def keep(self, batches: list[Batch], work: Pass) -> None:
        """Add held-out rows to those kept for scoring, and sample them down if there are then too many."""
        self.held_rows += batches
        if sum(map(len, self.held_rows)) > work.most_kept:
            self.held_rows = [Batch.joined(self.held_rows).sampled(work.most_kept, work.split.seed)]


def sum_part(part: Part, work: Pass) -> Sums:
    """Read one part of a dataset in chunks, and return its sums. Raise InputError if it has unknown labels."""
    sums = Sums()
    waiting: list[Batch] = []  # held-out rows, until there are enough for an efficient product

    def encoded(batch: Batch) -> tuple[Matrix, Array]:
        return work.encoder.encode(batch.rows), np.where(batch.Y, 1.0, -1.0)

    def flush() -> None:
        held = Batch.joined(waiting)
        sums.held = summed([sums.held, work.features.moments(*encoded(held))])
        sums.keep([held], work)
        waiting.clear()

    def fitted_chunks() -> Iterator[tuple[Matrix, Array]]:
        for batch in (whole[rows] for whole in part() for rows in slices(len(whole), STREAMED_ROWS)):
            if not batch.targets.known[:, ~work.unfitted].all():
                raise InputError("unknown labels cannot be streamed.", use(solver="krylov"), *WITHOUT_UNKNOWN)
            is_held = work.split.held_out(batch, work.held_share)
            sums.labels = summed([sums.labels, PairSums.of_labels(batch.targets)])
            sums.keys.append(content_keys(batch.rows, loose=True))
            if is_held.any():
                waiting.append(batch[is_held])
            if sum(map(len, waiting)) >= STREAMED_ROWS // 2:
                flush()
            if not is_held.all():
                yield encoded(batch[~is_held])

    sums.fitted = work.features.total(fitted_chunks())
    if waiting:
        flush()
    return sums


def _sums(setup: Setup, encoder: Encoder, space: FeatureSpace, held_share: float) -> Sums:
    """Return the sums of a whole dataset, whose parts are read here or on a cluster."""
    dataset = setup.dataset
    work = Pass(encoder, space.map, setup.unmeasured, setup.split, held_share, 2 * _held_rows(dataset))
    parts = dataset.parts or [dataset.batches]
    total = Sums()
    setup.progress(f"Summing {dataset.size:,} rows")
    map_parts = setup.cluster or map
    for done, sums in enumerate(map_parts(partial(sum_part, work=work), parts), 1):
        total.fitted = summed([total.fitted, sums.fitted])
        total.held = summed([total.held, sums.held])
        total.labels = summed([total.labels, sums.labels])
        total.keys += sums.keys
        total.keep(sums.held_rows, work)
        setup.progress(f"Summing {dataset.size:,} rows: part {done:,} of {len(parts):,} done")
    return total


# The decomposed training rows.


@dataclass(frozen=True)
class System:
    """The training rows, encoded and decomposed, and so ready to be solved for any penalties."""

    setup: Setup
    dataset: Dataset  # loaded, unless it was streamed
    encoder: Encoder
    X: Matrix  # the dataset's sample, encoded
    response: Response  # of the sample
    problem: FitProblem
    decomposition: Decomposition
    labels: PairSums  # of the 0/1 labels of all the rows
    prior: Matrix | None = None  # the weights that give the response's offset
    hold_out: Folds | None = None  # a stream sets its held-out rows aside as it goes
    keys: Array | None = None  # and the loose keys of all its rows

    def solve(self, penalties: Penalties) -> Solution:
        """Fit α and S. With squared loss, any unknown labels are filled in from the fit."""
        self.setup.progress("Learning S")
        whole, loss, preset = self.decomposition, self.setup.options.loss, self.setup.options.preset
        if loss == "squared" and self.problem.masked:
            solution = solve_known(
                whole.gram, self.response, penalties, STOPPING[preset], TOLERANCE[preset], MOST_FILLS[preset]
            )
        else:
            solution = solve(whole.basis, self.response, loss, penalties, STOPPING[preset])
        return solution if self.prior is None else solution.plus(self.prior)


def system_of(setup: Setup, recipe: Recipe, with_rows: bool = True) -> System:
    """Encode and decompose the training rows as a recipe says. `with_rows` asks for what leave-one-out scores need."""
    options = setup.options
    encoder = setup.features.encoder(recipe.encoding)
    plan = setup.plan(encoder, recipe.kernel)
    penalties = recipe.penalties or options.penalties(recipe.ridge)
    # The search's ridge, where there is one, so that a refit builds the same basis.
    least_ridge = (options.penalties(recipe.ridge) if recipe.ridge else penalties).least_ridge
    problem = FitProblem(plan, recipe.kernel, recipe.sigma, least_ridge, TOLERANCE[options.preset], options.seed)
    if plan.streamed:  # with so many rows, the labels' names would add nothing
        return _streamed(setup, encoder, problem)
    name_strength = 0 if setup.cluster else recipe.name_strength
    return _in_memory(setup, encoder, name_strength, problem, with_rows or options.loss == "logistic")


def _with_negatives(dataset: Dataset) -> Dataset:
    """Take unchecked rows to lack any label that no row is known to lack, or it would be predicted for every row."""
    targets = dataset.sample.targets
    lacking = targets.positive.any(axis=0) & ~targets.negative.any(axis=0) & ~targets.known.all(axis=0)
    if not lacking.any():
        return dataset
    names = listed([dataset.label_names[at] for at in np.flatnonzero(lacking)])
    warning = f"No row is known to lack {names}, so unchecked rows were taken to lack it. Check some that do."
    sample = replace(dataset.sample, targets=Targets(targets.positive, targets.known | lacking))
    return replace(dataset, sample=sample, warnings=[*dataset.warnings, warning])


def _in_memory(setup: Setup, encoder: Encoder, name_strength: float, problem: FitProblem, with_rows: bool) -> System:
    dataset = setup.dataset
    if dataset.in_memory:
        X = setup.features.encoded(encoder)
    else:
        setup.progress(f"Loading {dataset.size:,} rows")
        dataset = dataset.loaded()
        X = encoder.encode(dataset.visible_rows)
    dataset = _with_negatives(dataset)
    targets = dataset.sample.targets
    prior, response = None, Response.of(targets)
    if name_strength:
        prior = as_sparse((name_strength * setup.features.name_weights(encoder)).multiply(targets.varying))
        response = Response.of(targets, as_dense(X @ prior))
    problem = replace(problem, masked=not response.complete or bool(setup.checked))
    setup.progress(f"Decomposing {dataset.size:,} rows with the {problem.plan.solver} solver")
    if setup.cluster:
        space = FeatureSpace.of(X, problem)
        whole = space.decomposition(_sums(setup, encoder, space, held_share=0).fitted, X if with_rows else None)
    else:
        whole = decompose(X, response.values, problem, with_rows or problem.masked)
    problem = replace(problem, sigma=whole.kernel.sigma)
    return System(setup, dataset, encoder, X, response, problem, whole, PairSums.of_labels(targets), prior)


def _held_rows(dataset: Dataset) -> int:
    return held_out_rows(dataset.size, len(dataset.label_names))


def _held_share(setup: Setup) -> float:
    """Return the share of a stream to hold out: the usual one, or more if that would catch none of a few groups."""
    dataset = setup.dataset
    evaluable = setup.split.evaluable(dataset.sample)
    for wider in (1, 4, 16, 64, 256):
        share = min(0.5, wider * _held_rows(dataset) / dataset.size)
        held = setup.split.held_out(dataset.sample, share)
        if (held & evaluable).any() and not held.all():
            return share
    raise InputError(
        "the rows fall into too few groups for a hold-out while streaming.", use("with another column", group=None)
    )


def _streamed(setup: Setup, encoder: Encoder, problem: FitProblem) -> System:
    X = setup.features.encoded(encoder)
    space = FeatureSpace.of(X, problem)
    sums = _sums(setup, encoder, space, _held_share(setup))
    setup.progress("Decomposing")
    held = Batch.joined(sums.held_rows)
    fold = refitted_fold(space.decomposition(sums.fitted), None, "squared", encoder.encode(held.rows))
    whole = space.decomposition(summed([sums.fitted, sums.held]))
    assert sums.labels
    response = Response.of(setup.dataset.sample.targets)
    hold_out = Folds(held, [fold], "a hold-out")
    return System(
        setup, setup.dataset, encoder, X, response, problem, whole, sums.labels, None, hold_out, np.hstack(sums.keys)
    )


# Holding out rows that are in memory: one at a time where that is possible, and otherwise in folds.


def _fold(system: System, held: Array) -> Fold:
    problem, response = system.problem, system.response
    loss = system.setup.options.loss
    if loss == "squared" and problem.masked:
        return masked_fold(system.decomposition.gram, response, held)
    inside = np.flatnonzero(~held)
    problem = replace(problem, tolerance=ROUGH_TOLERANCE)
    others = decompose(system.X[inside], response[inside].values, problem, with_rows=loss == "logistic")
    return refitted_fold(others, response[inside], loss, system.X[np.flatnonzero(held)], response.offset[held])


def _has_room_for_a_fold(system: System) -> bool:
    """Return whether another fold fits in memory.

    Each fold keeps a copy of the rows, and makes another while it is fitted. A Krylov plan allows for only one fold.
    """
    needed = 2 * size_in_bytes(system.X) + 2 * WORKING_ROOM
    return (
        system.problem.plan.basis != "krylov"
        or system.problem.masked
        or needed <= room(system.setup.options.memory_limit)
    )


def held_out_scorer(system: System) -> HeldOutScorer:
    """Return the way to score held-out rows: a stream's own hold-out, leave-one-out if possible, or else folds."""
    if system.hold_out:
        return system.hold_out
    setup, batch = system.setup, system.dataset.sample
    split = setup.split
    whole = system.decomposition
    groups = split.groups(batch)
    if whole.basis.U is not None and not system.problem.masked and not needs_refits(setup.options.loss, groups):
        return LeaveOneOut(batch, whole, system.response, groups, split.stratified_folds(batch, FOLDS_FOR_S))
    fold_count = FOLDS
    wanted_rows = len(batch)
    if system.problem.plan.basis == "krylov":
        fold_count = max(FOLDS, len(batch) // 6000)
        # With unknown labels, 2,000 rows might have few cells to evaluate a label on.
        wanted_rows = int(ENOUGH_ROWS / system.response.known.mean(axis=0).min())
    if split.reserved_share:  # the term weights were learned from the other rows, so these are the one fold
        fold_of = np.where(split.held_out(batch, split.reserved_share), 0, 1)
        wanted_rows = 1
    else:
        fold_of = split.stratified_folds(batch, fold_count)
    folds: list[Fold] = []
    held: list[Array] = []
    for fold in np.unique(fold_of):
        if sum(map(len, held)) < wanted_rows and (not folds or _has_room_for_a_fold(system)):
            setup.progress(f"Refitting without fold {fold + 1}")
            folds.append(_fold(system, fold_of == fold))
            held.append(np.flatnonzero(fold_of == fold))
    rows = np.concatenate(held)
    return Folds(batch[rows], folds, f"{len(folds)} stratified folds" if len(rows) == len(batch) else "a hold-out")
