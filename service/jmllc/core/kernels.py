"""Kernels, and the separations between rows that they are made from."""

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
    """A Bᵀ as a dense array. A and B are both dense or both sparse."""
    if not is_sparse(B):
        return np.asarray(A @ B.T)
    if A.shape[0] <= FEW_ROWS:
        return np.asarray(B @ A.toarray().T).T
    common = np.bincount(B.indices, minlength=B.shape[1]) > DENSE_SHARE * B.shape[0]

    def dense_products(columns: Array) -> Array:
        dense = A[:, columns].toarray()
        return np.asarray(dense @ (dense if B is A else B[:, columns].toarray()).T)

    places, step = np.flatnonzero(common), max(DENSE_COLUMNS, DENSE_CELLS // max(A.shape[0], B.shape[0]))
    products = dense_products(places[:step])
    for start in range(step, len(places), step):
        products += dense_products(places[start : start + step])
    if not common.all():
        products += (A[:, ~common] @ B[:, ~common].T).toarray()
    return products


def squared_distances(A: Matrix, B: Matrix, norms_of_B: Array | None = None) -> Array:
    D = inner_products(A, B)
    D *= -2
    D += squared_norms(A)[:, None]
    D += squared_norms(B) if norms_of_B is None else norms_of_B
    np.maximum(D, 0, out=D)
    if B is A:
        np.fill_diagonal(D, 0)
    return D


def manhattan_distances(A: Matrix, B: Matrix) -> Array:
    from scipy.spatial.distance import cdist, pdist, squareform

    same, A, B = B is A, as_dense(A), as_dense(B)
    return np.asarray(squareform(pdist(A, "cityblock")) if same else cdist(A, B, "cityblock"))


def separations(name: KernelName, A: Matrix, B: Matrix, norms_of_B: Array | None = None) -> Array:
    """What the kernel is a function of: L1 distances for the Laplacian, squared Euclidean ones otherwise."""
    return manhattan_distances(A, B) if name == "laplacian" else squared_distances(A, B, norms_of_B)


def distance_total(name: KernelName, D: Array) -> float:
    """The sum of the distances behind the separations D."""
    if name == "laplacian":
        return float(D.sum(dtype=np.float64))
    return float(sum(np.sqrt(D[rows]).sum(dtype=np.float64) for rows in slices(len(D), 256)))


def paper_bandwidth(total_distance: float, rows: int) -> float:
    """The mean distance between distinct rows, from the sum over ordered pairs; 1 if all rows are equal."""
    return total_distance / (rows * (rows - 1)) if total_distance > 0 else 1.0


@dataclass(frozen=True)
class Kernel:
    """rbf: exp(−‖x−y‖₂²/2σ²). exponential: exp(−‖x−y‖₂/σ). laplacian: exp(−‖x−y‖₁/σ). linear: x·y."""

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
        return inner_products(A, B) if self.name == "linear" else self.overwrite(separations(self.name, A, B))
