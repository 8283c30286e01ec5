"""How the labels that a row is known to have, or to lack, move the log-odds of its others."""

from dataclasses import dataclass

import numpy as np

from jmllc.core.arrays import Array
from jmllc.core.targets import Targets


def _pooled(strengths: Array, table: Array) -> Array:
    """True labels often say the same thing, so their evidence for and against is added in squares."""
    raising, lowering = (strengths**2 @ part**2 for part in (np.maximum(table, 0), np.minimum(table, 0)))
    return np.asarray(np.sqrt(raising) - np.sqrt(lowering))


@dataclass(frozen=True)
class Dependence:
    """Each table's [k, l] is the log of how far l's odds exceeded the model's, on held-out rows with or without k."""

    if_true: Array
    if_false: Array
    weights: Array  # of the three `terms`

    def terms(self, chances: Array, known: Targets) -> Array:
        """(n, L, 3): the true labels' evidence, the same as far as they were a surprise, and the false labels'."""
        true, false = (np.flatnonzero(cells.any(axis=0)) for cells in (known.positive, known.negative))
        had = known.positive[:, true].astype(np.float32)
        missed = had * (1 - chances[:, true]).astype(np.float32)
        wrongly_expected = (known.negative[:, false] * chances[:, false]).astype(np.float32)
        pooled = np.split(_pooled(np.vstack([had, missed]), self.if_true[true]), 2)
        return np.stack([*pooled, wrongly_expected @ self.if_false[false]], axis=2)

    def shifts(self, chances: Array, known: Targets) -> Array:
        """What to add to the logits behind `chances`."""
        return np.asarray(self.terms(chances, known) @ self.weights)

    def contrasts(self, rates: Array) -> Array:
        """[k, l]: l's log-odds when k is true, less those when it is false, where k's chance was its rate."""
        plain, surprising, lacking = self.weights
        rates = rates[:, None]
        return np.asarray((plain + surprising * (1 - rates)) * self.if_true - lacking * rates * self.if_false)
