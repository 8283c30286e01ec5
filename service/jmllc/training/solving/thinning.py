"""Keep only the support rows that a kernel model needs, since scoring takes time for each of them.

The kept rows interpolate the whole fit. They are chosen greedily, as in a pivoted Cholesky factorisation of the kernel
matrix whose pivot is the row that is reproduced worst.
"""

import numpy as np
from scipy.linalg import solve_triangular

from jmllc.core.arrays import Array
from jmllc.core.kernels import Kernel
from jmllc.core.solver import Solution
from jmllc.model.scorer import Scorer

FEWEST_KEPT, MOST_KEPT = 2000, 3000  # fewer would save little, and more would take long to choose
ROUND = 100  # rows chosen at a time, from three times as many candidates
LEAST_PIVOT = 1e-7  # a row that the kept ones determine more closely than this would only add rounding errors
FASTEST_DECAY = 4  # errors have not been seen to fall faster than the number of rows to this power


def _pivots(G: Array, errors: Array) -> tuple[list[int], Array]:
    """Up to `ROUND` of the candidates, whose remaining kernel matrix is G, and their Cholesky factor."""
    columns, diagonal, chosen = np.zeros((ROUND, len(G))), G.diagonal().copy(), list[int]()
    while len(chosen) < ROUND and (usable := diagonal > LEAST_PIVOT).any():
        best = int(np.argmax(np.where(usable, (errors**2).sum(axis=1), -1)))
        column = (G[best] - columns[:, best] @ columns) / np.sqrt(diagonal[best])
        errors = errors - np.outer(column, errors[best] / column[best])
        columns[len(chosen)], diagonal = column, diagonal - column**2
        chosen.append(best)
    return chosen, columns[: len(chosen), chosen].T


def thinned(kernel: Kernel, support: Array, solution: Solution, allowed: Array) -> tuple[Array, Array] | None:
    """The places of the rows to keep, and their α. None if it would take over half of the rows.

    `allowed` is the mean squared change that each label's scores may undergo. It must be met on average over the
    labels, on the rows that are dropped: the kept ones are reproduced exactly, and so say nothing of new rows.
    """
    most, labels = min(MOST_KEPT, len(support) // 2), allowed > 0
    if most < FEWEST_KEPT or not labels.any():
        return None
    scaled = solution.coef[:, labels] / np.sqrt(allowed[labels] * labels.sum())
    errors = Scorer(kernel, support, scaled, np.zeros(labels.sum())).score(support).values
    basis, diagonal, kept = np.empty((most, len(support))), np.ones(len(support)), list[int]()
    while True:
        squares, count = (errors**2).sum(axis=1), len(kept)
        error = squares.sum() / (len(support) - count)
        usable = np.flatnonzero(diagonal > 2 * LEAST_PIVOT)
        if error <= 1 and (count >= FEWEST_KEPT or not len(usable)):
            break
        if count + ROUND > most or not len(usable) or error * (count / most) ** FASTEST_DECAY > 1:
            return None
        candidates = usable[np.argsort(-squares[usable], kind="stable")[: 3 * ROUND]]
        known, some = basis[:count, candidates], support[candidates]
        chosen, factor = _pivots(kernel.between(some, some) - known.T @ known, errors[candidates])
        new = candidates[chosen]
        remaining = kernel.between(support[new], support) - known[:, chosen].T @ basis[:count]
        added = basis[count : count + len(new)] = solve_triangular(factor, remaining, lower=True)
        errors -= added.T @ solve_triangular(factor, errors[new], lower=True)
        diagonal -= (added**2).sum(axis=0)
        kept += new.tolist()
    basis = basis[: len(kept)]
    return np.sort(kept), solve_triangular(basis[:, kept], basis @ solution.alpha)[np.argsort(kept)]
