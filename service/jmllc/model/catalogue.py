"""The catalogue of labels: each one's description, parents and old names, and whether it is retired."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Self

from jmllc.errors import InputError, listed, option, quoted
from jmllc.model.cells import likeness

LONGEST_NAME = 1000  # that is matched loosely or by a glob


@dataclass(frozen=True)
class Entry:
    """What the catalogue says about one label."""

    description: str | None = None  # may be empty, for a label that no row has yet
    parents: list[str] = field(default_factory=list)  # a row with the label needs one of them
    was: list[str] = field(default_factory=list)  # old names, or globs of them
    retired: bool = False
    implies_parent: bool = False  # whether rows are given its only parent, or must have it already


@dataclass(frozen=True)
class Catalogue:
    """The entries of some or all of a model's labels, by name.

    One old name under several labels is a split, and several old names under one label are a merge.
    """

    entries: dict[str, Entry] = field(default_factory=dict)
    levels: str | None = None  # what separates a label's name from its parent's, where that is a path
    is_kept: bool = False  # whether later trainings reuse it unasked
    literal: list[str] = field(default_factory=list)  # old names with * or ?, which were labels and so are no globs

    @cached_property
    def live(self) -> dict[str, Entry]:
        """The entries of the labels that are not retired."""
        return {name: entry for name, entry in self.entries.items() if not entry.retired}

    @property
    def descriptions(self) -> dict[str, str]:
        """The description of each live label that has one."""
        return {name: entry.description for name, entry in self.live.items() if entry.description is not None}

    @property
    def parents(self) -> dict[str, list[str]]:
        """The parents of each live label that has some."""
        return {name: entry.parents for name, entry in self.live.items() if entry.parents}

    @property
    def names(self) -> list[str]:
        """The names of all the entries, and all their old names."""
        return [*self.entries, *self.successors]

    @cached_property
    def successors(self) -> dict[str, tuple[str, ...]]:
        """The labels that each old name or glob has become. A retired name has none."""
        found: dict[str, tuple[str, ...]] = {}
        for name, entry in self.entries.items():
            for old in [name, *entry.was] if entry.retired else entry.was:
                earlier = found.get(old, ())
                found[old] = earlier if entry.retired else (*earlier, name)
        return found

    @cached_property
    def _by_likeness(self) -> dict[str, str]:
        return {likeness(name): name for name in (*self.successors, *self.live)}

    @cached_property
    def _assigned_spellings(self) -> dict[str, str]:
        """The labels that the catalogue gives to rows, as new names or implied parents, by their `likeness`.

        A row that names such a label takes this spelling, or the label would become two.
        """
        parents = (parent for entry in self.live.values() if entry.implies_parent for parent in entry.parents)
        return {likeness(name): name for name in (*parents, *(name for name in self.live if self.live[name].was))}

    @cached_property
    def globs(self) -> set[str]:
        """The old names that stand for every name that fits them."""
        old_names = {name for entry in self.entries.values() for name in entry.was}
        return {name for name in old_names.difference(self.entries, self.literal) if "*" in name or "?" in name}

    def with_labels_named(self, names: Iterable[str]) -> Self:
        """Return this catalogue with each old name that is among these labels' names taken literally."""
        alike = set(map(likeness, names)) if self.globs else set()
        found = [glob for glob in self.globs if likeness(glob) in alike]
        return replace(self, literal=sorted([*self.literal, *found])) if found else self

    @cached_property
    def _globs_by_prefix(self) -> dict[str, list[str]]:
        """The globs, by the text before their first wildcard, so that a name is tried against few of them."""
        found = defaultdict(list)
        for glob in filter(self.globs.__contains__, self.successors):
            found[glob.replace("?", "*").partition("*")[0].casefold()].append(glob)
        return dict(found)

    def _listed_as(self, name: str) -> str | None:
        """Return the listed name that matches: exactly, or else by likeness, or else as the longest fitting glob."""
        if name in self.live or name in self.successors:
            return name
        if not self.entries or len(name) > LONGEST_NAME:
            return None
        text = name.casefold()
        globs = (glob for end in range(len(text) + 1) for glob in self._globs_by_prefix.get(text[:end], ()))
        fitting = (glob for glob in globs if fnmatchcase(text, glob.casefold().replace("[", "[[]")))
        return self._by_likeness.get(likeness(name)) or max(fitting, key=len, default=None)

    def current(self, name: str) -> tuple[str, ...]:
        """Return what a label is called now: no name if it is retired, and several if it was split."""
        listed = self._listed_as(name) if self.successors else None
        if listed is not None and listed not in self.live:
            return self.successors[listed]
        if not self._assigned_spellings or len(name) > LONGEST_NAME or name in self.live:
            return (name,)
        return (self._assigned_spellings.get(likeness(name), name),)

    def changed(self, names: Iterable[str]) -> list[str]:
        """Return those of the names that have been renamed, respelt, split or retired."""
        return [name for name in names if self.current(name) != (name,)]

    def implied_parent(self, label: str) -> str | None:
        """Return the parent that a row with this label is also given, by its entry or by its path, or None."""
        entry = self.live.get(self._listed_as(label) or "")
        if entry and entry.implies_parent and entry.parents:
            return entry.parents[0] if len(entry.parents) == 1 else None
        above = self.current(label.rpartition(self.levels)[0].strip()) if self.levels else ()
        return above[0] if len(above) == 1 and above[0] else None

    def _lineage(self, label: str) -> list[str]:
        line = [label]
        while (parent := self.implied_parent(line[-1])) and parent not in line:
            line.append(parent)
        return line

    def meaning(self, name: str) -> dict[str, bool]:
        """Return the labels, with implied ancestors, of a row that has this name, and whether each is certain.

        The parts of a split are not certain, since the row may have any of them.
        """
        if not self.entries and not self.levels:
            return {name: True}
        lines = list(map(self._lineage, self.current(name)))
        return {label: all(label in other for other in lines) for line in lines for label in line}

    def applied(self, names: Iterable[str]) -> list[str]:
        """Return the current labels and the implied ancestors that these names stand for, without repeats."""
        return list(dict.fromkeys(label for name in names for label in self.meaning(name)))

    def truths(self, known: Mapping[str, bool | None]) -> dict[str, bool | None]:
        """Translate a row's true and false labels into current names, with None for those that become unknown.

        A merged label is false only if all its old names are.
        """
        found: dict[str, bool | None] = {}
        denials = defaultdict(set)
        for name in (name for name, value in known.items() if value is not None and not value):
            for label in self.current(name):
                denials[label].add(name)
        for label, names in denials.items():
            if label in names or len(names) >= len(self.live.get(label, Entry()).was):
                found[label] = False
        for name in (name for name, value in known.items() if value):
            for label, is_sure in self.meaning(name).items():
                found[label] = True if is_sure else found.get(label)
        return found

    def updated(self, other: "Catalogue") -> Self:
        """Return this catalogue with another's descriptions and parents, which may be given under old names."""
        entries = dict(self.entries)
        for name, new in other.live.items():
            parents = list(dict.fromkeys(label for parent in new.parents for label in self.current(parent)))
            for label in self.current(name):
                entry = entries.get(label, Entry())
                if new.description is not None and (label == name or not entry.description):
                    entry = replace(entry, description=new.description)
                others = [parent for parent in parents if parent != label]
                if others and others != entry.parents:
                    entry = replace(entry, parents=others, implies_parent=False)
                entries[label] = entry
        return replace(self, entries=entries)

    def without_splits(self, old_names: Iterable[str]) -> Self:
        """Return this catalogue with the splits of these old names undone, so that the parts merge again."""
        entries = dict(self.entries)
        for old in old_names:
            parts = self.current(old)
            if len(parts) > 1 and all(part in entries for part in parts):
                olds = [name for part in parts for name in entries.pop(part).was if name != old]
                entries[old] = Entry(was=[*parts, *dict.fromkeys(olds)])
        return replace(self, entries=entries)


