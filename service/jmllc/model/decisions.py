"""From scores to probabilities and lists of labels."""

from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from jmllc.core.arrays import Array, sigmoid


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


def signs(scores: Array) -> Array:
    return np.where(scores > 0, 1, -1)


def chosen_labels(names: Array, scores: Array, logits: Array, choice: Choice) -> list[list[str]]:
    """Each row's labels, likeliest first: those past the threshold, capped at `top_k`, filled up to `min_labels`."""
    order = np.argsort(-logits, axis=1, kind="stable")
    chosen = scores > 0 if choice.threshold is None else sigmoid(logits) >= choice.threshold
    chosen = chosen[np.arange(len(order))[:, None], order]
    if choice.top_k is not None:
        chosen &= chosen.cumsum(axis=1) <= min(choice.top_k, len(names))
    if choice.min_labels:
        chosen |= (~chosen).cumsum(axis=1) <= min(choice.min_labels, len(names)) - chosen.sum(axis=1, keepdims=True)
    flat = names[order[chosen]].tolist()
    return [flat[start:stop] for start, stop in pairwise(accumulate(chosen.sum(axis=1).tolist(), initial=0))]
