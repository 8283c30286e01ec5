"""Decompose encoded rows into the basis in which JMLLC is solved, and score rows with fits that did not see them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
from scipy.linalg import solve_triangular

from jmllc.core.alternation import Loss, Penalties, Stopping
from jmllc.core.arrays import Array, Matrix, as_dense, column_means, is_sparse, lowest, scrambled, slices, squared_norms
from jmllc.core.bases import (
    Basis,
    Moments,
    TiledKernel,
    column_basis,
    eigen_basis,
    independent_landmarks,
    krylov_basis,
    landmark_basis,
    linear_products,
)
from jmllc.core.kernels import Kernel, KernelName, distance_total, inner_products, paper_bandwidth, separations
from jmllc.core.solver import KEEP_S, Gram, Groups, KnownCells, Solution, left_out_scores, solve
from jmllc.core.targets import PairSums, Response
from jmllc.data.dataset import Batch
from jmllc.model.schema import Rows, content_keys
from jmllc.model.scorer import Scorer
from jmllc.resources import in_parallel
from jmllc.training.setup import STREAMED_ROWS, Plan

Summable = TypeVar("Summable", Moments, PairSums)

BANDWIDTH_ROWS = 2000
# Of one kernel value. The root in the exponential kernel magnifies it between rows that nearly repeat.
SINGLE_PRECISION_ERROR = {"rbf": 1e-7, "laplacian": 1e-7, "exponential": 2e-6}

FEWEST_KEPT, MOST_KEPT = 2000, 3000  # fewer would save little, and more would take long to choose
ROUND = 100  # rows chosen at a time, from three times as many candidates
LEAST_PIVOT = 1e-7  # a row that the kept ones determine more closely than this would only add rounding errors
FASTEST_DECAY = 4  # errors have not been seen to fall faster than the number of rows to this power

ROUGH_TOLERANCE = 1e-2
LEAVE_ONE_OUT = "leave-one-out"  # Stored cards say this, and the gate looks for it there.


# From encoded rows to the basis.


@dataclass(frozen=True)
class FitProblem:
    """The settings that a decomposition depends on, apart from the rows themselves."""

    plan: Plan
    kernel: KernelName
    sigma: float | None
    least_ridge: float  # the smallest that the basis must serve
    tolerance: float  # of the Krylov basis
    seed: int
    masked: bool = False  # whether some labels are unknown


@dataclass(frozen=True)
class Decomposition:
    """The basis of some training rows, with the kernel and the support rows that score new ones.

    A linear model has no support rows.
    """

    basis: Basis
    kernel: Kernel
    support: Matrix | None = None
    support_rows: Array | None = None  # their places among the rows given
    products: Gram | None = None  # a Krylov basis keeps these only for unknown labels, since they are large

    @cached_property
    def gram(self) -> Gram:
        """The rows' kernel matrix, as an operator that can give a basis for other targets."""
        return self.products or Gram.of(self.basis)

    def scorer(self, coef: Array, intercept: Array) -> Scorer:
        """Return a scorer with `coef` (support rows or columns, L) and `intercept` (L,)."""
        return Scorer(self.kernel, self.support, np.ascontiguousarray(coef), intercept)


@dataclass(frozen=True)
class FeatureMap:
    """Maps encoded rows to features whose moments can be summed over chunks of rows.

    The features are the kernel values at the landmarks or, without landmarks, the columns themselves.
    """

    kernel: Kernel
    landmarks: Matrix | None
    shift: Array  # near the features' means, so that centring the moments cancels nothing

    def features(self, X: Matrix, shift: Array) -> Array:
        """Return the features (n, m) of the encoded rows X, less `shift` (m,)."""
        if self.landmarks is None:
            return as_dense(X) - shift
        features = np.empty((X.shape[0], len(shift)))
        norms = squared_norms(self.landmarks)
        # Dense rows go a few at a time, so that the element-wise steps stay in the cache.
        for rows in slices(len(features), len(features) if is_sparse(X) else max(128, X.shape[1])):
            D = separations(self.kernel.name, X[rows], self.landmarks, norms)
            np.subtract(self.kernel.overwrite(D), shift, out=features[rows])
        return features

    def moments(self, X: Matrix, Y: Array) -> Moments:
        """Return the moments of encoded rows X (n, d) and their targets Y (n, L)."""
        return Moments.of(self.features(X, self.shift), Y)

    def total(self, chunks: Iterable[tuple[Matrix, Array]]) -> Moments | None:
        """Return the summed moments of chunks of encoded rows and their targets, or None if there are no rows."""
        pieces = ((X[rows], Y[rows]) for X, Y in chunks for rows in slices(len(Y), STREAMED_ROWS))
        return summed(in_parallel(lambda piece: self.moments(*piece), pieces))


