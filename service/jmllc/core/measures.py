"""The paper's five measures and the F1 family, as sums over chunks of rows."""

from typing import TypedDict

import numpy as np

from jmllc.core.arrays import Array, ratio, slices
from jmllc.core.bootstrap import Sums, shares, value
from jmllc.core.targets import Targets

RANKING_MEASURES = ("one_error", "coverage", "ranking_loss", "average_precision")
MEASURES = ("hamming_loss", *RANKING_MEASURES, "micro_f1", "macro_f1", "subset_accuracy")
LOWER_IS_BETTER = ("hamming_loss", "one_error", "coverage", "ranking_loss")
ZERO_RULE = "A precision, recall or F1 that would be 0/0 counts as 0, in macro-F1 too."


class LabelFigures(TypedDict):
    label: str
    checked: int  # the rows on which it is known
    positives: int
    precision: float
    recall: float
    f1: float


def ranking_measures(targets: Targets, scores: Array) -> Array:
    """The four measures (k, 4) of the k rows that have both relevant and irrelevant labels.

    Tied labels all take the last rank of their tie, so a tie counts against the relevant label. Unknown labels
    are left out of their row's ranking.
    """
    count, relevant, irrelevant = targets.labels, targets.positive.sum(axis=1), targets.negative.sum(axis=1)
    ranked = targets.rankable
    truth, scores = targets.positive[ranked], np.where(targets.known, scores, -np.inf)[ranked]
    relevant, irrelevant = relevant[ranked], irrelevant[ranked]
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
        """Count the known cells of rows of boolean `decisions`, whose labels are ranked by `scores`."""
        for rows in slices(len(targets), 2**19 // targets.labels):
            self._add(targets[rows], decisions[rows] & targets.known[rows], scores[rows])
        return self

    def _add(self, targets: Targets, decisions: Array, scores: Array) -> None:
        hits, mistakes, ranked = targets.positive & decisions, targets.positive != decisions, targets.rankable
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
        """(samples, L)"""
        hits = self._hits.samples()
        return shares(2 * hits, 2 * hits + self._mistakes.samples())

    def samples(self) -> dict[str, Array]:
        """Of each measure. Ranking measures are NaN where no row could be ranked, as with a single label."""
        cells, checked, exact, ranked, *ranking = self._by_row.samples().T
        hits, mistakes = (sums.samples().sum(axis=1) for sums in (self._hits, self._mistakes))
        return {
            "hamming_loss": shares(mistakes, cells),
            **{name: shares(sums, ranked, np.nan) for name, sums in zip(RANKING_MEASURES, ranking, strict=True)},
            "micro_f1": shares(2 * hits, 2 * hits + mistakes),
            "macro_f1": self.f1_samples().sum(axis=1) / max(1, np.count_nonzero(self.cells)),
            "subset_accuracy": shares(exact, checked),
        }

    def measures(self) -> dict[str, float | None]:
        return {name: value(samples) for name, samples in self.samples().items()}

    def per_label(self, names: list[str]) -> list[LabelFigures]:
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
