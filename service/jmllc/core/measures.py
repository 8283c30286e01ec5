"""The paper's five measures and the F1 family, as sums over chunks of rows."""

from typing import Any, TypedDict

import numpy as np

from jmllc.core.arrays import Array, slices
from jmllc.core.targets import Targets

RANKING_MEASURES = ("one_error", "coverage", "ranking_loss", "average_precision")
MEASURES = ("hamming_loss", *RANKING_MEASURES, "micro_f1", "macro_f1", "subset_accuracy")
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


def ratio(top: Any, bottom: Any) -> Array:
    return np.asarray(top / np.where(bottom == 0, 1, bottom))


class Tally:
    """Running sums from which every measure follows."""

    def __init__(self, labels: int) -> None:
        self.rows = self.checked_rows = self.ranked_rows = self.exact_rows = 0
        self.hits, self.positives, self.predicted, self.cells = np.zeros((4, labels), int)
        self.ranking_sums = np.zeros(len(RANKING_MEASURES))

    def add(self, targets: Targets, decisions: Array, scores: Array) -> "Tally":
        """Count the known cells of rows of boolean `decisions`, whose labels are ranked by `scores`."""
        truth, decisions, checked = targets.positive, decisions & targets.known, targets.checked
        self.rows += len(truth)
        self.checked_rows += int(checked.sum())
        self.cells += targets.known.sum(axis=0)
        self.exact_rows += int(np.sum((truth == decisions).all(axis=1) & checked))
        self.hits += (truth & decisions).sum(axis=0)
        self.positives += truth.sum(axis=0)
        self.predicted += decisions.sum(axis=0)
        for rows in slices(len(truth), 2**19 // truth.shape[1]):
            ranked = ranking_measures(targets[rows], scores[rows])
            self.ranked_rows += len(ranked)
            self.ranking_sums += ranked.sum(axis=0)
        return self

    def measures(self) -> dict[str, float | None]:
        """Ranking measures are None where no row could be ranked, as with a single label."""
        both = self.positives + self.predicted
        ranking = [float(total / self.ranked_rows) if self.ranked_rows else None for total in self.ranking_sums]
        return {
            "hamming_loss": float((both - 2 * self.hits).sum() / max(1, self.cells.sum())),
            **dict(zip(RANKING_MEASURES, ranking, strict=True)),
            "micro_f1": float(ratio(2 * self.hits.sum(), both.sum())),
            "macro_f1": float(ratio(2 * self.hits, both).sum() / max(1, np.count_nonzero(self.cells))),
            "subset_accuracy": self.exact_rows / max(1, self.checked_rows),
        }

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
