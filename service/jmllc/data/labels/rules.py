"""A hierarchy and exclusive groups as the user wrote them, and matched to a data set's labels."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from jmllc.data.columns.lookalikes import likeness
from jmllc.data.columns.selection import mulan_elements, names_in
from jmllc.data.dataset import Dataset
from jmllc.data.files.source import Source, path_of
from jmllc.data.labels.label_set import FEW_POSITIVES
from jmllc.data.labels.pairs import read_pairs
from jmllc.errors import InputError, listed, suggestion
from jmllc.model.inputs import cells
from jmllc.problems import option, quoted

Parents = dict[str, list[str]]  # of each child; a root has none

CHILD_HEADERS = ["child", "children", "subcategory", "label", "tag", "name"]
PARENT_HEADERS = ["parent", "parent label", "parent tag", "parent category", "category"]


def _nested_pairs(path: Path) -> Iterator[tuple[str, str]]:
    """In Mulan's XML, a label's element lies inside its parent's."""
    labels = mulan_elements(path)
    among = set(labels)
    for label in labels:
        yield label.get("name", ""), ""
        yield from ((child.get("name", ""), label.get("name", "")) for child in label if child in among)


def _pairs(source: Source | Mapping[str, Any], encoding: str | None) -> Iterable[tuple[Any, Any]]:
    if isinstance(source, Mapping):
        return [(child, parent) for child, some in source.items() for parent in _as_list(some)]
    if (path := path_of(source)) and path.suffix.lower() == ".xml":
        return _nested_pairs(path)
    pairs = read_pairs(source, CHILD_HEADERS, PARENT_HEADERS, encoding)
    if nameless := next((pair for pair in pairs if not pair.first), None):
        raise InputError(f"the parent {quoted(nameless.second)} has no child.", place=nameless.place)
    return [pair[:2] for pair in pairs]


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def read_hierarchy(source: Source | Mapping[str, Any], encoding: str | None = None) -> Parents:
    parents: Parents = {}
    for child, parent in (map(cells.string, pair) for pair in _pairs(source, encoding)):
        own = parents.setdefault(child, [])
        own += [parent] * (bool(parent) and parent not in own)
    if not any(parents.values()):
        raise InputError(option("hierarchy") + " gives no label a parent.")
    _check_acyclic(parents)
    return parents


def _check_acyclic(parents: Parents) -> None:
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        cycle = " > ".join(map(quoted, error.args[1][:12]))
        raise InputError(option("hierarchy") + f" has a cycle: {cycle}. A label cannot lie below itself.") from None


def read_groups(given: str | Iterable[Any]) -> list[list[str]]:
    """Each group is a list, or a text of comma-separated names and globs. A list of plain names is one group."""
    items = _as_list(given)
    groups = [names_in(item) if isinstance(item, str) else list(map(cells.string, _as_list(item))) for item in items]
    if all(len(group) == 1 and "*" not in group[0] for group in groups):
        return [[name for [name] in groups]] if groups else []
    return groups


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
    if needed := [name for child in names.kept for name in parents.get(child, []) if name not in names.all]:
        raise names.error("hierarchy", list(dict.fromkeys(needed)))
    if unknown and (absent := [name for name in names.kept if name not in mentioned]):
        unknown.sort(key=lambda name: not suggestion(name, absent))
        raise names.error("hierarchy", unknown, f" The file does not mention {listed(absent)}.")
    rare = int((dataset.sample.Y.sum(axis=0) < FEW_POSITIVES).sum()) + len(dataset.dropped_labels)
    if len(unknown) > rare:
        raise names.error("hierarchy", unknown)
    return unknown


def placed_parents(parents: Parents, dataset: Dataset) -> tuple[dict[int, list[int]], list[str]]:
    """By the labels' places, and the names that were passed over. A child of a dropped label has no rule."""
    names, spelt = _Names(dataset), Parents()
    for child, some in parents.items():
        spelt.setdefault(names.spelt(child), []).extend(map(names.spelt, some))
    _check_acyclic(spelt)
    passed_over, kept = _rare_leaves(spelt, names, dataset), names.kept
    placed = {
        kept[child]: sorted({kept[parent] for parent in some})
        for child, some in spelt.items()
        if some and all(name in kept for name in (child, *some))
    }
    return dict(sorted(placed.items())), passed_over


def placed_groups(groups: Sequence[Sequence[str]], dataset: Dataset) -> list[list[int]]:
    names, placed = _Names(dataset), []
    for group in groups:
        matches = {
            item: [name] if (name := names.spelt(item)) in names.all else [n for n in names.all if fnmatchcase(n, item)]
            for item in group
        }
        if unknown := [item for item, found in matches.items() if not found]:
            raise names.error("exclusive", unknown)
        if len(members := {name for found in matches.values() for name in found}) < 2:
            needs = f" needs two labels or more, as in 'a,b,c'. One has {listed(group) or 'none'}."
            raise InputError("a group of " + option("exclusive") + needs)
        places = sorted(names.kept[name] for name in members if name in names.kept)
        placed += [places] * (len(places) > 1 and places not in placed)
    return placed
