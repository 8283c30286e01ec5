"""Solve JMLLC in a basis, and map the result back to α, S and b."""

from dataclasses import dataclass, replace

import numpy as np

from jmllc.core.alternation import Loss, Penalties, Steps, Stopping, alternate
from jmllc.core.arrays import Array, Matrix
from jmllc.core.bases import Basis
from jmllc.core.logistic import LogisticSteps
from jmllc.core.response import Response
from jmllc.core.squared import SquaredSteps

CONVERGED = Stopping()
KEEP_S = Stopping(alternations=0)


@dataclass(frozen=True)
class Solution:
    alpha: Array  # (m, L); W for a linear model
    S: Array  # (L, L)
    intercept: Array  # c = bS, (L,)
    objectives: list[float]
    converged: bool

    @property
    def coef(self) -> Array:
        return np.asarray(self.alpha @ self.S)

    def plus(self, coef: Matrix) -> "Solution":
        """With `coef` (m, L) added to its own."""
        return replace(self, alpha=self.alpha + coef @ np.linalg.pinv(self.S))


def base_bias(S: Array, intercept: Array) -> Array:
    """b with bS = c, by least squares. Scores use c itself, since S can be singular."""
    return np.asarray(np.linalg.lstsq(S.T, intercept)[0])


def solve(
    basis: Basis,
    response: Response | None,
    loss: Loss,
    penalties: Penalties,
    stopping: Stopping = CONVERGED,
    S: Array | None = None,
) -> Solution:
    """Alternate from S, by default I. Only the logistic loss needs the response itself.

    A constant label keeps the row and column of I, and gets a constant score.
    """
    means, count = basis.label_means, len(basis.label_means)
    varying = basis.varying
    inner = np.ix_(varying, varying)
    full_S, Z = np.eye(count), np.zeros((len(basis.w), count))
    level = means * (1.0 if loss == "squared" else np.log(1000 * basis.rows))
    objectives, converged = [0.0], True
    if varying.any():
        reduced = replace(
            basis, targets=basis.targets[:, varying], label_means=means[varying], variation=basis.variation[varying]
        )
        steps: Steps = SquaredSteps(reduced, penalties)
        if loss == "logistic":
            assert response
            steps = LogisticSteps(reduced, response.targets.signs[:, varying], penalties, response.offset[:, varying])
        state, objectives, converged = alternate(steps, (full_S if S is None else S)[inner], stopping)
        full_S[inner], Z[:, varying], level[varying] = state.S, state.Z, state.level
    alpha = basis.back(Z)
    constant_part = penalties.lambda3 * float(np.sum(~varying))
    intercept = level - basis.centre @ alpha @ full_S
    return Solution(alpha, full_S, intercept, [value + constant_part for value in objectives], converged)
