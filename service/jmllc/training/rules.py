"""Check a model's hierarchy and exclusive groups against the training rows, and find others that they obey."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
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


class Discovery:
    """Finds the parents and the exclusive groups that some rows obey more than chance would explain.

    Unknown cells are no evidence.
    """

    def __init__(self, targets: Targets) -> None:
        self.targets = targets
        self.counts = targets.positive.sum(axis=0)
        self.rates = targets.rates
        self.together, self.trials = pair_counts(targets)
        self.enough = float(np.log(targets.labels**2 / RULE_RISK))  # evidence is minus the log of a chance
        self.parent = self._parents()

    def _parents(self) -> Array:
        """Return each label's parent (L,): the rarest of the labels that always come with it, or NO_PARENT.

        Of two labels that are equal, the first is the parent.
        """
        rank = np.argsort(np.argsort(-self.rates, kind="stable"))
        evidence = -self.trials * np.log(np.maximum(self.rates, 1e-300))
        implied = (self.together == self.trials) & (evidence > self.enough) & (rank < rank[:, None])
        return np.where(implied.any(axis=1), np.where(implied, rank, -1).argmax(axis=1), NO_PARENT)

    @property
    def parents(self) -> dict[int, list[int]]:
        """For each label that has a parent, a list of just that parent, all as indices."""
        return {child: [parent] for child, parent in enumerate(self.parent.tolist()) if parent != NO_PARENT}

    def _evidence(self, group: list[int], room: float) -> Array:
        """Return each member's evidence that it excludes the others, who all lie within a share `room` of the rows."""
        trials = self.trials[np.ix_(group, group)] * (1 - np.eye(len(group)))
        expected = trials @ self.rates[group] / room / self.counts[group]
        return np.asarray(-self.counts[group] * np.log(np.maximum(1 - expected, 1 / len(self.targets))))

    def _significant(self, group: list[int], room: float) -> list[int]:
        """Return the members of a group whose exclusion of each other is significant.

        Labels that divide all the rows between them are tested together, and others one by one.
        """
        covers_all_rows = self.targets.positive[:, group].any(axis=1).all()
        if covers_all_rows and self._evidence(group, 1).sum() > self.enough * len(group):
            return group
        while len(group) > 1:
            strong = self._evidence(group, room) > self.enough
            if strong.all():
                break
            group = [label for label, keep in zip(group, strong, strict=True) if keep]
        return group

    def groups(self) -> list[list[int]]:
        """Return groups of sibling labels, as indices, of which no row has more than one.

        Each starts from the commonest label that is not yet placed, and greedily adds those that never co-occur.
        """
        order = np.argsort(-self.counts, kind="stable")
        # A label on fewer rows could not be significant, even if it alone filled the rows that the others leave.
        fewest = self.enough / np.log(max(2, len(self.targets)))
        found = []
        effort = 0
        for parent in np.unique(self.parent).tolist():
            waiting = order[(self.parent[order] == parent) & (self.counts[order] > 0)]
            while len(waiting) > 1 and self.counts[waiting[0]] > fewest and effort < DISCOVERY_EFFORT:
                group = []
                apart = waiting
                while len(apart):
                    group.append(int(apart[0]))
                    apart = apart[self.together[apart[0], apart] == 0]
                effort += len(group) ** 2
                seed = group[0]
                group = self._significant(group, 1 if parent == NO_PARENT else self.rates[parent])
                if len(group) > 1:
                    found.append(sorted(group))
                waiting = waiting[~np.isin(waiting, [seed, *group])]
        return found


# Checking a model's constraints against every training row.


def _constraints(dataset: Dataset, parents: dict[int, list[int]], groups: list[list[int]]) -> Constraints | None:
    """Return these parents and groups as constraints, or None if there are neither.

    A group requires exactly one label if every row that could show otherwise has exactly one, and some row could.
    """
    if not parents and not groups:
        return None
    obeyed, shown = np.ones(len(groups), bool), np.zeros(len(groups), bool)
    for batch in dataset.batches() if groups else ():
        for at, group in enumerate(groups):
            positives = batch.Y[:, group].sum(axis=1)
            all_known = batch.targets.known[:, group].all(axis=1)
            obeyed[at] &= not ((positives > 1) | (all_known & (positives == 0))).any()
            shown[at] |= all_known.any() or positives.all()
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
    """Return for each constraint the words that say how a row breaks it."""
    named = constraints.named(names)
    orphans = [f"{quoted(child)} without {' or '.join(map(quoted, some))}" for child, some in named["parents"].items()]
    return orphans + [f"more than one of {listed(group['labels'])}" for group in named["exclusive"]]


