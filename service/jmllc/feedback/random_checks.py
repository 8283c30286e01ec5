"""The live check on the promise: what was accepted of a random row, at every precision, against what a person said."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping

import numpy as np

from jmllc.feedback.corrections import LatestLabels
from jmllc.model.decisions import Decisions
from jmllc.model.promise import HIGHEST_TARGET, LOWEST_TARGET

STEPS = [percent / 100 for percent in range(round(100 * LOWEST_TARGET), round(100 * HIGHEST_TARGET) + 1)]


def step_of(precision: float) -> int:
    """A precision between two steps takes the higher."""
    return bisect_left(STEPS, precision - 1e-9)


def at_every_step(decisions: Decisions) -> Iterator[Decisions]:
    return (decisions.at_precision(precision) for precision in STEPS)


def accepted_up_to(decisions: Decisions, names: list[str]) -> list[dict[str, float]]:
    """For each row, the highest precision at which each of its tags is accepted."""
    highest = np.zeros(decisions.listed.shape)
    for precision, promised in zip(STEPS, at_every_step(decisions), strict=True):
        highest[promised.accepted] = precision
    return [{names[at]: float(row[at]) for at in np.flatnonzero(row)} for row in highest]


def outcomes(accepted: Mapping[str, float], latest: LatestLabels, precision: float) -> tuple[int, int]:
    """How many of the tags that were accepted at this precision were confirmed, and how many removed."""
    others = False if latest.whole_at else None
    truths = [latest.known.get(name, others) for name, highest in accepted.items() if highest >= precision]
    return truths.count(True), truths.count(False)
