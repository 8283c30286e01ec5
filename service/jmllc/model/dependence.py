"""How the labels that a row is known to have, or to lack, move the log-odds of its others."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from jmllc.core.arrays import Array, sigmoid
from jmllc.core.targets import Targets

TERMS = 11
DIRECTIONS = (1, -1)  # evidence for a label and evidence against it are weighed apart


@dataclass(frozen=True)
class Dependence:
    """Each table's [k, l] is the log of how far l's odds exceeded what was expected, on held-out rows."""

    if_true: Array  # on those with k, against the model's odds
    if_false: Array  # on those without k
    together: Array  # on those with k, against l's base rate
    base_logits: Array
    weights: Array  # of the `terms`

    def terms(self, logits: Array, known: Targets) -> Iterator[Array]:
        """The kinds of evidence, each (n, L). A known label counts for more where it comes as a surprise."""
        true, false = (np.flatnonzero(cells.any(axis=0)) for cells in (known.positive, known.negative))
        had = known.positive[:, true].astype(np.float32)
        missed = had * sigmoid(-logits[:, true]).astype(np.float32)
        for table, direction in product((self.if_true[true], self.together[true]), DIRECTIONS):
            squares = np.maximum(direction * table, 0) ** 2  # true labels often say the same, so they add in squares
            yield direction * np.sqrt(had @ squares)
            yield direction * np.sqrt(missed**2 @ squares)
        expected = (known.negative[:, false] * sigmoid(logits[:, false])).astype(np.float32)
        yield expected @ self.if_false[false]
        # Part of a label's chance lay in the company of labels that have turned out to be absent.
        yield -np.sqrt(expected @ np.maximum(self.if_true[false], 0) ** 2)
        # A model that missed one of a row's labels has misread the row, and is believed less about the others.
        yield missed.max(axis=1, keepdims=True, initial=0) * (self.base_logits - logits)

    def shifts(self, logits: Array, known: Targets) -> Array:
        """What to add to the logits."""
        shifts = np.zeros(logits.shape)
        for weight, term in zip(self.weights, self.terms(logits, known), strict=True):
            shifts += weight * term
        return shifts

    def contrasts(self) -> Array:
        """[k, l]: l's log-odds when k is true, less those when it is false, in a row with base rates for chances."""
        each = np.eye(len(self.base_logits), dtype=bool)
        logits = np.broadcast_to(self.base_logits, each.shape)
        having, lacking = (self.shifts(logits, Targets(each & value, each)) for value in (True, False))
        return np.asarray(having - lacking)
