"""The squared loss over the known cells alone.

It is the ordinary loss once each unknown cell holds its own fitted score, so the one decomposition still serves.
For fixed S, the fitted scores are F = KRB + c, where B is the labels' prior covariance and the residuals R, which are
0 in unknown cells and sum to 0 for each label, solve R + F = Y in the known ones. Conjugate gradients find R from
products with K. Holding rows out is the same as not knowing their labels.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from jmllc.core.alternation import Penalties, Stopping, label_ridges
from jmllc.core.arrays import Array
from jmllc.core.bases import Basis
from jmllc.core.response import Response
from jmllc.core.solver import KEEP_S, Solution, solve

SKETCH_WIDTH = 64
MOST_STEPS = 1000


@dataclass(frozen=True)
class Gram:
    """The rows' kernel matrix, whatever labels they are given."""

    rows: int
    multiply: Callable[[Array], Array]  # V ↦ KV
    basis_for: Callable[[Array], Basis]  # of targets (n, L)

    @classmethod
    def of(cls, basis: Basis) -> Self:
        U = basis.U
        assert U is not None
        return cls(len(U), lambda V: U @ (basis.w[:, None] * (U.T @ V)), basis.for_targets)

    @cached_property
    def sketch(self) -> Array:
        """Φ (n, k) with ΦΦᵀ near the centred K in its strongest directions, which would slow the iteration most."""

        def centred_product(V: Array) -> Array:
            product = self.multiply(V - V.mean(axis=0))
            return np.asarray(product - product.mean(axis=0))

        Q = np.linalg.qr(centred_product(np.random.default_rng(0).standard_normal((self.rows, SKETCH_WIDTH))))[0]
        product = centred_product(Q)
        w, directions = np.linalg.eigh(Q.T @ product)
        kept = w > 1e-6 * max(w[-1], 1e-100)
        return np.asarray(product @ (directions[:, kept] / np.sqrt(w[kept])))


class KnownCells:
    """Fits to one response's known cells. Each starts from the last, and none ever sees the other cells."""

    def __init__(self, gram: Gram, response: Response) -> None:
        self.gram, self.known, self.Y = gram, response.known, response.values
        self.varying, self.counts = response.targets.varying, self.known.sum(axis=0)
        self.residuals, self.products = np.zeros(self.Y.shape), np.zeros(self.Y.shape)  # R and KR
        patterns, self.pattern_of = np.unique(np.packbits(self.known, axis=0), axis=1, return_inverse=True)
        parts = (gram.sketch[np.unpackbits(pattern, count=gram.rows) == 1] for pattern in patterns.T)
        self.sketch_grams = np.array([part.T @ part for part in parts])

    def _means(self, V: Array) -> Array:
        return np.asarray(np.einsum("il,il->l", V, self.known) / self.counts)

    def _projected(self, V: Array) -> Array:
        return np.asarray((V - self._means(V)) * self.known)

    def _preconditioner(self, variances: Array) -> Callable[[Array], Array]:
        """The exact inverse for K = ΦΦᵀ and a diagonal B, by Woodbury's identity."""
        sketch, scale = self.gram.sketch, variances[:, None, None]
        inverses = scale * np.linalg.inv(np.eye(sketch.shape[1]) + scale * self.sketch_grams[self.pattern_of.ravel()])
        return lambda V: self._projected(V - sketch @ (inverses @ (V.T @ sketch)[:, :, None])[:, :, 0].T)

    def scores(self, penalties: Penalties, S: Array, tolerance: float) -> Array:
        """F for every cell, less the response's offset. `tolerance` is on the equations' relative residual."""
        strengths, rotation = label_ridges(S, penalties)
        B = (rotation * strengths) @ rotation.T * np.outer(self.varying, self.varying)
        precondition, goal = self._preconditioner(B.diagonal()), tolerance * np.linalg.norm(self._projected(self.Y))
        gap = self._projected(self.Y - self.residuals - self.products @ B)
        direction, last = np.zeros(gap.shape), 1.0
        for _ in range(MOST_STEPS):
            if np.linalg.norm(gap) <= goal:
                break
            guess = precondition(gap)
            size = float(np.vdot(gap, guess))
            direction, last = guess + size / last * direction, size
            product = self.gram.multiply(direction)
            change = direction + self._projected(product @ B)
            step = size / np.vdot(direction, change)
            self.residuals += step * direction
            self.products += step * product
            gap -= step * change
        fitted = self.products @ B
        return np.asarray(fitted + self._means(self.Y - fitted))

    def basis(self, penalties: Penalties, S: Array, tolerance: float) -> Basis:
        """Of the targets, with each unknown cell filled by its fitted score."""
        return self.gram.basis_for(np.where(self.known, self.Y, self.scores(penalties, S, tolerance)))


def solve_known(
    gram: Gram, response: Response, penalties: Penalties, stopping: Stopping, tolerance: float, most_fills: int
) -> Solution:
    """Fill the unknown cells and alternate on the result, in turn. Neither step raises the objective.

    It ends on a fill, so that α is exact for S.
    """
    cells, S, objectives = KnownCells(gram, response), np.eye(response.targets.labels), list[float]()
    for fills in range(1, most_fills + 1):
        basis = cells.basis(penalties, S, tolerance)
        solution = solve(basis, None, "squared", penalties, KEEP_S, S)
        objectives.append(solution.objectives[-1])
        settled = fills > 1 and objectives[-2] - objectives[-1] <= stopping.tolerance * objectives[-1]
        if settled or fills == most_fills or not stopping.alternations:
            break
        S = solve(basis, None, "squared", penalties, stopping, S).S
    return replace(solution, objectives=objectives)
