"""The paper's five measures and the F1 family, with bootstrap intervals.

Rows are dealt at random into blocks, and a resample takes each block a Poisson number of times. The draws are always
the same, so two sets of sums over the same rows are resampled alike, and their difference is paired.
"""

from functools import cache
from typing import TypedDict

import numpy as np

from jmllc.core.arrays import Array, as_sparse, ratio, scrambled, slices
from jmllc.core.targets import Targets

BLOCKS, RESAMPLES, CONFIDENCE = 1024, 1000, 0.95
Z = 1.96  # standard deviations, for that confidence
METHOD = f"Intervals are the middle {CONFIDENCE:.0%} of {RESAMPLES:,} bootstrap resamples of the rows."

RANKING_MEASURES = ("one_error", "coverage", "ranking_loss", "average_precision")
MEASURES = ("hamming_loss", *RANKING_MEASURES, "micro_f1", "macro_f1", "subset_accuracy")
LOWER_IS_BETTER = ("hamming_loss", "one_error", "coverage", "ranking_loss")
ZERO_RULE = "A precision, recall or F1 that would be 0/0 counts as 0, in macro-F1 too."


# Bootstrap intervals for ratios of sums over rows.


@cache
def _draws() -> Array:
    """Return how often each sample takes each block, (1 + RESAMPLES, BLOCKS). The first takes each once."""
    return np.vstack([np.ones(BLOCKS), np.random.default_rng(0).poisson(1, (RESAMPLES, BLOCKS))])


class Sums:
    """Running column sums that can be bootstrapped, in memory that does not grow with the rows."""

    def __init__(self, width: int, resampled: bool) -> None:
        self.rows = 0
        self._blocks = np.zeros((BLOCKS if resampled else 1, width))

    def add(self, values: Array) -> None:
        """Add rows of values (n, width) to the sums."""
        count = len(self._blocks)
        if count == 1:
            self._blocks += values.sum(axis=0)
        else:
            rows = np.arange(len(values))
            block_of = (scrambled(self.rows + rows, 0) % np.uint64(count)).astype(int)
            self._blocks += as_sparse((np.ones(len(rows)), (block_of, rows)), (count, len(rows))) @ values
        self.rows += len(values)

    @property
    def total(self) -> Array:
        """The sum (width,) of all the rows that were added."""
        return np.asarray(self._blocks.sum(axis=0))

    def samples(self) -> Array:
        """Return the sums (samples, width): first those of the actual rows, and then those of any resamples."""
        return self._blocks if len(self._blocks) == 1 else np.asarray(_draws() @ self._blocks)


def _ratios(top: Array, bottom: Array, undefined: float = 0.0) -> Array:
    """Divide two arrays of samples.

    A resample whose denominator is 0 takes the first sample's ratio, or `undefined` if that denominator is 0 too.
    """
    found = top / np.where(bottom > 0, bottom, 1)
    return np.where(bottom > 0, found, np.where(bottom[0] > 0, found[0], undefined))


def _with_unseen(share: Array, cases: Array) -> Array:
    """Let each resample of a share of `cases` also draw from one more case that counts, and one that does not.

    Resampling cannot show an outcome that the rows lack, so ten right out of ten would otherwise look certain.
    """
    counted, uncounted = np.random.default_rng(1).poisson(1, (2, len(share)))
    counted[0] = uncounted[0] = 0  # the first sample is the actual rows
    added = counted + uncounted
    return np.asarray(share + ((counted - added * share.T) / np.maximum(cases.T + added, 1)).T)


def shares(top: Array, bottom: Array, undefined: float = 0.0) -> Array:
    """Return the samples of a share between 0 and 1, which is `undefined` if the actual rows' denominator is 0."""
    return _with_unseen(_ratios(top, bottom, undefined), bottom)


def value(samples: Array) -> float | None:
    """Return a figure's value on the actual rows, which is its first sample, or None if that is NaN."""
    return None if np.isnan(samples[0]) else float(samples[0])


