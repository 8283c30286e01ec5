"""f(x) = k(x) αS + bS for encoded rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jmllc.core.arrays import Array, Matrix, is_sparse, slices, squared_norms, with_entries
from jmllc.core.kernels import Kernel, separations
from jmllc.model.inverted_index import InvertedIndex

BLOCK_ENTRIES = 2**19  # the most kernel values at a time: a few megabytes, whatever the number of rows
CACHED_ENTRIES = 2**16  # as many as stay in a core's cache from one pass to the next
REACH = 1e145  # coordinates are cut off where their squares would overflow. The kernel is 0 long before.
SINGLE_REACH = 1e15  # the same for float32


@dataclass(frozen=True)
class Familiar:
    """Where ordinary rows lie: near some support row, and not shrunk onto the origin."""

    farthest: float  # a separation from the nearest support row
    shortest: float  # a squared length


@dataclass(frozen=True)
class Scores:
    values: Array  # f(x), (n, L)
    unfamiliar: Array | None  # (n,), or None where it cannot be known

    @property
    def unfamiliar_rows(self) -> int:
        return 0 if self.unfamiliar is None else int(np.count_nonzero(self.unfamiliar))


def block_rows(support_rows: int, width: int) -> int:
    """The rows to score at a time. Every block reads all the support rows, so wide ones take larger blocks."""
    return min(max(CACHED_ENTRIES // support_rows, 4 * width), BLOCK_ENTRIES // support_rows)


@dataclass(frozen=True)
class Scorer:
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
        return InvertedIndex.of(
            self.support, self.kernel.name == "laplacian", np.float32 if self.single_index else np.float64
        )

    def separations(self, X: Matrix) -> Array:
        reach = SINGLE_REACH if self.single_index else REACH
        values = np.maximum(np.minimum(X.data if is_sparse(X) else X, reach), -reach)
        if is_sparse(X):
            return self._index.separations(X, values.astype(self._index.common.dtype, copy=False))
        return separations(self.kernel.name, values, self.support, self._support_norms)

    def _narrowed(self, X: Matrix) -> Matrix:
        """A text model's coefficients are float32, and a product with float64 rows would convert them all."""
        if self.coef.dtype == X.dtype:
            return X
        return with_entries(X, X.data.clip(-SINGLE_REACH, SINGLE_REACH).astype(self.coef.dtype))

    def score(self, X: Matrix) -> Scores:
        if self.support is None:
            return Scores(self._narrowed(X) @ self.coef + self.intercept, None)
        count = X.shape[0]
        values, nearest = np.empty((count, len(self.intercept))), np.empty(count)
        for rows in slices(count, block_rows(*self.support.shape)):
            D = self.separations(X if rows.stop - rows.start == count else X[rows])
            nearest[rows] = D.min(axis=1)
            values[rows] = self.kernel.overwrite(D) @ self.coef
        return Scores(values + self.intercept, self.unfamiliar(X, nearest))

    def unfamiliar(self, X: Matrix, nearest: Array) -> Array | None:
        """`nearest` is each row's separation from its nearest support row."""
        if self.familiar is None:
            return None
        return np.asarray((nearest > self.familiar.farthest) | (squared_norms(X) < self.familiar.shortest))
