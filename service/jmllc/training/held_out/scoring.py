"""Ways to score training rows with fits that did not see them. S too is learned without the rows being scored."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from jmllc.core.alternation import Loss, Penalties, Stopping
from jmllc.core.arrays import Array, Matrix
from jmllc.core.leave_out import Groups, left_out_scores
from jmllc.core.response import Response
from jmllc.core.solver import KEEP_S, solve
from jmllc.core.unknown import Gram, KnownCells
from jmllc.data.dataset import Batch
from jmllc.training.solving.decomposition import Decomposition

ROUGH_TOLERANCE = 1e-2


class HeldOutScorer(Protocol):
    @property
    def batch(self) -> Batch:
        """The rows that it scores."""

    @property
    def method(self) -> str: ...

    def without_S(self, grid: list[Penalties]) -> Iterator[Array]:
        """The scores with S = I, for each of the penalties."""

    def with_S(self, penalties: Penalties, stopping: Stopping) -> Array: ...


class Fold(Protocol):
    def scores(self, grid: list[Penalties], stopping: Stopping) -> Array:
        """Of its held rows, side by side for each of the penalties."""


@dataclass(frozen=True)
class RefittedFold:
    """A decomposition of the other rows."""

    decomposition: Decomposition
    response: Response | None  # of the rows that it was fitted on
    loss: Loss
    held: Matrix
    held_offset: Array | float = 0

    def scores(self, grid: list[Penalties], stopping: Stopping) -> Array:
        fits = [solve(self.decomposition.basis, self.response, self.loss, one, stopping) for one in grid]
        # Together, so that all the fits share one computation of the kernel values.
        coef, intercept = np.hstack([fit.coef for fit in fits]), np.hstack([fit.intercept for fit in fits])
        scores = self.decomposition.scorer(coef, intercept).score(self.held).values
        return np.hstack([part + self.held_offset for part in np.hsplit(scores, len(grid))])


@dataclass(frozen=True)
class MaskedFold:
    """The decomposition of all the rows, with the held rows' labels unknown."""

    gram: Gram
    response: Response
    held: Array  # (n,), boolean

    def _cells(self) -> KnownCells:
        return KnownCells(self.gram, self.response.hiding(self.held))

    def _S(self, cells: KnownCells, penalties: Penalties, stopping: Stopping) -> Array:
        identity = np.eye(self.response.targets.labels)
        if not stopping.alternations:
            return identity
        return solve(cells.basis(penalties, identity, 3 * ROUGH_TOLERANCE), None, "squared", penalties, stopping).S

    def out_of_fold_S(self, penalties: Penalties, stopping: Stopping) -> Array:
        return self._S(self._cells(), penalties, stopping)

    def scores(self, grid: list[Penalties], stopping: Stopping) -> Array:
        cells, offset = self._cells(), self.response.offset[self.held]
        scores = (cells.scores(one, self._S(cells, one, stopping), ROUGH_TOLERANCE) for one in grid)
        return np.hstack([part[self.held] + offset for part in scores])


@dataclass(frozen=True)
class Folds:
    batch: Batch  # the held rows of each fold in turn
    folds: list[Fold]
    method: str

    def without_S(self, grid: list[Penalties]) -> Iterator[Array]:
        return iter(np.hsplit(np.vstack([fold.scores(grid, KEEP_S) for fold in self.folds]), len(grid)))

    def with_S(self, penalties: Penalties, stopping: Stopping) -> Array:
        return np.vstack([fold.scores([penalties], stopping) for fold in self.folds])


@dataclass(frozen=True)
class LeaveOneOut:
    batch: Batch
    whole: Decomposition
    response: Response
    groups: Groups
    fold_of: Array  # each row is left out of the α-step alone, and out of the S-step with its whole fold
    method: str = "leave-one-out"

    @cached_property
    def _values(self) -> Array:
        return self.response.values

    def without_S(self, grid: list[Penalties]) -> Iterator[Array]:
        identity, offset = np.eye(self.batch.targets.labels), self.response.offset
        return (left_out_scores(self.whole.basis, self._values, self.groups, one, identity) + offset for one in grid)

    def with_S(self, penalties: Penalties, stopping: Stopping) -> Array:
        basis, scores = self.whole.basis, np.array(self.response.offset)
        assert basis.U is not None
        for fold in np.unique(self.fold_of):
            held = self.fold_of == fold
            S = MaskedFold(self.whole.gram, self.response, held).out_of_fold_S(penalties, stopping)
            some = replace(basis, U=basis.U[held])
            scores[held] += left_out_scores(some, self._values[held], self.groups[held], penalties, S)
        return scores