def flags_for(found: NamedConstraints) -> str:
    """Return the command-line flags that would give a model these constraints."""
    groups = [FLAGS.spelt("exclusive", spec_of(group["labels"])) for group in found["exclusive"]]
    if sum(map(len, groups)) > LONGEST_OPTIONS:
        groups = [FLAGS.spelt("exclusive", FOUND)]
    hierarchy = [FLAGS.spelt("hierarchy", FOUND)] if found["parents"] else []
    return " ".join(hierarchy + groups)


def _report(used: Constraints | None, found: Constraints | None, dataset: Dataset) -> ConstraintsReport:
    """Check every row against the constraints that are `used`, and return the card's section on constraints."""
    names = dataset.label_names
    rules = _descriptions(used, names) if used else []
    broken_rows = 0
    counts = np.zeros(len(rules), int)
    breaking: list[dict[str, Any]] = []
    if used:
        for batch in dataset.batches():
            broken = used.broken(batch.Y, ~batch.targets.negative)
            numbers = dataset.row_numbers(batch)
            places = np.flatnonzero(broken.any(axis=1))
            broken_rows += len(places)
            counts += broken.sum(axis=0)
            for at in places[: MOST_NAMED_ROWS - len(breaking)]:
                given = None if batch.ids is None else batch.ids[at]
                breaking.append({"row": int(numbers[at]), "id": given, "rules": list(compress(rules, broken[at]))})
    commonest = np.argsort(-counts, kind="stable")
    suggested = found.named(names) if found else None
    return ConstraintsReport(
        used=used.named(names) if used else None,
        broken_rows=broken_rows,
        broken=[ViolationCount(rule=rules[at], rows=int(counts[at])) for at in commonest if counts[at]],
        breaking=breaking,
        found=suggested,
        options=flags_for(suggested) if suggested else None,
    )


def _warnings(report: ConstraintsReport, passed_over: list[str]) -> Iterator[str]:
    """Yield warnings about rows that break a constraint, and about leaves of the hierarchy that no row has."""
    if report["broken_rows"]:
        rules = "; ".join(f"{rule['rows']:,} have {rule['rule']}" for rule in report["broken"][:5])
        rows = (
            f"row {one['row']} ({quoted(one['id'])})" if one["id"] else f"row {one['row']}"
            for one in report["breaking"][:8]
        )
        yield (
            f"{report['broken_rows']:,} training rows break a rule, and are learned from as they are: {rules}. "
            f"The first are {', '.join(rows)}."
        )
    if passed_over:
        yield (
            f"No row has {len(passed_over):,} of the leaves of the hierarchy, so they are not labels of this "
            f"model: {listed(passed_over)}."
        )


@dataclass(frozen=True)
class TrainingConstraints:
    """The constraints that a model uses, and what its card and its warnings say of them and of others found."""

    used: Constraints | None
    report: ConstraintsReport
    warnings: list[str]

    @classmethod
    def of(cls, dataset: Dataset, options: TrainOptions) -> Self:
        """Resolve the constraints that the options ask for, and check every row against them.

        Constraints are looked for only in the sample, so as not to read a large file again for a suggestion.
        """
        discovery = Discovery(dataset.sample.targets)
        stated_groups = options.exclusive_groups
        parents, passed_over = placed_parents(dataset)
        if options.finds_parents:
            parents = discovery.parents | parents
        groups = discovery.groups() if stated_groups == FOUND else placed_groups(stated_groups or [], dataset)
        if used := _constraints(dataset, parents, groups):
            _check_possible(used, dataset.label_names)
        sample = replace(dataset, size=len(dataset.sample))
        found = _constraints(
            sample,
            {} if parents or options.finds_parents else discovery.parents,
            [] if stated_groups else discovery.groups(),
        )
        report = _report(used, found, dataset)
        return cls(used, report, list(_warnings(report, passed_over)))
