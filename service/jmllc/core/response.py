"""The regression's response: the targets as numbers, less any fixed offset of the scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from jmllc.core.arrays import Array
from jmllc.core.targets import Targets


@dataclass(frozen=True)
class Response:
    targets: Targets
    offset: Array  # (n, L), added to the fit's own scores

    @classmethod
    def of(cls, targets: Targets, offset: Array | None = None) -> Self:
        return cls(targets, np.broadcast_to(0.0, targets.known.shape) if offset is None else offset)

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(self.targets[rows], self.offset[rows])

    def hiding(self, rows: Array) -> Self:
        return type(self)(self.targets.hiding(rows), self.offset)

    @cached_property
    def known(self) -> Array:
        """A label that never varies is taken to be constant on every row."""
        return np.asarray(self.targets.known | ~self.targets.varying)

    @property
    def complete(self) -> bool:
        return bool(self.known.all())

    @property
    def values(self) -> Array:
        """For the squared loss: ±1 less the offset. An unknown cell has its label's mean, as a first guess."""
        targets = self.targets
        constants = np.where(targets.positive.any(axis=0), 1.0, -1.0)
        values = np.where(targets.varying, targets.signs - self.offset, constants)
        return values if self.complete else np.where(self.known, values, values.mean(axis=0, where=self.known))
