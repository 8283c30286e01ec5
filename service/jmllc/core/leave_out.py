"""Exact scores of the squared-loss model for rows left out of its fit, a whole group at a time.

S, the encoding and the bandwidth are held fixed. Any of them that has seen the labels makes the scores optimistic.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from jmllc.core.alternation import Penalties, label_ridges
from jmllc.core.arrays import Array, slices
from jmllc.core.bases import Basis


@dataclass(frozen=True)
class Groups:
    """Rows that are held out together. There are at least two groups."""

    codes: Array  # (n,), each row's group, counted from 0
    alike: bool  # whether the rows of each group have the same features

    def __getitem__(self, rows: Array) -> "Groups":
        return Groups(self.codes[rows], self.alike)

    @property
    def sizes(self) -> Array:
        """The size of each row's group."""
        return np.asarray(np.bincount(self.codes)[self.codes])

    def by_size(self) -> Iterator[Array]:
        """The rows of the groups of several rows, as (groups, size) arrays."""
        order, sizes = np.argsort(self.codes, kind="stable"), self.sizes
        for size in np.unique(sizes[sizes > 1]):
            members = order[sizes[order] == size].reshape(-1, size)
            yield from (members[part] for part in slices(len(members), 512 // size))


def left_out_scores(basis: Basis, Y: Array, groups: Groups, penalties: Penalties, S: Array) -> Array:
    """Each of the rotated ridge regressions has its own leverages. U, Y and `groups` may be of some of the rows."""
    U, n = basis.U, basis.rows
    assert U is not None
    strengths, R = label_ridges(S, penalties)
    shrinkage = np.outer(basis.w, strengths) / (np.outer(basis.w, strengths) + 1)
    errors = (Y - basis.label_means) @ R - U @ (shrinkage * (basis.targets @ R))
    leverage = np.vstack([U[rows] ** 2 @ shrinkage for rows in slices(len(U), 512)]) + 1 / n
    residuals = errors / (1 - leverage)
    for members in groups.by_size():
        size, E = members.shape[1], errors[members]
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
    """The left-out scores with S = I, from one single-precision Cholesky factor of K, which is overwritten.

    This screens a setting in a tenth of the time of an eigendecomposition. None means that the ridge is too
    small for single precision.
    """
    K.flat[:: len(K) + 1] += ridge
    factor, failed = lapack.spotrf(K.T, overwrite_a=True)
    if failed:
        return None
    root, _ = lapack.strtri(factor, overwrite_c=True)  # (K + ρI)⁻¹ = root rootᵀ
    right = np.asfortranarray(np.column_stack([Y, np.ones(len(Y))]), dtype=np.float32)
    solved = blas.strmm(1, root, blas.strmm(1, root, right, trans_a=True)).astype(np.float64)
    # The unpenalised bias takes one rank from the inverse.
    of_ones, total = solved[:, -1], solved[:, -1].sum()
    alpha = solved[:, :-1] - np.outer(of_ones, solved[:, :-1].sum(axis=0) / total)
    residuals = alpha / (np.einsum("ij,ij->i", root, root) - of_ones**2 / total)[:, None]
    for members in groups.by_size():
        rows, ones = root[members].astype(np.float64), of_ones[members]
        blocks = rows @ rows.transpose(0, 2, 1) - ones[:, :, None] * ones[:, None, :] / total
        residuals[members] = np.linalg.solve(blocks, alpha[members])
    return np.asarray(Y - residuals)
