"""Constraints on a set of labels: a child needs one of its parents, and a group has at most one label."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypedDict

import numpy as np

from jmllc.core.arrays import Array
from jmllc.core.targets import Targets


class NamedGroup(TypedDict):
    labels: list[str]
    exactly_one: bool


class NamedConstraints(TypedDict):
    parents: dict[str, list[str]]
    exclusive: list[NamedGroup]


class _Lists:
    """Lists of labels, none of them empty, for counting in many rows at once."""

    def __init__(self, lists: list[list[int]]) -> None:
        self.sizes = np.array([len(labels) for labels in lists], int)
        self.members = np.array([label for labels in lists for label in labels], int)

    def counts(self, cells: Array) -> Array:
        """(n, lists): how many of each list's labels are marked."""
        return np.asarray(np.add.reduceat(cells[:, self.members], self.sizes.cumsum() - self.sizes, axis=1, dtype=int))

    def marked(self, lists: Array, labels: int) -> Array:
        """(n, L): the labels of the lists that are marked."""
        cells = np.zeros((len(lists), labels), bool)
        rows, places = np.nonzero(lists.repeat(self.sizes, axis=1))
        cells[rows, self.members[places]] = True
        return cells


@dataclass(frozen=True)
class Constraints:
    """Labels are given by their places."""

    labels: int
    children: list[int]
    parents: list[list[int]]  # of each child
    groups: list[list[int]]
    exactly_one: list[bool]  # of each group

    @cached_property
    def _parents(self) -> _Lists:
        return _Lists(self.parents)

    @cached_property
    def _groups(self) -> _Lists:
        return _Lists(self.groups)

    def orphans(self, true: Array, possible: Array) -> Array:
        """(n, children): the children that are true, though none of their parents is possible."""
        return np.asarray(true[:, self.children] & (self._parents.counts(possible) == 0))

    def broken(self, true: Array, possible: Array) -> Array:
        """(n, children + groups): the constraints that are surely broken. For a whole set, `possible` is `true`."""
        empty = np.array(self.exactly_one, bool) & (self._groups.counts(possible) == 0)
        return np.hstack([self.orphans(true, possible), (self._groups.counts(true) > 1) | empty])

    def without_orphans(self, chosen: Array) -> Array:
        chosen = chosen.copy()
        while (orphans := self.orphans(chosen, chosen)).any():
            chosen[:, self.children] &= ~orphans
        return chosen

    def implied(self, known: Targets) -> Targets:
        """With what follows from the constraints. A cell that is known stays as it is, even if it breaks one."""
        labels, parents, groups = self.labels, self._parents, self._groups
        while True:
            true, possible = known.positive, ~known.negative
            parents_left = parents.counts(possible)
            needed = parents.marked(true[:, self.children] & (parents_left == 1), labels)
            needed |= groups.marked(np.array(self.exactly_one, bool) & (groups.counts(possible) == 1), labels)
            barred = groups.marked(groups.counts(true) > 0, labels)
            barred[:, self.children] |= parents_left == 0
            if not (settled := (needed | barred) & ~known.known).any():
                return known
            known = Targets(true | (settled & ~barred), known.known | settled)

    def named(self, names: list[str]) -> NamedConstraints:
        return NamedConstraints(
            parents={
                names[child]: [names[parent] for parent in parents]
                for child, parents in zip(self.children, self.parents, strict=True)
            },
            exclusive=[
                NamedGroup(labels=[names[label] for label in group], exactly_one=exactly_one)
                for group, exactly_one in zip(self.groups, self.exactly_one, strict=True)
            ],
        )
