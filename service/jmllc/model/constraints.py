"""Hierarchies and exclusive groups of labels, and the likeliest set of labels that obeys them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter
from typing import NamedTuple, TypedDict

import numpy as np

from jmllc.core.arrays import Array
from jmllc.core.targets import Targets

# Constraints come first, then the most labels allowed, then known labels, then the fewest allowed, then the margins.
TOO_MANY, KNOWN, TOO_FEW, WIDEST_MARGIN = 1e9, 1e6, 1e4, 100.0
EFFORT = 20_000  # the most labels looked at for one row, since overlapping constraints make this a hard problem


class NamedGroup(TypedDict):
    """An exclusive group of labels, by name, and whether a row must have one of them."""

    labels: list[str]
    exactly_one: bool


class NamedConstraints(TypedDict):
    """Constraints with the labels given by name, as the card shows them."""

    parents: dict[str, list[str]]
    exclusive: list[NamedGroup]


class _Lists:
    """Lists of labels, none of them empty, for counting in many rows at once."""

    def __init__(self, lists: list[list[int]]) -> None:
        self.sizes = np.array([len(labels) for labels in lists], int)
        self.members = np.array([label for labels in lists for label in labels], int)

    def counts(self, cells: Array) -> Array:
        """Return how many of each list's labels the mask `cells` (n, L) marks in each row, as (n, lists)."""
        return np.asarray(np.add.reduceat(cells[:, self.members], self.sizes.cumsum() - self.sizes, axis=1, dtype=int))

    def marked(self, lists: Array, labels: int) -> Array:
        """Return a mask (n, L) of the labels in the lists that the mask `lists` (n, lists) marks."""
        cells = np.zeros((len(lists), labels), bool)
        rows, places = np.nonzero(lists.repeat(self.sizes, axis=1))
        cells[rows, self.members[places]] = True
        return cells


@dataclass(frozen=True)
class Constraints:
    """Rules for a set of labels, given by index: a child needs one of its parents, and a group has at most one."""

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
        """Return a mask (n, children) of the children that are `true`, though none of their parents is `possible`."""
        return np.asarray(true[:, self.children] & (self._parents.counts(possible) == 0))

    def broken(self, true: Array, possible: Array) -> Array:
        """Return a mask (n, children + groups) of the constraints that each row surely breaks.

        `true` and `possible` are (n, L) masks, which are equal where every label is known.
        """
        empty = np.array(self.exactly_one, bool) & (self._groups.counts(possible) == 0)
        return np.hstack([self.orphans(true, possible), (self._groups.counts(true) > 1) | empty])

    def without_orphans(self, chosen: Array) -> Array:
        """Return the mask `chosen` (n, L) without the labels that lack a chosen parent, at any depth."""
        chosen = chosen.copy()
        while (orphans := self.orphans(chosen, chosen)).any():
            chosen[:, self.children] &= ~orphans
        return chosen

    def implied(self, known: Targets) -> Targets:
        """Return the known labels with all that follows from the constraints. A known cell never changes."""
        labels, parents, groups = self.labels, self._parents, self._groups
        while True:
            true, possible = known.positive, ~known.negative
            parents_left = parents.counts(possible)
            needed = parents.marked(true[:, self.children] & (parents_left == 1), labels)
            needed |= groups.marked(np.array(self.exactly_one, bool) & (groups.counts(possible) == 1), labels)
            barred = groups.marked(groups.counts(true) > 0, labels)
            barred[:, self.children] |= parents_left == 0
            inferred = (needed | barred) & ~known.known
            if not inferred.any():
                return known
            known = Targets(true | (inferred & ~barred), known.known | inferred)

    def named(self, names: list[str]) -> NamedConstraints:
        """Return these constraints with the labels' names in place of their indices."""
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


# The likeliest set of labels that obeys the constraints, by branch and bound. A set is the bits of an integer.


def _bits(labels: Iterable[int]) -> int:
    return sum(1 << label for label in set(labels))


def _members(bits: int) -> Iterator[int]:
    while bits:
        yield (bits & -bits).bit_length() - 1
        bits &= bits - 1


class _Branch(NamedTuple):
    """The best set that has all of `given` and none of `barred`, if only the separate groups are obeyed."""

    value: float
    chosen: int
    given: int
    barred: int


