"""Helpers that treat dense and sparse matrices alike, and sampling by a hash. Only sparse input imports SciPy."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import lru_cache
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a two-dimensional ndarray, or a SciPy CSR array


def is_sparse(X: Matrix) -> bool:
    """Return whether a matrix is anything other than a NumPy array."""
    return not isinstance(X, np.ndarray)


def as_dense(X: Matrix) -> Array:
    """Return a matrix as a NumPy array, without copying one that already is."""
    dense: Array = X.toarray() if is_sparse(X) else X
    return dense


def as_sparse(X: Any, shape: tuple[int, int] | None = None) -> Matrix:
    """Return a CSR array made from anything that `scipy.sparse.csr_array` takes."""
    from scipy.sparse import csr_array

    return csr_array(X, shape=shape)


@lru_cache(1024)
def _empty_row(width: int) -> Matrix:
    return as_sparse((1, width))


def sparse_rows(entries: Array, columns: Array, starts: Array, width: int) -> Matrix:
    """Build a CSR array from its data, indices and row pointers, which must be valid.

    This skips SciPy's own checks, which take longer than scoring a row does.
    """
    X = copy(_empty_row(width)) if len(starts) == 2 else as_sparse((len(starts) - 1, width))
    X.data, X.indices, X.indptr = entries, columns, starts
    return X


def stacked(parts: Sequence[Matrix], axis: int) -> Matrix:
    """Join matrices one above another (axis 0) or side by side (axis 1). The result is sparse if any part is."""
    if len(parts) == 1:
        return parts[0]
    if not any(map(is_sparse, parts)):
        return np.concatenate(parts, axis=axis)
    if axis == 1:
        return _side_by_side(parts)
    from scipy.sparse import vstack

    return vstack([as_sparse(part) for part in parts], format="csr")


def _compressed(X: Matrix) -> tuple[Array, Array, Array]:
    """Return a matrix's non-zero values, their columns, and the number of them in each row."""
    if is_sparse(X):
        return X.data, X.indices, X.indptr[1:] - X.indptr[:-1]
    rows, columns = X.nonzero()
    return X[rows, columns], columns, np.bincount(rows, minlength=len(X))


def _side_by_side(parts: Sequence[Matrix]) -> Matrix:
    """Join matrices into one CSR array. For one row, SciPy's `hstack` takes longer than all the rest of scoring."""
    values, columns, counts = zip(*map(_compressed, parts), strict=True)
    offsets = list(accumulate((part.shape[1] for part in parts), initial=0))
    total = sum(map(len, values))
    index_type = np.int32 if max(total, offsets[-1]) < 2**31 else np.int64
    data, indices = np.empty(total, np.result_type(*values)), np.empty(total, index_type)
    # The part that each stored entry comes from: within a row, the parts take turns.
    numbers = np.arange(len(parts), dtype=np.min_scalar_type(len(parts)))
    origins = np.tile(numbers, len(counts[0])).repeat(np.array(counts).T.ravel())
    for number in numbers:
        places = origins == number
        data[places] = values[number]
        indices[places] = columns[number] + offsets[number]
    pointers = np.concatenate([[0], np.cumsum(sum(counts))]).astype(index_type)
    return sparse_rows(data, indices, pointers, offsets[-1])


def row_of_entries(X: Matrix) -> Array:
    """Return the row index of each stored entry of a CSR array."""
    return np.arange(X.shape[0]).repeat(X.indptr[1:] - X.indptr[:-1])


def with_entries(X: Matrix, entries: Array) -> Matrix:
    """Return a CSR array with the sparsity pattern of X and `entries` as its values."""
    return sparse_rows(entries, X.indices, X.indptr, X.shape[1])


def squared_norms(X: Matrix) -> Array:
    """Return the squared Euclidean length (n,) of each row of X (n, d)."""
    if is_sparse(X):
        return np.bincount(row_of_entries(X), X.data**2, X.shape[0]).astype(X.dtype)
    norms: Array = np.einsum("ij,ij->i", X, X)
    return norms


def unit_rows(X: Matrix) -> Matrix:
    """Return X with each row scaled to length 1. Rows of zeros stay as they are."""
    lengths = np.sqrt(squared_norms(X))
    lengths[lengths == 0] = 1
    return with_entries(X, X.data / lengths[row_of_entries(X)]) if is_sparse(X) else X / lengths[:, None]


def column_means(X: Matrix) -> Array:
    """Return the mean (d,) of each column of X (n, d)."""
    return np.asarray(X.mean(axis=0)).ravel()


def nonzero_counts(X: Matrix) -> Array:
    """Return the number (d,) of non-zero entries in each column of X (n, d)."""
    if is_sparse(X):
        return np.bincount(X.indices[X.data != 0], minlength=X.shape[1])
    return np.asarray(np.count_nonzero(X, axis=0))


def size_in_bytes(X: Matrix) -> int:
    """Return the memory that a matrix takes, with the indices of a sparse one."""
    return int(X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if is_sparse(X) else X.nbytes)


def slices(count: int, size: int) -> Iterator[slice]:
    """Yield consecutive slices that cover `count` items, `size` at a time but at least one."""
    size = max(1, size)
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def sigmoid(x: Array) -> Array:
    """Return 1 / (1 + exp(−x)) for each element, without overflow."""
    result: Array = 1 / (1 + np.exp(np.minimum(-x, 700.0)))
    return result


def ratio(top: Any, bottom: Any) -> Array:
    """Divide element by element, taking a denominator of 0 as 1."""
    return np.asarray(top / np.where(bottom == 0, 1, bottom))


# Sampling by a hash.


def scrambled(keys: Array, seed: int) -> Array:
    """Return a seeded 64-bit hash (SplitMix64's finaliser) of each integer key.

    A sample that is drawn by this hash does not depend on how the rows were chunked.
    """
    x = keys.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(x ^ (x >> np.uint64(31)))


def among(values: Array, ordered: Array) -> Array:
    """Return a mask of the values that are in a sorted array, as `np.isin` does but without a pass over all of it."""
    return np.asarray(ordered.searchsorted(values, "right") > ordered.searchsorted(values))


def lowest(keys: Array, count: int) -> Array:
    """Return the indices of the `count` lowest keys, in increasing order of index."""
    return np.sort(np.argsort(keys, kind="stable")[:count])
