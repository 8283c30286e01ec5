"""MATLAB files with `train_data` and `train_target`, `test_data` and `test_target`, or one such pair."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from jmllc.core.arrays import Matrix, as_dense, as_sparse, is_sparse, slices, stacked
from jmllc.data.formats.table import Chunk, Table
from jmllc.errors import InputError, listed

FEATURE_NAMES = ("data", "x", "features")
LABEL_NAMES = ("target", "targets", "y", "labels", "label")


class Matlab(Table):
    unit = "row"
    nameless = True

    def survey(self) -> None:
        from scipy.io import loadmat, whosmat

        with self.file.binary(seekable=True) as stream:
            try:
                shapes = [shape for _, shape, kind in whosmat(stream) if kind != "sparse"]
                self.require_memory(3 * 8 * sum(map(math.prod, shapes)), "save it as Parquet or LIBSVM")
                arrays = {name.lower(): value for name, value in loadmat(stream).items() if not name.startswith("__")}
            except InputError:
                raise
            except NotImplementedError:
                raise self.error("version 7.3 files cannot be read.", "save it with `save -v7`") from None
            except Exception as error:  # SciPy raises many kinds for a damaged file
                raise self.error(f"this is not a readable .mat file ({error}).") from None
        prefix = f"{self.purpose.role}_" if any(name.startswith(("train_", "test_")) for name in arrays) else ""
        X, Y = (self._matrix(arrays, [prefix + name for name in names]) for names in (FEATURE_NAMES, LABEL_NAMES))
        if X is None:
            raise self.error(f"there is no array {prefix}data. There are: {listed(list(arrays))}.")
        Y = np.zeros((0, X.shape[0])) if Y is None else as_dense(Y)
        if X.shape[0] not in Y.shape:
            raise self.error(f"{prefix}data has {X.shape[0]:,} rows, which does not fit targets of shape {Y.shape}.")
        Y = Y.T if Y.shape[1] == X.shape[0] else Y  # by convention targets are labels × rows
        self.own_labels = [f"label{at + 1}" for at in range(Y.shape[1])]
        self.names = self.matrix_names = [f"f{at + 1}" for at in range(X.shape[1])] + self.own_labels
        self.matrix = stacked([X, Y], 1)

    def _matrix(self, arrays: dict[str, Any], names: list[str]) -> Matrix | None:
        name = next((name for name in names if name in arrays), None)
        if name is None:
            return None
        value = arrays[name]
        if value.ndim != 2 or value.dtype.kind not in "biuf":
            raise self.error(f"{name} is not a matrix of numbers.")
        return (as_sparse(value) if is_sparse(value) else value).astype(np.float64)

    def chunks(self, start: int = 0) -> Iterator[Chunk]:
        for rows in slices(self.matrix.shape[0], self.rows_per_chunk()):
            yield self.chunk({}, np.arange(rows.start, rows.stop) + 1, self.matrix[rows])
