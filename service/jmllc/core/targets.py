"""The labels' values, which of them are known, and how they are correlated."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from jmllc.core.arrays import Array, as_dense, as_sparse, ratio


@dataclass(frozen=True)
class Targets:
    """The true labels of some rows. Fitting, calibration and the measures all skip the cells that are not known."""

    positive: Array  # (n, L), boolean; False where the cell is unknown
    known: Array  # (n, L), boolean

    @classmethod
    def of(cls, positive: Array, known: Array | None = None) -> Self:
        """Build targets from masks (n, L) of the true cells and the known ones. By default every cell is known."""
        positive = np.asarray(positive, bool)
        if known is None:
            return cls(positive, np.ones(positive.shape, bool))
        return cls(positive & known, known)

    @classmethod
    def unknown(cls, rows: int, labels: int) -> Self:
        """Return targets of which no cell is known."""
        return cls(*np.zeros((2, rows, labels), bool))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Stack the rows of several sets of targets."""
        return cls(np.vstack([part.positive for part in parts]), np.vstack([part.known for part in parts]))

    def __len__(self) -> int:
        return len(self.positive)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(self.positive[rows], self.known[rows])

    def hiding(self, rows: Array) -> Self:
        """Return the targets with every label unknown in the rows that the mask (n,) marks."""
        return self.of(self.positive, self.known & ~rows[:, None])

    def of_labels(self, labels: Array | list[int]) -> Self:
        """Return the targets of only these label columns."""
        return type(self)(self.positive[:, labels], self.known[:, labels])

    def exactly(self, listed: Array) -> Array:
        """Return a mask (n,) of the rows whose `listed` labels (n, L) are right in every known cell."""
        return np.asarray(((listed & self.known) == self.positive).all(axis=1))

    @property
    def labels(self) -> int:
        """The number of labels, L."""
        return int(self.positive.shape[1])

    @property
    def complete(self) -> bool:
        """Whether every cell is known."""
        return bool(self.known.all())

    @property
    def negative(self) -> Array:
        """A mask (n, L) of the cells that are known to be false."""
        return np.asarray(self.known & ~self.positive)

    @property
    def signs(self) -> Array:
        """The labels (n, L) as +1 for true, −1 for false and 0 for unknown."""
        return np.where(self.positive, 1.0, -1.0) * self.known

    @property
    def checked(self) -> Array:
        """A mask (n,) of the rows that have at least one known label."""
        return np.asarray(self.known.any(axis=1))

    @property
    def rankable(self) -> Array:
        """A mask (n,) of the rows that have both a true label and a false one."""
        return np.asarray(self.positive.any(axis=1) & self.negative.any(axis=1))

    @property
    def rates(self) -> Array:
        """Each label's share (L,) of positives among its known cells."""
        return np.asarray(self.positive.sum(axis=0) / np.maximum(self.known.sum(axis=0), 1))

    def squared_error(self, chances: Array) -> float:
        """Return the Brier score of probabilities (n, L) over the known cells."""
        return float(np.sum((chances - self.positive) ** 2, where=self.known) / max(1, self.known.sum()))

    @property
    def varying(self) -> Array:
        """A mask (L,) of the labels that are known to be true of some row and false of another."""
        return np.asarray(self.positive.any(axis=0) & self.negative.any(axis=0))


@dataclass(frozen=True)
class Response:
    """What a regression fits: the targets, and a fixed offset of the scores."""

    targets: Targets
    offset: Array  # (n, L), added to the fit's own scores
    soft: Array | None = None  # (n, L), estimates from −1 to 1 that the squared loss fits in place of the signs

    @classmethod
    def of(cls, targets: Targets, offset: Array | None = None) -> Self:
        """Pair targets with an offset (n, L), which is 0 by default."""
        return cls(targets, np.broadcast_to(0.0, targets.known.shape) if offset is None else offset)

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(self.targets[rows], self.offset[rows], None if self.soft is None else self.soft[rows])

    def hiding(self, rows: Array) -> Self:
        """Return the response with every label unknown in the rows that the mask (n,) marks."""
        return type(self)(self.targets.hiding(rows), self.offset, self.soft)

    @cached_property
    def known(self) -> Array:
        """A mask (n, L) of the cells to fit. A label that never varies is taken to be constant on every row."""
        return np.asarray(self.targets.known | ~self.targets.varying)

    @property
    def complete(self) -> bool:
        """Whether every cell is fitted, so that none needs filling in."""
        return bool(self.known.all())

    @property
    def values(self) -> Array:
        """The values (n, L) for the squared loss: ±1 less the offset. Unknown cells start at their label's mean."""
        targets = self.targets
        constants = np.where(targets.positive.any(axis=0), 1.0, -1.0)
        values = np.where(targets.varying, (targets.signs if self.soft is None else self.soft) - self.offset, constants)
        return values if self.complete else np.where(self.known, values, values.mean(axis=0, where=self.known))


# Correlations between labels, or their errors, over the rows on which both are known.


def pair_counts(targets: Targets) -> tuple[Array, Array]:
    """Return two (L, L) counts of rows.

    At [k, l], they count those with both labels, and those with k where l is known.
    """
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
        """Compute the sums for values (n, L), of which the mask `known` marks those that count."""
        values = np.where(known, values, 0.0)
        if not known.all():
            both = known.astype(np.float64)
            return cls(both.T @ both, values.T @ both, (values**2).T @ both, values.T @ values)
        products = values.T @ values
        return cls(np.array([[len(values)]]), values.sum(axis=0)[:, None], products.diagonal()[:, None], products)

    @classmethod
    def of_labels(cls, targets: Targets) -> Self:
        """Compute the sums for the labels themselves, as 0 or 1."""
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
        """The sum (L,) of each column's known values."""
        return np.broadcast_to(self.sums, self.products.shape).diagonal()

    @property
    def correlations(self) -> Array:
        """Pearson's correlation (L, L) between each pair of columns, with NaN where either is constant."""
        covariance = self.products - ratio(self.sums * self.sums.T, self.rows)
        variance = self.squares - ratio(self.sums**2, self.rows)
        spread = np.sqrt(np.where(variance > 1e-12 * self.squares, variance, np.nan))
        return np.asarray(np.clip(covariance / (spread * spread.T), -1, 1))
