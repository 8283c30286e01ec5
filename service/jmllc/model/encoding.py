"""Encode typed rows as the vectors that a kernel compares."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Literal, Protocol, Self

import numpy as np

from jmllc.core.arrays import Array, Matrix, as_dense, as_sparse, is_sparse, slices, stacked, unit_rows, with_entries
from jmllc.model.cells import JOINER, SEPARATORS, loose_spelling
from jmllc.model.schema import Rows
from jmllc.model.sentences import EncoderBlock, SentenceEncoder

Scale = Literal["none", "standard", "minmax", "rank", "unit", "tfidf", "sqrt", "sqrt-tfidf"]
ROW_SCALES = ("unit", "tfidf", "sqrt", "sqrt-tfidf")  # these end by giving each row a length of 1
ENCODED_CELLS = 2**18  # each step makes a copy

WIDEST_DENSE_ONE_HOT = 256


# Numbers, booleans and dates: filled, scaled, and with their gaps marked.


def filled(X: Matrix, fill: Array) -> Matrix:
    """Return X (n, d) with each missing value replaced by its column's entry in `fill` (d,)."""
    if is_sparse(X):
        return with_entries(X, np.where(np.isnan(X.data), fill[X.indices], X.data))
    missing = np.isnan(X)
    return np.where(missing, fill, X) if missing.any() else X


def times_columns(X: Matrix, factors: Array) -> Matrix:
    """Return X (n, d) with each column multiplied by its entry in `factors` (d,)."""
    return with_entries(X, X.data * factors[X.indices]) if is_sparse(X) else X * factors


def signed_root(X: Matrix) -> Matrix:
    """Return the square root of each entry's magnitude, with the entry's sign."""
    return with_entries(X, signed_root(X.data)) if is_sparse(X) else np.copysign(np.sqrt(np.abs(X)), X)


@dataclass(frozen=True)
class Ranks:
    """Every column's quantile curve laid end to end, column j over [2j, 2j + 1], for one call to `interp`."""

    spans: Array
    knots: Array
    ranks: Array

    def of(self, above_minimum: Array) -> Array:
        """Return the rank of each value (n, d), from 0 to 1 in the training range.

        Values are less their column's minimum.
        """
        shares = above_minimum / self.spans
        inside = np.clip(shares, 0, 1)
        # Values beyond the training range keep their distance, so that wrong units still look unfamiliar.
        return np.asarray(np.interp(inside + 2 * np.arange(len(self.spans)), self.knots, self.ranks) + shares - inside)


