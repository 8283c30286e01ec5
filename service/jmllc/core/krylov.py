"""The Krylov basis: block Lanczos on the centred kernel matrix, started from the labels."""

from collections.abc import Callable

import numpy as np

from jmllc.core.arrays import Array, Matrix, slices, squared_norms
from jmllc.core.bases import Basis
from jmllc.core.kernels import Kernel, KernelName, distance_total, paper_bandwidth, separations
from jmllc.machine import in_parallel, processors

TILE = 1024
TOLERANCE = 2e-6  # on the root-mean-square residual of each label's ridge system


class TiledKernel:
    """A kernel matrix kept as the tiles on and below its diagonal: half the memory, and half the work to build."""

    def __init__(self, X: Matrix, name: KernelName, sigma: float | None) -> None:
        parts = [(rows, X[rows]) for rows in slices(X.shape[0], TILE)]
        norms = squared_norms(X)

        def build(pair: tuple[int, int]) -> tuple[slice, slice, Array, float]:
            (rows, A), (columns, B) = parts[pair[0]], parts[pair[1]]
            D = separations(name, A, B, norms[columns])
            return rows, columns, D, 0 if sigma else distance_total(name, D) * (1 if B is A else 2)

        built = list(in_parallel(build, ((i, j) for i in range(len(parts)) for j in range(i + 1))))
        self.kernel = Kernel(name, sigma or paper_bandwidth(sum(tile[3] for tile in built), X.shape[0]))
        self.tiles = [tile[:3] for tile in built]
        list(in_parallel(self.kernel.overwrite, (tile[2] for tile in built)))

    def __call__(self, V: Array) -> Array:
        def share(thread: int) -> Array:
            product = np.zeros_like(V)
            for rows, columns, tile in self.tiles[thread::threads]:
                product[rows] += tile @ V[columns]
                if rows != columns:
                    product[columns] += (V[rows].T @ tile).T
            return product

        threads = processors()
        return np.asarray(sum(in_parallel(share, range(threads))))


def _orthonormal(W: Array, floor: float) -> tuple[Array, Array]:
    """Q and B with W = QB, less the directions shorter than `floor`: labels can repeat, and the space run out."""
    Q, R = np.linalg.qr(W)
    left, lengths, right = np.linalg.svd(R, full_matrices=False)
    kept = lengths > floor
    return Q @ left[:, kept], lengths[kept, None] * right[kept]


def krylov_basis(
    multiply: Callable[[Array], Array], Y: Array, ridge: float, most: int, tolerance: float = TOLERANCE
) -> Basis:
    """Ritz pairs that solve (Kc + ρI) α = Yc for every ρ ≥ `ridge`, using at most `most` directions.

    `multiply(V)` is KV for V (n, k), and Y (n, L) is ±1. The basis is inexact if it ran out of directions.
    """
    n = len(Y)
    most = min(n, max(most, Y.shape[1]))
    V, T = np.empty((most, n)), np.zeros((most, most))
    block, residual = _orthonormal(Y - Y.mean(axis=0), 1e-8)
    size, coupling, largest = 0, np.zeros((block.shape[1],) * 2), 0.0
    while np.linalg.norm(residual, axis=0).max() > tolerance * np.sqrt(n) and size + block.shape[1] <= most:
        new = slice(size, size + block.shape[1])
        V[new], size = block.T, new.stop
        W = multiply(block)
        for _ in range(2):  # one pass leaves rounding errors that would grow
            W -= W.mean(axis=0)
            overlap = V[:size] @ W
            W -= (overlap.T @ V[:size]).T
            T[:size, new] += overlap
        largest = max(largest, np.abs(T[new, new]).max())
        block, B = _orthonormal(W, 1e-13 * largest * np.sqrt(n))
        # One step of block elimination on T + ρI gives the residual in the next block, without solving.
        step = np.linalg.solve(T[new, new] + ridge * np.eye(len(coupling)) - coupling, B.T).T
        coupling, residual = step @ B.T, step @ residual
    w, ritz = np.linalg.eigh(T[:size, :size], UPLO="U")
    V, means = V[:size], multiply(np.full((n, 1), 1 / n))[:, 0]
    label_means = Y.mean(axis=0)
    converged = bool(np.linalg.norm(residual, axis=0).max() <= tolerance * np.sqrt(n))
    targets = ritz.T @ (V @ (Y - label_means))
    return Basis(np.maximum(w, 0), targets, label_means, n, lambda Z: V.T @ (ritz @ Z), means, exact=converged)


def linear_products(X: Matrix) -> Callable[[Array], Array]:
    """V ↦ XXᵀV, with the rows shared between threads because sparse products use only one."""
    parts = [(rows, X[rows]) for rows in slices(X.shape[0], -(-X.shape[0] // processors()))]

    def multiply(V: Array) -> Array:
        weights = sum(in_parallel(lambda part: part[1].T @ V[part[0]], parts))
        return np.vstack(list(in_parallel(lambda part: part[1] @ weights, parts)))

    return multiply
