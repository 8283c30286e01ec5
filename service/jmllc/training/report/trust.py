"""Measure the promised precision and the use of known labels, on rows held out from both."""

from collections.abc import Iterator

import numpy as np

from jmllc.core.arrays import Array, slices
from jmllc.core.targets import Targets
from jmllc.model.card import LabelAcceptance, PromiseReport, PromiseRow
from jmllc.model.decisions import Decisions
from jmllc.model.promise import ASSUMES, CARD_TARGETS, SCOPES, Scope
from jmllc.training.fitting import Fit
from jmllc.training.rules.acceptance import examples_needed
from jmllc.training.rules.thresholds import Thresholds
from jmllc.workflow.judging.promise_check import AcceptanceTally, KnownTally

TALLIED_CELLS = 2**20


class PromiseTallies(dict[tuple[Scope, float], AcceptanceTally]):
    """For each promise and target of the card."""

    def __init__(self, labels: int) -> None:
        super().__init__({(scope, at): AcceptanceTally(at, labels) for scope in SCOPES for at in CARD_TARGETS})

    def add(self, plain: Decisions, targets: Targets) -> None:
        for (scope, precision), tally in self.items():
            promised = plain.at_precision(precision, scope)
            tally.add(targets, promised.listed, promised.accepted, promised.needs_review)


def _in_parts(thresholds: Thresholds, scores: Array, targets: Targets) -> Iterator[tuple[Decisions, Targets]]:
    for rows in slices(len(targets), TALLIED_CELLS // targets.labels):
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
