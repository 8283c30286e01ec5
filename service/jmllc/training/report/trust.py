"""What a promised precision and known labels come to, on rows that taught neither."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jmllc.core.arrays import Array, slices
from jmllc.core.measures import ranking_measures
from jmllc.core.targets import Targets
from jmllc.model.card import Acceptance, KnownReport, PromiseReport, PromiseRow
from jmllc.model.decisions import Decisions
from jmllc.model.promise import ASSUMES, CARD_TARGETS
from jmllc.training.rules.acceptance import examples_needed
from jmllc.training.rules.thresholds import Rule

CELLS_AT_A_TIME = 2**20
# Each share, as a ratio of two of `acceptance_counts`.
ACCEPTANCE_SHARES = {"reached": (1, 0), "recall": (1, 2), "unreviewed": (4, 3), "unreviewed_right": (5, 4)}


def acceptance_counts(decisions: Decisions, targets: Targets) -> Array:
    """(n, 6): the tags accepted, accepted rightly and true; whether the row counts, is unreviewed, and rightly so."""
    accepted, unreviewed = decisions.accepted & targets.known, ~decisions.needs_review & targets.checked
    right = ((decisions.listed & targets.known) == targets.positive).all(axis=1)
    tags = [cells.sum(axis=1) for cells in (accepted, accepted & targets.positive, targets.positive)]
    return np.column_stack([*tags, targets.checked, unreviewed, unreviewed & right])


def acceptance(precision: float, sums: Array) -> Acceptance:
    reached, recall, unreviewed, unreviewed_right = (
        float(sums[top] / sums[bottom]) if sums[bottom] else None for top, bottom in ACCEPTANCE_SHARES.values()
    )
    return Acceptance(
        precision=precision,
        accepted=int(sums[0]),
        reached=reached,
        recall=recall,
        unreviewed=unreviewed,
        unreviewed_right=unreviewed_right,
    )


class TrustTally:
    def __init__(self, labels: int) -> None:
        self.rows = 0
        self.positive = np.zeros(labels, int)
        self.acceptance = np.zeros((len(CARD_TARGETS), 6), int)
        self.revealed_rows, self.precision_sums = 0, np.zeros(2)
        self._random = np.random.default_rng(0)

    def add(self, rule: Rule, scores: Array, targets: Targets) -> None:
        """Rows that `rule` has not seen."""
        for rows in slices(len(targets), CELLS_AT_A_TIME // targets.labels):
            plain = rule.decisions(scores[rows])
            self.rows += len(plain.positive)
            self.positive += plain.positive.sum(axis=0)
            for sums, precision in zip(self.acceptance, CARD_TARGETS, strict=True):
                sums += acceptance_counts(plain.at_precision(precision), targets[rows]).sum(axis=0)
            self._reveal(rule, scores[rows], targets[rows])

    def _reveal(self, rule: Rule, scores: Array, targets: Targets) -> None:
        several = (targets.positive.sum(axis=1) > 1) & targets.rankable
        scores, targets = scores[several], targets[several]
        chosen = (self._random.random(scores.shape) * targets.positive).argmax(axis=1)
        revealed = chosen[:, None] == np.arange(targets.labels)
        rest = Targets.of(targets.positive, targets.known & ~revealed)
        self.revealed_rows += len(rest)
        for at, known in enumerate((None, Targets(revealed, revealed))):
            self.precision_sums[at] += ranking_measures(rest, rule.decisions(scores, known=known).logits)[:, -1].sum()

    def known_report(self) -> KnownReport | None:
        if not self.revealed_rows:
            return None
        before, after = (self.precision_sums / self.revealed_rows).tolist()
        return KnownReport(rows=self.revealed_rows, average_precision=before, with_known=after)


@dataclass(frozen=True)
class Shortfalls:
    """Each is (card targets, L)."""

    never_accepted: Array
    examples_needed: Array

    @classmethod
    def of(cls, rule: Rule, scores: Array, targets: Targets, group_of: Array) -> Self:
        assert rule.policy.promise
        cuts = np.array([rule.policy.promise.cuts_for(precision) for precision in CARD_TARGETS])
        logits = rule.decisions(scores).logits
        return cls(np.isinf(cuts), examples_needed(logits, targets, group_of, np.array(CARD_TARGETS)))


def promise_report(tally: TrustTally, shortfalls: Shortfalls, names: list[str]) -> PromiseReport:
    rows = []
    for at, precision in enumerate(CARD_TARGETS):
        needed = shortfalls.examples_needed[at]
        short = [label for label in np.argsort(needed, kind="stable") if shortfalls.never_accepted[at, label]]
        rows.append(
            PromiseRow(
                **acceptance(precision, tally.acceptance[at]),
                too_little_evidence={names[label]: int(needed[label]) for label in short if needed[label]},
                not_precise_enough=[names[label] for label in short if not needed[label]],
            )
        )
    return PromiseReport(assumes=ASSUMES, rows=tally.rows, targets=rows)