def interval(samples: Array) -> list[float] | None:
    """Return a figure's bootstrap interval as [low, high], widened to hold its value, or None if that is NaN."""
    if np.isnan(samples[0]):
        return None
    low, high = np.quantile(samples[1:], [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return [float(min(low, samples[0])), float(max(high, samples[0]))]


# The measures, accumulated over chunks of rows.


class LabelFigures(TypedDict):
    """One label's counts, precision, recall and F1."""

    label: str
    checked: int  # the rows on which it is known
    positives: int
    precision: float
    recall: float
    f1: float


def ranking_measures(targets: Targets, scores: Array) -> Array:
    """Return the four ranking measures (k, 4) of the k rows that have both relevant and irrelevant labels.

    Tied labels all take the last rank of their tie, so a tie counts against the relevant label. Unknown labels are left
    out of their row's ranking.
    """
    count = targets.labels
    ranked = targets.rankable
    truth = targets.positive[ranked]
    scores = np.where(targets.known, scores, -np.inf)[ranked]
    relevant = truth.sum(axis=1)
    irrelevant = targets.negative[ranked].sum(axis=1)
    order = np.argsort(-scores, axis=1)
    truth, scores = np.take_along_axis(truth, order, 1), np.take_along_axis(scores, order, 1)
    ends_tie = np.ones(truth.shape, bool)
    ends_tie[:, :-1] = scores[:, :-1] != scores[:, 1:]
    rank = np.minimum.accumulate(np.where(ends_tie, np.arange(1, count + 1), count)[:, ::-1], axis=1)[:, ::-1]
    found = np.take_along_axis(truth.cumsum(axis=1), rank - 1, 1)
    return np.column_stack(
        [
            found[:, 0] < rank[:, 0],
            (truth * rank).max(axis=1) - 1,
            (truth * (rank - found)).sum(axis=1) / (relevant * irrelevant),
            (truth * found / rank).sum(axis=1) / relevant,
        ]
    )


class Tally:
    """Running sums from which every measure follows, and its bootstrap samples if it is `resampled`."""

    def __init__(self, labels: int, resampled: bool = False) -> None:
        self.rows = self.ranked_rows = 0
        self.hits, self.positives, self.predicted, self.cells = np.zeros((4, labels), int)
        self._hits, self._mistakes = Sums(labels, resampled), Sums(labels, resampled)
        self._by_row = Sums(4 + len(RANKING_MEASURES), resampled)

    def add(self, targets: Targets, decisions: Array, scores: Array) -> "Tally":
        """Count the known cells of boolean `decisions` (n, L), ranked by `scores` (n, L), and return this tally."""
        for rows in slices(len(targets), 2**19 // targets.labels):
            self._add(targets[rows], decisions[rows] & targets.known[rows], scores[rows])
        return self

    def _add(self, targets: Targets, decisions: Array, scores: Array) -> None:
        hits = targets.positive & decisions
        mistakes = targets.positive != decisions
        ranked = targets.rankable
        self.rows += len(targets)
        self.ranked_rows += int(ranked.sum())
        self.hits += hits.sum(axis=0)
        self.positives += targets.positive.sum(axis=0)
        self.predicted += decisions.sum(axis=0)
        self.cells += targets.known.sum(axis=0)
        self._hits.add(hits)
        self._mistakes.add(mistakes)
        ranking = np.zeros((len(targets), len(RANKING_MEASURES)))
        ranking[ranked] = ranking_measures(targets, scores)
        exact = targets.checked & ~mistakes.any(axis=1)
        self._by_row.add(np.column_stack([targets.known.sum(axis=1), targets.checked, exact, ranked, ranking]))

    def f1_samples(self) -> Array:
        """Return each label's F1 in each bootstrap sample, (samples, L)."""
        hits = self._hits.samples()
        return shares(2 * hits, 2 * hits + self._mistakes.samples())

    def samples(self) -> dict[str, Array]:
        """Return the samples of each measure. A ranking measure is NaN if no row could be ranked, as with one label."""
        cells, checked, exact, ranked, *ranking = self._by_row.samples().T
        hits, mistakes = self._hits.samples(), self._mistakes.samples()
        tags = 2 * hits + mistakes  # each label's true tags plus its predicted ones
        macro_f1 = _ratios(2 * hits, tags).sum(axis=1) / max(1, np.count_nonzero(self.cells))
        return {
            "hamming_loss": shares(mistakes.sum(axis=1), cells),
            **{
                name: (_ratios if name == "coverage" else shares)(sums, ranked, np.nan)  # coverage is a rank
                for name, sums in zip(RANKING_MEASURES, ranking, strict=True)
            },
            "micro_f1": shares(2 * hits.sum(axis=1), tags.sum(axis=1)),
            "macro_f1": _with_unseen(macro_f1, tags.sum(axis=1)),
            "subset_accuracy": shares(exact, checked),
        }

    def measures(self) -> dict[str, float | None]:
        """Return the value of each measure by its name, with None for one that is undefined."""
        return {name: value(samples) for name, samples in self.samples().items()}

    def per_label(self, names: list[str]) -> list[LabelFigures]:
        """Return the figures of each label, given the labels' names in order."""
        precision, recall = ratio(self.hits, self.predicted), ratio(self.hits, self.positives)
        f1 = ratio(2 * self.hits, self.positives + self.predicted)
        return [
            LabelFigures(
                label=name,
                checked=int(self.cells[at]),
                positives=int(self.positives[at]),
                precision=float(precision[at]),
                recall=float(recall[at]),
                f1=float(f1[at]),
            )
            for at, name in enumerate(names)
        ]


def wilson_interval(right: int, count: int) -> list[float] | None:
    """Return the 95% Wilson interval for a proportion of `right` out of `count`, or None if there are none."""
    if not count:
        return None
    centre = right + Z * Z / 2
    spread = Z * (right * (count - right) / count + Z * Z / 4) ** 0.5
    return [max(0.0, (centre - spread) / (count + Z * Z)), min(1.0, (centre + spread) / (count + Z * Z))]
