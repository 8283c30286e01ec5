"""Estimate the share of unchecked rows that have each label, from probabilities and a random sample of checked rows.

This is prediction-powered inference (Angelopoulos et al. 2023): the mean probability, plus the sample's mean error.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import gammaincinv

from jmllc.core.arrays import Array
from jmllc.core.measures import Z

TAIL = 0.025
PRIOR_EVIDENCE = 0.5  # for taking the probabilities at face value, as a sum of squares
UNSEEN_ERRORS = 0.4  # that each bound assumes beyond those seen, and up to as many again for a rare label
LEAST_SEPARATION = 0.12  # A model that tells less than this cannot say how far a rate has moved.
GROUP_SPREAD = (
    0.4  # how far a group may differ in ways that the model cannot see, as a share of the tags that it misses
)
DRIFT_DEVIATIONS = 3  # by which all the rows must differ from the sample, to be taken as different


@dataclass(frozen=True)
class Moments:
    """Sums over the rows of each group (G, L): how many cells there are, and their values and squares."""

    cells: Array
    total: Array
    squares: Array

    @classmethod
    def of(cls, values: Array, included: Array, group_of: Array, groups: int) -> Self:
        """Sum the `included` cells of `values` (n, L) by the rows' groups. Those in group −1 are left out."""
        sums = np.zeros((3, groups + 1, values.shape[1]))
        for power, one in enumerate(sums):
            np.add.at(one, group_of, values**power * included)
        return cls(*sums[:, :groups])

    def __add__(self, other: Self) -> Self:
        return type(self)(self.cells + other.cells, self.total + other.total, self.squares + other.squares)

    def __getitem__(self, groups: slice) -> Self:
        return type(self)(self.cells[groups], self.total[groups], self.squares[groups])

    def pooled(self) -> Self:
        """Return the sums of all the groups together (1, L)."""
        return type(self)(*(one.sum(axis=0, keepdims=True) for one in (self.cells, self.total, self.squares)))

    @property
    def mean(self) -> Array:
        """The mean of each group's values, or 0 if it has none."""
        return np.asarray(self.total / np.maximum(self.cells, 1))

    @property
    def variance(self) -> Array:
        """The variance of each group's values."""
        return np.asarray(np.maximum(self.squares / np.maximum(self.cells, 1) - self.mean**2, 0))


@dataclass(frozen=True)
class Sample:
    """Randomly drawn rows (n, L) that people have checked, with probabilities from fits that did not see them."""

    probabilities: Array
    positive: Array
    known: Array
    group_of: Array  # −1 for a row that is not among those being counted
    redundant: Array | float = 0  # (L,): by how many rows it is worth less, since some err together

    def moments(self, values: Array) -> Moments:
        """Return the sums (1, L) of some values over all the known cells."""
        return Moments.of(values, self.known, np.zeros(len(values), int), 1)


def _gamma_margins(errors: Moments, rows: Array, unseen: Array, size: Array) -> tuple[Array, Array]:
    """Return how far below and above its estimate the mean of non-negative errors may lie, after so many `rows`.

    Errors are rare, so their sum is skewed. It is taken to be gamma-distributed, as for weighted Poisson counts. To be
    cautious, the upper bound assumes `unseen` more errors of this `size`.
    """
    total, squares = rows * errors.mean + 1e-12, rows * (errors.variance + errors.mean**2) + 1e-24
    low = gammaincinv(total**2 / squares, TAIL) * squares / total
    more, more_squares = total + unseen * size, squares + unseen * size**2
    high = gammaincinv(more**2 / more_squares, 1 - TAIL) * more_squares / more
    return (total - low) / rows, np.maximum(high - total, 0) / rows


def _beyond_chance(difference: Array, variance: Array) -> Array:
    """Shrink differences towards 0, and to 0 where they are within one standard deviation."""
    return np.asarray(difference * np.maximum(1 - variance / (difference**2 + 1e-24), 0))


