"""Correlations between labels, or their errors, over the rows on which both are known."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from jmllc.core.arrays import Array, as_dense, as_sparse, ratio
from jmllc.core.targets import Targets


def pair_counts(targets: Targets) -> tuple[Array, Array]:
    """[k, l]: the rows that have both labels, and the rows that have k and on which l is known."""
    true = as_sparse(targets.positive.T).astype(np.float64)
    both = as_dense(true @ true.T)
    if targets.complete:
        return both, np.broadcast_to(both.diagonal()[:, None], both.shape)
    return both, true @ targets.known.astype(np.float64)


@dataclass(frozen=True)
class PairSums:
    """Sums over the rows on which two columns are both known. Each broadcasts to (L, L), and those of chunks add up."""

    rows: Array
    sums: Array  # of the first of the two columns
    squares: Array
    products: Array

    @classmethod
    def of(cls, values: Array, known: Array) -> Self:
        values = np.where(known, values, 0.0)
        if not known.all():
            both = known.astype(np.float64)
            return cls(both.T @ both, values.T @ both, (values**2).T @ both, values.T @ values)
        products = values.T @ values
        return cls(np.array([[len(values)]]), values.sum(axis=0)[:, None], products.diagonal()[:, None], products)

    @classmethod
    def of_labels(cls, targets: Targets) -> Self:
        both, checked = pair_counts(targets)
        if targets.complete:
            return cls(np.array([[len(targets)]]), checked[:, :1], checked[:, :1], both)
        known = targets.known.astype(np.float64)
        return cls(known.T @ known, checked, checked, both)

    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, part.name) + getattr(other, part.name) for part in fields(self)))

    @property
    def known(self) -> Array:
        """The number of rows on which each column is known."""
        return np.broadcast_to(self.rows, self.products.shape).diagonal()

    @property
    def totals(self) -> Array:
        return np.broadcast_to(self.sums, self.products.shape).diagonal()

    @property
    def correlations(self) -> Array:
        """Pearson's; NaN where either column is constant."""
        covariance = self.products - ratio(self.sums * self.sums.T, self.rows)
        variance = self.squares - ratio(self.sums**2, self.rows)
        spread = np.sqrt(np.where(variance > 1e-12 * self.squares, variance, np.nan))
        return np.asarray(np.clip(covariance / (spread * spread.T), -1, 1))
