"""A promised precision: for each target, the lowest logit at which each label is accepted without review."""

from dataclasses import dataclass

import numpy as np

from jmllc.core.arrays import Array

LOWEST_TARGET, HIGHEST_TARGET = 0.5, 0.99
TARGETS = np.linspace(LOWEST_TARGET, HIGHEST_TARGET, 99)
CARD_TARGETS = (0.8, 0.9, 0.95, 0.99)
ASSUMES = (
    "The promise holds for rows like the training rows, whose tags are taken to be right and complete. It is about "
    "each label's accepted tags in the long run, with about 90% confidence, and not about any one tag. If the rows "
    "or the meaning of a tag change, check it again with `jmllc evaluate --precision`."
)


@dataclass(frozen=True)
class Promise:
    cuts: Array  # (targets, L): the lowest logit that is accepted, or infinity
    expects_labels: bool  # whether training rows nearly always had a label

    def cuts_for(self, precision: float) -> Array:
        """A target between two steps takes the higher."""
        return np.asarray(self.cuts[np.searchsorted(TARGETS, precision - 1e-9)])
