"""Scores for training rows from fits that did not see them. Calibration, thresholds and the card use these alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from jmllc.core.alternation import Loss, Penalties
from jmllc.core.arrays import Array, Matrix
from jmllc.core.bases import Basis
from jmllc.core.leave_out import Groups, left_out_scores
from jmllc.core.solver import KEEP_S, solve
from jmllc.data.dataset import Batch
from jmllc.training.held_out.split import stratified_folds
from jmllc.training.options import Progress
from jmllc.training.solving.decomposition import Decomposition, Problem, decompose

FOLDS = 5
LARGEST_LEFT_OUT_GROUP = 64
# A Krylov fit is the whole cost of a large job, so it refits only until this many rows have been held out.
ENOUGH_ROWS = 2000
ROUGH_TOLERANCE = 1e-2

Setting = tuple[Penalties, Array]  # with S


class HeldOut(Protocol):
    @property
    def batch(self) -> Batch: ...

    @property
    def method(self) -> str: ...

    def scores(self, settings: list[Setting]) -> Iterator[Array]: ...


@dataclass(frozen=True)
class LeaveOneOut:
    batch: Batch
    basis: Basis
    groups: Groups
    method: str = "exact leave-one-out"

    def scores(self, settings: list[Setting]) -> Iterator[Array]:
        return (left_out_scores(self.basis, self.batch.signs, self.groups, *setting) for setting in settings)


@dataclass(frozen=True)
class Fold:
    decomposition: Decomposition
    Y: Array | None  # of the rows that it was fitted on
    held: Matrix


@dataclass(frozen=True)
class Refits:
    batch: Batch  # the held rows of each fold in turn
    folds: list[Fold]
    loss: Loss
    method: str

    def scores(self, settings: list[Setting]) -> Iterator[Array]:
        scored = []
        for fold in self.folds:
            fits = [
                solve(fold.decomposition.basis, fold.Y, self.loss, penalties, KEEP_S, S) for penalties, S in settings
            ]
            # Side by side, so that all settings share one computation of the kernel values.
            scorer = fold.decomposition.scorer(
                np.hstack([f.coef for f in fits]), np.hstack([f.intercept for f in fits])
            )
            scored.append(scorer.score(fold.held).values)
        return iter(np.hsplit(np.vstack(scored), len(settings)))


def needs_refits(loss: Loss, groups: Groups) -> bool:
    return loss == "logistic" or (not groups.alike and groups.sizes.max() > LARGEST_LEFT_OUT_GROUP)


def refits(
    batch: Batch, X: Matrix, groups: Groups, fresh: Array, problem: Problem, loss: Loss, progress: Progress
) -> Refits:
    """If only some rows are `fresh`, because the others have taught the encoder, those are the one fold."""
    count, wanted = FOLDS, len(batch)
    if problem.plan.basis == "krylov":
        count, wanted = max(FOLDS, len(batch) // 6000), ENOUGH_ROWS
        problem = replace(problem, tolerance=ROUGH_TOLERANCE)
    if fresh.all():
        fold_of = stratified_folds(batch.Y, groups, count, problem.seed)
    else:
        fold_of, wanted = np.where(fresh, 0, 1), 1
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
