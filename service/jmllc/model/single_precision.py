"""A faster copy of a dense kernel scorer, in float32."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jmllc.core.arrays import Array, Matrix, slices, squared_norms
from jmllc.model.scorer import BLOCK_ENTRIES, CACHED_ENTRIES, SINGLE_REACH, Scorer, Scores, block_rows

NEAR = 0.01  # a squared distance, in units, below which a root would magnify its rounding error too much
UFUNC_BUFFER = 128  # NumPy copies operands whose rows are shorter than its buffer, which costs more than it saves


@dataclass(frozen=True)
class SinglePrecision:
    unit: float  # the length in which the kernel is exp(−separation), or exp(−√separation) if it is exponential
    # A column for each support row v: [2v, −‖v‖², −1], so that one product gives −‖u − v‖², or v for L1 distances.
    table: Array
    typical: float  # taken from the kernel values, since rounding errors grow with the size of what is summed
    coef: Array  # float64 where it is so large that the kernel values must be too. Separations are still float32.
    intercept: Array

    @classmethod
    def of(cls, scorer: Scorer, coef_type: type = np.float32) -> Self:
        assert scorer.support is not None
        kernel, some = scorer.kernel, scorer.support[:: 1 + len(scorer.support) // 200]
        unit = kernel.sigma * (2**0.5 if kernel.name == "rbf" else 1)
        typical, (count, width) = float(np.float32(kernel.between(some, some).mean())), scorer.support.shape
        table = np.full((width if kernel.name == "laplacian" else width + 2, count), -1, np.float32)
        for rows in slices(count, BLOCK_ENTRIES // width):
            V = scorer.support[rows] / unit
            table[: width + 1, rows] = V.T if kernel.name == "laplacian" else np.vstack([2 * V.T, -squared_norms(V)])
        intercept = scorer.intercept + typical * scorer.coef.sum(axis=0)
        return cls(unit, table, typical, scorer.coef.astype(coef_type), intercept)

    def score(self, X: Array, exact: Scorer) -> Scores:
        name = exact.kernel.name
        U = np.ones((len(X), X.shape[1] + 2), np.float32)
        U[:, :-2] = np.maximum(np.minimum(X * (1 / self.unit), SINGLE_REACH), -SINGLE_REACH)
        U[:, -1] = squared_norms(U[:, :-2])
        values, largest = np.empty((len(X), len(self.intercept))), np.empty(len(X))
        for rows in slices(len(X), block_rows(len(self.coef), X.shape[1])):
            K = self._less_manhattan(U[rows, :-2]) if name == "laplacian" else U[rows] @ self.table
            largest[rows] = K.max(axis=1)
            if name == "exponential":
                self._take_roots(K, X[rows], exact.support)
            K = K.astype(self.coef.dtype, copy=False)
            np.exp(K, out=K)
            K -= self.typical
            values[rows] = K @ self.coef
        nearest = largest * -(self.unit if name == "laplacian" else self.unit**2)
        return Scores(values + self.intercept, exact.unfamiliar(X, nearest))

    def _less_manhattan(self, U: Array) -> Array:
        """−‖u − v‖₁, for as many rows and columns at a time as stay in the cache."""
        width, count = self.table.shape
        K, minus_ones = np.zeros((len(U), count), np.float32), np.full(width, -1, np.float32)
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
