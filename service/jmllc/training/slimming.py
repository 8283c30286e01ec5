"""Make a tuned fit smaller and faster, by what changes its scores far less than its own errors do."""

from dataclasses import replace

import numpy as np

from jmllc.core.arrays import Array, column_means, is_sparse
from jmllc.model.blocks.encoder import Block
from jmllc.model.blocks.text import TextBlock
from jmllc.training.fitting import Fit
from jmllc.training.solving.thinning import thinned

THINNING_SHARE = 0.005  # of the variance of a label's held-out scores, which dropping support rows may disturb
PRUNED_SHARE = 0.02  # of a text's squared coefficients, which the columns that are dropped may hold
SMALL_MODEL = 2**19  # coefficients


def slimmed(fit: Fit) -> Fit:
    if not fit.setup.options.tuned:
        return fit
    return _with_fewer_terms(fit) if fit.system.decomposition.support is None else _with_fewer_rows(fit)


def _with_fewer_rows(fit: Fit) -> Fit:
    """Only where the choice of solver was left to us, and every row is a support row."""
    options, whole = fit.setup.options, fit.system.decomposition
    if options.solver != "auto" or fit.system.problem.plan.basis == "landmarks":
        return fit
    if whole.support is None or is_sparse(whole.support):
        return fit
    spread = fit.held_out.scores.var(axis=0)
    # The mean is added so that a label whose scores hardly vary, and so say little, does not prevent all thinning.
    allowed = THINNING_SHARE * (spread + spread.mean()) * fit.varying
    if not (fewer := thinned(whole.kernel, whole.support, fit.solution, allowed)):
        return fit
    rows, alpha = fewer
    system = replace(fit.system, decomposition=replace(whole, support=whole.support[rows], support_rows=rows))
    return replace(fit, system=system, solution=replace(fit.solution, alpha=alpha))


def _pruned(block: Block, strengths: Array, needed: Array) -> tuple[Block, Array]:
    """The block without its weakest columns, and those that it keeps."""
    kept = np.ones(block.width, bool)
    if not isinstance(block, TextBlock) or not block.sharing:
        return block, kept
    order = np.argsort(strengths, kind="stable")
    kept[order] = (strengths[order].cumsum() >= PRUNED_SHARE * strengths.sum()) | needed[order]
    columns = np.where(kept, kept.cumsum() - 1, -1).astype(np.int32)[block.sharing.columns]
    return replace(block, sharing=replace(block.sharing, columns=columns)), kept


def _with_fewer_terms(fit: Fit) -> Fit:
    system, solution, features = fit.system, fit.solution, fit.setup.features
    if not features.texts or solution.alpha.size <= SMALL_MODEL:
        return fit
    coef, ends = solution.coef, np.cumsum([block.width for block in system.encoder.blocks])[:-1]
    needed = abs(features.name_weights(system.encoder)) @ fit.setup.unmeasured > 0
    strengths = np.split(np.einsum("dl,dl->d", coef, coef), ends)
    blocks, marks = zip(*map(_pruned, system.encoder.blocks, strengths, np.split(needed, ends)), strict=True)
    kept = np.concatenate(marks)
    intercept = solution.intercept + (column_means(system.X) * ~kept) @ coef  # the mean scores stay
    system = replace(system, encoder=replace(system.encoder, blocks=list(blocks)), X=system.X[:, kept])
    return replace(fit, system=system, solution=replace(solution, alpha=solution.alpha[kept], intercept=intercept))