NO_CATALOGUE = Catalogue()


def describing(descriptions: Mapping[str, str]) -> Catalogue:
    """Return a catalogue that holds only these descriptions."""
    return Catalogue({name: Entry(description=text) for name, text in descriptions.items()})


def with_parents(parents: Mapping[str, list[str]]) -> Catalogue:
    """Return a catalogue that holds only these parents."""
    return Catalogue({name: Entry(parents=some) for name, some in parents.items()})


def changes(catalogue: Catalogue, old_names: Sequence[str], most: int = 8) -> str:
    """Say in words what has become of the first `most` of these old names."""

    def change(name: str) -> str:
        now = catalogue.current(name)
        if not now:
            return f"{quoted(name)} is retired"
        return f"{quoted(name)} is {'now' if len(now) == 1 else 'split into'} {listed(now)}"

    rest = f"; and {len(old_names) - most:,} more" if len(old_names) > most else ""
    return "; ".join(map(change, old_names[:most])) + rest


# Validation.


def check_acyclic(parents: Mapping[str, list[str]], named_by: str) -> None:
    """Raise InputError, which blames the option `named_by`, if a label is its own ancestor."""
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        cycle = " > ".join(map(quoted, error.args[1][:12]))
        raise InputError(option(named_by) + f" has a cycle: {cycle}. A label cannot lie below itself.") from None


def _check_not_old(catalogue: Catalogue, name: str) -> None:
    successors = catalogue.successors.get(name)
    cause = option("catalogue") + f" has {quoted(name)} both as a label and as an old name of "
    if successors == ():
        raise InputError(cause + "a retired one.")
    if others := [label for label in successors or () if label != name]:
        # After two renames, the first name would be lost with the line.
        moving = f", and add its old names to those of {listed(others)}" if catalogue.live[name].was else ""
        raise InputError(
            cause + f"{listed(others)}.", "remove its own line" + moving, "give the label that stays a new name"
        )


def _current_parents(catalogue: Catalogue, entry: Entry) -> list[str]:
    for parent in entry.parents:
        if not catalogue.current(parent):
            children = [child for child, some in catalogue.parents.items() if parent in some]
            cause = f" retires {quoted(parent)}, which is still the parent of {listed(children)}."
            raise InputError(option("catalogue") + cause, "retire them too", "give them another parent")
    return [label for parent in entry.parents for label in catalogue.current(parent)]


def checked(catalogue: Catalogue) -> Catalogue:
    """Validate a catalogue, and return it with its parents implied, under their current names and in one spelling.

    Raise InputError for a label that is also an old name, a retired parent, or a cycle.
    """
    entries = dict(catalogue.entries)
    spellings = {likeness(name): name for name in catalogue.live}
    for name, entry in catalogue.live.items():
        _check_not_old(catalogue, name)
        parents = (
            parent if parent in entries else spellings.setdefault(likeness(parent), parent)
            for parent in _current_parents(catalogue, entry)
        )
        entries[name] = replace(entry, parents=list(dict.fromkeys(parents)), implies_parent=True)
    catalogue = replace(catalogue, entries=entries)
    check_acyclic(catalogue.parents, "catalogue")
    return catalogue
