"""How the labels that a row is known to have, or to lack, move the log-odds of its others."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from jmllc.core.arrays import Array, sigmoid
from jmllc.core.targets import Targets

TERMS = 11
DIRECTIONS = (1, -1)  # evidence for a label and evidence against it are weighed apart


def _added_in_squares(table: Array, direction: int, row_weights: Array) -> Array:
    """The table's entries of one sign. Known labels are often redundant, so a plain sum would overstate them."""
    return np.asarray(direction * np.sqrt(row_weights @ np.maximum(direction * table, 0) ** 2))


@dataclass(frozen=True)
class Dependence:
    """Each table's [k, l] is the log of how far l's odds exceeded what was expected, on held-out rows."""

    if_true: Array  # on those with k, against the model's odds
    if_false: Array  # on those without k
    together: Array  # on those with k, against l's base rate
    base_logits: Array
    weights: Array  # of the `terms`

    def terms(self, logits: Array, known: Targets) -> list[Callable[[], Array]]:
        """A function for each kind of evidence, which gives (n, L). An unexpected known label counts for more."""
        true, false = (np.flatnonzero(cells.any(axis=0)) for cells in (known.positive, known.negative))
        had = known.positive[:, true].astype(np.float32)
        missed = had * sigmoid(-logits[:, true]).astype(np.float32)
        expected = (known.negative[:, false] * sigmoid(logits[:, false])).astype(np.float32)
        kinds = product((self.if_true[true], self.together[true]), DIRECTIONS, (had, missed**2))
        return [
            *(partial(_added_in_squares, *kind) for kind in kinds),
            lambda: expected @ self.if_false[false],
            # Part of a label's probability came from correlated labels that have turned out to be absent.
            lambda: -_added_in_squares(self.if_true[false], 1, expected),
            # Where the model missed one of a row's labels, the others move towards their base rates.
            lambda: missed.max(axis=1, keepdims=True, initial=0) * (self.base_logits - logits),
        ]

    def shifts(self, logits: Array, known: Targets) -> Array:
        """What to add to the logits."""
        shifts = np.zeros(logits.shape)
        if self.weights.any():
            for weight, term in zip(self.weights, self.terms(logits, known), strict=True):
                if weight:
                    shifts += weight * term()
        return shifts

    def contrasts(self) -> Array:
        """[k, l]: l's log-odds when k is true, less those when it is false, in a row with base rates for chances."""
        each = np.eye(len(self.base_logits), dtype=bool)
        logits = np.broadcast_to(self.base_logits, each.shape)
        having, lacking = (self.shifts(logits, Targets(each & value, each)) for value in (True, False))
        return np.asarray(having - lacking)
