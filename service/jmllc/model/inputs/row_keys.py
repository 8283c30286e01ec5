"""Recognise rows by their content. Models save these keys, so they must never change."""

from hashlib import blake2b

import numpy as np

from jmllc.core.arrays import Array, is_sparse, row_of_entries, slices
from jmllc.core.hashing import scrambled
from jmllc.model.inputs.schema import Rows


def _cell_keys(values: Array, columns: Array) -> Array:
    bits = np.where(np.isnan(values), np.inf, values).view(np.uint64)
    return np.asarray(scrambled(bits ^ columns, 1) * (values != 0))


def number_keys(rows: Rows) -> Array:
    """A hash of each row's numbers, the same whether they are stored densely or sparsely."""
    keys = np.zeros(len(rows), np.uint64)
    numbers = rows.all_numbers
    columns = scrambled(np.arange(numbers.shape[1]), 0)
    if is_sparse(numbers):
        for part in slices(len(rows), 4096):
            X = numbers[part]
            np.add.at(keys[part], row_of_entries(X), _cell_keys(X.data, columns[X.indices]))
    else:
        for part in slices(len(rows), 2**15 // max(1, len(columns))):
            keys[part] = _cell_keys(numbers[part], columns).sum(axis=1)
    return keys


def _text_key(text: str) -> int:
    plain = " ".join(text.lstrip("'").casefold().split())
    return int.from_bytes(blake2b(plain.encode("utf-8", "surrogatepass"), digest_size=8).digest())


def loose_keys(rows: Rows) -> Array:
    """A hash of each row's features, without letter case, spacing, or the apostrophe before a sheet's formula."""
    keys = number_keys(rows)
    for column, strings in enumerate(rows.strings.T):
        distinct = {text: _text_key(text) for text in set(strings)}
        keys += scrambled(np.fromiter(map(distinct.get, strings), np.uint64, len(keys)), column)
    return keys
