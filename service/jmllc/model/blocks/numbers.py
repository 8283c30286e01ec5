"""Numbers, booleans and dates: filled, scaled, and with their gaps marked."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from jmllc.core.arrays import (
    Array,
    Matrix,
    as_dense,
    as_sparse,
    is_sparse,
    slices,
    unit_rows,
    with_entries,
)
from jmllc.model.inputs.schema import Rows

Scale = Literal["none", "standard", "minmax", "rank", "unit", "tfidf", "sqrt", "sqrt-tfidf"]
ROW_SCALES = ("unit", "tfidf", "sqrt", "sqrt-tfidf")  # these end by giving each row a length of 1
CELLS_AT_A_TIME = 2**18  # each step makes a copy


def filled(X: Matrix, fill: Array) -> Matrix:
    """X with each missing value replaced by its column's `fill`."""
    if is_sparse(X):
        return with_entries(X, np.where(np.isnan(X.data), fill[X.indices], X.data))
    missing = np.isnan(X)
    return np.where(missing, fill, X) if missing.any() else X


def times_columns(X: Matrix, factors: Array) -> Matrix:
    return with_entries(X, X.data * factors[X.indices]) if is_sparse(X) else X * factors


def signed_root(X: Matrix) -> Matrix:
    return with_entries(X, signed_root(X.data)) if is_sparse(X) else np.copysign(np.sqrt(np.abs(X)), X)


@dataclass(frozen=True)
class Ranks:
    """Every column's quantile curve laid end to end, column j over [2j, 2j + 1], for one call to `interp`."""

    spans: Array
    knots: Array
    ranks: Array

    def of(self, above_minimum: Array) -> Array:
        shares = above_minimum / self.spans
        inside = np.clip(shares, 0, 1)
        # Values beyond the training range keep their distance, so that wrong units still look unfamiliar.
        return np.asarray(np.interp(inside + 2 * np.arange(len(self.spans)), self.knots, self.ranks) + shares - inside)


@dataclass(frozen=True)
class NumberBlock:
    """The table's numbers, or a vector: fill, [bound], [root], less `offset`, [rank], times `factor`, [unit length]."""

    scale: Scale
    sparse: bool
    fill: Array
    offset: Array
    factor: Array
    ranks: Ranks | None = None
    # The least and most of each column (2, d), infinite but for dates. New rows have later dates, which would put
    # them far from every support row.
    bounds: Array | None = None
    vector: int | None = None  # if these are a vector's numbers, where it starts in `Rows.vectors`

    @property
    def width(self) -> int:
        return len(self.fill)

    def encode(self, rows: Rows) -> Matrix:
        numbers = rows.numbers if self.vector is None else rows.vector(self.vector, self.width)
        if self.sparse or len(rows) * self.width <= CELLS_AT_A_TIME:
            return self._scaled(numbers)
        X = np.empty(numbers.shape)
        for part in slices(len(rows), CELLS_AT_A_TIME // self.width):
            X[part] = self._scaled(numbers[part])
        return X

    def _scaled(self, numbers: Matrix) -> Matrix:
        X = filled(as_sparse(numbers) if self.sparse else as_dense(numbers), self.fill)
        if self.bounds is not None:
            X = with_entries(X, X.data.clip(*self.bounds[:, X.indices])) if self.sparse else X.clip(*self.bounds)
        if self.scale.startswith("sqrt"):
            X = signed_root(X)
        if not self.sparse:
            X = X - self.offset
        elif self.offset.any():
            X = X - as_sparse(np.ones((X.shape[0], 1))) @ as_sparse(self.offset[None])
        X = times_columns(self.ranks.of(X) if self.ranks else X, self.factor)
        return unit_rows(X) if self.scale in ROW_SCALES else X


@dataclass(frozen=True)
class GapBlock:
    """Which numbers are missing, for the columns that had gaps in training: a gap can itself be informative."""

    columns: Array
    factor: Array

    @property
    def width(self) -> int:
        return len(self.columns)

    def encode(self, rows: Rows) -> Matrix:
        return np.isnan(as_dense(rows.numbers[:, self.columns])) * self.factor