def estimated_shares(unchecked: Moments, sample: Sample) -> tuple[Array, Array, Array]:
    """Return the share (G, L) of each group's unchecked rows that have each label, and its 95% bounds.

    `unchecked` sums those rows' probabilities. A label that no row of the sample answers for gets the bounds 0 and 1.
    """
    p, y = sample.probabilities, sample.positive
    said, true = sample.moments(p), sample.moments(y)
    pool = unchecked.pooled()
    n, N = np.maximum(said.cells - sample.redundant, 1), np.maximum(unchecked.cells, 1)

    # The probabilities get the weight that minimises the variance, so that a poor model does no harm.
    covariance = sample.moments(p * y).mean - said.mean * true.mean
    weight = np.clip((n * covariance + PRIOR_EVIDENCE) / (n * said.variance + PRIOR_EVIDENCE), 0, 1)
    bias = true.mean - weight * said.mean
    errors = y - weight * p - bias
    rate = np.clip(weight * pool.mean + bias, 0.5 / n, 1 - 0.5 / n)
    separation = np.minimum(weight**2 * pool.variance / (rate * (1 - rate)), 1)

    # Probabilities show all of a change in the mix of rows, but only `separation` of a change in a label's own rate.
    # Either may be the case, so half of the rest is expected. A group's own checked rows then correct that.
    # The last term restores the part of a change that a weight below 1 takes out, since the sample has no such rows.
    hidden = weight * (1 / np.maximum(separation, LEAST_SEPARATION) - 1) / 2 + 1 - weight
    chance = np.maximum(said.variance, pool.variance) / n
    drift = hidden * _beyond_chance(pool.mean - said.mean, DRIFT_DEVIATIONS**2 * chance)  # of all rows, from the sample
    departure = hidden * _beyond_chance(unchecked.mean - pool.mean, pool.variance / N)  # of a group, from all rows
    undetected = hidden**2 * pool.variance / N + (GROUP_SPREAD * rate * (1 - rate) * (1 - separation)) ** 2
    uncertainty = departure**2 + undetected * (1 - N / np.maximum(pool.cells, 1))
    own = Moments.of(errors, sample.known, sample.group_of, len(N))
    noise = np.maximum(sample.moments(errors).variance, own.variance) + 1 / n
    gain = own.cells * uncertainty / (own.cells * uncertainty + noise)
    share = np.clip(weight * unchecked.mean + bias + drift + departure + gain * (own.mean - departure), 0, 1)

    rows = 1 / (1 / n + 1 / N)  # The unchecked rows' own errors add to those of the sample.
    likeliest = pool.squares / np.maximum(pool.total, 1e-12)  # the probability of a typical tag
    unseen = UNSEEN_ERRORS * (1 + 1 / (1 + true.total))
    missed, wrong = sample.moments(np.maximum(errors, 0)), sample.moments(np.maximum(-errors, 0))
    fewer_missed, more_missed = _gamma_margins(missed, rows, unseen, 1 - weight * pool.mean)
    fewer_wrong, more_wrong = _gamma_margins(wrong, rows, unseen, weight * likeliest + np.maximum(bias, 0))
    scale = np.maximum(share * (1 - share) / (rate * (1 - rate)), 1)  # Errors are commoner where the label is.
    of_change = Z * np.sqrt((1 - gain) * uncertainty + drift**2)
    high = share + np.hypot(scale * np.hypot(more_missed, fewer_wrong), of_change)
    low = share - np.hypot(scale * np.hypot(fewer_missed, more_wrong), of_change)
    low -= 1 / (n * np.maximum(true.total, 1))  # A model knows a rare label only if the sample happened to have it.
    is_sampled = said.cells > 0
    return (
        np.where(is_sampled, share, unchecked.mean),
        np.where(is_sampled, np.maximum(low, 0), 0),
        np.where(is_sampled, np.minimum(high, 1), 1),
    )
