"""Whether repeated rows are a leak, or just how the data is."""

import math

import numpy as np

from jmllc.core.arrays import as_dense, nonzero_counts
from jmllc.model.inputs.identity import content_keys
from jmllc.model.inputs.schema import Rows

MOST_DISCRETE_VALUES = 50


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
