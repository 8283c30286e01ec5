"""The constraints that the training rows obey, where chance would not explain that. Unknown cells are no evidence."""

import numpy as np

from jmllc.core.arrays import Array
from jmllc.core.correlations import pair_counts
from jmllc.core.targets import Targets

RISK = 0.01  # of finding any constraint among independent labels, roughly
NO_PARENT = -1
EFFORT = 3e7  # the most pairs of labels that are weighed. With 300 labels, it is never reached.


class Discovery:
    def __init__(self, targets: Targets) -> None:
        self.targets, self.counts, self.rates = targets, targets.positive.sum(axis=0), targets.rates
        self.together, self.trials = pair_counts(targets)
        self.enough = float(np.log(targets.labels**2 / RISK))  # evidence is minus the log of a chance
        self.parent = self._parents()

    def _parents(self) -> Array:
        """Each label's rarest one among those that always come with it. Of two that are equal, the first is above."""
        rank = np.argsort(np.argsort(-self.rates, kind="stable"))
        evidence = -self.trials * np.log(np.maximum(self.rates, 1e-300))
        implied = (self.together == self.trials) & (evidence > self.enough) & (rank < rank[:, None])
        return np.where(implied.any(axis=1), np.where(implied, rank, -1).argmax(axis=1), NO_PARENT)

    @property
    def parents(self) -> dict[int, list[int]]:
        return {child: [parent] for child, parent in enumerate(self.parent.tolist()) if parent != NO_PARENT}

    def _evidence(self, group: list[int], room: float) -> Array:
        """For each member, that it excludes the others. They all lie within a share `room` of the rows."""
        trials = self.trials[np.ix_(group, group)] * (1 - np.eye(len(group)))
        expected = trials @ self.rates[group] / room / self.counts[group]
        return np.asarray(-self.counts[group] * np.log(np.maximum(1 - expected, 1 / len(self.targets))))

    def _significant(self, group: list[int], room: float) -> list[int]:
        """Labels that divide all the rows between them are tested together, and others one by one."""
        if self.targets.positive[:, group].any(axis=1).all() and self._evidence(group, 1).sum() > self.enough * len(
            group
        ):
            return group
        while len(group) > 1 and not (strong := self._evidence(group, room) > self.enough).all():
            group = [label for label, keep in zip(group, strong, strict=True) if keep]
        return group

    def groups(self) -> list[list[int]]:
        """Among siblings. Greedily: from the commonest label not yet placed, add those that never co-occur."""
        order, found = np.argsort(-self.counts, kind="stable"), []
        # A label on fewer rows could not be significant, even if it alone filled the rows that the others leave.
        fewest, effort = self.enough / np.log(max(2, len(self.targets))), 0
        for parent in np.unique(self.parent).tolist():
            waiting = order[(self.parent[order] == parent) & (self.counts[order] > 0)]
            while len(waiting) > 1 and self.counts[waiting[0]] > fewest and effort < EFFORT:
                group, apart = [], waiting
                while len(apart):
                    group.append(int(apart[0]))
                    apart = apart[self.together[apart[0], apart] == 0]
                effort += len(group) ** 2
                seed, group = group[0], self._significant(group, 1 if parent == NO_PARENT else self.rates[parent])
                found += [sorted(group)] * (len(group) > 1)
                waiting = waiting[~np.isin(waiting, [seed, *group])]
        return found
