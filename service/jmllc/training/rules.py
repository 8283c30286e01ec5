"""Check a model's hierarchy and exclusive groups against the training rows, and find others that they obey."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from jmllc.commands import FOUND, TrainOptions
from jmllc.core.arrays import Array
from jmllc.core.targets import Targets, pair_counts
from jmllc.data.catalogue_files import placed_groups, placed_parents
from jmllc.data.dataset import Dataset
from jmllc.errors import FLAGS, InputError, listed, option, quoted
from jmllc.model.card import ConstraintsReport, ViolationCount
from jmllc.model.constraints import Constraints, NamedConstraints, SetSearch
from jmllc.options import spec_of

RULE_RISK = 0.01  # of finding any constraint among independent labels, roughly
NO_PARENT = -1
DISCOVERY_EFFORT = 3e7  # the most pairs of labels that are weighed. With 300 labels, it is never reached.

MOST_NAMED_ROWS = 100  # of those that break a constraint, on the card
LONGEST_OPTIONS = 400


# The constraints that the training rows obey, where chance would not explain that. Unknown cells are no evidence.


class Discovery:
    def __init__(self, targets: Targets) -> None:
        self.targets, self.counts, self.rates = targets, targets.positive.sum(axis=0), targets.rates
        self.together, self.trials = pair_counts(targets)
        self.enough = float(np.log(targets.labels**2 / RULE_RISK))  # evidence is minus the log of a chance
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
            while len(waiting) > 1 and self.counts[waiting[0]] > fewest and effort < DISCOVERY_EFFORT:
                group, apart = [], waiting
                while len(apart):
                    group.append(int(apart[0]))
                    apart = apart[self.together[apart[0], apart] == 0]
                effort += len(group) ** 2
                seed, group = group[0], self._significant(group, 1 if parent == NO_PARENT else self.rates[parent])
                found += [sorted(group)] * (len(group) > 1)
                waiting = waiting[~np.isin(waiting, [seed, *group])]
        return found


# A model's constraints, checked against every training row, and others that the rows obey.


def _constraints(dataset: Dataset, parents: dict[int, list[int]], groups: list[list[int]]) -> Constraints | None:
    """A group gets exactly one label if every row that could show otherwise has exactly one, and some row could."""
    if not parents and not groups:
        return None
    obeyed, shown = np.ones(len(groups), bool), np.zeros(len(groups), bool)
    for batch in dataset.batches() if groups else ():
        for at, group in enumerate(groups):
            true, whole = batch.Y[:, group].sum(axis=1), batch.targets.known[:, group].all(axis=1)
            obeyed[at] &= not ((true > 1) | (whole & (true == 0))).any()
            shown[at] |= whole.any() or true.all()
    return Constraints(
        len(dataset.label_names), list(parents), list(parents.values()), groups, (obeyed & shown).tolist()
    )


def _check_possible(constraints: Constraints, names: list[str]) -> None:
    if barred := [names[label] for label in SetSearch(constraints).impossible()]:
        cause = option("hierarchy") + " makes each need a label that " + option("exclusive") + " then forbids."
        raise InputError(
            f"no row could have {listed(barred)}: " + cause, "keep a label and its parents in separate groups"
        )


def _descriptions(constraints: Constraints, names: list[str]) -> list[str]:
    """A description of each constraint's violation."""
    named = constraints.named(names)
    orphans = [f"{quoted(child)} without {' or '.join(map(quoted, some))}" for child, some in named["parents"].items()]
    return orphans + [f"more than one of {listed(group['labels'])}" for group in named["exclusive"]]


def flags_for(found: NamedConstraints) -> str:
    """The flags that would give a model these constraints."""
    groups = [FLAGS.spelt("exclusive", spec_of(group["labels"])) for group in found["exclusive"]]
    if sum(map(len, groups)) > LONGEST_OPTIONS:
        groups = [FLAGS.spelt("exclusive", FOUND)]
    return " ".join([*[FLAGS.spelt("hierarchy", FOUND)] * bool(found["parents"]), *groups])


@dataclass(frozen=True)
class Violations:
    rows: int
    by_constraint: Array
    first: list[tuple[int, Any, list[int]]]  # each with its number, its id and its constraints

    @classmethod
    def of(cls, constraints: Constraints, dataset: Dataset) -> Self:
        rows, by_constraint = 0, np.zeros(len(constraints.children) + len(constraints.groups), int)
        first: list[tuple[int, Any, list[int]]] = []
        for batch in dataset.batches():
            broken, numbers = constraints.broken(batch.Y, ~batch.targets.negative), dataset.row_numbers(batch)
            places = np.flatnonzero(broken.any(axis=1))
            rows, by_constraint = rows + len(places), by_constraint + broken.sum(axis=0)
            for at in places[: MOST_NAMED_ROWS - len(first)]:
                given = None if batch.ids is None else batch.ids[at]
                first.append((int(numbers[at]), given, np.flatnonzero(broken[at]).tolist()))
        return cls(rows, by_constraint, first)


@dataclass(frozen=True)
class TrainingConstraints:
    used: Constraints | None
    violations: Violations | None
    found: Constraints | None
    passed_over: list[str]

    @classmethod
    def of(cls, dataset: Dataset, options: TrainOptions) -> Self:
        """Constraints are looked for in the sample, so as not to read a large file again for a suggestion."""
        discovery, stated_groups = Discovery(dataset.sample.targets), options.exclusive_groups
        parents, passed_over = placed_parents(dataset)
        parents = discovery.parents | parents if options.finds_parents else parents
        groups = discovery.groups() if stated_groups == FOUND else placed_groups(stated_groups or [], dataset)
        if used := _constraints(dataset, parents, groups):
            _check_possible(used, dataset.label_names)
        sample = replace(dataset, size=len(dataset.sample))
        found = _constraints(
            sample,
            {} if parents or options.finds_parents else discovery.parents,
            [] if stated_groups else discovery.groups(),
        )
        return cls(used, Violations.of(used, dataset) if used else None, found, passed_over)

    def report(self, names: list[str]) -> ConstraintsReport:
        violations = self.violations or Violations(0, np.zeros(0, int), [])
        descriptions = _descriptions(self.used, names) if self.used else []
        commonest = np.argsort(-violations.by_constraint, kind="stable")[: np.count_nonzero(violations.by_constraint)]
        found = self.found.named(names) if self.found else None
        return ConstraintsReport(
            used=self.used.named(names) if self.used else None,
            broken_rows=violations.rows,
            broken=[ViolationCount(rule=descriptions[at], rows=int(violations.by_constraint[at])) for at in commonest],
            breaking=[
                {"row": row, "id": given, "rules": [descriptions[at] for at in constraints]}
                for row, given, constraints in violations.first
            ],
            found=found,
            options=flags_for(found) if found else None,
        )

    def warnings(self, names: list[str]) -> list[str]:
        report, found = self.report(names), []
        if report["broken_rows"]:
            rules = "; ".join(f"{rule['rows']:,} have {rule['rule']}" for rule in report["broken"][:5])
            rows = (f"row {one['row']}" + f" ({quoted(one['id'])})" * bool(one["id"]) for one in report["breaking"][:8])
            found.append(
                f"{report['broken_rows']:,} training rows break a rule, and are learned from as they are: {rules}. "
                f"The first are {', '.join(rows)}."
            )
        if self.passed_over:
            found.append(
                f"No row has {len(self.passed_over):,} of the leaves of the hierarchy, so they are not labels of this "
                f"model: {listed(self.passed_over)}."
            )
        return found
