"""f(x) = k(x) αS + bS for encoded rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jmllc.core.arrays import Array, Matrix, is_sparse, slices, squared_norms, with_entries
from jmllc.core.kernels import Kernel, separations

BLOCK_ENTRIES = 2**19  # kernel values at a time: a few megabytes, whatever the number of rows
REACH = 1e145  # coordinates are cut off where their squares would overflow. The kernel is 0 long before.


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


def unfamiliarity_warnings(unfamiliar: int, rows: int) -> list[str]:
    problem = f"{unfamiliar:,} rows are unlike any in training, where 1% is usual. Check the columns' units."
    return [problem] if unfamiliar > 2 + 0.05 * rows else []


@dataclass(frozen=True)
class Scorer:
    kernel: Kernel
    support: Matrix | None  # (m, d); None for a linear model
    coef: Array  # αS (m, L), or WS (d, L)
    intercept: Array
    familiar: Familiar | None = None

    @cached_property
    def _support_norms(self) -> Array:
        return squared_norms(self.support)

    def separations(self, X: Matrix) -> Array:
        values = np.maximum(np.minimum(X.data if is_sparse(X) else X, REACH), -REACH)
        X = with_entries(X, values) if is_sparse(X) else values
        return separations(self.kernel.name, X, self.support, self._support_norms)

    def score(self, X: Matrix) -> Scores:
        if self.support is None:
            return Scores(X @ self.coef + self.intercept, None)
        count = X.shape[0]
        values, nearest = np.empty((count, len(self.intercept))), np.empty(count)
        # Sparse products have a high cost for each call, so they take larger blocks.
        for rows in slices(count, BLOCK_ENTRIES * (8 if is_sparse(X) else 1) // len(self.coef)):
            D = self.separations(X if rows.stop - rows.start == count else X[rows])
            nearest[rows] = D.min(axis=1)
            values[rows] = self.kernel.overwrite(D) @ self.coef
        return Scores(values + self.intercept, self.unfamiliar(X, nearest))

    def unfamiliar(self, X: Matrix, nearest: Array) -> Array | None:
        """`nearest` is each row's separation from its nearest support row."""
        if self.familiar is None:
            return None
        return np.asarray((nearest > self.familiar.farthest) | (squared_norms(X) < self.familiar.shortest))