@dataclass(frozen=True)
class NumberBlock:
    """Encodes the table's numbers, or those of one vector feature.

    In order, it fills gaps, clips to any `bounds`, takes any root, subtracts `offset`, takes any `ranks`, multiplies by
    `factor`, and under a row scale gives each row a length of 1.
    """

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
        if self.sparse or len(rows) * self.width <= ENCODED_CELLS:
            return self._scaled(numbers)
        X = np.empty(numbers.shape)
        for part in slices(len(rows), ENCODED_CELLS // self.width):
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
    """Encodes which numbers are missing, in the columns that had gaps in training. A gap can be informative."""

    columns: Array
    factor: Array

    @property
    def width(self) -> int:
        return len(self.columns)

    def encode(self, rows: Rows) -> Matrix:
        return np.isnan(as_dense(rows.numbers[:, self.columns])) * self.factor


# Categories, and sets of them, as a column for each.


@dataclass(frozen=True)
class CategoryBlock:
    """Encodes categories as one-hot columns. A missing value is the category "", and an unseen one sets no column.

    A set has the length of one category, shared among its members.
    """

    columns: list[int]
    categories: list[list[str]]
    factor: Array
    sets: bool = False

    @property
    def width(self) -> int:
        return len(self.factor)

    @cached_property
    def _places(self) -> list[tuple[dict[str, int], dict[str, int]]]:
        """For each feature, the encoded column by exact spelling, and by loose spelling (−1 if ambiguous)."""
        places = []
        start = 0
        for names in self.categories:
            exact = {name: start + at for at, name in enumerate(names)}
            loose: dict[str, int] = {}
            for name, place in exact.items():
                spelling = loose_spelling(name)
                loose[spelling] = -1 if spelling in loose else place
            places.append((exact, loose))
            start += len(names)
        return places

    def _single(self, rows: Rows) -> tuple[Array, Array, Array | float]:
        places = np.array(
            [
                [exact[name] if name in exact else loose.get(loose_spelling(name), -1) for name in rows.strings[:, at]]
                for at, (exact, loose) in zip(self.columns, self._places, strict=True)
            ],
            dtype=int,
        ).T
        return np.nonzero(places >= 0)[0], places[places >= 0], 1.0

    def _several(self, rows: Rows) -> tuple[Array, Array, Array | float]:
        found = [
            _member_places(cell, *places)
            for row in rows.strings[:, self.columns].tolist()
            for cell, places in zip(row, self._places, strict=True)
        ]
        counts = np.array(list(map(len, found)), int)
        row_of = np.arange(len(found)).repeat(counts) // len(self.columns)
        return row_of, np.fromiter(chain.from_iterable(found), int), counts.repeat(counts) ** -0.5

    def encode(self, rows: Rows) -> Matrix:
        row_of, places, shares = self._several(rows) if self.sets else self._single(rows)
        values = self.factor[places] * shares
        if self.width > WIDEST_DENSE_ONE_HOT:
            return as_sparse((values, places, row_of.searchsorted(np.arange(len(rows) + 1))), (len(rows), self.width))
        X = np.zeros((len(rows), self.width))
        X[row_of, places] = values
        return X


def _member_places(cell: str, exact: dict[str, int], loose: dict[str, int]) -> list[int]:
    """Return the encoded columns of a set's members. An unknown member may be several, with another separator."""
    places = set()
    for member in cell.split(JOINER):
        whole = member in exact or loose_spelling(member) in loose
        names = [member] if whole else filter(None, map(str.strip, re.split(f"[{SEPARATORS}]", member)))
        for name in names:
            places.add(exact[name] if name in exact else loose.get(loose_spelling(name), -1))
    return sorted(places - {-1})


# The encoder, which joins the blocks.


class Block(Protocol):
    """Encodes one group of features."""

    @property
    def width(self) -> int:
        """The number of columns that the block gives."""

    def encode(self, rows: Rows) -> Matrix:
        """Return the block's columns (n, width) for these rows."""


@dataclass(frozen=True)
class Encoder:
    """Blocks side by side, each with a weight so that none dominates the distances."""

    blocks: list[Block]
    weights: list[float]
    html_columns: list[int] = field(default_factory=list)  # texts whose markup is not read; none before format 4

    @property
    def width(self) -> int:
        """The number of columns in an encoded row."""
        return sum(block.width for block in self.blocks)

    @property
    def sentences(self) -> SentenceEncoder | None:
        """The sentence encoder that the blocks share, or None if none uses one."""
        return next((block.encoder for block in self.blocks if isinstance(block, EncoderBlock)), None)

    def reading_with(self, sentences: SentenceEncoder) -> Self:
        """Return a copy whose blocks use another sentence encoder, which must give the same results."""
        blocks = [
            replace(block, encoder=sentences) if isinstance(block, EncoderBlock) else block for block in self.blocks
        ]
        return replace(self, blocks=blocks)

    @cached_property
    def _column_weights(self) -> Array:
        return np.repeat(self.weights, [block.width for block in self.blocks])

    def combine(self, parts: list[Matrix]) -> Matrix:
        """Weight the outputs of the blocks, and join them side by side into one (n, width) matrix."""
        if len(parts) == 1:
            return parts[0] if self.weights[0] == 1 else parts[0] * self.weights[0]
        X = stacked(parts, 1)
        if is_sparse(X):
            X.data *= self._column_weights.take(X.indices)
        else:
            X *= self._column_weights
        return X

    def encode(self, rows: Rows) -> Matrix:
        """Return the (n, width) matrix for typed rows. It is sparse if any block is."""
        rows = rows.without_html(self.html_columns)
        return self.combine([block.encode(rows) for block in self.blocks])
