"""From a recipe to the training rows decomposed, in memory or streamed, and ready to be solved for any penalties."""

from dataclasses import dataclass, replace

import numpy as np

from jmllc.core.alternation import Loss, Penalties, Stopping
from jmllc.core.arrays import Array, Matrix, as_dense, as_sparse
from jmllc.core.correlations import PairSums
from jmllc.core.response import Response
from jmllc.core.solver import Solution, solve
from jmllc.core.targets import Targets
from jmllc.core.unknown import solve_known
from jmllc.data.dataset import Batch, Dataset
from jmllc.errors import InputError, listed
from jmllc.model.blocks.encoder import Encoder
from jmllc.model.recipe import Recipe
from jmllc.problems import use
from jmllc.training.held_out.scoring import Folds, RefittedFold
from jmllc.training.setup import Setup
from jmllc.training.solving.decomposition import Decomposition, FeatureSpace, Problem, decompose, summed
from jmllc.training.solving.planning import held_out_rows
from jmllc.training.solving.streaming import Pass, Sums, sum_dataset

TOLERANCE = {"paper": 4e-6, "auto": 1e-3}  # of the iterative solvers


@dataclass(frozen=True)
class System:
    dataset: Dataset  # loaded, unless it was streamed
    encoder: Encoder
    X: Matrix  # the dataset's sample, encoded
    response: Response  # of the sample
    problem: Problem
    decomposition: Decomposition
    labels: PairSums  # of the 0/1 labels of all the rows
    prior: Matrix | None = None  # the weights that give the response's offset
    hold_out: Folds | None = None  # a stream sets its held-out rows aside as it goes
    keys: Array | None = None  # and the loose keys of all its rows

    def solve(self, loss: Loss, penalties: Penalties, stopping: Stopping, most_fills: int) -> Solution:
        whole = self.decomposition
        if loss == "squared" and self.problem.masked:
            solution = solve_known(whole.gram, self.response, penalties, stopping, self.problem.tolerance, most_fills)
        else:
            solution = solve(whole.basis, self.response, loss, penalties, stopping)
        return solution if self.prior is None else solution.plus(self.prior)


def system_of(setup: Setup, recipe: Recipe, with_rows: bool = True) -> System:
    """`with_rows` asks for what leave-one-out scores need."""
    options, encoder = setup.options, setup.features.encoder(recipe.encoding)
    plan, penalties = setup.plan(encoder, recipe.kernel), recipe.penalties or options.penalties(recipe.ridge)
    # The search's ridge, where there is one, so that a refit builds the same basis.
    least_ridge = (options.penalties(recipe.ridge) if recipe.ridge else penalties).least_ridge
    problem = Problem(plan, recipe.kernel, recipe.sigma, least_ridge, TOLERANCE[options.preset], options.seed)
    if plan.streamed:  # with so many rows, the labels' names would add nothing
        return _streamed(setup, encoder, problem)
    prior = None
    if recipe.name_strength and not setup.cluster:
        prior = recipe.name_strength * setup.features.name_weights(encoder)
    return _in_memory(setup, encoder, prior, problem, with_rows or options.loss == "logistic")


def _with_negatives(dataset: Dataset) -> Dataset:
    """A label that is only ever known to be true would be predicted for every row."""
    targets = dataset.sample.targets
    lacking = targets.positive.any(axis=0) & ~targets.negative.any(axis=0) & ~targets.known.all(axis=0)
    if not lacking.any():
        return dataset
    names = listed([dataset.label_names[at] for at in np.flatnonzero(lacking)])
    warning = f"No row is known to lack {names}, so unchecked rows were taken to lack it. Check some that do."
    sample = replace(dataset.sample, targets=Targets(targets.positive, targets.known | lacking))
    return replace(dataset, sample=sample, warnings=[*dataset.warnings, warning])


def _in_memory(setup: Setup, encoder: Encoder, prior: Matrix | None, problem: Problem, with_rows: bool) -> System:
    dataset = setup.dataset
    if dataset.in_memory:
        X = setup.features.encoded(encoder)
    else:
        setup.progress(f"Loading {dataset.size:,} rows")
        dataset = dataset.loaded()
        X = encoder.encode(dataset.visible_rows)
    dataset = _with_negatives(dataset)
    targets = dataset.sample.targets
    prior = None if prior is None else as_sparse(prior.multiply(targets.varying))
    response = Response.of(targets, None if prior is None else as_dense(X @ prior))
    problem = replace(problem, masked=not response.complete)
    setup.progress(f"Decomposing {dataset.size:,} rows with the {problem.plan.solver} solver")
    if setup.cluster:
        space = FeatureSpace.of(X, problem)
        moments = _sums(setup, encoder, space, held_share=0).fitted
        assert moments is not None
        whole = space.in_memory(X, moments, with_rows)
    else:
        whole = decompose(X, response.values, problem, with_rows or problem.masked)
    problem, labels = replace(problem, sigma=whole.kernel.sigma), PairSums.of_labels(targets)
    return System(dataset, encoder, X, response, problem, whole, labels, prior)


def _held_rows(dataset: Dataset) -> int:
    return held_out_rows(dataset.size, len(dataset.label_names))


def _sums(setup: Setup, encoder: Encoder, space: FeatureSpace, held_share: float) -> Sums:
    dataset = setup.dataset
    work = Pass(encoder, space.map, setup.unmeasured, setup.split, held_share, 2 * _held_rows(dataset))
    return sum_dataset(dataset, work, setup.cluster or map, setup.progress)


def _held_share(setup: Setup) -> float:
    """The usual share, or a larger one if there are so few groups that it catches none."""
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


def _streamed(setup: Setup, encoder: Encoder, problem: Problem) -> System:
    X = setup.features.encoded(encoder)
    space = FeatureSpace.of(X, problem)
    sums = _sums(setup, encoder, space, _held_share(setup))
    assert sums.fitted is not None
    setup.progress("Decomposing")
    held = Batch.joined(sums.held_rows)
    fold = RefittedFold(space.decomposition(space.basis(sums.fitted).basis), None, "squared", encoder.encode(held.rows))
    everything = summed([sums.fitted, sums.held])
    assert everything is not None
    whole = space.decomposition(space.basis(everything).basis)
    assert sums.labels
    response, hold_out = Response.of(setup.dataset.sample.targets), Folds(held, [fold], "a hold-out")
    return System(
        setup.dataset, encoder, X, response, problem, whole, sums.labels, None, hold_out, np.hstack(sums.keys)
    )
