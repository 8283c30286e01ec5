"""A model's constraints, checked against every training row, and others that the rows obey."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from jmllc.core.arrays import Array
from jmllc.data.catalogue.rules import placed_groups, placed_parents
from jmllc.data.dataset import Dataset
from jmllc.errors import InputError, listed
from jmllc.model.card import ConstraintsReport, ViolationCount
from jmllc.model.constraints import Constraints, NamedConstraints
from jmllc.model.likeliest import SetSearch
from jmllc.options import spec_of
from jmllc.problems import FLAGS, option, quoted
from jmllc.training.options import FOUND, TrainOptions
from jmllc.training.rules.discovery import Discovery

MOST_ROWS = 100  # of those that break a constraint, on the card
LONGEST_OPTIONS = 400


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
            for at in places[: MOST_ROWS - len(first)]:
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
