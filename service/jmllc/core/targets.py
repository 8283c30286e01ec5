"""The labels' values, and which of them are known."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from jmllc.core.arrays import Array


@dataclass(frozen=True)
class Targets:
    """Fitting, calibration and the measures all skip the cells that are not known."""

    positive: Array  # (n, L), boolean; False where the cell is unknown
    known: Array  # (n, L), boolean

    @classmethod
    def of(cls, positive: Array, known: Array | None = None) -> Self:
        """Without `known`, every cell is."""
        positive = np.asarray(positive, bool)
        return cls(positive, np.ones(positive.shape, bool)) if known is None else cls(positive & known, known)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(np.vstack([part.positive for part in parts]), np.vstack([part.known for part in parts]))

    def __len__(self) -> int:
        return len(self.positive)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(self.positive[rows], self.known[rows])

    def hiding(self, rows: Array) -> Self:
        """With nothing known of the rows that are marked."""
        return self.of(self.positive, self.known & ~rows[:, None])

    def of_labels(self, labels: Array | list[int]) -> Self:
        return type(self)(self.positive[:, labels], self.known[:, labels])

    @property
    def labels(self) -> int:
        return int(self.positive.shape[1])

    @property
    def complete(self) -> bool:
        return bool(self.known.all())

    @property
    def negative(self) -> Array:
        return np.asarray(self.known & ~self.positive)

    @property
    def signs(self) -> Array:
        """±1, and 0 where unknown."""
        return np.where(self.positive, 1.0, -1.0) * self.known

    @property
    def checked(self) -> Array:
        """The rows of which something is known."""
        return np.asarray(self.known.any(axis=1))

    @property
    def rankable(self) -> Array:
        """The rows that have both a true label and a false one."""
        return np.asarray(self.positive.any(axis=1) & self.negative.any(axis=1))

    @property
    def rates(self) -> Array:
        """Each label's share of positives among its known cells."""
        return np.asarray(self.positive.sum(axis=0) / np.maximum(self.known.sum(axis=0), 1))

    def squared_error(self, chances: Array) -> float:
        """The Brier score over the known cells."""
        return float(np.sum((chances - self.positive) ** 2, where=self.known) / max(1, self.known.sum()))

    @property
    def varying(self) -> Array:
        """The labels that are known to be true of some row and false of another."""
        return np.asarray(self.positive.any(axis=0) & self.negative.any(axis=0))