def summed(parts: Iterable[Summable | None]) -> Summable | None:
    """Return the sum of the parts that are not None, or None if there are none."""
    total: Summable | None = None
    for part in parts:
        if total is None:
            total = part
        elif part is not None:
            total += part
    return total


@dataclass(frozen=True)
class FeatureSpace:
    """A feature map, and what is needed to turn its moments into a decomposition."""

    map: FeatureMap
    support: Matrix | None = None
    support_rows: Array | None = None
    independent: Array | None = None  # the landmarks that the map uses; the others get α = 0
    factor: Array | None = None

    @classmethod
    def of(cls, X: Matrix, problem: FitProblem) -> Self:
        """Choose the features for the encoded rows X: their columns, or kernel values at distinct random rows."""
        if problem.plan.basis == "columns":
            return cls(FeatureMap(Kernel("linear"), None, column_means(X)))
        keys = scrambled(np.arange(X.shape[0]), problem.seed)
        sigma = problem.sigma
        if sigma is None:
            some = X[lowest(keys, max(BANDWIDTH_ROWS, problem.plan.size))]
            sigma = paper_bandwidth(
                distance_total(problem.kernel, separations(problem.kernel, some, some)), some.shape[0]
            )
        drawn = np.argsort(keys)[: 4 * problem.plan.size]
        distinct = np.sort(np.unique(content_keys(Rows.of_numbers(X[drawn])), return_index=True)[1])
        rows = np.sort(drawn[distinct[: problem.plan.size]])
        kernel = Kernel(problem.kernel, sigma)
        support = X[rows]
        K = kernel.between(support, support)
        independent, factor = independent_landmarks(K)
        feature_map = FeatureMap(kernel, support[independent], K.mean(axis=0)[independent])
        return cls(feature_map, support, rows, independent, factor)

    def decomposition(self, moments: Moments | None, X: Matrix | None = None) -> Decomposition:
        """Return the decomposition of the rows whose features have these summed moments.

        It has U (n, r) if those encoded rows X are given.
        """
        assert moments
        shift = self.map.shift
        found = column_basis(moments, shift) if self.factor is None else landmark_basis(moments, shift, self.factor)
        basis = found.basis
        if X is not None:
            U = np.empty((X.shape[0], len(basis.w)))
            V = found.projection()
            for rows in slices(len(U), STREAMED_ROWS):
                U[rows] = self.map.features(X[rows], basis.centre) @ V
            basis = replace(basis, U=U)
        if self.support is not None:
            count, back = self.support.shape[0], basis.back

            def padded(values: Array) -> Array:
                everywhere = np.zeros((count, *values.shape[1:]))
                everywhere[self.independent] = values
                return everywhere

            basis = replace(basis, back=lambda Z: padded(back(Z)), centre=padded(basis.centre))
        return Decomposition(basis, self.map.kernel, self.support, self.support_rows)


def decompose(X: Matrix, Y: Array, problem: FitProblem, with_rows: bool) -> Decomposition:
    """Decompose the encoded rows X (n, d), with targets Y (n, L), in the basis that the problem's plan names.

    `with_rows` asks for the basis's U, which leave-one-out scores, unknown labels and the logistic loss need.
    """
    plan, name = problem.plan, problem.kernel
    if plan.basis in ("landmarks", "columns"):
        space = FeatureSpace.of(X, problem)
        return space.decomposition(space.map.total([(X, Y)]), X if with_rows else None)
    if plan.basis == "krylov":
        return _krylov(X, Y, problem)
    if name == "linear":
        return Decomposition(eigen_basis(inner_products(X, X), Y).for_linear(X, column_means(X)), Kernel(name))
    D = separations(name, X, X)
    kernel = Kernel(name, problem.sigma or paper_bandwidth(distance_total(name, D), len(D)))
    return Decomposition(eigen_basis(kernel.overwrite(D), Y), kernel, X, np.arange(len(Y)))


