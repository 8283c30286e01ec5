"""Read a catalogue of labels from a file, and match it to a data set's labels."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from jmllc.data.columns import mulan_labels, string_column
from jmllc.data.data_checks import FEW_POSITIVES, too_many_labels
from jmllc.data.dataset import Dataset
from jmllc.data.files import Source, path_of
from jmllc.data.formats import open_table, open_tables
from jmllc.data.label_cells import CROSSES, LabelValues, bracketed, single_name
from jmllc.data.table import Purpose, Table, sections_of
from jmllc.errors import NOWHERE, InputError, Place, WarningNote, listed, nearest, option, quoted, suggestion
from jmllc.model import cells
from jmllc.model.catalogue import Catalogue, Entry, check_acyclic, checked, describing
from jmllc.model.cells import likeness, names_in
from jmllc.model.reading import Dialect
from jmllc.model.schema import MOST_LABELS, header_key

MOST_LINES = 10 * MOST_LABELS
MOST_TITLE_ROWS = 10
QUOTING = "put quotes around a cell that holds a comma"


Columns = Mapping[str, Sequence[str]]  # each column's other names, in the singular. The first column is required.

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

MOST_WARNINGS = 10

Parents = dict[str, list[str]]  # of each child; a root has none


# A small table that people type by hand, such as `label,description`, with or without its header.


class Line(NamedTuple):
    """One row of a hand-typed table, and its place in the file."""

    cells: dict[str, Any]  # by the columns' usual names
    place: Place = NOWHERE


def _places(header: list[str], columns: Columns) -> dict[str, int] | None:
    """Return the index of each wanted column in a header, or None if the row is not a header.

    A header names the first column and another. In a row of two cells the other is enough, and where more than two
    columns are wanted the first is enough.
    """
    keys = [header_key(cell).removesuffix("s") for cell in header]
    first = next(iter(columns))
    found: dict[str, int] = {}
    for name, others in columns.items():
        for key in (word.removesuffix("s") for word in (name, *others)):
            if key in keys and keys.index(key) not in found.values():
                found.setdefault(name, keys.index(key))
    if len(keys) == 2 and len(found) == 1 and first not in found:
        found[first] = 1 - sum(found.values())
    may_be_alone = len(columns) > 2 and first in keys
    return found if first in found and (len(found) > 1 or may_be_alone) else None


def _rows(source: Source, encoding: str | None, shape: str) -> tuple[Table, list[tuple[list[str], Place]]]:
    """Read a small table without taking any row for a header. Return it, and each row's cells and place."""
    dialect = Dialect(encoding=encoding, no_header=True)
    rows = []
    try:
        tables = open_tables(source, lambda file: open_table(file, dialect, Purpose()))
        for section in sections_of(tables):
            for chunk, _ in section.chunks():
                cells = zip(*(string_column(chunk, name) for name in tables[0].names), strict=True)
                rows += [(list(row), chunk.place(at)) for at, row in enumerate(cells)]
                if len(rows) > MOST_LINES:
                    raise tables[0].error(f"it has over {MOST_LINES:,} rows, which is the limit.")
    except InputError as error:  # hints at options for a data file do not apply to this one
        if all(hint.options.keys() <= {"encoding"} for hint in error.problem.hints):
            raise
        raise error.with_hints(f"write it as {shape}, and {QUOTING}") from None
    return tables[0], rows


