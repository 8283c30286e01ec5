"""Compute f(x) = k(x) αS + bS for encoded rows, dense or sparse."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from jmllc.core.arrays import Array, Matrix, as_sparse, is_sparse, row_of_entries, slices, squared_norms, with_entries
from jmllc.core.kernels import FEW_ROWS, Kernel, manhattan_distances, separations
from jmllc.core.targets import Targets

COMMON_SHARE = 0.1  # of the support rows. A column that more of them use is quicker as a dense one.
SHARED_ENTRIES = 2**18  # at a time

BLOCK_ENTRIES = 2**19  # the most kernel values at a time: a few megabytes, whatever the number of rows
CACHED_ENTRIES = 2**17  # as many as stay in a core's cache. With fewer, threads would mostly wait for the GIL.
REACH = 1e145  # coordinates are cut off where their squares would overflow. The kernel is 0 long before.
SINGLE_REACH = 1e15  # the same for float32

NEAR = 0.01  # a squared distance, in units, below which a root would magnify its rounding error too much
UFUNC_BUFFER = 128  # NumPy copies operands whose rows are shorter than its buffer, which costs more than it saves


@dataclass(frozen=True)
class InvertedIndex:
    """Sparse support rows indexed by column, so that scoring a row reads only the columns that it uses."""

    manhattan: bool  # whether separations are L1 distances, or squared Euclidean ones
    places: Array  # each column's place among the common ones, or −1
    common: Array  # (common columns, m)
    rare: Matrix  # (d, m), with nothing in the common columns
    lengths: Array  # each support row's separation from the origin; for L1, in the rare columns alone

    @classmethod
    def of(cls, support: Matrix, manhattan: bool, dtype: type) -> Self:
        """Index the sparse support rows (m, d), with their values as `dtype`."""
        from scipy.sparse import safely_cast_index_arrays

        rare = support.T.tocsr().astype(dtype, copy=False)
        if rare.nnz < 2**31:
            rare.indices, rare.indptr = safely_cast_index_arrays(rare, np.int32)
        counts = np.diff(rare.indptr)
        is_common = counts > COMMON_SHARE * support.shape[0]
        common = rare[is_common].toarray("F" if manhattan else "C")
        rare.data[np.repeat(is_common, counts)] = 0
        rare.eliminate_zeros()
        if manhattan:
            lengths = np.bincount(rare.indices, np.abs(rare.data), support.shape[0])
        else:
            lengths = squared_norms(support)
        places = np.where(is_common, is_common.cumsum() - 1, -1)
        return cls(manhattan, places, common, rare, lengths.astype(dtype))

    def separations(self, X: Matrix, values: Array) -> Array:
        """Return the separations (n, m) from the support rows, for rows with X's pattern and these `values`.

        The values must have the index's dtype.
        """
        rows = row_of_entries(X)
        places = self.places[X.indices]
        is_common = places >= 0
        D = self._in_common(rows[is_common], places[is_common], values[is_common], X.shape[0])
        lengths = np.bincount(rows, np.abs(values) * ~is_common if self.manhattan else values**2, len(D))
        D += lengths.astype(D.dtype)[:, None]
        D += self.lengths
        shared = np.bincount(rows, self.rare.indptr[X.indices + 1] - self.rare.indptr[X.indices])
        for part in slices(len(D), int(SHARED_ENTRIES // shared.max(initial=1))):
            pointers = X.indptr[part.start : part.stop + 1]
            entries = slice(pointers[0], pointers[-1])
            D[part] -= self._overlaps(X.indices[entries], values[entries], pointers - pointers[0])
        return np.asarray(np.maximum(D, 0, out=D))

    def _in_common(self, rows: Array, places: Array, values: Array, count: int) -> Array:
        """Return ‖x − v‖₁, or else −2x·v, over the common columns, as (count, m)."""
        shape = count, len(self.common)
        if count <= FEW_ROWS and not self.manhattan:  # which then read only the columns that they use
            sparse = as_sparse((-2 * values, places, rows.searchsorted(range(count + 1))), shape)
            return np.asarray(sparse @ self.common)
        dense = np.zeros(shape, values.dtype)
        dense[rows, places] = values
        return manhattan_distances(dense, self.common.T) if self.manhattan else np.asarray(-2 * dense @ self.common)

    def _overlaps(self, columns: Array, values: Array, pointers: Array) -> Array:
        """Return what the shared rare columns of each row and each support row take off the sum of their lengths."""
        found = self.rare[columns]
        x = np.repeat(2 * values, np.diff(found.indptr))
        v = found.data
        x = np.minimum(np.abs(x), 2 * np.abs(v)) * (x * v > 0) if self.manhattan else np.multiply(x, v, out=x)
        # Entries in the same place are added up as the array is made dense.
        pairs = as_sparse((x, found.indices, found.indptr[pointers]), (len(pointers) - 1, len(self.lengths)))
        return np.asarray(pairs.toarray())


@dataclass(frozen=True)
class Familiar:
    """The limits within which ordinary rows lie: near some support row, and not shrunk onto the origin."""

    farthest: float  # a separation from the nearest support row
    shortest: float  # a squared length


@dataclass(frozen=True)
class Scores:
    """The scores of some rows, and which of the rows are unlike the training rows."""

    values: Array  # f(x), (n, L)
    unfamiliar: Array | None  # (n,), or None where it cannot be known
    weak: Targets | None = None  # the rows' own weak labels, if the model can use them
    kinds: Array | None = None  # (n,): then 0 for a row that has none, and otherwise the number of its combiner

    @property
    def unfamiliar_rows(self) -> int:
        """The number of unfamiliar rows, or 0 where that cannot be known."""
        return 0 if self.unfamiliar is None else int(np.count_nonzero(self.unfamiliar))


def block_rows(support_rows: int, width: int) -> int:
    """Return how many rows to score at a time. Each block reads all support rows, so wide ones get larger blocks."""
    return min(max(CACHED_ENTRIES // support_rows, 4 * width), BLOCK_ENTRIES // support_rows)


@dataclass(frozen=True)
class Scorer:
    """Scores encoded rows, by their kernel values against the support rows or by a linear model."""

    kernel: Kernel
    support: Matrix | None  # (m, d); None for a linear model
    coef: Array  # αS (m, L), or WS (d, L)
    intercept: Array
    familiar: Familiar | None = None
    single_index: bool = False  # whether sparse rows are compared in float32, which training has found to agree

    @cached_property
    def _support_norms(self) -> Array:
        return squared_norms(self.support)

    @cached_property
    def _index(self) -> InvertedIndex:
        dtype = np.float32 if self.single_index else np.float64
        return InvertedIndex.of(self.support, self.kernel.name == "laplacian", dtype)

    def separations(self, X: Matrix) -> Array:
        """Return the separations (n, m) between encoded rows and the support rows. See `jmllc.core.kernels`."""
        reach = SINGLE_REACH if self.single_index else REACH
        values = np.maximum(np.minimum(X.data if is_sparse(X) else X, reach), -reach)
        if is_sparse(X):
            return self._index.separations(X, values.astype(self._index.common.dtype, copy=False))
        return separations(self.kernel.name, values, self.support, self._support_norms)

    def _narrowed(self, X: Matrix) -> Matrix:
        """Return X in the coefficients' dtype. A text model's are float32, and float64 rows would convert them all."""
        if self.coef.dtype == X.dtype:
            return X
        return with_entries(X, X.data.clip(-SINGLE_REACH, SINGLE_REACH).astype(self.coef.dtype))

    def score(self, X: Matrix) -> Scores:
        """Return the scores (n, L) of encoded rows (n, d), and which rows are unfamiliar."""
        if self.support is None:
            return Scores(self._narrowed(X) @ self.coef + self.intercept, None)
        count = X.shape[0]
        values = np.empty((count, len(self.intercept)))
        nearest = np.empty(count)
        for rows in slices(count, block_rows(*self.support.shape)):
            D = self.separations(X if rows.stop - rows.start == count else X[rows])
            nearest[rows] = D.min(axis=1)
            values[rows] = self.kernel.overwrite(D) @ self.coef
        return Scores(values + self.intercept, self.unfamiliar(X, nearest))

    def unfamiliar(self, X: Matrix, nearest: Array) -> Array | None:
        """Return a mask (n,) of the rows outside the familiar limits, or None if the model has no limits.

        `nearest` is each row's separation from its nearest support row.
        """
        if self.familiar is None:
            return None
        return np.asarray((nearest > self.familiar.farthest) | (squared_norms(X) < self.familiar.shortest))


@dataclass(frozen=True)
class SinglePrecision:
    """A faster copy of a dense kernel scorer, in float32."""

    unit: float  # the length in which the kernel is exp(−separation), or exp(−√separation) if it is exponential
    # A column for each support row v: [2v, −‖v‖², −1], so that one product gives −‖u − v‖², or v for L1 distances.
    table: Array
    typical: float  # taken from the kernel values, since rounding errors grow with the size of what is summed
    coef: Array  # float64 where it is so large that the kernel values must be too. Separations are still float32.
    intercept: Array

    @classmethod
    def of(cls, scorer: Scorer, coef_type: type = np.float32) -> Self:
        """Build the copy of a scorer that has dense support rows, with its coefficients as `coef_type`."""
        assert scorer.support is not None
        kernel = scorer.kernel
        count, width = scorer.support.shape
        sample = scorer.support[:: 1 + count // 200]
        unit = kernel.sigma * (2**0.5 if kernel.name == "rbf" else 1)
        typical = float(np.float32(kernel.between(sample, sample).mean()))
        table = np.full((width if kernel.name == "laplacian" else width + 2, count), -1, np.float32)
        for rows in slices(count, BLOCK_ENTRIES // width):
            V = scorer.support[rows] / unit
            table[: width + 1, rows] = V.T if kernel.name == "laplacian" else np.vstack([2 * V.T, -squared_norms(V)])
        intercept = scorer.intercept + typical * scorer.coef.sum(axis=0)
        return cls(unit, table, typical, scorer.coef.astype(coef_type), intercept)

    def score(self, X: Array, exact: Scorer) -> Scores:
        """Return the scores (n, L) of encoded rows (n, d). `exact` is the scorer that this was copied from."""
        name = exact.kernel.name
        U = np.ones((len(X), X.shape[1] + 2), np.float32)
        U[:, :-2] = np.maximum(np.minimum(X * (1 / self.unit), SINGLE_REACH), -SINGLE_REACH)
        U[:, -1] = squared_norms(U[:, :-2])
        values = np.empty((len(X), len(self.intercept)))
        largest = np.empty(len(X))
        for rows in slices(len(X), block_rows(len(self.coef), X.shape[1])):
            K = self._negated_manhattan(U[rows, :-2]) if name == "laplacian" else U[rows] @ self.table
            largest[rows] = K.max(axis=1)
            if name == "exponential":
                self._take_roots(K, X[rows], exact.support)
            K = K.astype(self.coef.dtype, copy=False)
            np.exp(K, out=K)
            K -= self.typical
            values[rows] = K @ self.coef
        nearest = largest * -(self.unit if name == "laplacian" else self.unit**2)
        return Scores(values + self.intercept, exact.unfamiliar(X, nearest))

    def _negated_manhattan(self, U: Array) -> Array:
        """Return −‖u − v‖₁ (n, m), computed for as many rows and columns at a time as stay in the cache."""
        width, count = self.table.shape
        K = np.zeros((len(U), count), np.float32)
        minus_ones = np.full(width, -1, np.float32)
        with np.errstate():  # which also restores the buffer's size
            np.setbufsize(UFUNC_BUFFER)
            for columns in slices(width, 2 * CACHED_ENTRIES // count):
                table = self.table[columns, None]
                for rows in slices(len(U), 2 * CACHED_ENTRIES // table.size):
                    gaps = np.subtract(table, U[rows, columns].T[:, :, None], order="C").reshape(len(table), -1)
                    K[rows] += (minus_ones[columns] @ np.abs(gaps, out=gaps)).reshape(-1, count)
        return K

    def _take_roots(self, K: Array, X: Array, support: Matrix) -> None:
        """Turn −‖u − v‖² into −‖u − v‖, measuring the nearest pairs again in float64."""
        rows, columns = np.divmod(np.flatnonzero(K > -NEAR), K.shape[1])
        for part in slices(len(rows), CACHED_ENTRIES // X.shape[1]):
            K[rows[part], columns[part]] = squared_norms(X[rows[part]] - support[columns[part]]) / self.unit**2
        np.negative(np.sqrt(np.abs(K, out=K), out=K), out=K)
