"""From scores to probabilities and lists of labels. Every route, command and measure reads its answers from here."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from jmllc.core.arrays import Array, sigmoid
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
class Choice:
    """A caller's say in which labels are listed. It never changes the vector."""

    threshold: float | None = None
    top_k: int | None = None
    min_labels: int | None = None


AS_TRAINED = Choice()


def is_positive(scores: Array) -> Array:
    """The paper's rule, in which a score of exactly 0 is negative."""
    return scores > 0


@dataclass(frozen=True)
class Decisions:
    """What a model says of some rows. Each answer is (n, L), and is worked out only if it is asked for."""

    scores: Scores
    calibration: Calibration
    choice: Choice = AS_TRAINED

    @cached_property
    def positive(self) -> Array:
        return is_positive(self.scores.values)

    @property
    def vector(self) -> Array:
        return np.where(self.positive, 1, -1)

    @cached_property
    def logits(self) -> Array:
        return self.calibration.logits(self.scores.values)

    @cached_property
    def probabilities(self) -> Array:
        return sigmoid(self.logits)

    @cached_property
    def _ranking(self) -> tuple[Array, Array]:
        """The index that puts each row's likeliest label first."""
        return np.arange(len(self.logits))[:, None], np.argsort(-self.logits, axis=1, kind="stable")

    @cached_property
    def listed(self) -> Array:
        """The labels past the threshold, capped at `top_k`, and filled up to `min_labels`."""
        choice, count = self.choice, self.logits.shape[1]
        passing = self.positive if choice.threshold is None else self.probabilities >= choice.threshold
        if choice.top_k is None and not choice.min_labels:
            return passing
        ranked = passing[self._ranking]
        if choice.top_k is not None:
            ranked &= ranked.cumsum(axis=1) <= min(choice.top_k, count)
        if choice.min_labels:
            ranked |= (~ranked).cumsum(axis=1) <= min(choice.min_labels, count) - ranked.sum(axis=1, keepdims=True)
        listed = np.empty_like(ranked)
        listed[self._ranking] = ranked
        return listed

    def named(self, chosen: Array, names: Array) -> list[list[str]]:
        """The names of each row's `chosen` labels, likeliest first."""
        flat = names[self._ranking[1][chosen[self._ranking]]].tolist()
        return [flat[start:stop] for start, stop in pairwise(accumulate(chosen.sum(axis=1).tolist(), initial=0))]
