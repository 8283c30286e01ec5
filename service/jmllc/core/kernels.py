"""Kernels, and the separations between rows that they are computed from.

A separation is the L1 distance for the Laplacian kernel, and the squared Euclidean distance for the others.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from jmllc.core.arrays import Array, Matrix, as_dense, is_sparse, slices, squared_norms

KernelName = Literal["linear", "rbf", "exponential", "laplacian"]

FEW_ROWS = 4
# Above this share of non-zero entries, a column multiplies faster as a dense one.
DENSE_SHARE = 0.03
# Such columns grow up to twentyfold, so only the larger of these amounts is made dense at a time.
DENSE_COLUMNS, DENSE_CELLS = 4096, 2**21


def inner_products(A: Matrix, B: Matrix) -> Array:
    """Return ABᵀ (n, m) as a dense array. A (n, d) and B (m, d) are both dense or both sparse."""
    if not is_sparse(B):
        return np.asarray(A @ B.T)
    if A.shape[0] <= FEW_ROWS:
        return np.asarray(B @ A.toarray().T).T
    common = np.bincount(B.indices, minlength=B.shape[1]) > DENSE_SHARE * B.shape[0]

    def dense_products(columns: Array) -> Array:
        dense = A[:, columns].toarray()
        return np.asarray(dense @ (dense if B is A else B[:, columns].toarray()).T)

    places = np.flatnonzero(common)
    step = max(DENSE_COLUMNS, DENSE_CELLS // max(A.shape[0], B.shape[0]))
    products = dense_products(places[:step])
    for start in range(step, len(places), step):
        products += dense_products(places[start : start + step])
    if not common.all():
        products += (A[:, ~common] @ B[:, ~common].T).toarray()
    return products


def squared_distances(A: Matrix, B: Matrix, norms_of_B: Array | None = None) -> Array:
    """Return the squared Euclidean distances (n, m) between the rows of A and B. `norms_of_B` are squared too."""
    D = inner_products(A, B)
    D *= -2
    D += squared_norms(A)[:, None]
    D += squared_norms(B) if norms_of_B is None else norms_of_B
    np.maximum(D, 0, out=D)
    if B is A:
        np.fill_diagonal(D, 0)
    return D


def manhattan_distances(A: Matrix, B: Matrix) -> Array:
    """Return the L1 distances (n, m) between the rows of A (n, d) and B (m, d)."""
    from scipy.spatial.distance import cdist, pdist, squareform

    if B is A:
        return np.asarray(squareform(pdist(as_dense(A), "cityblock")))
    return np.asarray(cdist(as_dense(A), as_dense(B), "cityblock"))


def separations(name: KernelName, A: Matrix, B: Matrix, norms_of_B: Array | None = None) -> Array:
    """Return the distances (n, m) that a kernel takes: L1 for the Laplacian, and squared Euclidean otherwise."""
    return manhattan_distances(A, B) if name == "laplacian" else squared_distances(A, B, norms_of_B)


def distance_total(name: KernelName, D: Array) -> float:
    """Return the sum of the distances, not squared, that the separations D stand for."""
    if name == "laplacian":
        return float(D.sum(dtype=np.float64))
    return float(sum(np.sqrt(D[rows]).sum(dtype=np.float64) for rows in slices(len(D), 256)))


def paper_bandwidth(total_distance: float, rows: int) -> float:
    """Return the mean distance between distinct rows, from its sum over ordered pairs, or 1 if all rows are equal."""
    return total_distance / (rows * (rows - 1)) if total_distance > 0 else 1.0


@dataclass(frozen=True)
class Kernel:
    """A kernel function and its bandwidth σ.

    rbf: exp(−‖x−y‖₂²/2σ²). exponential: exp(−‖x−y‖₂/σ). laplacian: exp(−‖x−y‖₁/σ). linear: x·y.
    """

    name: KernelName
    sigma: float = 1.0

    def overwrite(self, D: Array) -> Array:
        """Turn separations into kernel values, in place."""
        if self.name == "exponential":
            np.sqrt(D, out=D)
        with np.errstate(over="ignore"):
            D *= -0.5 / self.sigma**2 if self.name == "rbf" else -1 / self.sigma
        return np.asarray(np.exp(D, out=D))

    def between(self, A: Matrix, B: Matrix) -> Array:
        """Return the kernel values (n, m) between the rows of A (n, d) and B (m, d)."""
        return inner_products(A, B) if self.name == "linear" else self.overwrite(separations(self.name, A, B))
