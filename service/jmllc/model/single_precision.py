"""A faster twin of a dense RBF scorer: two float32 products and one exponential."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jmllc.core.arrays import Array, slices, squared_norms
from jmllc.model.scorer import BLOCK_ENTRIES, Scorer, Scores

REACH = 1e15  # in units, so that squares stay within float32


@dataclass(frozen=True)
class SinglePrecision:
    unit: float  # σ√2, in which the kernel is exp(2u·v − ‖v‖² − ‖u‖²)
    table: Array  # a column [2v, −‖v‖², −1] for each support row v, so that one product gives the exponents
    typical: float  # taken from the kernel values, since rounding errors grow with the size of what is summed
    coef: Array
    intercept: Array

    @classmethod
    def of(cls, scorer: Scorer) -> Self:
        assert scorer.support is not None
        unit, some = scorer.kernel.sigma * 2**0.5, scorer.support[:: 1 + len(scorer.support) // 200]
        V, typical = scorer.support / unit, float(np.float32(scorer.kernel.between(some, some).mean()))
        table = np.vstack([2 * V.T, -squared_norms(V), np.full(len(V), -1)]).astype(np.float32, order="C")
        intercept = scorer.intercept + typical * scorer.coef.sum(axis=0)
        return cls(unit, table, typical, scorer.coef.astype(np.float32), intercept)

    def score(self, X: Array, twin: Scorer) -> Scores:
        U = np.ones((len(X), X.shape[1] + 2), np.float32)
        U[:, :-2] = X.clip(-REACH * self.unit, REACH * self.unit) * (1 / self.unit)
        U[:, -1] = squared_norms(U[:, :-2])
        values, largest = np.empty((len(X), len(self.intercept))), np.empty(len(X))
        for rows in slices(len(X), BLOCK_ENTRIES // len(self.coef)):
            K = U[rows] @ self.table
            largest[rows] = K.max(axis=1)
            np.exp(K, out=K)
            K -= self.typical
            values[rows] = K @ self.coef
        return Scores(values + self.intercept, twin.unfamiliar(X, largest * -(self.unit**2)))