def read_lines(source: Source, columns: Columns, encoding: str | None, shape: str) -> tuple[list[Line], list[str]]:
    """Read the wanted `columns` of a small table. Return its lines, and the headers of its other columns.

    If only two columns are wanted, they need no header. `shape` describes the expected table in errors.
    """
    table, rows = _rows(source, encoding, shape)
    header = table.names
    places = _places(table.names, columns)  # a frame, Parquet and JSON name their own columns
    for at, (row, _) in enumerate([] if places else rows[:MOST_TITLE_ROWS]):
        # Below a title, only the usual names make a header.
        found = _places(row, columns)
        if found and (not at or len(columns.keys() & map(header_key, row)) > 1):
            header = row
            places = found
            rows = rows[at + 1 :]
            break
    if not places:
        if not len(table.names) == len(columns) == 2:
            cause = f"it should be {shape}, and has {len(table.names)} columns with no such header."
            raise table.error(cause, "name those in a header", QUOTING)
        header = list(columns)
        places = {name: at for at, name in enumerate(header)}
    unnamed = [at for at, cell in enumerate(header) if at > max(places.values()) and not cell]
    for row, place in rows:
        if any(row[at] for at in unnamed):
            raise InputError("there are more cells than the header has.", QUOTING, place=place)
    others = [cell for at, cell in enumerate(header) if cell and at not in places.values()]
    for cell in others:
        if meant := get_close_matches(header_key(cell), columns.keys() - places.keys(), 1, 0.75):
            raise table.error(
                f"there is a column {quoted(cell)}.", f"if {quoted(meant[0])} is meant, call it that", "remove it"
            )
    return [Line({name: row[at] for name, at in places.items()}, place) for row, place in rows], others


# Three ways to write a catalogue: whole, as descriptions alone, or as a hierarchy.


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _names(cell: Any) -> list[str]:
    """Return the label names in a cell, which are joined by semicolons or are in a list."""
    if isinstance(cell, str):
        cell = (bracketed(cell) if cell.startswith(("[", "<")) else None) or cell.replace("；", ";").split(";")
    return list(filter(None, map(single_name, _as_list(cell))))


def _entry(found: Mapping[str, Any], earlier: Entry, retired: LabelValues) -> Entry:
    """Return a label's `earlier` entry with one more line's cells added, since a label may have several lines."""
    description = cells.string(found.get("description")) or earlier.description
    if earlier.description not in (None, description):
        raise ValueError("is described twice, in different words")
    parents = list(dict.fromkeys(earlier.parents + _names(found.get("parent"))))
    was = list(dict.fromkeys(earlier.was + _names(found.get("was"))))
    try:
        return Entry(description, parents, was, earlier.retired or retired.flag(found.get("retired")) > 0)
    except ValueError:
        raise ValueError(f"has {quoted(found['retired'])} under 'retired', which is neither yes nor no") from None


def _entries(lines: list[Line], label: str = "label") -> dict[str, Entry]:
    """Convert lines to catalogue entries by label. `label` is the column that names each line's label."""
    entries: dict[str, Entry] = {}
    marks = {str(found.get("retired") or "").strip(" \ufe0f") for found, _ in lines}
    retired = replace(_RETIRED, crosses_alone=marks <= CROSSES | {""})
    for found, place in lines:
        if name := single_name(found[label]):
            try:
                entries[name] = _entry(found, entries.get(name, Entry()), retired)
            except ValueError as error:
                raise InputError(f"{quoted(name)} {error}.", place=place) from None
        elif filled := [column for column, cell in found.items() if cell and cell != [""]]:
            raise InputError(f"the {filled[0]} {quoted(found[filled[0]])} has no {label}.", place=place)
    return entries


def _line_of(label: Any, given: Any) -> Line:
    found = dict(given) if isinstance(given, Mapping) else {"description": given}
    if unknown := [str(name) for name in found if name not in CATALOGUE]:
        raise InputError(option("catalogue") + f" has {listed(unknown)}, and takes {listed(list(CATALOGUE)[1:])}.")
    return Line(found | {"label": label})


def read_catalogue(source: Given, encoding: str | None = None, tell: Callable[[WarningNote], Any] = str) -> Catalogue:
    """Read a catalogue of labels from a table or a mapping. `tell` is given a warning of any ignored columns.

    An empty string gives an empty catalogue, which replaces a model's own.
    """
    if isinstance(source, Mapping):
        lines = [_line_of(*pair) for pair in source.items()]
    elif isinstance(source, str) and not source:
        lines = []
    else:
        shape = "a table of label, and any of description, parent, was and retired"
        lines, others = read_lines(source, CATALOGUE, encoding, shape)
        if others:
            tell(WarningNote(f"Ignored the catalogue's columns {listed(others)}. It is {shape}."))
    return checked(Catalogue(_entries(lines), is_kept=True))


