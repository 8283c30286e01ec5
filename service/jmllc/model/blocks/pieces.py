"""Find a vocabulary's character n-grams in a text by their hashes, with no Python step for each."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jmllc.core.arrays import Array

SIZES = range(2, 6)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def _window_hashes(text: str) -> Array:
    """(sizes, characters): 64 bits for the window of each size that starts at each character."""
    padded = text + " " * SIZES[-1]  # no piece has two spaces running
    codes = np.frombuffer(padded.encode("utf-32-le", "surrogatepass"), np.uint32) + np.uint64(1)
    hashes, previous = np.empty((len(SIZES), len(text)), np.uint64), codes[: len(text)] * _MULTIPLIER
    for row, size in zip(hashes, SIZES, strict=True):
        previous = np.multiply(previous + codes[size - 1 : size - 1 + len(text)], _MULTIPLIER, out=row)
    return hashes


@dataclass(frozen=True)
class PieceFinder:
    hashes: Array  # in order, and then one that none exceeds
    places: Array  # of their pieces in the vocabulary
    shift: int  # that leaves a hash's bucket
    firsts: Array  # the first hash that is in each bucket or a later one

    @classmethod
    def of(cls, pieces: list[str]) -> Self:
        sizes = np.fromiter(map(len, pieces), int, len(pieces))
        hashes = _window_hashes("".join(pieces))[sizes - SIZES[0], sizes.cumsum() - sizes]
        order, bits = hashes.argsort(), len(pieces).bit_length() + 2
        counts = np.bincount((hashes >> 64 - bits).view(np.int64), minlength=2**bits)
        return cls(
            np.append(hashes[order], ~np.uint64(0)), order, 64 - bits, (counts.cumsum() - counts).astype(np.int32)
        )

    def find(self, text: str) -> tuple[Array, Array]:
        """Where each occurrence starts in the text, and its piece's place."""
        windows = _window_hashes(text).ravel()
        at = self.firsts.take((windows >> self.shift).view(np.int64))
        later = (self.hashes.take(at) < windows).nonzero()[0]  # few, since most buckets hold one hash or none
        at[later] = self.hashes.searchsorted(windows[later])
        known = (self.hashes.take(at) == windows).nonzero()[0]
        return known % max(1, len(text)), self.places.take(at[known])
