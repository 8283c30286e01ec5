"""Recognise rows by their content."""

import math

import numpy as np
from pandas.util import hash_array

from jmllc.core.arrays import Array, as_dense, is_sparse, nonzero_counts, row_of_entries, slices
from jmllc.core.hashing import scrambled
from jmllc.model.inputs.schema import Rows

MOST_DISCRETE_VALUES = 50


def _cell_keys(values: Array, columns: Array) -> Array:
    bits = np.where(np.isnan(values), np.inf, values).view(np.uint64)
    return np.asarray(scrambled(bits ^ columns, 1) * (values != 0))


def content_keys(rows: Rows) -> Array:
    """A hash of each row's features, the same whether they are stored densely or sparsely."""
    keys = np.zeros(len(rows), np.uint64)
    numbers, columns = rows.numbers, scrambled(np.arange(rows.numbers.shape[1]), 0)
    if is_sparse(numbers):
        for part in slices(len(rows), 4096):
            X = numbers[part]
            np.add.at(keys[part], row_of_entries(X), _cell_keys(X.data, columns[X.indices]))
    else:
        for part in slices(len(rows), 2**15 // max(1, len(columns))):
            keys[part] = _cell_keys(numbers[part], columns).sum(axis=1)
    for column, strings in enumerate(rows.strings.T):
        keys += scrambled(hash_array(strings), column)
    return keys


def repeats_are_natural(rows: Rows, has_text: bool) -> bool:
    """Whether there are so few possible rows that new ones will repeat the training rows, as these do each other."""
    varying = np.flatnonzero(nonzero_counts(rows.numbers))
    if has_text or len(varying) > 64:
        return False
    counts = [len(np.unique(column)) for column in as_dense(rows.numbers[:, varying]).T]
    if max(counts, default=0) > MOST_DISCRETE_VALUES:
        return False
    return math.prod(counts + [len(set(column)) for column in rows.strings.T]) <= 10 * len(
        np.unique(content_keys(rows))
    )
