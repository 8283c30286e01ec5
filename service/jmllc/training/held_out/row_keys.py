"""Recognise rows by their content."""

import math

import numpy as np
from pandas.util import hash_array

from jmllc.core.arrays import Array, as_dense, nonzero_counts
from jmllc.core.hashing import scrambled
from jmllc.model.inputs.row_keys import number_keys
from jmllc.model.inputs.schema import Rows

MOST_DISCRETE_VALUES = 50


def content_keys(rows: Rows) -> Array:
    """A hash of each row's features, exactly as they are."""
    keys = number_keys(rows)
    for column, strings in enumerate(rows.strings.T):
        keys += scrambled(hash_array(strings), column)
    return keys


def repeats_are_natural(rows: Rows, has_text: bool) -> bool:
    """Whether there are so few possible rows that new ones will repeat the training rows, as these do each other."""
    varying = np.flatnonzero(nonzero_counts(rows.numbers))
    if has_text or rows.vectors is not None or len(varying) > 64:
        return False
    counts = [len(np.unique(column)) for column in as_dense(rows.numbers[:, varying]).T]
    if max(counts, default=0) > MOST_DISCRETE_VALUES:
        return False
    return math.prod(counts + [len(set(column)) for column in rows.strings.T]) <= 10 * len(
        np.unique(content_keys(rows))
    )