def _krylov(X: Matrix, Y: Array, problem: FitProblem) -> Decomposition:
    kernel = Kernel(problem.kernel)
    linear = kernel.name == "linear"
    if linear:
        multiply = linear_products(X)
    else:
        # Each score sums about n rounding errors, weighted by α, which is of the order of 1/ridge.
        single = SINGLE_PRECISION_ERROR[kernel.name] * np.sqrt(len(Y)) / problem.least_ridge <= 10 * problem.tolerance
        multiply = TiledKernel(X, kernel.name, problem.sigma, np.float32 if single else np.float64)
        kernel = multiply.kernel

    def basis_for(targets: Array) -> Basis:
        basis = krylov_basis(multiply, targets, problem.least_ridge, problem.plan.size, problem.tolerance)
        return basis.for_linear(X, column_means(X)) if linear else basis

    products = Gram(len(Y), multiply, basis_for) if problem.masked else None
    if linear:
        return Decomposition(basis_for(Y), kernel, products=products)
    return Decomposition(basis_for(Y), kernel, X, np.arange(len(Y)), products)


# Thinning: keep only the support rows that a kernel model needs, since each adds to the time of scoring.


def _pivots(G: Array, errors: Array) -> tuple[list[int], Array]:
    """Choose up to ROUND candidates, the worst reproduced first, and return their indices and Cholesky factor.

    G is the part of the candidates' kernel matrix that the kept rows leave, and `errors` are their score errors.
    """
    columns = np.zeros((ROUND, len(G)))
    diagonal = G.diagonal().copy()
    chosen: list[int] = []
    while len(chosen) < ROUND and (usable := diagonal > LEAST_PIVOT).any():
        best = int(np.argmax(np.where(usable, (errors**2).sum(axis=1), -1)))
        column = (G[best] - columns[:, best] @ columns) / np.sqrt(diagonal[best])
        errors = errors - np.outer(column, errors[best] / column[best])
        columns[len(chosen)] = column
        diagonal = diagonal - column**2
        chosen.append(best)
    return chosen, columns[: len(chosen), chosen].T


