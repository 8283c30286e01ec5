"""Bases in which the centred kernel matrix is diagonal: K = U diag(w) Uᵀ, with n rows and r directions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.linalg import eigh_tridiagonal, lapack, solve_triangular

from jmllc.core.arrays import Array, Matrix, is_sparse, slices, squared_norms
from jmllc.core.kernels import DENSE_SHARE, Kernel, KernelName, distance_total, paper_bandwidth, separations
from jmllc.resources import in_parallel, in_threads, one_blas_thread, processors

# Beyond this ratio of column spreads, an eigendecomposition of XᵀX would lose the narrow columns.
WIDE_SPREAD = 1e4
NULL_PIVOT = 1e-10

TILE = 1024


@dataclass(frozen=True)
class Basis:
    """A decomposition of the kernel matrix with the targets projected onto it: all that the alternation needs."""

    w: Array  # (r,), none negative
    targets: Array  # Ŷ = UᵀYc, (r, L)
    label_means: Array  # (L,), of the targets Y, which are usually ±1
    variation: Array  # (L,), the squared length of each column of Yc
    rows: int
    back: Callable[[Array], Array]  # from Z (r, L) to α or W (m, L)
    centre: Array  # (m,), the mean of the kernel values or features that α or W weighs
    U: Array | None = None  # (n, r), where leave-one-out scores and the logistic loss are possible
    exact: bool = True

    @property
    def varying(self) -> Array:
        """A mask (L,) of the labels that are not constant."""
        return np.asarray(self.variation > 1e-12 * self.rows)

    def for_targets(self, Y: Array) -> Self:
        """Return this basis with other targets Y (n, L) for the same rows. It needs U."""
        assert self.U is not None
        means, variation = _means_and_variation(Y)
        return replace(self, targets=self.U.T @ (Y - means), label_means=means, variation=variation)

    def for_linear(self, X: Matrix, means: Array) -> Self:
        """Return this basis of XXᵀ with `back` giving the weights W = Xᵀα. `means` are the column means of X."""
        dual = self.back
        return replace(self, back=lambda Z: X.T @ dual(Z), centre=means)


def _means_and_variation(Y: Array) -> tuple[Array, Array]:
    """Return the mean (L,) of each column of Y, and its sum of squared deviations (L,)."""
    return Y.mean(axis=0), len(Y) * Y.var(axis=0)


def eigen_basis(K: Array, Y: Array) -> Basis:
    """Return the full eigenbasis of the kernel matrix K (n, n), which is overwritten, for targets Y (n, L)."""
    means = K.mean(axis=0)
    K -= means
    K -= (means - means.mean())[:, None]
    w, U, failed = lapack.dsyevd(K.T, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("the kernel matrix could not be decomposed")

    def back(Z: Array) -> Array:
        alpha = U @ Z
        return np.asarray(alpha - alpha.mean(axis=0))  # the uncentred kernel relies on 1ᵀα = 0

    label_means, variation = _means_and_variation(Y)
    return Basis(np.maximum(w, 0), U.T @ (Y - label_means), label_means, variation, len(Y), back, means, U)


@dataclass
class Moments:
    """Sums over rows of features Φ (n, m) and targets Y (n, L). Those of chunks add up to those of the whole."""

    rows: int
    features: Array  # 1ᵀΦ
    labels: Array  # 1ᵀY
    squares: Array  # 1ᵀ(Y∘Y)
    gram: Array  # ΦᵀΦ
    cross: Array  # ΦᵀY

    @classmethod
    def of(cls, features: Array, Y: Array) -> Self:
        """Compute the sums for one chunk of features (n, m) and targets Y (n, L)."""
        return cls(
            len(Y), features.sum(axis=0), Y.sum(axis=0), (Y**2).sum(axis=0), features.T @ features, features.T @ Y
        )

    def __iadd__(self, other: Self) -> Self:
        self.rows += other.rows
        self.features += other.features
        self.labels += other.labels
        self.squares += other.squares
        self.gram += other.gram
        self.cross += other.cross
        return self

    def centred(self) -> tuple[Array, Array]:
        """Return ΦcᵀΦc (m, m) and ΦcᵀYc (m, L), where c marks a matrix with its column means subtracted."""
        means = self.features / self.rows
        return self.gram - np.outer(means, self.features), self.cross - np.outer(means, self.labels)


@dataclass(frozen=True)
class FeatureBasis:
    """A basis made from moments, with the matrix that takes centred features to rows of U, made on demand."""

    basis: Basis
    projection: Callable[[], Array]


def _feature_basis(
    moments: Moments, shift: Array, w: Array, cross: Array, V: Callable[[Array], Array], exact: bool
) -> FeatureBasis:
    """Build a basis from the eigenpairs of ΦcᵀΦc. `V(Z)` multiplies by the eigenvectors, and `cross` is VᵀΦcᵀYc."""
    root = np.sqrt(w)[:, None]
    means = moments.labels / moments.rows
    centre = moments.features / moments.rows + shift
    variation = moments.squares - means * moments.labels
    basis = Basis(w, cross / root, means, variation, moments.rows, lambda Z: V(root * Z), centre, exact=exact)
    return FeatureBasis(basis, lambda: V(np.diag(1 / root[:, 0])))


def _pivoted_cholesky(G: Array) -> tuple[Array, Array]:
    """Return R (r, m) and an order of columns with G[order][:, order] = RᵀR, for G with a unit diagonal."""
    R, order, rank, _ = lapack.dpstrf(G, tol=NULL_PIVOT)
    return np.triu(R[:rank]), order - 1


def independent_landmarks(K: Array) -> tuple[Array, Array]:
    """Return the indices of linearly independent landmarks, and the upper Cholesky factor of their part of K."""
    R, order = _pivoted_cholesky(K)
    return order[: len(R)], np.asfortranarray(R[:, : len(R)])


def landmark_basis(moments: Moments, shift: Array, factor: Array) -> FeatureBasis:
    """Return the Nyström basis, from the moments of K_nm − shift and the factor with K_mm = factorᵀ factor."""
    gram, cross = moments.centred()
    whitened, _ = lapack.dsygst(gram.T, factor, overwrite_a=True)
    # The eigenvectors are left as two factors, since only their products with a few columns are needed.
    diagonal, off_diagonal, rotate = _tridiagonal(whitened.T)
    w, B = eigh_tridiagonal(diagonal, off_diagonal)
    kept = w > 1e-12 * max(w[-1], 1.0)
    w, B = w[kept], B[:, kept]
    cross = B.T @ rotate("T", solve_triangular(factor, cross, trans="T"))
    return _feature_basis(moments, shift, w, cross, lambda Z: solve_triangular(factor, rotate("N", B @ Z)), exact=False)


def _tridiagonal(A: Array) -> tuple[Array, Array, Callable[[str, Array], Array]]:
    """Return the two diagonals of T = QᵀAQ, and a function that applies Q ("N") or Qᵀ ("T").

    Only the lower triangle of A is read.
    """
    if len(A) == 1:
        return A[0], A[0, :0], lambda _, Z: Z
    packed, diagonal, off_diagonal, scales, _ = lapack.dsytrd(A, lower=True, lwork=64 * len(A))
    reflectors = np.asfortranarray(packed[1:, :-1])

    def rotate(way: str, Z: Array) -> Array:
        return np.vstack([Z[:1], lapack.dormqr("L", way, reflectors, scales, Z[1:], 64 * Z.shape[1] + 4160)[0]])

    return diagonal, off_diagonal, rotate


def column_basis(moments: Moments, shift: Array) -> FeatureBasis:
    """Return the exact basis of a linear model, from the moments of X − shift."""
    gram, cross = moments.centred()
    varying = np.flatnonzero(gram.diagonal() > 1e-12 * moments.gram.diagonal())
    gram = gram[np.ix_(varying, varying)]
    spread = np.sqrt(gram.diagonal())
    if not len(varying):
        w, B = np.zeros(0), np.zeros((0, 0))
    elif spread.max() > WIDE_SPREAD * spread.min():
        w, B = _graded_eigenpairs(gram, spread)
    else:
        w, B = np.linalg.eigh(gram)
        kept = w > 1e-14 * w[-1]
        w, B = w[kept], B[:, kept]
    V = np.zeros((len(cross), len(w)))
    V[varying] = B
    return _feature_basis(moments, shift, w, V.T @ cross, lambda Z: V @ Z, exact=True)


def _graded_eigenpairs(gram: Array, spread: Array) -> tuple[Array, Array]:
    """Return the eigenvalues and eigenvectors of a Gram matrix whose columns differ widely in scale.

    A Jacobi SVD of a Cholesky factor is unaffected by column scales, so it keeps the narrow columns.
    """
    R, order = _pivoted_cholesky(gram / np.outer(spread, spread))
    rank = len(R)
    scales = spread[order][:, None]
    lengths, _, P, work, _, _ = lapack.dgejsv(R.T * scales, joba=2, jobu=3, jobv=0, jobr=0, jobt=0, jobp=0)
    lengths *= work[0] / work[1]
    # The eigenvectors are solved for, since the SVD's own are too coarse in the wide columns.
    solved = solve_triangular(R[:, :rank], np.hstack([P * lengths, R[:, rank:]]))
    spare = len(spread) - rank
    B = np.vstack([solved[:, :rank], np.zeros((spare, rank))]) / scales
    null = np.vstack([-solved[:, rank:], np.eye(spare)]) / scales
    null /= np.linalg.norm(null, axis=0)
    B -= null @ np.linalg.lstsq(null, B)[0]
    return lengths**2, B[np.argsort(order)]


# The Krylov basis: block Lanczos on the centred kernel matrix, started from the labels.


class TiledKernel:
    """A kernel matrix kept as the tiles on and below its diagonal: half the memory, and half the work to build."""

    def __init__(self, X: Matrix, name: KernelName, sigma: float | None, dtype: type[np.floating[Any]]) -> None:
        self.dtype = dtype
        unit = 2.0 ** np.round(np.log2(squared_norms(X).mean() or 1) / 2)  # keeps single precision in range
        X = (X / unit).astype(dtype)
        if is_sparse(X) and X.nnz > DENSE_SHARE * X.shape[0] * X.shape[1]:
            X = X.toarray()
        parts = [(rows, X[rows]) for rows in slices(X.shape[0], TILE)]
        norms = squared_norms(X)

        def build(pair: tuple[int, int]) -> tuple[slice, slice, Array, float]:
            (rows, A), (columns, B) = parts[pair[0]], parts[pair[1]]
            D = separations(name, A, B, norms[columns]).astype(dtype, copy=False)
            copies = 1 if B is A else 2  # a tile below the diagonal also stands for its transpose
            return rows, columns, D, 0 if sigma else distance_total(name, D) * copies

        built = list(in_parallel(build, ((i, j) for i in range(len(parts)) for j in range(i + 1))))
        self.kernel = Kernel(name, sigma or paper_bandwidth(unit * sum(tile[3] for tile in built), X.shape[0]))
        self.tiles = [tile[:3] for tile in built]
        # Tiles hold K less a typical value, since rounding errors grow with the size of what is summed.
        scaled = Kernel(name, float(self.kernel.sigma / unit))
        self.typical = dtype(scaled.overwrite(built[0][2].copy()).mean())
        list(in_parallel(lambda tile: np.subtract(scaled.overwrite(tile[2]), self.typical, out=tile[2]), built))

    def __call__(self, V: Array) -> Array:
        """Return KV for V (n, k)."""
        threads = processors()
        narrow = np.ascontiguousarray(V, self.dtype)

        def share(thread: int) -> Array:
            product = np.zeros(V.shape)
            for rows, columns, tile in self.tiles[thread::threads]:
                product[rows] += tile @ narrow[columns]
                if rows != columns:
                    product[columns] += tile.T @ narrow[rows]
            return product

        return np.asarray(sum(in_threads(share, range(threads), threads)) + float(self.typical) * V.sum(axis=0))


def _orthonormal(W: Array, floor: float) -> tuple[Array, Array]:
    """Return an orthonormal Q and a B with W = QB, without the directions that are shorter than `floor`.

    Such directions arise when labels repeat, or when the Krylov space runs out.
    """
    Q, R = np.linalg.qr(W)
    left, lengths, right = np.linalg.svd(R, full_matrices=False)
    kept = lengths > floor
    return Q @ left[:, kept], lengths[kept, None] * right[kept]


def _project_out(V: Array, W: Array) -> Array:
    """Subtract from W's columns, in place, their projection onto V's orthonormal rows, and return the original VW."""
    shares = list(slices(len(W), -(-len(W) // processors())))
    overlap = sum(in_threads(lambda rows: V[:, rows] @ W[rows], shares, len(shares)))
    W -= np.hstack(list(in_threads(lambda rows: np.transpose(overlap) @ V[:, rows], shares, len(shares)))).T
    return np.asarray(overlap)


def krylov_basis(multiply: Callable[[Array], Array], Y: Array, ridge: float, most: int, tolerance: float) -> Basis:
    """Return a basis of at most `most` Ritz pairs that solves (Kc + ρI) α = Yc for every ρ ≥ `ridge`.

    `multiply(V)` is KV for V (n, k), and Y (n, L) holds the targets. `tolerance` bounds each label's root-mean-square
    residual, and the basis is inexact if it ran out of directions first.
    """
    n = len(Y)
    most = min(n, max(most, Y.shape[1]))
    V, T = np.empty((most, n)), np.zeros((most, most))
    block, residual = _orthonormal(Y - Y.mean(axis=0), 1e-8)
    size = 0
    coupling = np.zeros((block.shape[1], block.shape[1]))
    largest = 0.0
    with one_blas_thread():
        means = multiply(np.full((n, 1), 1 / n))[:, 0]
        while np.linalg.norm(residual, axis=0).max() > tolerance * np.sqrt(n) and size + block.shape[1] <= most:
            new = slice(size, size + block.shape[1])
            V[new] = block.T
            size = new.stop
            W = multiply(block)
            for _ in range(2):  # one pass leaves rounding errors that would grow
                W -= W.mean(axis=0)
                T[:size, new] += _project_out(V[:size], W)
            largest = max(largest, np.abs(T[new, new]).max())
            block, B = _orthonormal(W, 1e-13 * largest * np.sqrt(n))
            # One step of block elimination on T + ρI gives the residual in the next block, without solving.
            step = np.linalg.solve(T[new, new] + ridge * np.eye(len(coupling)) - coupling, B.T).T
            coupling = step @ B.T
            residual = step @ residual
    w, ritz = np.linalg.eigh(T[:size, :size], UPLO="U")
    V = V[:size]
    label_means, variation = _means_and_variation(Y)
    converged = bool(np.linalg.norm(residual, axis=0).max() <= tolerance * np.sqrt(n))
    targets = ritz.T @ (V @ (Y - label_means))
    return Basis(
        np.maximum(w, 0), targets, label_means, variation, n, lambda Z: V.T @ (ritz @ Z), means, exact=converged
    )


def linear_products(X: Matrix) -> Callable[[Array], Array]:
    """Return the function V ↦ XXᵀV. It shares the rows between threads, because a sparse product uses only one."""
    parts = [(rows, X[rows]) for rows in slices(X.shape[0], -(-X.shape[0] // processors()))]

    def multiply(V: Array) -> Array:
        weights = sum(in_threads(lambda part: part[1].T @ V[part[0]], parts, len(parts)))
        return np.vstack(list(in_threads(lambda part: part[1] @ weights, parts, len(parts))))

    return multiply
