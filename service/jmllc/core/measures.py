"""The paper's five measures and the F1 family, as sums over chunks of rows."""

from typing import Any

import numpy as np

from jmllc.core.arrays import Array, slices

RANKING_MEASURES = ("one_error", "coverage", "ranking_loss", "average_precision")
MEASURES = ("hamming_loss", *RANKING_MEASURES, "micro_f1", "macro_f1", "subset_accuracy")
ZERO_RULE = "A precision, recall or F1 that would be 0/0 counts as 0, in macro-F1 too."


def ranking_measures(truth: Array, scores: Array) -> Array:
    """The four measures (k, 4) of the k rows that have both relevant and irrelevant labels.

    Tied labels all take the last rank of their tie, so a tie counts against the relevant label.
    """
    count, relevant = truth.shape[1], truth.sum(axis=1)
    ranked = (relevant > 0) & (relevant < count)
    truth, scores, relevant = truth[ranked], scores[ranked], relevant[ranked]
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
            (truth * (rank - found)).sum(axis=1) / (relevant * (count - relevant)),
            (truth * found / rank).sum(axis=1) / relevant,
        ]
    )


def ratio(top: Any, bottom: Any) -> Array:
    return np.asarray(top / np.where(bottom == 0, 1, bottom))


class Tally:
    """Running sums from which every measure follows."""

    def __init__(self, labels: int) -> None:
        self.rows = self.ranked_rows = self.exact_rows = 0
        self.hits, self.positives, self.predicted = np.zeros((3, labels), int)
        self.ranking_sums = np.zeros(len(RANKING_MEASURES))

    def add(self, truth: Array, decisions: Array, scores: Array) -> "Tally":
        """Count rows of boolean `truth` and `decisions`, whose labels are ranked by `scores`."""
        self.rows += len(truth)
        self.exact_rows += int((truth == decisions).all(axis=1).sum())
        self.hits += (truth & decisions).sum(axis=0)
        self.positives += truth.sum(axis=0)
        self.predicted += decisions.sum(axis=0)
        for rows in slices(len(truth), 2**19 // truth.shape[1]):
            ranked = ranking_measures(truth[rows], scores[rows])
            self.ranked_rows += len(ranked)
            self.ranking_sums += ranked.sum(axis=0)
        return self

    def measures(self) -> dict[str, float | None]:
        """Ranking measures are None where no row could be ranked, as with a single label."""
        both = self.positives + self.predicted
        ranking = [float(total / self.ranked_rows) if self.ranked_rows else None for total in self.ranking_sums]
        return {
            "hamming_loss": float((both - 2 * self.hits).mean() / self.rows),
            **dict(zip(RANKING_MEASURES, ranking, strict=True)),
            "micro_f1": float(ratio(2 * self.hits.sum(), both.sum())),
            "macro_f1": float(ratio(2 * self.hits, both).mean()),
            "subset_accuracy": self.exact_rows / self.rows,
        }

    def per_label(self, names: list[str]) -> list[dict[str, Any]]:
        columns = {
            "label": names,
            "positives": self.positives.tolist(),
            "precision": ratio(self.hits, self.predicted).tolist(),
            "recall": ratio(self.hits, self.positives).tolist(),
            "f1": ratio(2 * self.hits, self.positives + self.predicted).tolist(),
        }
        return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def correlations(products: Array, sums: Array, rows: int) -> Array:
    """Pearson correlations from AᵀA and 1ᵀA; NaN for a constant column."""
    covariance = products - np.outer(sums, sums) / rows
    variance = covariance.diagonal()
    spread = np.sqrt(np.where(variance > 1e-12 * products.diagonal(), variance, np.nan))
    return np.asarray(np.clip(covariance / np.outer(spread, spread), -1, 1))