def thinned(kernel: Kernel, support: Array, solution: Solution, allowed: Array) -> tuple[Array, Array] | None:
    """Return the indices of the support rows to keep and their new α, or None if too few rows could be dropped.

    The kept rows interpolate the whole fit. They are chosen greedily, as in a pivoted Cholesky factorisation of the
    kernel matrix whose pivot is the row that is reproduced worst. At most half of the rows are kept.

    `allowed` (L,) is the mean squared change that each label's scores may undergo. It must be met on average over the
    labels, on the rows that are dropped: the kept ones are reproduced exactly, and so say nothing of new rows.
    """
    most = min(MOST_KEPT, len(support) // 2)
    labels = allowed > 0
    if most < FEWEST_KEPT or not labels.any():
        return None
    scaled = solution.coef[:, labels] / np.sqrt(allowed[labels] * labels.sum())
    errors = Scorer(kernel, support, scaled, np.zeros(labels.sum())).score(support).values
    basis = np.empty((most, len(support)))
    diagonal = np.ones(len(support))
    kept: list[int] = []
    while True:
        count = len(kept)
        squares = (errors**2).sum(axis=1)
        error = squares.sum() / (len(support) - count)
        usable = np.flatnonzero(diagonal > 2 * LEAST_PIVOT)
        if error <= 1 and (count >= FEWEST_KEPT or not len(usable)):
            break
        if count + ROUND > most or not len(usable) or error * (count / most) ** FASTEST_DECAY > 1:
            return None
        candidates = usable[np.argsort(-squares[usable], kind="stable")[: 3 * ROUND]]
        known = basis[:count, candidates]
        some = support[candidates]
        chosen, factor = _pivots(kernel.between(some, some) - known.T @ known, errors[candidates])
        new = candidates[chosen]
        remaining = kernel.between(support[new], support) - known[:, chosen].T @ basis[:count]
        added = solve_triangular(factor, remaining, lower=True)
        basis[count : count + len(new)] = added
        errors -= added.T @ solve_triangular(factor, errors[new], lower=True)
        diagonal -= (added**2).sum(axis=0)
        kept += new.tolist()
    basis = basis[: len(kept)]
    return np.sort(kept), solve_triangular(basis[:, kept], basis @ solution.alpha)[np.argsort(kept)]


# Held-out scores. S too is learned without the rows that are being scored.


# Fits the rows outside a fold with each of some penalties, and returns the fold's scores (n, L) under each.
Fold = Callable[[list[Penalties], Stopping], list[Array]]


def refitted_fold(
    others: Decomposition, response: Response | None, loss: Loss, held: Matrix, offset: Array | float = 0
) -> Fold:
    """Return a fold of encoded `held` rows that has its own decomposition and `response`, of the other rows."""

    def scores(grid: list[Penalties], stopping: Stopping) -> list[Array]:
        fits = [solve(others.basis, response, loss, one, stopping) for one in grid]
        # Together, so that all the fits share one computation of the kernel values.
        scorer = others.scorer(np.hstack([fit.coef for fit in fits]), np.hstack([fit.intercept for fit in fits]))
        return [part + offset for part in np.hsplit(scorer.score(held).values, len(grid))]

    return scores


def _learned_S(cells: KnownCells, penalties: Penalties, stopping: Stopping) -> Array:
    """Return S (L, L), learned from the known cells alone."""
    identity = np.eye(len(cells.varying))
    if not stopping.alternations:
        return identity
    return solve(cells.basis(penalties, identity, 3 * ROUGH_TOLERANCE), None, "squared", penalties, stopping).S


def masked_fold(gram: Gram, response: Response, held: Array) -> Fold:
    """Return a fold that uses the decomposition of all the rows, and hides the labels of those that `held` marks."""

    def scores(grid: list[Penalties], stopping: Stopping) -> list[Array]:
        cells = KnownCells(gram, response.hiding(held))
        fitted = (cells.scores(one, _learned_S(cells, one, stopping), ROUGH_TOLERANCE) for one in grid)
        return [part[held] + response.offset[held] for part in fitted]

    return scores


@dataclass(frozen=True)
class Folds:
    """A held-out scorer that fits once for each fold. The folds need not cover every training row."""

    batch: Batch  # the held rows of each fold in turn
    folds: list[Fold]
    method: str  # in words, for the model's card

    def without_S(self, grid: list[Penalties]) -> Iterator[Array]:
        """Yield the scores (n, L) of all the folds' rows with S = I, for each of the penalties in `grid`."""
        return map(np.vstack, zip(*(fold(grid, KEEP_S) for fold in self.folds), strict=True))

    def with_S(self, penalties: Penalties, stopping: Stopping) -> Array:
        """Return the scores (n, L) of all the folds' rows, with S learned anew for each fold."""
        return np.vstack([fold([penalties], stopping)[0] for fold in self.folds])


@dataclass(frozen=True)
class LeaveOneOut:
    """A held-out scorer that leaves out each group of rows by a formula, from one decomposition of all the rows."""

    batch: Batch
    whole: Decomposition
    response: Response
    groups: Groups
    fold_of: Array  # each row is left out of the α-step alone, and out of the S-step with its whole fold
    method = LEAVE_ONE_OUT

    def without_S(self, grid: list[Penalties]) -> Iterator[Array]:
        """Yield the leave-one-out scores (n, L) with S = I, for each of the penalties in `grid`."""
        identity = np.eye(self.batch.targets.labels)
        Y, offset = self.response.values, self.response.offset
        return (left_out_scores(self.whole.basis, Y, self.groups, one, identity) + offset for one in grid)

    def with_S(self, penalties: Penalties, stopping: Stopping) -> Array:
        """Return the leave-one-out scores (n, L), each with an S that was learned without the row's fold."""
        basis, Y = self.whole.basis, self.response.values
        scores = np.array(self.response.offset)
        assert basis.U is not None
        for fold in np.unique(self.fold_of):
            held = self.fold_of == fold
            S = _learned_S(KnownCells(self.whole.gram, self.response.hiding(held)), penalties, stopping)
            some = replace(basis, U=basis.U[held])
            scores[held] += left_out_scores(some, Y[held], self.groups[held], penalties, S)
        return scores


HeldOutScorer = Folds | LeaveOneOut
