"""Weights for the columns, from the marginal likelihood of a Gaussian process.

With K = exp(−‖θ ∘ (x − x′)‖) + ρI on m rows, and each label's own variance maximised out, Adam minimises

    (m/2) Σ_l log(y_lᵀ K⁻¹ y_l) + (L/2) log det K + ½ ‖log θ − mean(log θ)‖²
"""

import numpy as np
from scipy.linalg import blas, lapack

from jmllc.core.arrays import Array
from jmllc.core.kernels import squared_distances

STEPS = 30
RATE = 0.15
ROWS_IN_A_STEP = 900
FIRST_RIDGE, LEAST_RIDGE = 0.2, 1e-3


def likelihood_gradient(X: Array, Y: Array, ridge: float) -> Array:
    """With respect to each log θ and to log ρ, without the prior. X has been multiplied by θ, and Y is centred."""
    distances = np.sqrt(squared_distances(X, X))
    K = np.exp(-np.minimum(distances, 20))  # denormal numbers would slow the factorisation
    factorise, invert = lapack.get_lapack_funcs(("potrf", "potri"), (K,))
    upper = invert(factorise(K + ridge * np.eye(len(K), dtype=K.dtype), overwrite_a=True)[0], overwrite_c=True)[0]
    alpha = blas.get_blas_funcs("symm", (K,))(1, upper, Y)
    # The objective's derivative with respect to K.
    slope = (upper + np.triu(upper, 1).T) * (Y.shape[1] / 2) - len(X) / 2 * (alpha / (alpha * Y).sum(axis=0)) @ alpha.T
    pairs = slope * K / np.where(distances > 1e-2, distances, np.inf)  # closer rows are duplicates, but for rounding
    of_columns = 2 * (np.einsum("id,id->d", pairs @ X, X) - pairs.sum(axis=1) @ X**2)
    return np.append(of_columns, ridge * slope.trace())


def likelihood_factors(X: Array, Y: Array, seed: int) -> Array:
    """For the single-precision rows X with targets Y. Their mean square is 1."""
    random, X = np.random.default_rng(seed), X - X.mean(axis=0)
    X = X / (np.sqrt(2 * X.var(axis=0).sum()) or 1)  # so that a usual distance is 1
    logs = np.append(np.zeros(X.shape[1]), np.log(FIRST_RIDGE))
    momentum, energy = np.zeros((2, len(logs)))
    for step in range(1, STEPS + 1):
        rows = random.permutation(len(X))[:ROWS_IN_A_STEP]
        some = Y[rows][:, np.ptp(Y[rows], axis=0) > 0]
        if not some.size:
            continue
        scaled, centred = (X[rows] * np.exp(logs[:-1])).astype(X.dtype), (some - some.mean(axis=0)).astype(X.dtype)
        gradient = likelihood_gradient(scaled, centred, max(float(np.exp(logs[-1])), LEAST_RIDGE))
        if not np.isfinite(gradient).all():
            break
        gradient = gradient + np.append(logs[:-1] - logs[:-1].mean(), 0)
        momentum, energy = 0.9 * momentum + 0.1 * gradient, 0.999 * energy + 0.001 * gradient**2
        logs -= RATE * momentum / (1 - 0.9**step) / (np.sqrt(energy / (1 - 0.999**step)) + 1e-8)
    factors = np.exp(logs[:-1])
    return np.asarray(factors / np.sqrt(np.mean(factors**2)))
