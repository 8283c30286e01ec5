"""From scores to probabilities and lists of labels. Every route, command and measure reads its answers from here."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from jmllc.core.arrays import Array, sigmoid
from jmllc.core.targets import Targets
from jmllc.errors import RetrainError
from jmllc.model.choice import AS_TRAINED, Choice
from jmllc.model.constraints import Constraints
from jmllc.model.dependence import Dependence
from jmllc.model.likeliest import KNOWN, TOO_MANY, WIDEST_MARGIN, SetSearch
from jmllc.model.promise import USUAL_TARGET, Promise, Scope
from jmllc.model.scorer import Scores


@dataclass(frozen=True)
class Calibration:
    """p = sigmoid(slope · f + offset) for each label. Slopes are positive."""

    slope: Array
    offset: Array

    def logits(self, scores: Array) -> Array:
        return np.asarray(scores * self.slope + self.offset)

    @property
    def thresholds(self) -> Array:
        """The probability at which each label's score changes sign."""
        return sigmoid(self.offset)


@dataclass(frozen=True)
class Postprocessing:
    """What is applied to the calibrated scores. Models in format 1 have none of it."""

    promise: Promise | None = None
    dependence: Dependence | None = None
    constraints: Constraints | None = None

    @property
    def promises_overall(self) -> bool:
        return self.promise is not None and self.promise.overall_cuts is not None

    def usual_choice(self, precision: float = USUAL_TARGET) -> Choice:
        """Return that precision as a choice, unless the model is too old to promise any."""
        return Choice(precision=precision) if self.promise else AS_TRAINED

    def check(self, choice: Choice, with_known: bool) -> None:
        if choice.precision is not None and self.promise is None:
            raise RetrainError("promise a precision")
        if with_known and self.dependence is None:
            raise RetrainError("use known labels")

    @cached_property
    def search(self) -> SetSearch | None:
        return SetSearch(self.constraints) if self.constraints else None


NO_POSTPROCESSING = Postprocessing()


def is_positive(scores: Array) -> Array:
    """As in the paper, a score of exactly 0 is negative."""
    return scores > 0


