"""The alternating minimisation that both losses share: an α-step with S fixed, then an S-step with α fixed.

minimise  Σ V(f, y) + λ1 tr(SᵀQS) + λ2 tr(QM) + λ3 ‖S‖²   with Q = αᵀKα, M = I + (S − I)(S − I)ᵀ, diag(S) = 1
"""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from jmllc.core.arrays import Array

Loss = Literal["squared", "logistic"]
# The first steps are long, and momentum on them can carry S to another local minimum than the plain alternation's.
PLAIN_STEPS = 5


@dataclass(frozen=True)
class Penalties:
    """The weights of the objective's three penalties: on the final scores, on the base scores and on S."""

    lambda1: float
    lambda2: float
    lambda3: float

    @property
    def ridge(self) -> float:
        """The penalty of each label's ridge regression when S = I."""
        return self.lambda1 + self.lambda2

    @property
    def least_ridge(self) -> float:
        """A floor on that penalty for any S, since no eigenvalue of SᵀM⁻¹S exceeds 2."""
        return self.lambda1 + self.lambda2 / 2


PAPER_PENALTIES: dict[Loss, Penalties] = {"squared": Penalties(0.01, 0.5, 5), "logistic": Penalties(0.005, 0.005, 50)}


@dataclass(frozen=True)
class Stopping:
    """When to stop alternating: at a small relative decrease of the objective, or after a number of rounds."""

    tolerance: float = 1e-8  # on the objective's relative decrease
    alternations: int = 1000


@dataclass(frozen=True)
class State:
    """The result of an α-step, with α = UZ."""

    S: Array  # (L, L)
    Z: Array  # (r, L)
    level: Array  # (L,), the mean score of the training rows
    objective: float


class Steps(Protocol):
    """The two steps of the alternation, which each loss implements."""

    def alpha_step(self, S: Array, start: State | None = None) -> State:
        """Minimise over α for a fixed S (L, L). An iterative solver begins at `start`."""

    def s_step(self, state: State) -> Array:
        """Minimise over S for the state's α, and return S (L, L) with a unit diagonal."""


def mixing_penalty(S: Array) -> Array:
    """Return M = I + (S − I)(S − I)ᵀ, which is (L, L)."""
    identity = np.eye(len(S))
    return np.asarray(identity + (S - identity) @ (S - identity).T)


def label_directions(S: Array) -> tuple[Array, Array]:
    """Return e (L,) and V (L, L) with SSᵀV = MV diag(e) and VᵀMV = I. The α-step separates along V's columns."""
    whitener = np.linalg.inv(np.linalg.cholesky(mixing_penalty(S)))
    whitened = whitener @ S
    e, directions = np.linalg.eigh(whitened @ whitened.T)
    return np.maximum(e, 0), whitener.T @ directions


def label_ridges(S: Array, penalties: Penalties) -> tuple[Array, Array]:
    """Return 1/ridge (L,) and a rotation (L, L) of the label space.

    For a fixed S, the squared-loss model is L independent ridge regressions in the rotated space.
    """
    t, rotation = np.linalg.eigh(S.T @ np.linalg.solve(mixing_penalty(S), S))
    t = np.maximum(t, 0)
    return t / (penalties.lambda1 * t + penalties.lambda2), rotation


def alternate(steps: Steps, S: Array, stopping: Stopping) -> tuple[State, list[float], bool]:
    """Alternate from S, with momentum.

    Return the last state, the objective after each α-step, and whether it converged.
    """
    state = steps.alpha_step(S)
    objectives = [state.objective]
    previous = S
    streak = 0  # steps since the momentum was last reset
    for done in range(stopping.alternations):
        target = steps.s_step(state)
        trial = steps.alpha_step(target + streak / (streak + 3) * (target - previous), state)
        if streak and trial.objective > state.objective:  # the momentum overshot
            trial = steps.alpha_step(target, state)
            streak = 0
        previous = target
        streak = 0 if done < PLAIN_STEPS else streak + 1
        decrease = state.objective - trial.objective
        if decrease >= 0:
            state = trial
            objectives.append(state.objective)
        if decrease <= stopping.tolerance * state.objective:
            return state, objectives, True
    return state, objectives, stopping.alternations == 0
