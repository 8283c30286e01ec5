"""Ways to score training rows with fits that did not see them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from jmllc.core.alternation import Loss, Penalties
from jmllc.core.arrays import Array, Matrix
from jmllc.core.bases import Basis
from jmllc.core.leave_out import Groups, left_out_scores
from jmllc.core.solver import KEEP_S, Solution, solve
from jmllc.data.dataset import Batch
from jmllc.training.held_out.split import Split
from jmllc.training.options import Progress
from jmllc.training.solving.decomposition import Decomposition, Problem, decompose

FOLDS = 5
LARGEST_LEFT_OUT_GROUP = 64
# A Krylov fit is the whole cost of a large job, so it refits only until this many rows have been held out.
ENOUGH_ROWS = 2000
ROUGH_TOLERANCE = 1e-2


class HeldOutScorer(Protocol):
    @property
    def batch(self) -> Batch:
        """The rows that it scores."""

    @property
    def method(self) -> str: ...

    def without_S(self, grid: list[Penalties]) -> Iterator[Array]:
        """The scores with S = I, for each of the penalties."""

    def with_S(self, penalties: Penalties, S: Array) -> Array: ...


@dataclass(frozen=True)
class LeaveOneOut:
    batch: Batch
    basis: Basis
    groups: Groups
    method: str = "leave-one-out"

    def without_S(self, grid: list[Penalties]) -> Iterator[Array]:
        return (self.with_S(penalties, np.eye(self.batch.targets.labels)) for penalties in grid)

    def with_S(self, penalties: Penalties, S: Array) -> Array:
        return left_out_scores(self.basis, self.batch.signs, self.groups, penalties, S)


@dataclass(frozen=True)
class Fold:
    decomposition: Decomposition
    Y: Array | None  # of the rows that it was fitted on
    held: Matrix

    def scores(self, fits: list[Solution]) -> Array:
        """Side by side, so that all the fits share one computation of the kernel values."""
        coef, intercept = np.hstack([fit.coef for fit in fits]), np.hstack([fit.intercept for fit in fits])
        return self.decomposition.scorer(coef, intercept).score(self.held).values


@dataclass(frozen=True)
class Refits:
    batch: Batch  # the held rows of each fold in turn
    folds: list[Fold]
    loss: Loss
    method: str

    def _scores(self, grid: list[Penalties], S: Array | None) -> Array:
        return np.vstack(
            [
                fold.scores([solve(fold.decomposition.basis, fold.Y, self.loss, one, KEEP_S, S) for one in grid])
                for fold in self.folds
            ]
        )

    def without_S(self, grid: list[Penalties]) -> Iterator[Array]:
        return iter(np.hsplit(self._scores(grid, None), len(grid)))

    def with_S(self, penalties: Penalties, S: Array) -> Array:
        return self._scores([penalties], S)


def needs_refits(loss: Loss, groups: Groups) -> bool:
    return loss == "logistic" or (not groups.alike and groups.sizes.max() > LARGEST_LEFT_OUT_GROUP)


def held_out_scorer(
    batch: Batch, X: Matrix, whole: Decomposition, problem: Problem, split: Split, loss: Loss, progress: Progress
) -> HeldOutScorer:
    """For rows in memory: from the decomposition of them all where that is possible, and otherwise by refitting."""
    groups = split.groups(batch)
    if whole.basis.U is not None and not needs_refits(loss, groups):
        return LeaveOneOut(batch, whole.basis, groups)
    count, wanted = FOLDS, len(batch)
    if problem.plan.basis == "krylov":
        count, wanted = max(FOLDS, len(batch) // 6000), ENOUGH_ROWS
        problem = replace(problem, tolerance=ROUGH_TOLERANCE)
    if split.reserved_share:  # the other rows have taught the encoder, so these are the one fold
        fold_of, wanted = np.where(split.held_out(batch, split.reserved_share), 0, 1), 1
    else:
        fold_of = split.stratified_folds(batch, count)
    folds: list[Fold] = []
    held: list[Array] = []
    for fold in np.unique(fold_of):
        if sum(map(len, held)) < wanted:
            progress(f"Refitting without fold {fold + 1}")
            inside, outside = np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)
            Y = batch.signs[inside]
            folds.append(Fold(decompose(X[inside], Y, problem, with_rows=loss == "logistic"), Y, X[outside]))
            held.append(outside)
    rows = np.concatenate(held)
    method = f"{len(folds)} stratified folds" if len(rows) == len(batch) else "a hold-out"
    return Refits(batch[rows], folds, loss, method)
