"""The steps of the logistic loss, V(f, y) = log(1 + exp(−yf)), by preconditioned L-BFGS.

With features Φ = U diag(√w) and B = diag(√w) Z, the scores are F = ΦBS + level + offset, and Q = BᵀB.
An unknown label has y = 0, and no loss.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from jmllc.core.alternation import Penalties, State, label_directions, mixing_penalty
from jmllc.core.arrays import Array
from jmllc.core.bases import Basis

CURVATURE = 0.1  # a typical p(1 − p)


def minimise(
    function: Callable[[Array], tuple[float, Array]], x: Array, precondition: Callable[[Array], Array]
) -> Array:
    """L-BFGS from x, with `precondition` as the first guess at the inverse Hessian.

    SciPy's takes no preconditioner, and the projection that keeps diag(S) = 1 is part of this one.
    """
    value, gradient = function(x)
    history: deque[tuple[Array, Array, float]] = deque(maxlen=8)
    scale, first_gain = 1.0, None
    for _ in range(500):
        direction, weights = -gradient, []
        for step, change, curvature in reversed(history):
            weights.append(np.vdot(step, direction) / curvature)
            direction = direction - weights[-1] * change
        direction = scale * precondition(direction)
        for (step, change, curvature), weight in zip(history, reversed(weights), strict=True):
            direction += (weight - np.vdot(change, direction) / curvature) * step
        gain = -float(np.vdot(gradient, direction))
        first_gain = first_gain or gain
        if gain <= max(1e-12 * value, min(1e-4 * first_gain, 1e-8 * value)):
            break
        for length in 0.5 ** np.arange(40):
            trial, trial_gradient = function(x + length * direction)
            if trial <= value - 1e-4 * length * gain:
                break
        else:
            break
        step, change = length * direction, trial_gradient - gradient
        if (curvature := float(np.vdot(step, change))) > 0:
            history.append((step, change, curvature))
            scale = curvature / float(np.vdot(change, precondition(change)))
        x, value, gradient = x + step, trial, trial_gradient
    return x


def loss_and_slope(F: Array, Y: Array) -> tuple[float, Array]:
    margins = Y * F
    tail = np.exp(-np.abs(margins))
    loss = np.vdot(np.log1p(tail), Y * Y) - np.sum(np.minimum(margins, 0))
    return float(loss), -Y * np.where(margins > 0, tail, 1) / (1 + tail)


class LogisticSteps:
    def __init__(self, basis: Basis, Y: Array, penalties: Penalties, offset: Array | float = 0) -> None:
        assert basis.U is not None
        self.w, self.root = basis.w, np.sqrt(basis.w)[:, None]
        self.features, self.Y, self.penalties = basis.U * self.root.T, Y, penalties
        self.offset = offset

    def alpha_objective(self, S: Array) -> Callable[[Array], tuple[float, Array]]:
        """The objective and its gradient as a function of B (r, L), with the levels as one more row.

        λ3 ‖S‖² is left out: it is constant here, and a large one would hide every gain from the stopping rule.
        """
        penalty = self.penalties.lambda1 * S @ S.T + self.penalties.lambda2 * mixing_penalty(S)

        def function(x: Array) -> tuple[float, Array]:
            B, pull = x[:-1], x[:-1] @ penalty
            loss, slope = loss_and_slope(self.features @ (B @ S) + x[-1] + self.offset, self.Y)
            gradient = np.vstack([(S @ (slope.T @ self.features)).T + 2 * pull, slope.sum(axis=0)])
            return float(loss + np.vdot(B, pull)), gradient

        return function

    def alpha_step(self, S: Array, start: State | None = None) -> State:
        known = np.count_nonzero(self.Y, axis=0)
        rates = np.sum(self.Y > 0, axis=0) / known
        e, V = label_directions(S)
        hessian = np.outer(CURVATURE * self.w + 2 * self.penalties.lambda1, e) + 2 * self.penalties.lambda2

        def precondition(gradient: Array) -> Array:
            return np.vstack([(gradient[:-1] @ V / hessian) @ V.T, gradient[-1] / (known * rates * (1 - rates))])

        if start is None:
            x = np.vstack([np.zeros((len(self.w), len(S))), np.log(rates / (1 - rates))])
        else:
            x = np.vstack([self.root * start.Z, start.level])
        function = self.alpha_objective(S)
        x = minimise(function, x, precondition)
        Z = np.divide(x[:-1], self.root, out=np.zeros_like(x[:-1]), where=self.root > 0)
        return State(S, Z, x[-1], function(x)[0] + self.penalties.lambda3 * float(np.sum(S**2)))

    def s_objective(self, state: State) -> Callable[[Array], tuple[float, Array]]:
        """The objective and its gradient as a function of S."""
        B, penalties = self.root * state.Z, self.penalties
        base, Q, identity = self.features @ B, B.T @ B, np.eye(len(state.S))

        def function(S: Array) -> tuple[float, Array]:
            loss, slope = loss_and_slope(base @ S + state.level + self.offset, self.Y)
            pull, mix = penalties.lambda1 * Q @ S + penalties.lambda3 * S, penalties.lambda2 * Q @ (S - identity)
            value = loss + np.vdot(S, pull) + np.vdot(S - identity, mix) + penalties.lambda2 * np.trace(Q)
            return float(value), base.T @ slope + 2 * (pull + mix)

        return function

    def s_step(self, state: State) -> Array:
        B, penalties = self.root * state.Z, self.penalties
        curvature = CURVATURE * self.w[:, None] + 2 * penalties.ridge
        inverse = np.linalg.inv(B.T @ (curvature * B) + 2 * penalties.lambda3 * np.eye(len(state.S)))

        def precondition(gradient: Array) -> Array:
            free = inverse @ gradient
            return np.asarray(free - inverse * (free.diagonal() / inverse.diagonal()))

        S = minimise(self.s_objective(state), state.S, precondition).copy()
        np.fill_diagonal(S, 1)
        return S
