"""The Krylov basis: block Lanczos on the centred kernel matrix, started from the labels."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jmllc.core.arrays import Array, Matrix, is_sparse, slices, squared_norms
from jmllc.core.bases import Basis, spread_of
from jmllc.core.kernels import DENSE_SHARE, Kernel, KernelName, distance_total, paper_bandwidth, separations
from jmllc.machine import in_parallel, in_threads, one_blas_thread, processors

TILE = 1024


class TiledKernel:
    """A kernel matrix kept as the tiles on and below its diagonal: half the memory, and half the work to build."""

    def __init__(self, X: Matrix, name: KernelName, sigma: float | None, dtype: type[np.floating[Any]]) -> None:
        self.dtype = dtype
        unit = 2.0 ** np.round(np.log2(squared_norms(X).mean() or 1) / 2)  # keeps single precision in range
        X = (X / unit).astype(dtype)
        if is_sparse(X) and X.nnz > DENSE_SHARE * X.shape[0] * X.shape[1]:
            X = X.toarray()
        parts, norms = [(rows, X[rows]) for rows in slices(X.shape[0], TILE)], squared_norms(X)

        def build(pair: tuple[int, int]) -> tuple[slice, slice, Array, float]:
            (rows, A), (columns, B) = parts[pair[0]], parts[pair[1]]
            D = separations(name, A, B, norms[columns]).astype(dtype, copy=False)
            return rows, columns, D, 0 if sigma else distance_total(name, D) * (1 if B is A else 2)

        built = list(in_parallel(build, ((i, j) for i in range(len(parts)) for j in range(i + 1))))
        self.kernel = Kernel(name, sigma or paper_bandwidth(unit * sum(tile[3] for tile in built), X.shape[0]))
        self.tiles = [tile[:3] for tile in built]
        # Tiles hold K less a typical value, since rounding errors grow with the size of what is summed.
        scaled = Kernel(name, float(self.kernel.sigma / unit))
        self.typical = dtype(scaled.overwrite(built[0][2].copy()).mean())
        list(in_parallel(lambda tile: np.subtract(scaled.overwrite(tile[2]), self.typical, out=tile[2]), built))

    def __call__(self, V: Array) -> Array:
        def share(thread: int) -> Array:
            product = np.zeros(V.shape)
            for rows, columns, tile in self.tiles[thread::threads]:
                product[rows] += tile @ narrow[columns]
                if rows != columns:
                    product[columns] += tile.T @ narrow[rows]
            return product

        threads, narrow = processors(), np.ascontiguousarray(V, self.dtype)
        return np.asarray(sum(in_threads(share, range(threads), threads)) + float(self.typical) * V.sum(axis=0))


def _orthonormal(W: Array, floor: float) -> tuple[Array, Array]:
    """Q and B with W = QB, less the directions shorter than `floor`: labels can repeat, and the space run out."""
    Q, R = np.linalg.qr(W)
    left, lengths, right = np.linalg.svd(R, full_matrices=False)
    kept = lengths > floor
    return Q @ left[:, kept], lengths[kept, None] * right[kept]


def _project_out(V: Array, W: Array) -> Array:
    """Take the span of V's rows from W's columns, in place, and return their overlap."""
    shares = list(slices(len(W), -(-len(W) // processors())))
    overlap = sum(in_threads(lambda rows: V[:, rows] @ W[rows], shares, len(shares)))
    W -= np.hstack(list(in_threads(lambda rows: np.transpose(overlap) @ V[:, rows], shares, len(shares)))).T
    return np.asarray(overlap)


def krylov_basis(multiply: Callable[[Array], Array], Y: Array, ridge: float, most: int, tolerance: float) -> Basis:
    """Ritz pairs that solve (Kc + ρI) α = Yc for every ρ ≥ `ridge`, using at most `most` directions.

    `multiply(V)` is KV for V (n, k), and Y (n, L) holds the targets. `tolerance` bounds each label's root-mean-square
    residual, and the basis is inexact if it ran out of directions first.
    """
    n = len(Y)
    most = min(n, max(most, Y.shape[1]))
    V, T = np.empty((most, n)), np.zeros((most, most))
    block, residual = _orthonormal(Y - Y.mean(axis=0), 1e-8)
    size, coupling, largest = 0, np.zeros((block.shape[1],) * 2), 0.0
    with one_blas_thread():
        means = multiply(np.full((n, 1), 1 / n))[:, 0]
        while np.linalg.norm(residual, axis=0).max() > tolerance * np.sqrt(n) and size + block.shape[1] <= most:
            new = slice(size, size + block.shape[1])
            V[new], size = block.T, new.stop
            W = multiply(block)
            for _ in range(2):  # one pass leaves rounding errors that would grow
                W -= W.mean(axis=0)
                T[:size, new] += _project_out(V[:size], W)
            largest = max(largest, np.abs(T[new, new]).max())
            block, B = _orthonormal(W, 1e-13 * largest * np.sqrt(n))
            # One step of block elimination on T + ρI gives the residual in the next block, without solving.
            step = np.linalg.solve(T[new, new] + ridge * np.eye(len(coupling)) - coupling, B.T).T
            coupling, residual = step @ B.T, step @ residual
    w, ritz = np.linalg.eigh(T[:size, :size], UPLO="U")
    V, (label_means, variation) = V[:size], spread_of(Y)
    converged = bool(np.linalg.norm(residual, axis=0).max() <= tolerance * np.sqrt(n))
    targets = ritz.T @ (V @ (Y - label_means))
    return Basis(
        np.maximum(w, 0), targets, label_means, variation, n, lambda Z: V.T @ (ritz @ Z), means, exact=converged
    )


def linear_products(X: Matrix) -> Callable[[Array], Array]:
    """V ↦ XXᵀV, with the rows shared between threads because sparse products use only one."""
    parts = [(rows, X[rows]) for rows in slices(X.shape[0], -(-X.shape[0] // processors()))]

    def multiply(V: Array) -> Array:
        weights = sum(in_threads(lambda part: part[1].T @ V[part[0]], parts, len(parts)))
        return np.vstack(list(in_threads(lambda part: part[1] @ weights, parts, len(parts))))

    return multiply
