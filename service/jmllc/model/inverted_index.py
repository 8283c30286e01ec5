"""Sparse support rows indexed by column, so that scoring a row reads only the columns that it uses."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jmllc.core.arrays import Array, Matrix, as_sparse, row_of_entries, slices, squared_norms
from jmllc.core.kernels import FEW_ROWS, manhattan_distances

COMMON_SHARE = 0.1  # of the support rows. A column that more of them use is quicker as a dense one.
SHARED_ENTRIES = 2**18  # at a time


@dataclass(frozen=True)
class InvertedIndex:
    manhattan: bool  # whether separations are L1 distances, or squared Euclidean ones
    places: Array  # each column's place among the common ones, or −1
    common: Array  # (common columns, m)
    rare: Matrix  # (d, m), with nothing in the common columns
    lengths: Array  # each support row's separation from the origin; for L1, in the rare columns alone

    @classmethod
    def of(cls, support: Matrix, manhattan: bool, dtype: type) -> Self:
        from scipy.sparse import safely_cast_index_arrays

        rare = support.T.tocsr().astype(dtype, copy=False)
        if rare.nnz < 2**31:
            rare.indices, rare.indptr = safely_cast_index_arrays(rare, np.int32)
        counts = np.diff(rare.indptr)
        is_common = counts > COMMON_SHARE * support.shape[0]
        common = rare[is_common].toarray("F" if manhattan else "C")
        rare.data[np.repeat(is_common, counts)] = 0
        rare.eliminate_zeros()
        lengths = (
            np.bincount(rare.indices, np.abs(rare.data), support.shape[0]) if manhattan else squared_norms(support)
        )
        return cls(manhattan, np.where(is_common, is_common.cumsum() - 1, -1), common, rare, lengths.astype(dtype))

    def separations(self, X: Matrix, values: Array) -> Array:
        """For rows with the pattern of X and these values, which have the index's type."""
        rows, places = row_of_entries(X), self.places[X.indices]
        is_common = places >= 0
        D = self._in_common(rows[is_common], places[is_common], values[is_common], X.shape[0])
        lengths = np.bincount(rows, np.abs(values) * ~is_common if self.manhattan else values**2, len(D))
        D += lengths.astype(D.dtype)[:, None]
        D += self.lengths
        shared = np.bincount(rows, self.rare.indptr[X.indices + 1] - self.rare.indptr[X.indices])
        for part in slices(len(D), int(SHARED_ENTRIES // shared.max(initial=1))):
            pointers = X.indptr[part.start : part.stop + 1]
            entries = slice(pointers[0], pointers[-1])
            D[part] -= self._overlaps(X.indices[entries], values[entries], pointers - pointers[0])
        return np.asarray(np.maximum(D, 0, out=D))

    def _in_common(self, rows: Array, places: Array, values: Array, count: int) -> Array:
        """‖x − v‖₁, or else −2x·v, over the common columns."""
        shape = count, len(self.common)
        if count <= FEW_ROWS and not self.manhattan:  # which then read only the columns that they use
            return np.asarray(
                as_sparse((-2 * values, places, rows.searchsorted(range(count + 1))), shape) @ self.common
            )
        dense = np.zeros(shape, values.dtype)
        dense[rows, places] = values
        return manhattan_distances(dense, self.common.T) if self.manhattan else np.asarray(-2 * dense @ self.common)

    def _overlaps(self, columns: Array, values: Array, pointers: Array) -> Array:
        """What the rare columns that some rows share with each support row take off the sum of their lengths."""
        found = self.rare[columns]
        x, v = np.repeat(2 * values, np.diff(found.indptr)), found.data
        x = np.minimum(np.abs(x), 2 * np.abs(v)) * (x * v > 0) if self.manhattan else np.multiply(x, v, out=x)
        # Entries in the same place are added up as the array is made dense.
        pairs = as_sparse((x, found.indices, found.indptr[pointers]), (len(pointers) - 1, len(self.lengths)))
        return np.asarray(pairs.toarray())
