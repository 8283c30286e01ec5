"""From a recipe to the training rows decomposed, in memory or streamed, and ready to be solved for any penalties."""

from dataclasses import dataclass, replace

import numpy as np

from jmllc.core.arrays import Array, Matrix
from jmllc.data.dataset import Batch, Dataset
from jmllc.errors import InputError
from jmllc.model.blocks.encoder import Encoder
from jmllc.model.recipe import Recipe
from jmllc.training.held_out.scoring import Fold, Refits
from jmllc.training.setup import Setup
from jmllc.training.solving.decomposition import Decomposition, FeatureSpace, Problem, decompose, summed
from jmllc.training.solving.planning import held_out_rows
from jmllc.training.solving.streaming import Pass, Sums, sum_dataset

KRYLOV_TOLERANCE = {"paper": 4e-6, "auto": 1e-3}


@dataclass(frozen=True)
class System:
    dataset: Dataset  # loaded, unless it was streamed
    encoder: Encoder
    X: Matrix  # the dataset's sample, encoded
    problem: Problem
    decomposition: Decomposition
    together: Array  # YᵀY of the 0/1 labels
    hold_out: Refits | None = None  # a stream sets its held-out rows aside as it goes


def system_of(setup: Setup, recipe: Recipe, with_rows: bool = True) -> System:
    """`with_rows` asks for what leave-one-out scores need."""
    options, encoder = setup.options, setup.features.encoder(recipe.encoding)
    plan, least_ridge = setup.plan(encoder, recipe.kernel), options.penalties(recipe.ridge).least_ridge
    problem = Problem(plan, recipe.kernel, recipe.sigma, least_ridge, KRYLOV_TOLERANCE[options.preset], options.seed)
    if plan.streamed:
        return _streamed(setup, encoder, problem)
    return _in_memory(setup, encoder, problem, with_rows or options.loss == "logistic")


def _in_memory(setup: Setup, encoder: Encoder, problem: Problem, with_rows: bool) -> System:
    dataset = setup.dataset
    if dataset.in_memory:
        X = setup.features.encoded(encoder)
    else:
        setup.progress(f"Loading {dataset.size:,} rows")
        dataset = dataset.loaded()
        X = encoder.encode(dataset.sample.rows)
    setup.progress(f"Decomposing {dataset.size:,} rows with the {problem.plan.solver} solver")
    if setup.cluster:
        space = FeatureSpace.of(X, problem)
        moments = _sums(setup, encoder, space, held_share=0).fitted
        assert moments is not None
        whole = space.in_memory(X, moments, with_rows)
    else:
        whole = decompose(X, dataset.sample.signs, problem, with_rows)
    Y = dataset.sample.Y.astype(np.float64)
    return System(dataset, encoder, X, replace(problem, sigma=whole.kernel.sigma), whole, Y.T @ Y)


def _held_rows(dataset: Dataset) -> int:
    return held_out_rows(dataset.size, len(dataset.label_names))


def _sums(setup: Setup, encoder: Encoder, space: FeatureSpace, held_share: float) -> Sums:
    dataset = setup.dataset
    work = Pass(encoder, space.map, len(dataset.label_names), setup.split, held_share, 2 * _held_rows(dataset))
    return sum_dataset(dataset, work, setup.cluster or map, setup.progress)


def _held_share(setup: Setup) -> float:
    """The usual share, or a larger one if there are so few groups that it catches none."""
    dataset = setup.dataset
    judges = setup.split.judges(dataset.sample)
    for wider in (1, 4, 16, 64, 256):
        share = min(0.5, wider * _held_rows(dataset) / dataset.size)
        held = setup.split.held_out(dataset.sample, share)
        if (held & judges).any() and not held.all():
            return share
    raise InputError("the rows fall into too few groups for a hold-out while streaming. Check --group.")


def _streamed(setup: Setup, encoder: Encoder, problem: Problem) -> System:
    X = setup.features.encoded(encoder)
    space = FeatureSpace.of(X, problem)
    sums = _sums(setup, encoder, space, _held_share(setup))
    assert sums.fitted is not None
    setup.progress("Decomposing")
    held = Batch.joined(sums.held_rows)
    fold = Fold(space.decomposition(space.basis(sums.fitted).basis), None, encoder.encode(held.rows))
    everything = summed([sums.fitted, sums.held])
    assert everything is not None
    whole = space.decomposition(space.basis(everything).basis)
    return System(
        setup.dataset, encoder, X, problem, whole, sums.together, Refits(held, [fold], "squared", "a hold-out")
    )
