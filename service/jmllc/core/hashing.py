"""Samples that are drawn by a hash."""

import numpy as np

from jmllc.core.arrays import Array


def scrambled(keys: Array, seed: int) -> Array:
    """A seeded hash (SplitMix64's finaliser). Samples drawn by it do not depend on how the rows were chunked."""
    x = keys.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(x ^ (x >> np.uint64(31)))


def lowest(keys: Array, count: int) -> Array:
    """The places of the `count` lowest keys, in their original order."""
    return np.sort(np.argsort(keys, kind="stable")[:count])
