"""Choose how to hold rows in memory out: one at a time where that is possible, and otherwise in folds."""

from dataclasses import replace

import numpy as np

from jmllc.core.arrays import Array, size_in_bytes
from jmllc.memory import WORKING_ROOM, room
from jmllc.training.held_out.scoring import (
    ROUGH_TOLERANCE,
    Fold,
    Folds,
    HeldOutScorer,
    LeaveOneOut,
    MaskedFold,
    RefittedFold,
)
from jmllc.training.held_out.split import needs_refits
from jmllc.training.setup import Setup
from jmllc.training.solving.decomposition import decompose
from jmllc.training.solving.system import System

FOLDS = 5
FOLDS_FOR_S = 3
# A Krylov fit is the whole cost of a large job, so it holds folds out only until they have this many rows.
ENOUGH_ROWS = 2000


def _fold(setup: Setup, system: System, held: Array) -> Fold:
    problem, response, loss = system.problem, system.response, setup.options.loss
    if loss == "squared" and problem.masked:
        return MaskedFold(system.decomposition.gram, response, held)
    inside, problem = np.flatnonzero(~held), replace(problem, tolerance=ROUGH_TOLERANCE)
    others = decompose(system.X[inside], response[inside].values, problem, with_rows=loss == "logistic")
    return RefittedFold(others, response[inside], loss, system.X[np.flatnonzero(held)], response.offset[held])


def _has_room_for_a_fold(setup: Setup, system: System) -> bool:
    """Each keeps a copy of the rows, and makes another while it is fitted. A Krylov plan counts on only one."""
    needed = 2 * size_in_bytes(system.X) + 2 * WORKING_ROOM
    return system.problem.plan.basis != "krylov" or system.problem.masked or needed <= room(setup.options.memory_limit)


def held_out_scorer(setup: Setup, system: System) -> HeldOutScorer:
    if system.hold_out:
        return system.hold_out
    batch, split, whole = system.dataset.sample, setup.split, system.decomposition
    groups = split.groups(batch)
    if whole.basis.U is not None and not system.problem.masked and not needs_refits(setup.options.loss, groups):
        return LeaveOneOut(batch, whole, system.response, groups, split.stratified_folds(batch, FOLDS_FOR_S))
    count, wanted = FOLDS, len(batch)
    # With unknown labels, 2,000 rows might have few cells to evaluate a label on.
    if system.problem.plan.basis == "krylov":
        count, wanted = max(FOLDS, len(batch) // 6000), int(ENOUGH_ROWS / system.response.known.mean(axis=0).min())
    if split.reserved_share:  # the term weights were learned from the other rows, so these are the one fold
        fold_of, wanted = np.where(split.held_out(batch, split.reserved_share), 0, 1), 1
    else:
        fold_of = split.stratified_folds(batch, count)
    folds: list[Fold] = []
    held: list[Array] = []
    for fold in np.unique(fold_of):
        if sum(map(len, held)) < wanted and (not folds or _has_room_for_a_fold(setup, system)):
            setup.progress(f"Refitting without fold {fold + 1}")
            folds.append(_fold(setup, system, fold_of == fold))
            held.append(np.flatnonzero(fold_of == fold))
    rows = np.concatenate(held)
    return Folds(batch[rows], folds, f"{len(folds)} stratified folds" if len(rows) == len(batch) else "a hold-out")
