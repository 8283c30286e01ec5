"""Measure the promised precision and the use of known labels, on rows held out from both."""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from jmllc.core.arrays import Array, slices
from jmllc.core.bootstrap import Sums, shares, value
from jmllc.core.measures import ranking_measures
from jmllc.core.targets import Targets
from jmllc.model.card import Acceptance, KnownReport, LabelAcceptance, PromiseReport, PromiseRow
from jmllc.model.decisions import Decisions
from jmllc.model.promise import ASSUMES, CARD_TARGETS, SCOPES, Scope
from jmllc.training.fitting import Fit
from jmllc.training.rules.acceptance import examples_needed
from jmllc.training.rules.thresholds import Thresholds

CELLS_AT_A_TIME = 2**20


class AcceptanceTally:
    """The results of accepting tags at one precision. Cells that nobody has checked are skipped."""

    def __init__(self, precision: float, labels: int, resampled: bool = False) -> None:
        self.precision = precision
        self.accepted, self.right = np.zeros((2, labels), int)
        self._by_row = Sums(6, resampled)

    def add(self, targets: Targets, listed: Array, accepted: Array, needs_review: Array) -> None:
        accepted, unreviewed = accepted & targets.known, ~needs_review & targets.checked
        right, exact = accepted & targets.positive, ((listed & targets.known) == targets.positive).all(axis=1)
        self.accepted += accepted.sum(axis=0)
        self.right += right.sum(axis=0)
        tags = [cells.sum(axis=1) for cells in (accepted, right, targets.positive)]
        self._by_row.add(np.column_stack([*tags, targets.checked, unreviewed, unreviewed & exact]))

    def samples(self) -> dict[str, Array]:
        accepted, right, true, rows, unreviewed, exact = self._by_row.samples().T
        return {
            "reached": shares(right, accepted, np.nan),
            "recall": shares(right, true, np.nan),
            "unreviewed": shares(unreviewed, rows, np.nan),
            "unreviewed_right": shares(exact, unreviewed, np.nan),
        }

    def figures(self) -> Acceptance:
        found = {name: value(samples) for name, samples in self.samples().items()}
        return cast(Acceptance, {"precision": self.precision, "accepted": int(self.accepted.sum()), **found})


class KnownTally:
    """How the rest of a row's labels are ranked, before and after one of its true tags is revealed."""

    def __init__(self) -> None:
        self._rows, self._sums, self._random = 0, np.zeros(2), np.random.default_rng(0)

    def reveal(self, plain: Decisions, targets: Targets) -> tuple[Decisions, Targets]:
        """The decisions with a random true tag known of each row that has several, and what is left to find."""
        several = (targets.positive.sum(axis=1) > 1) & targets.rankable
        chosen = (self._random.random(targets.known.shape) * targets.positive).argmax(axis=1)
        revealed = several[:, None] & (chosen[:, None] == np.arange(targets.labels))
        informed = replace(plain, known=Targets(revealed, revealed))
        rest = Targets.of(targets.positive, targets.known & ~revealed)
        self._rows += int(several.sum())
        self._sums += [ranking_measures(rest[several], one.logits[several])[:, -1].sum() for one in (plain, informed)]
        return informed, rest

    def report(self) -> KnownReport | None:
        if not self._rows:
            return None
        before, after = (self._sums / self._rows).tolist()
        return KnownReport(rows=self._rows, average_precision=before, with_known=after)


class PromiseTallies(dict[tuple[Scope, float], AcceptanceTally]):
    """For each promise and target of the card."""

    def __init__(self, labels: int) -> None:
        super().__init__({(scope, at): AcceptanceTally(at, labels) for scope in SCOPES for at in CARD_TARGETS})

    def add(self, plain: Decisions, targets: Targets) -> None:
        for (scope, precision), tally in self.items():
            promised = plain.at_precision(precision, scope)
            tally.add(targets, promised.listed, promised.accepted, promised.needs_review)


def _in_parts(thresholds: Thresholds, scores: Array, targets: Targets) -> Iterator[tuple[Decisions, Targets]]:
    for rows in slices(len(targets), CELLS_AT_A_TIME // targets.labels):
        yield thresholds.decisions(scores[rows]), targets[rows]


class TrustTally:
    def __init__(self, labels: int) -> None:
        self.rows, self.promises, self.known = 0, PromiseTallies(labels), KnownTally()

    def add(self, thresholds: Thresholds, scores: Array, targets: Targets) -> None:
        """Rows that were held out from `thresholds`."""
        self.rows += len(scores)
        for plain, some in _in_parts(thresholds, scores, targets):
            self.promises.add(plain, some)
            self.known.reveal(plain, some)


def _line(
    served: AcceptanceTally, checked: AcceptanceTally, cuts: Array, needed: Array, names: list[str]
) -> PromiseRow:
    """How much is accepted is counted with the served cuts. Only how much of that is right needs folds."""
    figures, in_folds = served.figures(), checked.figures()
    figures["reached"] = in_folds["reached"] if figures["accepted"] else None
    figures["unreviewed_right"] = in_folds["unreviewed_right"] if figures["unreviewed"] else None
    accepted = [at for at in np.argsort(-served.accepted, kind="stable") if cuts[at] < np.inf]
    never = [at for at in np.argsort(needed, kind="stable") if cuts[at] == np.inf]
    counts = [(names[at], int(checked.accepted[at]), int(checked.right[at])) for at in accepted]
    return PromiseRow(
        **figures,
        accepted_labels=[
            LabelAcceptance(label=name, accepted=n, reached=right / n if n else None) for name, n, right in counts
        ],
        too_little_evidence={names[at]: int(needed[at]) for at in never if needed[at]},
        not_precise_enough=[names[at] for at in never if not needed[at]],
    )


def promise_report(tally: TrustTally, fit: Fit, thresholds: Thresholds) -> PromiseReport:
    held, names, promise = fit.held_out, fit.system.dataset.label_names, thresholds.postprocessing.promise
    assert promise
    served, targets = PromiseTallies(len(names)), held.batch.targets
    for plain, some in _in_parts(thresholds, held.scores[fit.reported_rows], targets[fit.reported_rows]):
        served.add(plain, some)
    logits = thresholds.decisions(held.scores).logits
    by_target = examples_needed(logits, targets, fit.held_out_groups, np.array(CARD_TARGETS))
    each, overall = (
        [
            _line(served[scope, at], tally.promises[scope, at], promise.cuts_for(at, scope), needed, names)
            for at, needed in zip(CARD_TARGETS, by_target, strict=True)
        ]
        for scope in SCOPES
    )
    return PromiseReport(assumes=ASSUMES, rows=tally.rows, targets=each, overall=overall)
