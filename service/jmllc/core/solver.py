"""Solve JMLLC in a basis with either loss, also where labels are unknown, and score rows that are left out.

In left-out scores, S, the encoding and the bandwidth are held fixed. Any of them that has seen the labels makes the
scores optimistic.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import blas, lapack

from jmllc.core.alternation import (
    Loss,
    Penalties,
    State,
    Steps,
    Stopping,
    alternate,
    label_directions,
    label_ridges,
    mixing_penalty,
)
from jmllc.core.arrays import Array, Matrix, slices
from jmllc.core.bases import Basis
from jmllc.core.targets import Response

CURVATURE = 0.1  # a typical p(1 − p)

CONVERGED = Stopping()
KEEP_S = Stopping(alternations=0)

SKETCH_WIDTH = 64
MOST_STEPS = 1000


# The squared loss.


@dataclass(frozen=True)
class SquaredSteps:
    """The closed-form steps of the squared loss, V(f, y) = (f − y)². Each costs O(rL² + L³)."""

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
        """Minimise over S with a unit diagonal. One matrix inverse serves all its columns."""
        penalties = self.penalties
        w = self.basis.w[:, None]
        P = w * state.Z
        rooted = np.sqrt(w) * state.Z
        Q = rooted.T @ rooted
        inverse = np.linalg.inv(P.T @ P + penalties.ridge * Q + penalties.lambda3 * np.eye(len(Q)))
        free = inverse @ (P.T @ self.basis.targets + penalties.lambda2 * Q)
        S: Array = free + inverse * ((1 - free.diagonal()) / inverse.diagonal())
        np.fill_diagonal(S, 1)
        return S


# The logistic loss.


def minimise(
    function: Callable[[Array], tuple[float, Array]], x: Array, precondition: Callable[[Array], Array]
) -> Array:
    """Minimise a function, which returns its value and its gradient, by L-BFGS from x. Return the last point.

    `precondition` is the first guess at the inverse Hessian. SciPy's L-BFGS takes no preconditioner, and the projection
    that keeps diag(S) = 1 is part of this one.
    """
    value, gradient = function(x)
    history: deque[tuple[Array, Array, float]] = deque(maxlen=8)
    scale = 1.0
    first_gain = None
    for _ in range(500):
        direction = -gradient
        weights = []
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
        step = length * direction
        change = trial_gradient - gradient
        if (curvature := float(np.vdot(step, change))) > 0:
            history.append((step, change, curvature))
            scale = curvature / float(np.vdot(change, precondition(change)))
        x = x + step
        value, gradient = trial, trial_gradient
    return x


def _loss_and_slope(F: Array, Y: Array) -> tuple[float, Array]:
    """Return the total logistic loss of scores F (n, L) against signs Y, and its gradient (n, L) in F."""
    margins = Y * F
    tail = np.exp(-np.abs(margins))
    loss = np.vdot(np.log1p(tail), Y * Y) - np.sum(np.minimum(margins, 0))
    return float(loss), -Y * np.where(margins > 0, tail, 1) / (1 + tail)


class LogisticSteps:
    """The steps of the logistic loss, V(f, y) = log(1 + exp(−yf)), by preconditioned L-BFGS.

    With features Φ = U diag(√w) and B = diag(√w) Z, the scores are F = ΦBS + level + offset, and Q = BᵀB. An unknown
    label has y = 0, and no loss.
    """

    def __init__(self, basis: Basis, Y: Array, penalties: Penalties, offset: Array | float = 0) -> None:
        assert basis.U is not None
        self.Y, self.penalties, self.offset = Y, penalties, offset
        self.w = basis.w
        self.root = np.sqrt(basis.w)[:, None]
        self.features = basis.U * self.root.T

    def alpha_objective(self, S: Array) -> Callable[[Array], tuple[float, Array]]:
        """Return the function that gives the objective and its gradient at B (r, L), with the levels as a last row.

        λ3 ‖S‖² is left out: it is constant here, and a large one would hide every gain from the stopping rule.
        """
        penalty = self.penalties.lambda1 * S @ S.T + self.penalties.lambda2 * mixing_penalty(S)

        def function(x: Array) -> tuple[float, Array]:
            B = x[:-1]
            pull = B @ penalty
            loss, slope = _loss_and_slope(self.features @ (B @ S) + x[-1] + self.offset, self.Y)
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
        """Return the function that gives the objective and its gradient at S (L, L)."""
        penalties = self.penalties
        B = self.root * state.Z
        base = self.features @ B
        Q = B.T @ B
        identity = np.eye(len(state.S))

        def function(S: Array) -> tuple[float, Array]:
            loss, slope = _loss_and_slope(base @ S + state.level + self.offset, self.Y)
            pull = penalties.lambda1 * Q @ S + penalties.lambda3 * S
            mix = penalties.lambda2 * Q @ (S - identity)
            value = loss + np.vdot(S, pull) + np.vdot(S - identity, mix) + penalties.lambda2 * np.trace(Q)
            return float(value), base.T @ slope + 2 * (pull + mix)

        return function

    def s_step(self, state: State) -> Array:
        penalties = self.penalties
        B = self.root * state.Z
        curvature = CURVATURE * self.w[:, None] + 2 * penalties.ridge
        inverse = np.linalg.inv(B.T @ (curvature * B) + 2 * penalties.lambda3 * np.eye(len(state.S)))

        def precondition(gradient: Array) -> Array:
            free = inverse @ gradient
            return np.asarray(free - inverse * (free.diagonal() / inverse.diagonal()))

        S = minimise(self.s_objective(state), state.S, precondition).copy()
        np.fill_diagonal(S, 1)
        return S


# The full solution, mapped back from the basis.


@dataclass(frozen=True)
class Solution:
    """The fitted parameters, the objective after each α-step, and whether the alternation converged."""

    alpha: Array  # (m, L); W for a linear model
    S: Array  # (L, L)
    intercept: Array  # c = bS, (L,)
    objectives: list[float]
    converged: bool

    @property
    def coef(self) -> Array:
        """The product αS (m, L), which turns kernel values or features into scores."""
        return np.asarray(self.alpha @ self.S)

    def plus(self, coef: Matrix) -> "Solution":
        """Return the solution with `coef` (m, L) added to its coefficients, by changing α and keeping S."""
        return replace(self, alpha=self.alpha + coef @ np.linalg.pinv(self.S))


def base_bias(S: Array, intercept: Array) -> Array:
    """Return the bias b (L,) with bS = intercept, by least squares. Scores use the intercept, as S may be singular."""
    return np.asarray(np.linalg.lstsq(S.T, intercept)[0])


def solve(
    basis: Basis,
    response: Response | None,
    loss: Loss,
    penalties: Penalties,
    stopping: Stopping = CONVERGED,
    S: Array | None = None,
) -> Solution:
    """Fit α, S and the intercept by alternating from S, by default I. Only the logistic loss needs the response.

    A constant label keeps the row and column of I, and gets a constant score.
    """
    means = basis.label_means
    varying = basis.varying
    inner = np.ix_(varying, varying)
    full_S = np.eye(len(means))
    Z = np.zeros((len(basis.w), len(means)))
    level = means * (1.0 if loss == "squared" else np.log(1000 * basis.rows))
    objectives = [0.0]
    converged = True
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


# The squared loss over the known cells alone.


@dataclass(frozen=True)
class Gram:
    """The rows' kernel matrix as an operator, independent of their labels."""

    rows: int
    multiply: Callable[[Array], Array]  # V ↦ KV
    basis_for: Callable[[Array], Basis]  # of targets (n, L)

    @classmethod
    def of(cls, basis: Basis) -> Self:
        """Wrap the kernel matrix that a basis decomposes. The basis must have U."""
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
    """Fits the squared loss to a response's known cells alone. Each fit starts from the previous one.

    This is the ordinary loss once each unknown cell holds its own fitted score, so one decomposition still serves. For
    fixed S, the fitted scores are F = KRB + c, where B is the labels' prior covariance and the residuals R, which are 0
    in unknown cells and sum to 0 for each label, solve R + F = Y in the known ones. Conjugate gradients find R from
    products with K. Holding rows out is the same as not knowing their labels.
    """

    def __init__(self, gram: Gram, response: Response) -> None:
        self.gram = gram
        self.known = response.known
        self.Y = response.values
        self.varying = response.targets.varying
        self.counts = self.known.sum(axis=0)
        self.residuals, self.products = np.zeros(self.Y.shape), np.zeros(self.Y.shape)  # R and KR
        patterns, self.pattern_of = np.unique(np.packbits(self.known, axis=0), axis=1, return_inverse=True)
        parts = (gram.sketch[np.unpackbits(pattern, count=gram.rows) == 1] for pattern in patterns.T)
        self.sketch_grams = np.array([part.T @ part for part in parts])

    def _means(self, V: Array) -> Array:
        return np.asarray(np.einsum("il,il->l", V, self.known) / self.counts)

    def _projected(self, V: Array) -> Array:
        return np.asarray((V - self._means(V)) * self.known)

    def _preconditioner(self, variances: Array) -> Callable[[Array], Array]:
        """Return a function that solves the system exactly for K = ΦΦᵀ and a diagonal B, by Woodbury's identity."""
        sketch = self.gram.sketch
        scale = variances[:, None, None]
        inverses = scale * np.linalg.inv(np.eye(sketch.shape[1]) + scale * self.sketch_grams[self.pattern_of.ravel()])
        return lambda V: self._projected(V - sketch @ (inverses @ (V.T @ sketch)[:, :, None])[:, :, 0].T)

    def scores(self, penalties: Penalties, S: Array, tolerance: float) -> Array:
        """Return the fitted scores F (n, L), without the response's offset.

        `tolerance` bounds the relative residual of the equations.
        """
        strengths, rotation = label_ridges(S, penalties)
        B = (rotation * strengths) @ rotation.T * np.outer(self.varying, self.varying)
        precondition = self._preconditioner(B.diagonal())
        goal = tolerance * np.linalg.norm(self._projected(self.Y))
        gap = self._projected(self.Y - self.residuals - self.products @ B)
        direction = np.zeros(gap.shape)
        last_size = 1.0
        for _ in range(MOST_STEPS):
            if np.linalg.norm(gap) <= goal:
                break
            guess = precondition(gap)
            size = float(np.vdot(gap, guess))
            direction = guess + size / last_size * direction
            last_size = size
            product = self.gram.multiply(direction)
            change = direction + self._projected(product @ B)
            step = size / np.vdot(direction, change)
            self.residuals += step * direction
            self.products += step * product
            gap -= step * change
        fitted = self.products @ B
        return np.asarray(fitted + self._means(self.Y - fitted))

    def basis(self, penalties: Penalties, S: Array, tolerance: float) -> Basis:
        """Return a basis for the targets, with each unknown cell filled by its fitted score."""
        return self.gram.basis_for(np.where(self.known, self.Y, self.scores(penalties, S, tolerance)))