def read_descriptions(source: Given, encoding: str | None = None) -> Catalogue:
    """Read a table or a mapping of labels and their descriptions as a catalogue."""
    if isinstance(source, Mapping):
        lines = [Line({"label": label, "description": text}) for label, text in source.items()]
    else:
        lines, _ = read_lines(source, DESCRIPTIONS, encoding, "the two columns label,description")
    entries = _entries(lines)
    if not entries:
        raise InputError(option("label_descriptions") + " describes no label.")
    return describing({name: entry.description or "" for name, entry in entries.items()})


def _nested_pairs(path: Path) -> Iterator[tuple[str, str]]:
    """Yield the (child, parent) pairs of a Mulan XML file, in which a label's element lies inside its parent's."""
    names = mulan_labels(path)
    for label, name in names.items():
        yield name, ""
        yield from ((names[child], name) for child in label if child in names)


def read_hierarchy(source: Given, encoding: str | None = None) -> Catalogue:
    """Read children and their parents from a table, a mapping or a Mulan XML file as a catalogue."""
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
    """Parse the `exclusive` option into groups of label names and globs.

    Each group is a list, or a text of comma-separated names and globs. A list of plain names is one group.
    """
    items = _as_list(given)
    groups = [names_in(item) if isinstance(item, str) else list(map(cells.string, _as_list(item))) for item in items]
    groups = list(filter(None, groups))
    if all(len(group) == 1 and "*" not in group[0] for group in groups):
        return [[name for [name] in groups]] if groups else []
    return groups


# Match a catalogue to a data set.


def _spelt_as_in(dataset: Dataset) -> Catalogue:
    """Return the data set's catalogue in the data's spelling: `Billing` becomes `billing`, unless both are labels."""
    catalogue = dataset.catalogue
    exact = set(dataset.label_names)
    spellings = {likeness(single_name(name)): name for name in dataset.label_names}
    entries: dict[str, Entry] = {}
    for name, entry in catalogue.entries.items():
        spelt = name if name in exact or entry.retired else spellings.get(likeness(name), name)
        other = entries.get(spelt, entry)  # its description and its parent may come from two files
        entries[spelt] = replace(
            entry,
            description=entry.description or other.description,
            parents=entry.parents or other.parents,
            was=entry.was or other.was,
        )
    return replace(catalogue, entries=entries)


def _name_warnings(catalogue: Catalogue, present: list[str], absent: list[str]) -> list[WarningNote]:
    """Warn of absent labels that may be misspelt, and of old names that may be several names joined."""
    warnings = []
    unlisted = tuple(name for name in present if name not in catalogue.entries)
    for name in absent[: 10 * MOST_WARNINGS]:
        if meant := nearest(name, unlisted):
            kind = "described" if name in catalogue.descriptions else "listed"
            hint = f"if {quoted(meant)} is meant, correct the name"
            warnings.append(WarningNote(f"No row has the {kind} label {quoted(name)}.", hint))
    for old in catalogue.successors:
        pieces = re.split(r"\s*[,|]\s*", old)
        if len(pieces) > 1 and (staying := [name for name in pieces if name in present]):
            cause = f"Took {quoted(old)} for one old name, so {listed(staying)} stay."
            warnings.append(WarningNote(cause, "put a ; between old names"))
    return warnings[:MOST_WARNINGS]


def with_catalogue(dataset: Dataset, can_suggest: bool) -> Dataset:
    """Return the data set with its catalogue matched to its labels, and notes on the labels that no row has.

    If the model `can_suggest` them, those that have a description are added, as unknown in every row.
    """
    if not dataset.catalogue.entries:
        return dataset
    catalogue = _spelt_as_in(dataset)
    present = dataset.label_names
    had = {*present, *dataset.dropped_labels}
    absent = [
        name
        for name, entry in catalogue.live.items()
        if name not in had and (catalogue.is_kept or entry.description is not None)
    ]
    new = [name for name in absent if can_suggest and catalogue.live[name].description is not None]
    if len(present) + len(new) > MOST_LABELS:
        raise too_many_labels(len(present) + len(new), "describe fewer")
    notes = list(dataset.notes)
    if unused := [name for name in absent if name not in new]:
        notes.append(f"No row has these labels of the catalogue, so the model lacks them: {listed(unused)}.")
    return replace(
        dataset.with_labels(new) if new else dataset,
        reading=replace(dataset.reading, catalogue=catalogue),
        notes=notes,
        warnings=[*dataset.warnings, *_name_warnings(catalogue, present, absent)],
    )


