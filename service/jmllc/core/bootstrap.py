"""Bootstrap intervals for figures that are ratios of sums over rows, in memory that does not grow with the rows.

Rows are dealt at random into blocks, and a resample takes each block a Poisson number of times. The draws are always
the same, so two sets of sums over the same rows are resampled alike, and their difference is paired.
"""

from functools import cache

import numpy as np

from jmllc.core.arrays import Array, as_sparse
from jmllc.core.hashing import scrambled

BLOCKS, RESAMPLES, CONFIDENCE = 1024, 1000, 0.95
METHOD = f"Intervals are the middle {CONFIDENCE:.0%} of {RESAMPLES:,} bootstrap resamples of the rows."


@cache
def _draws() -> Array:
    return np.vstack([np.ones(BLOCKS), np.random.default_rng(0).poisson(1, (RESAMPLES, BLOCKS))])


class Sums:
    def __init__(self, width: int, resampled: bool) -> None:
        self.rows = 0
        self._blocks = np.zeros((BLOCKS if resampled else 1, width))

    def add(self, values: Array) -> None:
        """(n, width)"""
        count, rows = len(self._blocks), np.arange(len(values))
        if count == 1:
            self._blocks += values.sum(axis=0)
        else:
            block_of = (scrambled(self.rows + rows, 0) % np.uint64(count)).astype(int)
            self._blocks += as_sparse((np.ones(len(rows)), (block_of, rows)), (count, len(rows))) @ values
        self.rows += len(values)

    @property
    def total(self) -> Array:
        return np.asarray(self._blocks.sum(axis=0))

    def samples(self) -> Array:
        """(samples, width): the sums of the rows as they are, and then those of any resamples."""
        return self._blocks if len(self._blocks) == 1 else np.asarray(_draws() @ self._blocks)


def shares(top: Array, bottom: Array, undefined: float = 0.0) -> Array:
    """Ratios of samples. A resample whose denominator is 0 takes the first sample's value."""
    found = top / np.where(bottom > 0, bottom, 1)
    return np.where(bottom > 0, found, np.where(bottom[0] > 0, found[0], undefined))


def value(samples: Array) -> float | None:
    return None if np.isnan(samples[0]) else float(samples[0])


def interval(samples: Array) -> list[float] | None:
    if np.isnan(samples[0]):
        return None
    low, high = np.quantile(samples[1:], [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return [float(min(low, samples[0])), float(max(high, samples[0]))]
