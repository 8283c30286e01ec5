"""The closed-form steps of the squared loss, V(f, y) = (f − y)². Each costs O(rL² + L³)."""

from dataclasses import dataclass

import numpy as np

from jmllc.core.alternation import Penalties, State, label_directions
from jmllc.core.arrays import Array
from jmllc.core.bases import Basis


@dataclass(frozen=True)
class SquaredSteps:
    basis: Basis
    penalties: Penalties

    def alpha_step(self, S: Array, start: State | None = None) -> State:
        """Solve the Sylvester equation (K + λ1 I) α SSᵀ + λ2 α M = Yc Sᵀ."""
        basis, penalties = self.basis, self.penalties
        e, V = label_directions(S)
        rotated = basis.targets @ (S.T @ V)
        solved = rotated / (np.outer(basis.w + penalties.lambda1, e) + penalties.lambda2)
        # At the minimum of a quadratic, its value is the constant term less half the linear one.
        explained = basis.w @ np.einsum("ij,ij->i", rotated, solved)
        objective = basis.variation.sum() - explained + penalties.lambda3 * np.sum(S**2)
        return State(S, solved @ V.T, basis.label_means, float(objective))

    def s_step(self, state: State) -> Array:
        """Minimise over S with a unit diagonal. All its columns share one matrix, G."""
        w, penalties = self.basis.w[:, None], self.penalties
        P, rooted = w * state.Z, np.sqrt(w) * state.Z
        Q = rooted.T @ rooted
        inverse = np.linalg.inv(P.T @ P + penalties.ridge * Q + penalties.lambda3 * np.eye(len(Q)))
        free = inverse @ (P.T @ self.basis.targets + penalties.lambda2 * Q)
        S: Array = free + inverse * ((1 - free.diagonal()) / inverse.diagonal())
        np.fill_diagonal(S, 1)
        return S
