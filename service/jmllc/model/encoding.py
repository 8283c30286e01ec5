"""From typed rows to the vectors that a kernel compares. Encoders are plain data, applied with NumPy."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol

import numpy as np

from jmllc.core.arrays import (
    Array,
    Matrix,
    as_dense,
    as_sparse,
    is_sparse,
    row_of_entries,
    squared_norms,
    stacked,
    with_entries,
)
from jmllc.model.cells import loose_spelling
from jmllc.model.schema import Rows

Scale = Literal["none", "standard", "minmax", "rank", "unit", "tfidf", "sqrt", "sqrt-tfidf"]
ROW_SCALES = ("unit", "tfidf", "sqrt", "sqrt-tfidf")  # these end by giving each row a length of 1
WIDEST_DENSE_ONE_HOT = 256


class Block(Protocol):
    """Encodes one group of features."""

    @property
    def width(self) -> int: ...

    def encode(self, rows: Rows) -> Matrix: ...


def filled(X: Matrix, fill: Array) -> Matrix:
    """X with each missing value replaced by its column's `fill`."""
    if is_sparse(X):
        return with_entries(X, np.where(np.isnan(X.data), fill[X.indices], X.data))
    missing = np.isnan(X)
    return np.where(missing, fill, X) if missing.any() else X


def times_columns(X: Matrix, factors: Array) -> Matrix:
    return with_entries(X, X.data * factors[X.indices]) if is_sparse(X) else X * factors


def unit_rows(X: Matrix) -> Matrix:
    lengths = np.sqrt(squared_norms(X))
    lengths[lengths == 0] = 1
    return with_entries(X, X.data / lengths[row_of_entries(X)]) if is_sparse(X) else X / lengths[:, None]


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
    """Numbers, booleans and dates: fill, [bound], [root], less `offset`, [rank], times `factor`, [unit length]."""

    scale: Scale
    sparse: bool
    fill: Array
    offset: Array
    factor: Array
    ranks: Ranks | None = None
    # The least and most of each column (2, d), infinite but for dates. Time moves on, and a kernel would find
    # every new row unlike all that it knows.
    bounds: Array | None = None

    @property
    def width(self) -> int:
        return len(self.fill)

    def encode(self, rows: Rows) -> Matrix:
        X = filled(as_sparse(rows.numbers) if self.sparse else as_dense(rows.numbers), self.fill)
        if self.bounds is not None:
            X = with_entries(X, X.data.clip(*self.bounds[:, X.indices])) if self.sparse else X.clip(*self.bounds)
        if self.scale.startswith("sqrt"):
            X = signed_root(X)
        if not self.sparse:
            X = X - self.offset
        elif self.offset.any():
            X = X - as_sparse(np.ones((len(rows), 1))) @ as_sparse(self.offset[None])
        X = times_columns(self.ranks.of(X) if self.ranks else X, self.factor)
        return unit_rows(X) if self.scale in ROW_SCALES else X


@dataclass(frozen=True)
class GapBlock:
    """Which numbers are missing, for the columns that had gaps in training: a gap can be a sign of its own."""

    columns: Array
    factor: Array

    @property
    def width(self) -> int:
        return len(self.columns)

    def encode(self, rows: Rows) -> Matrix:
        return np.isnan(as_dense(rows.numbers[:, self.columns])) * self.factor


@dataclass(frozen=True)
class CategoryBlock:
    """One-hot columns. A missing value is the category "", and an unseen one sets no column."""

    columns: list[int]
    categories: list[list[str]]
    factor: Array

    @property
    def width(self) -> int:
        return len(self.factor)

    @cached_property
    def _places(self) -> list[tuple[dict[str, int], dict[str, int]]]:
        places, start = [], 0
        for names in self.categories:
            exact = {name: start + at for at, name in enumerate(names)}
            loose: dict[str, int] = {}
            for name, place in exact.items():
                loose[loose_spelling(name)] = -1 if loose_spelling(name) in loose else place
            places.append((exact, loose))
            start += len(names)
        return places

    def encode(self, rows: Rows) -> Matrix:
        places = np.array(
            [
                [exact[name] if name in exact else loose.get(loose_spelling(name), -1) for name in rows.strings[:, at]]
                for at, (exact, loose) in zip(self.columns, self._places, strict=True)
            ],
            dtype=int,
        ).T
        hot = np.nonzero(places >= 0)[0], places[places >= 0]
        if self.width > WIDEST_DENSE_ONE_HOT:
            return as_sparse((self.factor[hot[1]], hot), (len(rows), self.width))
        X = np.zeros((len(rows), self.width))
        X[hot] = self.factor[hot[1]]
        return X


@dataclass(frozen=True)
class Encoder:
    """Blocks side by side, each with a weight so that none drowns the others."""

    blocks: list[Block]
    weights: list[float]

    @property
    def width(self) -> int:
        return sum(block.width for block in self.blocks)

    def combine(self, parts: list[Matrix]) -> Matrix:
        return stacked([X if weight == 1 else X * weight for X, weight in zip(parts, self.weights, strict=True)], 1)

    def encode(self, rows: Rows) -> Matrix:
        return self.combine([block.encode(rows) for block in self.blocks])
