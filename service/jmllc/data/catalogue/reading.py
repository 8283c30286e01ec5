"""Three ways to write a catalogue: whole, as descriptions alone, or as a hierarchy."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from jmllc.data.catalogue.tables import Line, read_lines
from jmllc.data.columns.selection import mulan_elements
from jmllc.data.files.source import Source, path_of
from jmllc.data.labels.lists import bracketed, single_name
from jmllc.data.labels.values import CROSSES, LabelValues
from jmllc.errors import InputError, listed
from jmllc.model.catalogue import Catalogue, Entry, describing
from jmllc.model.catalogue_checks import check_acyclic, checked
from jmllc.model.inputs import cells
from jmllc.model.inputs.lists import names_in
from jmllc.problems import Doubt, option, quoted

Given = Source | Mapping[str, Any]

DESCRIPTIONS = {
    "label": ["tag", "name", "class", "category", "intent", "topic"],
    "description": ["definition", "meaning", "desc"],
}
HIERARCHY = {
    "child": ["children", "subcategory", "label", "tag", "name"],
    "parent": ["parent label", "parent tag", "parent category", "category"],
}
CATALOGUE = DESCRIPTIONS | {
    "parent": ["parent label", "parent tag", "parent category"],
    "was": ["old name", "old label", "old tag", "formerly", "previously", "alias", "aliases"],
    "retired": ["deprecated", "archived"],
}
_RETIRED = LabelValues(yes=frozenset({"retired", "deprecated", "archived"}), no=frozenset({"active", "live"}))


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _names(cell: Any) -> list[str]:
    """Joined by semicolons, or in a list."""
    if isinstance(cell, str):
        cell = (bracketed(cell) if cell.startswith(("[", "<")) else None) or cell.replace("；", ";").split(";")
    return list(filter(None, map(single_name, _as_list(cell))))


def _is_retired(cell: Any, values: LabelValues) -> bool:
    try:
        return values.flag(cell) > 0
    except ValueError:
        raise ValueError(f"has {quoted(cell)} under 'retired', which is neither yes nor no") from None


def _entry(found: Mapping[str, Any], earlier: Entry, retired: LabelValues) -> Entry:
    """A label may have several lines."""
    description = cells.string(found.get("description")) or None
    if description and earlier.description not in (None, description):
        raise ValueError("is described twice, in different words")
    parents = list(dict.fromkeys(earlier.parents + _names(found.get("parent"))))
    was = list(dict.fromkeys(earlier.was + _names(found.get("was"))))
    is_retired = earlier.retired or _is_retired(found.get("retired"), retired)
    return Entry(description or earlier.description, parents, was, is_retired)


def _entries(lines: list[Line], label: str = "label") -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    marks = {str(found.get("retired") or "").strip(" \ufe0f") for found, _ in lines}
    retired = replace(_RETIRED, crosses_alone=marks <= CROSSES | {""})
    for found, place in lines:
        if name := single_name(found[label]):
            try:
                entries[name] = _entry(found, entries.get(name, Entry()), retired)
            except ValueError as error:
                raise InputError(f"{quoted(name)} {error}.", place=place) from None
        elif other := next(((column, cell) for column, cell in found.items() if cell and cell != [""]), None):
            raise InputError(f"the {other[0]} {quoted(other[1])} has no {label}.", place=place)
    return entries


def _line_of(label: Any, given: Any) -> Line:
    found = dict(given) if isinstance(given, Mapping) else {"description": given}
    if unknown := [str(name) for name in found if name not in CATALOGUE]:
        raise InputError(option("catalogue") + f" has {listed(unknown)}, and takes {listed(list(CATALOGUE)[1:])}.")
    return Line(found | {"label": label})


def read_catalogue(source: Given, encoding: str | None = None, tell: Callable[[Doubt], Any] = str) -> Catalogue:
    """An empty name is an empty catalogue, which replaces a model's own."""
    if isinstance(source, Mapping):
        lines = [_line_of(*pair) for pair in source.items()]
    elif isinstance(source, str) and not source:
        lines = []
    else:
        shape = "a table of label, and any of description, parent, was and retired"
        lines, others = read_lines(source, CATALOGUE, encoding, shape)
        if others:
            tell(Doubt(f"Ignored the catalogue's columns {listed(others)}. It is {shape}."))
    return checked(Catalogue(_entries(lines), is_kept=True))


def read_descriptions(source: Given, encoding: str | None = None) -> Catalogue:
    if isinstance(source, Mapping):
        lines = [Line({"label": label, "description": text}) for label, text in source.items()]
    else:
        lines, _ = read_lines(source, DESCRIPTIONS, encoding, "the two columns label,description")
    if not (entries := _entries(lines)):
        raise InputError(option("label_descriptions") + " describes no label.")
    return describing({name: entry.description or "" for name, entry in entries.items()})


def _nested_pairs(path: Path) -> Iterator[tuple[str, str]]:
    """In Mulan's XML, a label's element lies inside its parent's."""
    labels = mulan_elements(path)
    among = set(labels)
    for label in labels:
        yield label.get("name", ""), ""
        yield from ((child.get("name", ""), label.get("name", "")) for child in label if child in among)


def read_hierarchy(source: Given, encoding: str | None = None) -> Catalogue:
    path = path_of(source)
    if isinstance(source, Mapping) or (path and path.suffix.lower() == ".xml"):
        pairs = _nested_pairs(path) if path else source.items()
        lines = [Line({"child": child, "parent": parent}) for child, parent in pairs]
    else:
        lines, _ = read_lines(source, HIERARCHY, encoding, "the two columns child,parent, with a line for each pair")
    # Here a cell is one name, whatever it holds.
    lines = [Line(found | {"parent": _as_list(found["parent"])}, place) for found, place in lines]
    catalogue = Catalogue(_entries(lines, "child"))
    if not catalogue.parents:
        raise InputError(option("hierarchy") + " gives no label a parent.")
    check_acyclic(catalogue.parents, "hierarchy")
    return catalogue


def read_groups(given: str | Iterable[Any]) -> list[list[str]]:
    """Each group is a list, or a text of comma-separated names and globs. A list of plain names is one group."""
    items = _as_list(given)
    groups = [names_in(item) if isinstance(item, str) else list(map(cells.string, _as_list(item))) for item in items]
    groups = list(filter(None, groups))
    if all(len(group) == 1 and "*" not in group[0] for group in groups):
        return [[name for [name] in groups]] if groups else []
    return groups
