"""Weights for the columns, from how steeply a pilot model's scores change along each."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from jmllc.core.arrays import Array, Matrix, as_dense
from jmllc.core.kernels import Kernel, distance_total, paper_bandwidth, squared_distances

PILOT_WIDTH = 0.8
PILOT_RIDGE = 0.5
FLOOR = 0.1  # no column is dropped on the evidence of one pilot
POWER = 0.3  # the full step, 0.5, overfits


def mean_squared_gradients(X: Array, K: Array, alpha: Array) -> Array:
    """Σ_il (∂f_l/∂x_d)² at the rows of X, up to a constant, for f = Kα with an RBF kernel.

    The gradient at row i is Σ_j K_ij α_jl (x_j − x_i). Expanding its square avoids an n × d × L array.
    """
    scores = K @ alpha
    pairs = (K.T @ K) * (alpha @ alpha.T) - 2 * K * (scores @ alpha.T)
    return np.asarray(np.einsum("id,id->d", pairs @ X, X) + np.einsum("il,il->i", scores, scores) @ X**2)


def relevance_factors(X: Matrix, Y: Array, width: int) -> Array:
    """Factors for the first `width` columns of the single-precision rows X, whose ±1 labels are Y."""
    D = squared_distances(X, X)
    K = Kernel("rbf", PILOT_WIDTH * paper_bandwidth(distance_total("rbf", D), len(D))).overwrite(D)
    factor = cho_factor(K + PILOT_RIDGE * np.eye(len(K), dtype=K.dtype), overwrite_a=True, check_finite=False)
    alpha = cho_solve(factor, (Y - Y.mean(axis=0)).astype(K.dtype), check_finite=False)
    table = as_dense(X[:, :width])
    steepness = np.maximum(mean_squared_gradients(table - table.mean(axis=0), K, alpha), 0).astype(np.float64)
    return np.asarray((steepness / (steepness.mean() or 1) + FLOOR) ** POWER)
