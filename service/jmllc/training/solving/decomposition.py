"""Carry out a plan: from encoded rows to the basis in which JMLLC is solved."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from jmllc.core.arrays import Array, Matrix, as_dense, column_means, is_sparse, slices, squared_norms
from jmllc.core.bases import (
    Basis,
    FeatureBasis,
    Moments,
    column_basis,
    eigen_basis,
    independent_landmarks,
    landmark_basis,
)
from jmllc.core.correlations import PairSums
from jmllc.core.hashing import lowest, scrambled
from jmllc.core.kernels import Kernel, KernelName, distance_total, inner_products, paper_bandwidth, separations
from jmllc.core.krylov import TiledKernel, krylov_basis, linear_products
from jmllc.core.unknown import Gram
from jmllc.machine import in_parallel
from jmllc.model.inputs.identity import content_keys
from jmllc.model.inputs.schema import Rows
from jmllc.model.scorer import Scorer
from jmllc.training.solving.planning import CHUNK_ROWS, Plan

Summable = TypeVar("Summable", Moments, PairSums)

BANDWIDTH_ROWS = 2000
# Of one kernel value. The root in the exponential kernel magnifies it between rows that nearly repeat.
SINGLE_PRECISION_ERROR = {"rbf": 1e-7, "laplacian": 1e-7, "exponential": 2e-6}


@dataclass(frozen=True)
class Problem:
    plan: Plan
    kernel: KernelName
    sigma: float | None
    least_ridge: float  # the smallest that the basis must serve
    tolerance: float  # of the Krylov basis
    seed: int
    masked: bool = False  # whether some labels are unknown


@dataclass(frozen=True)
class Decomposition:
    basis: Basis
    kernel: Kernel
    support: Matrix | None = None
    support_rows: Array | None = None  # their places among the rows given
    products: Gram | None = None  # a Krylov basis keeps these only for unknown labels, since they are large

    @cached_property
    def gram(self) -> Gram:
        return self.products or Gram.of(self.basis)

    def scorer(self, coef: Array, intercept: Array) -> Scorer:
        return Scorer(self.kernel, self.support, np.ascontiguousarray(coef), intercept)


@dataclass(frozen=True)
class FeatureMap:
    """Encoded rows to features whose moments add up: kernel values at the landmarks, or the columns themselves."""

    kernel: Kernel
    landmarks: Matrix | None
    shift: Array  # near the features' means, so that centring the moments cancels nothing

    def features(self, X: Matrix, shift: Array) -> Array:
        """Less `shift`. Dense rows go a few at a time, so that the element-wise steps stay in the cache."""
        if self.landmarks is None:
            return np.asarray(as_dense(X) - shift)
        features, norms = np.empty((X.shape[0], len(shift))), squared_norms(self.landmarks)
        for rows in slices(len(features), len(features) if is_sparse(X) else max(128, X.shape[1])):
            D = separations(self.kernel.name, X[rows], self.landmarks, norms)
            np.subtract(self.kernel.overwrite(D), shift, out=features[rows])
        return features

    def moments(self, chunk: tuple[Matrix, Array]) -> Moments:
        return Moments.of(self.features(chunk[0], self.shift), chunk[1])

    def total(self, chunks: Iterable[tuple[Matrix, Array]]) -> Moments | None:
        """The moments of chunks of encoded rows and their targets; None if there are no rows."""
        pieces = ((X[rows], Y[rows]) for X, Y in chunks for rows in slices(len(Y), CHUNK_ROWS))
        return summed(in_parallel(self.moments, pieces))


def summed(parts: Iterable[Summable | None]) -> Summable | None:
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
    def of(cls, X: Matrix, problem: Problem) -> Self:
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
        kernel, support = Kernel(problem.kernel, sigma), X[rows]
        K = kernel.between(support, support)
        independent, factor = independent_landmarks(K)
        return cls(
            FeatureMap(kernel, support[independent], K.mean(axis=0)[independent]), support, rows, independent, factor
        )

    def basis(self, moments: Moments) -> FeatureBasis:
        if self.factor is None:
            return column_basis(moments, self.map.shift)
        return landmark_basis(moments, self.map.shift, self.factor)

    def decomposition(self, basis: Basis) -> Decomposition:
        if self.support is None:
            return Decomposition(basis, self.map.kernel)
        count, back = self.support.shape[0], basis.back

        def spread(values: Array) -> Array:
            everywhere = np.zeros((count, *values.shape[1:]))
            everywhere[self.independent] = values
            return everywhere

        basis = replace(basis, back=lambda Z: spread(back(Z)), centre=spread(basis.centre))
        return Decomposition(basis, self.map.kernel, self.support, self.support_rows)

    def in_memory(self, X: Matrix, moments: Moments, with_rows: bool) -> Decomposition:
        found = self.basis(moments)
        if not with_rows:
            return self.decomposition(found.basis)
        U, V = np.empty((X.shape[0], len(found.basis.w))), found.projection()
        for rows in slices(len(U), CHUNK_ROWS):
            U[rows] = self.map.features(X[rows], found.basis.centre) @ V
        return self.decomposition(replace(found.basis, U=U))


def decompose(X: Matrix, Y: Array, problem: Problem, with_rows: bool) -> Decomposition:
    """`with_rows` asks for the basis's U, which leave-one-out scores, unknown labels and the logistic loss need."""
    plan, name = problem.plan, problem.kernel
    if plan.basis in ("landmarks", "columns"):
        space = FeatureSpace.of(X, problem)
        moments = space.map.total([(X, Y)])
        assert moments is not None
        return space.in_memory(X, moments, with_rows)
    if plan.basis == "krylov":
        return _krylov(X, Y, problem)
    if name == "linear":
        return Decomposition(eigen_basis(inner_products(X, X), Y).for_linear(X, column_means(X)), Kernel(name))
    D = separations(name, X, X)
    kernel = Kernel(name, problem.sigma or paper_bandwidth(distance_total(name, D), len(D)))
    return Decomposition(eigen_basis(kernel.overwrite(D), Y), kernel, X, np.arange(len(Y)))


def _krylov(X: Matrix, Y: Array, problem: Problem) -> Decomposition:
    name, linear = problem.kernel, problem.kernel == "linear"
    if linear:
        multiply, kernel = linear_products(X), Kernel(name)
    else:
        # Each score sums about n rounding errors, weighted by α, which is of the order of 1/ridge.
        single = SINGLE_PRECISION_ERROR[name] * np.sqrt(len(Y)) / problem.least_ridge <= 10 * problem.tolerance
        multiply = TiledKernel(X, name, problem.sigma, np.float32 if single else np.float64)
        kernel = multiply.kernel

    def basis_for(targets: Array) -> Basis:
        basis = krylov_basis(multiply, targets, problem.least_ridge, problem.plan.size, problem.tolerance)
        return basis.for_linear(X, column_means(X)) if linear else basis

    support, rows = (None, None) if linear else (X, np.arange(len(Y)))
    return Decomposition(
        basis_for(Y), kernel, support, rows, Gram(len(Y), multiply, basis_for) if problem.masked else None
    )
