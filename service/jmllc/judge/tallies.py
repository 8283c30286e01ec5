"""Count how a model's promise and its use of known labels fare on labelled rows."""

from dataclasses import replace
from typing import cast

import numpy as np
from scipy.special import bdtr

from jmllc.core.arrays import Array
from jmllc.core.measures import Sums, ranking_measures, shares, value
from jmllc.core.targets import Targets
from jmllc.model.card import Acceptance, KnownReport
from jmllc.model.decisions import SCOPES, TARGETS, Decisions, Scope

SIGNIFICANCE = 0.01  # It is strict because every target is tested, and a false alarm stops all automatic tagging.


def is_contradicted(right: Array | int, accepted: Array | int, target: Array | float) -> Array:
    """Return whether so few of the accepted tags were right that chance does not explain it."""
    return np.asarray(bdtr(right, accepted, target) < SIGNIFICANCE)


class PromiseCheck:
    """How many tags are accepted, and how many of those are right, for each scope and target."""

    def __init__(self) -> None:
        self._accepted, self._right = np.zeros((2, len(SCOPES), len(TARGETS)), int)

    def add(self, decisions: Decisions, targets: Targets) -> None:
        """Count some more test rows."""
        for place, scope in enumerate(SCOPES):
            for step, target in enumerate(TARGETS.tolist()):
                accepted = decisions.at_precision(target, scope).accepted & targets.known
                if not accepted.any():  # No higher target accepts any either.
                    break
                self._accepted[place, step] += np.count_nonzero(accepted)
                self._right[place, step] += np.count_nonzero(accepted & targets.positive)

    def lowest_contradicted(self) -> dict[Scope, float]:
        """Return the lowest target that fails, for each scope that has one."""
        failed = zip(SCOPES, is_contradicted(self._right, self._accepted, TARGETS), strict=True)
        return {scope: round(float(TARGETS[steps.argmax()]), 3) for scope, steps in failed if steps.any()}


class AcceptanceTally:
    """The results of accepting tags at one precision. Cells that nobody has checked are skipped."""

    def __init__(self, precision: float, labels: int, resampled: bool = False) -> None:
        self.precision = precision
        self.accepted, self.right = np.zeros((2, labels), int)
        self._by_row = Sums(6, resampled)

    def add(self, targets: Targets, listed: Array, accepted: Array, needs_review: Array) -> None:
        """Count some more rows. `listed` and `accepted` are rows × labels, and `needs_review` is by row."""
        accepted = accepted & targets.known
        unreviewed = ~needs_review & targets.checked
        right = accepted & targets.positive
        self.accepted += accepted.sum(axis=0)
        self.right += right.sum(axis=0)
        tags = [cells.sum(axis=1) for cells in (accepted, right, targets.positive)]
        self._by_row.add(np.column_stack([*tags, targets.checked, unreviewed, unreviewed & targets.exactly(listed)]))

    def samples(self) -> dict[str, Array]:
        """Return each share on all the rows, followed by its value on each resample of them."""
        accepted, right, true, rows, unreviewed, exact = self._by_row.samples().T
        return {
            "reached": shares(right, accepted, np.nan),
            "recall": shares(right, true, np.nan),
            "unreviewed": shares(unreviewed, rows, np.nan),
            "unreviewed_right": shares(exact, unreviewed, np.nan),
        }

    def figures(self) -> Acceptance:
        """Return the number of accepted tags, and each share on all the rows."""
        found = {name: value(samples) for name, samples in self.samples().items()}
        return cast(Acceptance, {"precision": self.precision, "accepted": int(self.accepted.sum()), **found})


class KnownTally:
    """How the rest of a row's labels are ranked, before and after one of its true tags is revealed."""

    def __init__(self) -> None:
        self._rows = 0
        self._sums = np.zeros(2)
        self._random = np.random.default_rng(0)

    def reveal(self, plain: Decisions, targets: Targets) -> tuple[Decisions, Targets]:
        """Reveal one random true tag of each row that has several.

        Return the new decisions, and what is left to find.
        """
        several = (targets.positive.sum(axis=1) > 1) & targets.rankable
        chosen = (self._random.random(targets.known.shape) * targets.positive).argmax(axis=1)
        revealed = several[:, None] & (chosen[:, None] == np.arange(targets.labels))
        informed = replace(plain, known=Targets(revealed, revealed))
        rest = Targets.of(targets.positive, targets.known & ~revealed)
        self._rows += int(several.sum())
        self._sums += [ranking_measures(rest[several], one.logits[several])[:, -1].sum() for one in (plain, informed)]
        return informed, rest

    def report(self) -> KnownReport | None:
        """Return the average precision before and after revealing, or None if no row had several tags."""
        if not self._rows:
            return None
        before, after = (self._sums / self._rows).tolist()
        return KnownReport(rows=self._rows, average_precision=before, with_known=after)