class SetSearch:
    """Finds the likeliest set of labels that obeys some constraints."""

    def __init__(self, constraints: Constraints) -> None:
        self.constraints = constraints
        labels = constraints.labels
        self.parents = dict(zip(constraints.children, map(_bits, constraints.parents), strict=True))
        self.children: list[list[int]] = [[] for _ in range(labels)]
        for child, parents in self.parents.items():
            for parent in _members(parents):
                self.children[parent].append(child)
        self.groups = list(zip(map(_bits, constraints.groups), constraints.exactly_one, strict=True))
        self.excluded_by = [0] * labels
        # Groups that do not overlap need no branching: taking the best labels first is exact for them.
        self.separate_group = [0] * labels
        self.separate_needed: list[int] = []
        for group, exactly_one in self.groups:
            is_separate = not any(self.separate_group[label] for label in _members(group))
            if is_separate and exactly_one:
                self.separate_needed.append(group)
            for label in _members(group):
                self.excluded_by[label] |= group & ~(1 << label)
                if is_separate:
                    self.separate_group[label] |= group

    def repaired(self, listed: Array, margins: Array, fewest: int, most: int) -> Array:
        """Return `listed` (n, L) with each row that breaks a constraint replaced by the best valid set.

        That is the set, of `fewest` to `most` labels if possible, whose `margins` have the highest sum.
        """
        listed = listed.copy()
        for row in np.flatnonzero(self.constraints.broken(listed, listed).any(axis=1)):
            order = np.argsort(-margins[row], kind="stable").tolist()
            best = _RowSearch(self, margins[row].tolist(), order, fewest, most).best()
            if best is not None:
                listed[row] = False
                listed[row, list(_members(best))] = True
        return listed

    def impossible(self) -> list[int]:
        """Return the labels that no valid set could have. Only a label's own ancestors can contradict it."""
        lineage = [1 << label for label in range(len(self.children))]
        rivals = list(self.excluded_by)
        found = []
        for label in TopologicalSorter(dict(zip(self.parents, self.constraints.parents, strict=True))).static_order():
            for parent in _members(self.parents.get(label, 0)):
                lineage[label] |= lineage[parent]
                rivals[label] |= rivals[parent]
            if lineage[label] & rivals[label] and self.propagate(0, 0, 1 << label, 0, lineage[label]) is None:
                found.append(label)
        return sorted(found)

    def propagate(self, given: int, barred: int, adding: int, barring: int, within: int = -1) -> tuple[int, int] | None:
        """Add and bar more labels, and return the given and the barred sets with all that follows.

        Only labels `within` are barred as a consequence. None means a contradiction.
        """
        while adding | barring:
            given |= adding
            barred |= barring
            if given & barred:
                return None
            added, newly_barred = adding, barring
            adding = barring = 0
            for label in _members(added):
                barring |= self.excluded_by[label]
                parents = self.parents.get(label, 0) & ~barred
                if parents.bit_count() == 1:
                    adding |= parents
            for label in _members(newly_barred):
                barring |= _bits(child for child in self.children[label] if not self.parents[child] & ~barred)
            adding &= ~given
            barring &= ~barred & within
        return given, barred


@dataclass
class _RowSearch:
    search: SetSearch
    margins: list[float]
    order: list[int]  # the widest margin first
    fewest: int
    most: int
    effort: int = 0

    def best(self) -> int | None:
        """Return the best valid set that was found, or None.

        The search is depth first, and takes the most promising branch first, so that a good set is in hand when the
        effort runs out.
        """
        found: _Branch | None = None
        root = self._relaxed(0, 0)
        waiting = [root] if root else []
        while waiting and self.effort < EFFORT * (1 if found else 50):
            branch = waiting.pop()
            if found and branch.value <= found.value:
                continue
            ways = self._repairs(branch)
            if ways is None:
                found = branch
                continue
            fixings = (self.search.propagate(branch.given, branch.barred, *way) for way in ways)
            waiting += sorted(filter(None, (self._relaxed(*fixed) for fixed in fixings if fixed)))
        return found.chosen if found else None

    def _relaxed(self, given: int, barred: int) -> _Branch | None:
        search = self.search
        chosen = given
        closed = given | barred
        for group in search.separate_needed:
            if not group & chosen:
                if not group & ~closed:
                    return None
                chosen |= 1 << max(_members(group & ~closed), key=self.margins.__getitem__)
                closed |= group
                self.effort += group.bit_count()
        size = chosen.bit_count()
        for label in self.order:
            self.effort += 1
            bonus = TOO_FEW if size < self.fewest else 0
            if size >= self.most or self.margins[label] + bonus <= 0:
                break
            if not closed >> label & 1:
                chosen |= 1 << label
                closed |= search.separate_group[label]
                size += 1
        value = sum(self.margins[label] for label in _members(chosen))
        value += TOO_FEW * min(size, self.fewest) - TOO_MANY * max(0, size - self.most)
        return _Branch(value, chosen, given, barred)

    def _repairs(self, branch: _Branch) -> list[tuple[int, int]] | None:
        """Return the labels to add and to bar in each branch that repairs one constraint, or None if none is broken."""
        chosen, search = branch.chosen, self.search
        for label in sorted(_members(chosen), key=self.margins.__getitem__, reverse=True):
            parents = search.parents.get(label, 0)
            if parents and not parents & chosen:
                return [(0, parents), *self._each_of(parents & ~branch.barred)]
            if search.excluded_by[label] & chosen:
                return [(1 << label, 0), (0, 1 << label)]
        for group, exactly_one in search.groups:
            if exactly_one and not group & chosen:
                return self._each_of(group & ~branch.barred)
        return None

    @staticmethod
    def _each_of(labels: int) -> list[tuple[int, int]]:
        """Return a branch for each label, which adds it and bars the earlier ones, so that no set lies in two."""
        return [(1 << label, labels & ((1 << label) - 1)) for label in _members(labels)]
