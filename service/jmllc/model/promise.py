"""A promised precision: for each target, how sure a model must be to accept a tag, and to pass a row without review."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from jmllc.core.arrays import Array

Scope = Literal["each", "overall"]  # what the target holds for: each label's accepted tags, or all of them together
SCOPES: tuple[Scope, ...] = get_args(Scope)
LOWEST_TARGET, HIGHEST_TARGET = 0.5, 0.99
TARGETS = np.linspace(LOWEST_TARGET, HIGHEST_TARGET, 99)
CARD_TARGETS = (0.8, 0.9, 0.95, 0.99)
USUAL_TARGET = 0.9  # of a summary
ASSUMES = (
    "The promise holds for rows like the training rows, whose tags are taken to be right and complete. It is about "
    "accepted tags in the long run, and not about any one tag. Where it is for all tags together, a rare label may be "
    "below the target. If the rows or the meaning of a tag change, check it again with `jmllc evaluate --precision`."
)


def row_confidence(logits: Array, listed: Array, measured: Array) -> Array:
    """The log of the probability that a row has just its listed labels, if they were independent."""
    return np.asarray(-np.logaddexp(0, np.where(listed, -logits, logits)) @ measured)


def _step(precision: float) -> int:
    """A target between two steps takes the higher."""
    return int(TARGETS.searchsorted(precision - 1e-9))


@dataclass(frozen=True)
class Promise:
    """A cut is the lowest value that qualifies, or infinity. Models in format 2 have only the first two fields."""

    cuts: Array  # (targets, L), of logits, for each label's own promise
    expects_labels: bool = False  # Format 2 stored this. Nothing reads it.
    overall_cuts: Array | None = None  # (targets, L)
    row_cuts: Array | None = None  # (scopes, targets, 2), of confidence: for rows with no label, and with some
    measured: Array | None = None  # (L,): 1 for the labels that some training row was checked for

    def cuts_for(self, precision: float, scope: Scope) -> Array:
        """Return each label's cut. Format 2 has only those of `each`, which keep the `overall` promise too."""
        cuts = self.cuts if scope == "each" or self.overall_cuts is None else self.overall_cuts
        return np.asarray(cuts[_step(precision)])

    def withdrawn(self, lowest: Mapping[Scope, float]) -> "Promise":
        """Return a promise that accepts no tag and passes no row, from each scope's `lowest` target upwards."""
        assert self.overall_cuts is not None
        assert self.row_cuts is not None
        cuts, row_cuts = {"each": self.cuts.copy(), "overall": self.overall_cuts.copy()}, self.row_cuts.copy()
        for scope, target in lowest.items():
            cuts[scope][_step(target) :] = row_cuts[SCOPES.index(scope), _step(target) :] = np.inf
        return replace(self, cuts=cuts["each"], overall_cuts=cuts["overall"], row_cuts=row_cuts)

    def passes(self, logits: Array, listed: Array, precision: float, scope: Scope) -> Array:
        """The rows that are likely enough to have no label missing, should all their listed ones be accepted."""
        if self.row_cuts is None or self.measured is None:  # Format 2 never measured whole rows.
            return np.zeros(len(listed), bool)
        tagged = listed.any(axis=1)
        untagged_cut, tagged_cut = self.row_cuts[SCOPES.index(scope), _step(precision)]
        return np.asarray(row_confidence(logits, listed, self.measured) >= np.where(tagged, tagged_cut, untagged_cut))
