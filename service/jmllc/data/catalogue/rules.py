"""A catalogue's parents and the exclusive groups, matched to a data set's labels."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from jmllc.data.dataset import Dataset
from jmllc.data.labels.label_set import FEW_POSITIVES
from jmllc.errors import InputError, listed, suggestion
from jmllc.model.catalogue_checks import check_acyclic
from jmllc.model.inputs.spelling import likeness
from jmllc.problems import option

Parents = dict[str, list[str]]  # of each child; a root has none


class _Names:
    """The labels that a rule may name, which include those that were dropped as too rare."""

    def __init__(self, dataset: Dataset) -> None:
        self.kept = {name: at for at, name in enumerate(dataset.label_names)}
        self.all = dict.fromkeys([*dataset.label_names, *dataset.dropped_labels])
        self._alike: dict[str, list[str]] = {}
        for name in self.all:
            self._alike.setdefault(likeness(name), []).append(name)

    def spelt(self, name: str) -> str:
        """`Billing` is the data's `billing`, unless that is in doubt."""
        alike = self._alike.get(likeness(name), [])
        return alike[0] if len(alike) == 1 else name

    def matching(self, item: str) -> list[str]:
        return [name] if (name := self.spelt(item)) in self.all else [n for n in self.all if fnmatchcase(n, item)]

    def error(self, named_by: str, unknown: Sequence[str], more: str = "") -> InputError:
        hint = suggestion(unknown[0], self.all) or more or f" The labels are {listed(list(self.all))}."
        return InputError(option(named_by) + f" names labels that the data does not have: {listed(unknown)}.{hint}")


def _rare_leaves(parents: Parents, names: _Names, dataset: Dataset) -> list[str]:
    """The names that no row has. They are errors, unless they are plainly the rare leaves of a whole catalogue.

    That takes a file which has every label of the data, so that none can have been meant by a misspelling, and data
    with at least as many labels that it barely has.
    """
    mentioned = dict.fromkeys([*parents, *(parent for some in parents.values() for parent in some)])
    unknown = [name for name in mentioned if name not in names.all]
    # Corrections change which labels there are, and nobody may be there to see an error.
    if "feedback" in dataset.origin:
        return unknown
    if needed := [name for child in names.kept for name in parents.get(child, []) if name not in names.all]:
        raise names.error("hierarchy", list(dict.fromkeys(needed)))
    if unknown and (absent := [name for name in names.kept if name not in mentioned]):
        unknown.sort(key=lambda name: not suggestion(name, absent))
        raise names.error("hierarchy", unknown, f" The file does not mention {listed(absent)}.")
    rare = int((dataset.sample.Y.sum(axis=0) < FEW_POSITIVES).sum()) + len(dataset.dropped_labels)
    if len(unknown) > rare:
        raise names.error("hierarchy", unknown)
    return unknown


def placed_parents(dataset: Dataset) -> tuple[dict[int, list[int]], list[str]]:
    """By the labels' places, and the names that were passed over. A child of a dropped label has no rule."""
    names, catalogue, spelt = _Names(dataset), dataset.catalogue, Parents()
    for child, entry in catalogue.live.items():
        spelt.setdefault(names.spelt(child), []).extend(map(names.spelt, entry.parents))
    # A hierarchy must fit the data. A catalogue may list labels that the data lacks.
    is_hierarchy = not catalogue.is_kept and catalogue.parents
    passed_over, kept = _rare_leaves(spelt, names, dataset) if is_hierarchy else [], names.kept
    spelt |= {child: [parent] for child in kept if not spelt.get(child) and (parent := catalogue.implied_parent(child))}
    check_acyclic(spelt, "hierarchy")
    placed = {
        kept[child]: sorted({kept[parent] for parent in some})
        for child, some in spelt.items()
        if some and all(name in kept for name in (child, *some))
    }
    return dict(sorted(placed.items())), passed_over


def still_matching(groups: Sequence[Sequence[str]], dataset: Dataset) -> list[list[str]]:
    """An earlier model's groups, without the names that no label has any more."""
    names, kept = _Names(dataset), []
    for group in groups:
        matches = {item: {n for now in dataset.catalogue.current(item) for n in names.matching(now)} for item in group}
        if len(set().union(*matches.values())) > 1:
            kept.append([item for item in group if matches[item]])
    return kept


def placed_groups(groups: Sequence[Sequence[str]], dataset: Dataset) -> list[list[int]]:
    names, placed = _Names(dataset), []
    for written in groups:
        group = [label for item in written for label in dataset.catalogue.current(item)]
        matches = {item: names.matching(item) for item in group}
        if unknown := [item for item, found in matches.items() if not found]:
            raise names.error("exclusive", unknown)
        if len(members := {name for found in matches.values() for name in found}) < 2 and group == list(written):
            needs = f" needs two labels or more, as in 'a,b,c'. One has {listed(group) or 'none'}."
            raise InputError("a group of " + option("exclusive") + needs)
        places = sorted(names.kept[name] for name in members if name in names.kept)
        placed += [places] * (len(places) > 1 and places not in placed)
    return placed