@dataclass(frozen=True)
class Decisions:
    """A model's answers for some rows. Each answer is (n, L), and is worked out only if it is asked for."""

    scores: Scores
    calibration: Calibration
    choice: Choice = AS_TRAINED
    postprocessing: Postprocessing = NO_POSTPROCESSING
    known: Targets | None = None
    by_label: Array | None = None  # (L,): the choice's thresholds by label, with NaN where one keeps its own
    excluded: Array | None = None  # (L,): likewise

    def __post_init__(self) -> None:
        self.postprocessing.check(self.choice, self.known is not None)

    @cached_property
    def positive(self) -> Array:
        return is_positive(self.scores.values)

    @property
    def vector(self) -> Array:
        return np.where(self.positive, 1, -1)

    @cached_property
    def settled(self) -> Targets | None:
        """The known labels, and those that follow from them by the constraints."""
        constraints = self.postprocessing.constraints
        return constraints.implied(self.known) if constraints and self.known is not None else self.known

    @cached_property
    def logits(self) -> Array:
        logits, dependence = self.calibration.logits(self.scores.values), self.postprocessing.dependence
        if self.known is None or self.settled is None or dependence is None:
            return logits
        moved = logits + dependence.shifts(logits, self.known)
        return np.where(self.settled.known, KNOWN * self.settled.signs, moved)

    @cached_property
    def probabilities(self) -> Array:
        chances = sigmoid(self.logits)
        return chances if self.settled is None else np.where(self.settled.known, self.settled.positive, chances)

    @cached_property
    def _ranking(self) -> tuple[Array, Array]:
        """The index that puts each row's likeliest label first."""
        return np.arange(len(self.logits))[:, None], np.argsort(-self.logits, axis=1, kind="stable")

    @property
    def _thresholds(self) -> Any:
        return self.choice.threshold if self.by_label is None else self.by_label

    @cached_property
    def _passing(self) -> Array:
        passing = self.positive if self.known is None else self.logits > self.calibration.offset
        if self._thresholds is not None:
            passing = np.where(np.isnan(self._thresholds), passing, self.probabilities >= self._thresholds)
        return np.asarray(passing)

    def _allowed(self, cells: Array) -> Array:
        return cells if self.excluded is None else np.asarray(cells & ~self.excluded)

    def _within_counts(self) -> Array:
        choice, count, passing = self.choice, self.logits.shape[1], self._allowed(self._passing)
        if choice.top_k is None and not choice.min_labels:
            return passing
        ranked = passing[self._ranking]
        if choice.top_k is not None:
            ranked &= ranked.cumsum(axis=1) <= min(choice.top_k, count)
        if choice.min_labels:
            spare = ~ranked & self._allowed(np.ones_like(passing))[self._ranking]
            ranked |= spare & (
                spare.cumsum(axis=1) <= min(choice.min_labels, count) - ranked.sum(axis=1, keepdims=True)
            )
        listed = np.empty_like(ranked)
        listed[self._ranking] = ranked
        return listed

    def _margins(self) -> Array:
        """How far each label's logit lies above its threshold's."""
        cuts = self.calibration.offset
        if self._thresholds is not None:
            chances = np.clip(self._thresholds, 1e-15, 1 - 1e-15)
            cuts = np.where(np.isnan(chances), cuts, np.log(chances / (1 - chances)))
        margins = np.clip(self.logits - cuts, -WIDEST_MARGIN, WIDEST_MARGIN)
        margins = margins if self.settled is None else np.where(self.settled.known, self.logits, margins)
        return margins if self.excluded is None else np.where(self.excluded, -TOO_MANY, margins)

    @cached_property
    def listed(self) -> Array:
        """The labels past the threshold, capped at `top_k` and filled up to `min_labels`, within the constraints."""
        listed, choice = self._within_counts(), self.choice
        if self.settled is not None:
            listed = listed & ~self.settled.negative
        if search := self.postprocessing.search:
            fewest = choice.min_labels or 0
            most = listed.shape[1] if choice.top_k is None else max(choice.top_k, fewest)
            listed = search.repaired(listed, self._margins(), fewest, most)
            if self.known is not None:  # known labels override the constraints
                listed = (listed | (self.known.positive & (choice.top_k is None))) & ~self.known.negative
        return self._allowed(listed)

    @cached_property
    def accepted(self) -> Array:
        """The listed labels that are safe to apply without review. The promise does not cover unfamiliar rows."""
        promise, constraints = self.postprocessing.promise, self.postprocessing.constraints
        assert promise
        assert self.choice.precision
        assert self.choice.promise
        safe = self.logits >= promise.cuts_for(self.choice.precision, self.choice.promise)
        if self.scores.unfamiliar is not None:
            safe &= ~self.scores.unfamiliar[:, None]
        certain = False if self.settled is None else self.settled.positive
        accepted = self.listed & (safe | certain)
        return np.asarray(constraints.without_orphans(accepted) | (self.listed & certain) if constraints else accepted)

    @cached_property
    def needs_review(self) -> Array:
        """(n,). Of the rows that need none, the target's share have exactly their listed labels."""
        promise, choice = self.postprocessing.promise, self.choice
        assert promise
        assert choice.precision
        assert choice.promise
        # The evidence is about whole rows, so an excluded label is taken as it would have been listed.
        whole = self.listed if self.excluded is None else self.listed | (self._passing & self.excluded)
        passes = promise.passes(self.logits, whole, choice.precision, choice.promise)
        if self.settled is not None:  # a row that is wholly known needs no evidence
            passes |= (self.settled.known & (whole == self.settled.positive)).all(axis=1)
        doubtful = ~passes | (self.listed != self.accepted).any(axis=1)
        return np.asarray(doubtful if self.scores.unfamiliar is None else doubtful | self.scores.unfamiliar)

    def at_precision(self, precision: float, promise: Scope = "overall") -> "Decisions":
        """The same decisions with another target, which does not change what is listed."""
        other = replace(self, choice=replace(self.choice, precision=precision, promise=promise))
        vars(other).update(logits=self.logits, listed=self.listed)
        return other

    def named(self, chosen: Array, names: Array) -> list[list[str]]:
        """The names of each row's `chosen` labels, likeliest first."""
        rows, places = chosen.nonzero()
        named: list[list[str]] = [[] for _ in range(len(chosen))]
        order = (-self.logits[chosen]).argsort(kind="stable")
        for row, name in zip(rows[order].tolist(), names[places[order]].tolist(), strict=True):
            named[row].append(name)
        return named