# Match parents and exclusive groups to a data set's labels.


class _Names:
    """The labels that a rule may name, which include those that were dropped as too rare."""

    def __init__(self, dataset: Dataset) -> None:
        self.kept = {name: at for at, name in enumerate(dataset.label_names)}
        self.all = dict.fromkeys([*dataset.label_names, *dataset.dropped_labels])
        self._alike = defaultdict(list)
        for name in self.all:
            self._alike[likeness(name)].append(name)

    def spelt(self, name: str) -> str:
        """Return the data's spelling of a name, such as `billing` for `Billing`, if exactly one label is like it."""
        alike = self._alike[likeness(name)]
        return alike[0] if len(alike) == 1 else name

    def matching(self, item: str) -> list[str]:
        """Return the labels that a name or a glob refers to."""
        name = self.spelt(item)
        return [name] if name in self.all else [label for label in self.all if fnmatchcase(label, item)]

    def error(self, named_by: str, unknown: Sequence[str], more: str = "") -> InputError:
        hint = suggestion(unknown[0], self.all) or more or f" The labels are {listed(list(self.all))}."
        return InputError(option(named_by) + f" names labels that the data does not have: {listed(unknown)}.{hint}")


def _rare_leaves(parents: Parents, names: _Names, dataset: Dataset) -> list[str]:
    """Return the hierarchy's names that no row has, or raise an error unless they are plainly its rare leaves.

    They are if the file has every label of the data, so that none can have been meant by a misspelling, and the data
    has at least as many rare labels.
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
    """Return each label's parents by index, and the hierarchy's names that the data lacks.

    A child of a dropped label is left out.
    """
    names = _Names(dataset)
    catalogue = dataset.catalogue
    spelt: Parents = {}
    for child, entry in catalogue.live.items():
        spelt.setdefault(names.spelt(child), []).extend(map(names.spelt, entry.parents))
    # A hierarchy must fit the data. A catalogue may list labels that the data lacks.
    is_hierarchy = not catalogue.is_kept and catalogue.parents
    passed_over = _rare_leaves(spelt, names, dataset) if is_hierarchy else []
    kept = names.kept
    spelt |= {child: [parent] for child in kept if not spelt.get(child) and (parent := catalogue.implied_parent(child))}
    check_acyclic(spelt, "hierarchy")
    placed = {
        kept[child]: sorted({kept[parent] for parent in some})
        for child, some in spelt.items()
        if some and all(name in kept for name in (child, *some))
    }
    return dict(sorted(placed.items())), passed_over


def still_matching(groups: Sequence[Sequence[str]], dataset: Dataset) -> list[list[str]]:
    """Return an earlier model's exclusive groups, without the names and groups that no longer match labels."""
    names = _Names(dataset)
    kept = []
    for group in groups:
        matches = {item: {n for now in dataset.catalogue.current(item) for n in names.matching(now)} for item in group}
        if len(set().union(*matches.values())) > 1:
            kept.append([item for item in group if matches[item]])
    return kept


def placed_groups(groups: Sequence[Sequence[str]], dataset: Dataset) -> list[list[int]]:
    """Convert exclusive groups of names and globs to lists of label indices. An unknown name is an error."""
    names = _Names(dataset)
    placed = []
    for written in groups:
        group = [label for item in written for label in dataset.catalogue.current(item)]
        matches = {item: names.matching(item) for item in group}
        if unknown := [item for item, found in matches.items() if not found]:
            raise names.error("exclusive", unknown)
        members = {name for found in matches.values() for name in found}
        if len(members) < 2 and group == list(written):
            needs = f" needs two labels or more, as in 'a,b,c'. One has {listed(group) or 'none'}."
            raise InputError("a group of " + option("exclusive") + needs)
        places = sorted(names.kept[name] for name in members if name in names.kept)
        if len(places) > 1 and places not in placed:
            placed.append(places)
    return placed