def solve_known(
    gram: Gram, response: Response, penalties: Penalties, stopping: Stopping, tolerance: float, most_fills: int
) -> Solution:
    """Fit the squared loss to the known cells, by filling the unknown ones and alternating on the result, in turn.

    Neither step raises the objective. The last step is a fill, so that α is exact for S.
    """
    cells = KnownCells(gram, response)
    S = np.eye(response.targets.labels)
    objectives: list[float] = []
    for fills in range(1, most_fills + 1):
        basis = cells.basis(penalties, S, tolerance)
        solution = solve(basis, None, "squared", penalties, KEEP_S, S)
        objectives.append(solution.objectives[-1])
        converged = fills > 1 and objectives[-2] - objectives[-1] <= stopping.tolerance * objectives[-1]
        if converged or fills == most_fills or not stopping.alternations:
            break
        S = solve(basis, None, "squared", penalties, stopping, S).S
    return replace(solution, objectives=objectives)


# Exact leave-one-group-out scores for the squared loss.


@dataclass(frozen=True)
class Groups:
    """Rows that are held out together. There are at least two groups."""

    codes: Array  # (n,), each row's group, counted from 0
    alike: bool  # whether the rows of each group have the same features

    def __getitem__(self, rows: Array) -> "Groups":
        return Groups(self.codes[rows], self.alike)

    @property
    def sizes(self) -> Array:
        """The size (n,) of each row's group."""
        return np.asarray(np.bincount(self.codes)[self.codes])

    def by_size(self) -> Iterator[Array]:
        """Yield the row indices of the groups of several rows, in (groups, size) arrays of equally large groups."""
        order = np.argsort(self.codes, kind="stable")
        sizes = self.sizes
        for size in np.unique(sizes[sizes > 1]):
            members = order[sizes[order] == size].reshape(-1, size)
            yield from (members[part] for part in slices(len(members), 512 // size))


def left_out_scores(basis: Basis, Y: Array, groups: Groups, penalties: Penalties, S: Array) -> Array:
    """Return the scores (n, L) that each row would get from a fit without its group.

    Each of the rotated ridge regressions has its own leverages. U, Y and `groups` may cover only some of the rows.
    """
    U, n = basis.U, basis.rows
    assert U is not None
    strengths, R = label_ridges(S, penalties)
    shrinkage = np.outer(basis.w, strengths) / (np.outer(basis.w, strengths) + 1)
    errors = (Y - basis.label_means) @ R - U @ (shrinkage * (basis.targets @ R))
    leverage = np.vstack([U[rows] ** 2 @ shrinkage for rows in slices(len(U), 512)]) + 1 / n
    residuals = errors / (1 - leverage)
    for members in groups.by_size():
        size = members.shape[1]
        E = errors[members]
        if groups.alike:
            H = leverage[members]
            residuals[members] = E + H * E.sum(axis=1, keepdims=True) / (1 - size * H)
            continue
        rows = U[members]
        for label in range(len(S)):
            hat = (rows * shrinkage[:, label]) @ rows.transpose(0, 2, 1) + 1 / n
            residuals[members, label] = np.linalg.solve(np.eye(size) - hat, E[:, :, label, None])[:, :, 0]
    return np.asarray(Y - residuals @ R.T)


def left_out_ridge(K: Array, Y: Array, groups: Groups, ridge: float) -> Array | None:
    """Return the left-out scores (n, L) for S = I, or None if the ridge is too small for single precision.

    K is overwritten by one single-precision Cholesky factor, which screens a setting in a tenth of the time of an
    eigendecomposition.
    """
    K.flat[:: len(K) + 1] += ridge
    factor, failed = lapack.spotrf(K.T, overwrite_a=True)
    if failed:
        return None
    root, _ = lapack.strtri(factor, overwrite_c=True)  # (K + ρI)⁻¹ = root rootᵀ
    right = np.asfortranarray(np.column_stack([Y, np.ones(len(Y))]), dtype=np.float32)
    solved = blas.strmm(1, root, blas.strmm(1, root, right, trans_a=True)).astype(np.float64)
    # The unpenalised bias takes one rank from the inverse.
    of_ones = solved[:, -1]
    total = of_ones.sum()
    alpha = solved[:, :-1] - np.outer(of_ones, solved[:, :-1].sum(axis=0) / total)
    residuals = alpha / (np.einsum("ij,ij->i", root, root) - of_ones**2 / total)[:, None]
    for members in groups.by_size():
        rows = root[members].astype(np.float64)
        ones = of_ones[members]
        blocks = rows @ rows.transpose(0, 2, 1) - ones[:, :, None] * ones[:, None, :] / total
        residuals[members] = np.linalg.solve(blocks, alpha[members])
    return np.asarray(Y - residuals)
