"""A reader for each layout of label columns."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pyarrow.compute as pc

from jmllc.core.arrays import Array, as_dense
from jmllc.data import tools
from jmllc.data.columns import codes_of, converted, distinct, string_column
from jmllc.data.label_cells import (
    UNKNOWN,
    USUAL_VALUES,
    VALUES_CONSULTED,
    LabelValues,
    bracketed,
    flag_object,
    names_of,
    plain_list,
    plain_value,
)
from jmllc.data.read_options import DOWNLOAD_FIELDS
from jmllc.data.statements import MARKED, LabelCensus, Statements, catalogued, voted
from jmllc.data.table import Chunk, Table
from jmllc.data.values import blank, literal
from jmllc.errors import CellError, InputError, Problem, WarningNote, listed, use
from jmllc.model import cells
from jmllc.model.catalogue import NO_CATALOGUE, Catalogue
from jmllc.model.cells import attempt
from jmllc.model.reading import LabelLayout
from jmllc.model.results import GUESSED, UNANSWERED, says_none, split_names

NAME_SEPARATORS = ";|,\n"
SHAREPOINT = ";#"
PARENTHESISED = re.compile(r"(?:\([^()]*\)\s*)+")
VECTOR_VALUES = frozenset({"0", "1", "-1", "0.0", "1.0", "true", "false"})
MOST_PIECES = 12  # of one name that holds its separator
_SHELTERED = re.compile(r'\([^()]*\)|\[[^\[\]]*\]|(?<![^\s,;|])"[^"]*"(?![^\s,;|])')

CELLS_CONSULTED = 20

TICKS = ("x", "✓", "✔", "ok")  # that a person may type into `checked`


# Layouts with a flag for each label.


def holds_flags(chunk: Chunk, name: str, values: LabelValues = USUAL_VALUES) -> bool:
    """Return whether every cell of a column is a flag or is blank."""
    try:
        found = {values.flag(value) for value in chunk.column(name).unique().to_pylist()}
    except ValueError:
        return False
    return not (MARKED in found and 1.0 in found)  # "x" beside "y" are two names


def is_label_column(chunk: Chunk, name: str) -> bool:
    """Return whether a column holds only flags, and not only blanks."""
    return holds_flags(chunk, name) and any(
        USUAL_VALUES.flag(cell) >= 0 for cell in chunk.column(name).unique().to_pylist()
    )


def vector_of(cell: Any, values: LabelValues) -> list[float] | None:
    """Parse a vector of flags such as [0, 1, 1], [0. 1. 1.], 0;1;1 or 011. Return None for any other cell."""
    text = re.sub(r"^(tensor|c)?[\[({]+|[\])}]+$", "", plain_list(cells.string(cell))).strip()
    items = list(text) if re.fullmatch("[01]{2,}", text) else re.split(r"\s*[,;|]\s*|\s+", text)
    flags = [attempt(values.flag, item.strip("'\"")) for item in items]
    plain = len(flags) > 1 and None not in flags and MARKED not in flags
    return [value for value in flags if value is not None] if plain else None


# What each of these readers gives: the labels' names, the column of each, and an array of rows × labels.
Flags = tuple[list[str], list[str], Array]


@dataclass(frozen=True)
class FlagColumns:
    """Reads labels that each have their own column of flags."""

    labels: dict[str, str]  # by column
    values: LabelValues
    options: dict[str, str]  # by column, the text that a form writes for a ticked box

    @property
    def names(self) -> list[str]:
        """The labels' names, in the order of their columns."""
        return list(self.labels.values())

    def _plain_numbers(self, chunk: Chunk) -> Array | None:
        """Return the flags straight from the chunk's matrix, or None if the cells must be read one by one."""
        places = list(map(chunk.matrix_places.get, self.labels))
        if chunk.matrix is None or None in places or self.values.yes or self.values.no:
            return None
        unknown = self.values.unknown
        flags = np.array(as_dense(chunk.matrix[:, places]), float)
        unchecked = (flags == attempt(cells.number, unknown)) | (np.isnan(flags) & (unknown == "?"))
        is_plain = (np.isin(flags, (-1, 0, 1)) | np.isnan(flags) | unchecked).all()
        return np.where(unchecked, UNKNOWN, flags) if is_plain else None

    def _cells(self, chunk: Chunk) -> Array:
        readers = {name: partial(self.values.flag, ticked=self.options.get(name)) for name in self.labels}
        try:
            return np.column_stack([converted(chunk, name, read, float) for name, read in readers.items()])
        except CellError as error:
            counts = Counter[str]()
            for name in self.labels:
                for found in pc.value_counts(chunk.column(name))[:VALUES_CONSULTED].to_pylist():
                    counts[plain_value(found["values"])] += found["counts"]
            raise error.with_hints(*self.values.hints(counts)) from None

    def read(self, chunk: Chunk) -> Flags:
        """Return the flags of a chunk's rows."""
        flags = self._plain_numbers(chunk)
        return self.names, list(self.labels), self._cells(chunk) if flags is None else flags


@dataclass(frozen=True)
class FlagVector:
    """Reads a column whose cells each hold a flag for every label, such as [0, 1, 1]."""

    column: str
    names: list[str]
    values: LabelValues

    def _flags(self, cell: Any) -> list[float]:
        if self.values.is_unknown(cell):
            return [UNKNOWN] * len(self.names)
        if cells.is_missing(cell) or cell == "[]":
            return [math.nan] * len(self.names)
        flags = vector_of(cell, self.values) or []
        if len(flags) != len(self.names):
            raise ValueError(f"is not a vector of {len(self.names)} flags, one for each label")
        return flags

    def read(self, chunk: Chunk) -> Flags:
        """Return the flags of a chunk's rows."""
        flags = converted(chunk, self.column, self._flags, (float, len(self.names)))
        return self.names, [self.column] * len(self.names), flags


@dataclass(frozen=True)
class FlagObjects:
    """Reads a column of objects such as {"a": true, "b": false}. A label that is absent or null is unknown."""

    column: str
    values: LabelValues
    names: Sequence[str] = ()  # empty, since only the cells name the labels

    def _flags(self, cell: Any) -> dict[str, float]:
        found = {} if cells.is_missing(cell) else flag_object(cells.string(cell))
        if found is None:
            raise ValueError("is not an object of true and false values")
        return {name: self.values.flag(value) for name, value in found.items()}

    def read(self, chunk: Chunk) -> Flags:
        """Return the flags of a chunk's rows."""
        objects = converted(chunk, self.column, self._flags, object)
        codes = codes_of(chunk.column(self.column))
        objects = objects[np.unique(codes, return_index=True)[1]]
        names = sorted({name for found in objects for name in found})
        flags = np.array([[found.get(name, UNKNOWN) for name in names] for found in objects], float)[codes]
        return names, [self.column] * len(names), flags


# Layouts that list the true labels.


def _masked(text: str) -> str:
    """Blot out the parts of a text that are in brackets or quotes, since a separator there is part of a name."""
    return _SHELTERED.sub(lambda inside: "\0" * len(inside[0]), text)


@dataclass(frozen=True)
class Separators:
    """The marks that may separate a column's names, and other scripts' forms of them."""

    marks: str
    forms: dict[int, int]  # for `str.translate`

    @classmethod
    def of(cls, texts: list[str], is_given: bool, levels: str | None) -> Self:
        """Choose the possible separators for a column's texts, apart from the mark between a catalogue's `levels`.

        Where semicolons or bars separate, another script's comma is part of a name. If the user has given a separator,
        other scripts' forms are not used.
        """
        marks = "".join(mark for mark in NAME_SEPARATORS if mark not in (levels or ""))
        forms = {} if is_given else str.maketrans("；؛｜（）", ";;|()")
        if not is_given and not any(mark in text.translate(forms) for text in texts for mark in marks.replace(",", "")):
            forms |= str.maketrans("，、､،", ",,,,")
        return cls(marks, forms)


def split(text: str, separator: str, whole: Collection[str] = (), plain: str | None = None) -> list[str]:
    """Split a text at each separator that is not in brackets, in quotes, or inside one of the `whole` names.

    `plain` is the same text with other scripts' separators in their ASCII forms.
    """
    found = re.finditer(re.escape(separator), _masked(plain or text))
    cuts = [-len(separator), *(mark.start() for mark in found), len(text)]
    names = []
    at = 0
    while at < len(cuts) - 1:
        for end in range(min(len(cuts) - 1, at + (MOST_PIECES if whole else 1)), at, -1):
            name = cells.string(text[cuts[at] + len(separator) : cuts[end]])
            if name in whole:
                break
        names.append(name[1:-1] if separator in name and re.fullmatch('"[^"]*"', name) else name)
        at = end
    return names


def options_with_commas(texts: Iterable[str]) -> list[str]:
    """Return the names in comma-separated lists that hold commas themselves, such as `Late, lost or damaged`.

    Such an option of a form starts with a capital, and its later pieces never occur without it.
    """
    lists = [split(text, ",") for text in texts]
    if any(names[0][:1].islower() for names in lists):
        return []
    before, after = defaultdict(set), defaultdict(set)
    counts = Counter[str]()
    for names in lists:
        counts.update(names)
        for one, other in pairwise(["", *names, ""]):
            after[one].add(other)
            before[other].add(one)

    def continues(piece: str) -> bool:
        return piece.partition(" ")[0].islower() and all(
            all(other[:1].islower() for other in after[one]) for one in before[piece]
        )

    found = Counter[str]()
    continuing = set(filter(continues, counts))
    for names in lists:
        starts = [at for at, name in enumerate(names) if name not in continuing]
        found.update(", ".join(names[at:end]) for at, end in pairwise([*starts, len(names)]) if end - at > 1)
    return [name for name, count in found.items() if count >= 3]


@dataclass(frozen=True)
class NameColumn:
    """Reads a column whose cells list the true labels, by name or by integer id."""

    column: str
    layout: LabelLayout
    values: LabelValues
    separators: Separators
    whole: set[str]  # names that are never split
    one_name: bool  # in each cell, as when they are spread over columns
    only_guessed: bool  # the separator is the training file's, and this file may use another
    splits_items: bool  # whether a list's items are lines of a file, which may hold several names
    is_to_fill_in: bool  # whether `none` and `-` say that a row has no labels, and `?` and the like say nothing
    blank_is_unknown: bool = False

    def _names(self, text: str, marks: set[str]) -> list[str] | None:
        """Return the names in a cell, or None if the row is unchecked. Add the separators that it uses to `marks`."""
        separator = self.layout.separator
        plain = text if text.isascii() else text.translate(self.separators.forms)
        is_placeholder = cells.is_missing(text) and text not in self.whole
        if self.is_to_fill_in and is_placeholder:
            return [] if says_none(text) else None
        if self.values.is_unknown(text) or (self.blank_is_unknown and cells.is_missing(text)):
            return None
        if self.one_name and is_placeholder:
            return []
        if self.layout.parenthesised and PARENTHESISED.fullmatch(text):
            text = plain = text.replace("(", "[").replace(")", "]")
        names = [text] if text in self.whole else bracketed(text, separator)
        if names and self.splits_items and separator:
            names = [piece for name in names for piece in split(name, separator, self.whole)]
        if names is None and separator and (separator in plain or not self.only_guessed):
            names = split(text, separator, self.whole, plain)
            if separator == SHAREPOINT and all(map(str.isdigit, names[1::2])):  # a lookup's id follows each name
                names = names[::2]
        elif names is None:
            names = [text]
            candidates = "" if self.one_name else self.separators.marks
            for mark in (mark for mark in candidates if mark in plain):
                pieces = split(text, mark, self.whole, plain)
                if len(pieces) > 1:
                    marks.add(mark)
                    names = pieces
                    if self.whole.issuperset(pieces):
                        marks.intersection_update(mark)
                        break
        if len(set(names)) < len(names) and VECTOR_VALUES.issuperset(names) and not self.layout.numbered:
            raise ValueError("is a vector of flags, unlike the other cells")
        return self._by_number(names) if self.layout.numbered else names

    def _by_number(self, names: list[str]) -> list[str] | None:
        if names == ["-1"]:  # Hugging Face's mark for a row without labels
            return None
        known = self.layout.numbered
        ids = {name: int(float(name)) for name in names if re.fullmatch(r"-?\d{1,9}(\.0*)?", name)}
        if not all(0 <= number < len(known) for number in ids.values()):
            hint = use("with a spare name first if the ids count from 1", label_names=None)
            raise InputError(f"has an id beyond the {len(known)} label names, which count from 0", hint)
        return [known[ids[name]] if name in ids else name for name in names]

    def read(self, chunk: Chunk, census: LabelCensus) -> Statements:
        """Return what a chunk's rows say of the labels, and note in `census` where each separator is first seen."""
        values, codes = distinct(chunk.column(self.column))
        lists = []
        for at, value in enumerate(values):
            marks: set[str] = set()
            try:
                lists.append(self._names(cells.string(value), marks))
            except ValueError as error:
                problem = error.problem if isinstance(error, InputError) else Problem(str(error))
                row = int(np.argmax(codes == at))
                raise chunk.error(row, self.column, f"{problem.cause}.", *problem.hints) from None
            for mark in sorted(marks.difference(census.separators), key=NAME_SEPARATORS.index):
                census.separators[mark] = chunk.place(int(np.argmax(codes == at)))
        return Statements.of_lists(lists, codes)


# Several people's opinions in one cell.


def _items(text: str) -> list[Any]:
    if not text:
        return []
    items = literal(text)
    if not isinstance(items, list):
        raise ValueError("is not a list of people's answers")
    return items


def _shared_answer_warning(opinions: list[Any]) -> list[WarningNote]:
    """Warn if several questions share an answer, such as `Yes`, since the answer alone names the label."""
    questions = defaultdict(set)
    for item in (item for opinion in opinions if isinstance(opinion, list) for item in opinion):
        if question := tools.question(item):
            with suppress(ValueError, RecursionError):  # reading the cell will say where it is
                for name in names_of(item):
                    questions[name].add(question)
    shared = [name for name, some in questions.items() if len(some) > 1]
    cause = f"Several questions have the answers {listed(shared)}, and each of those is taken as one label."
    hint = "if they differ, export the tasks as CSV, which has a label column for each question"
    return [WarningNote(cause, hint)] if shared else []


@dataclass(frozen=True)
class OpinionColumn:
    """Reads a column whose cells hold several people's annotations, and takes the majority for each label.

    A row with no annotation that counts says nothing of its labels.
    """

    column: str
    statuses: str | None  # the column with each answer's status, if the answers do not hold their own
    catalogue: Catalogue

    @classmethod
    def of(cls, table: Table, chunk: Chunk, column: str, catalogue: Catalogue) -> Self | None:
        """Return a reader if the column holds some tool's annotations, or else None. It may add a note to the table."""
        if statuses := tools.status_column(column, table.names):
            return cls(column, statuses, catalogue)
        texts = chunk.column(column).unique()[:CELLS_CONSULTED].to_pylist()
        lists = (literal(text) for text in texts if isinstance(text, str) and text.startswith("[{"))
        found = [some for items in lists if isinstance(items, list) and (some := tools.opinions(items)) is not None]
        table.notes += _shared_answer_warning([opinion for some in found for opinion in some])
        return cls(column, None, catalogue) if found else None

    def _opinions(self, text: str, statuses: str | None) -> list[list[str]]:
        items = _items(text)
        if statuses is not None:
            if len(_items(statuses)) != len(items):
                raise ValueError("has another number of answers than of statuses")
            items = [{"value": item, "status": status} for item, status in zip(items, _items(statuses), strict=True)]
        opinions = tools.opinions(items)
        if opinions is None:  # a plain list of labels is one opinion
            opinions = [items] if items else []
        return [names_of(one) for one in opinions]

    def read(self, chunk: Chunk, census: LabelCensus) -> Statements:
        """Return the majority's labels for a chunk's rows, and add the people's agreement to `census`."""
        statuses = string_column(chunk, self.statuses) if self.statuses else [None] * len(chunk)
        lists, owners = [], []
        for row, pair in enumerate(zip(string_column(chunk, self.column), statuses, strict=True)):
            try:
                opinions = self._opinions(*pair)
            except (ValueError, RecursionError) as error:
                raise chunk.error(row, self.column, f"{error}.") from None
            lists += opinions
            owners += [row] * len(opinions)
        said = Statements.of_lists(lists, np.arange(len(lists)))
        census.changed.update(self.catalogue.changed(said.names))
        said, agreement = voted(catalogued(said, self.catalogue), np.array(owners, int), len(chunk))
        census.agreement += agreement
        return said


# The review queue's download.


def _is_true(cell: object) -> bool:
    return cells.string(cell).casefold() in TICKS or cells.boolean(cell) == 1


def _typed(text: str, known: set[str]) -> list[str]:
    """Return the names in a cell that a person may have typed, with any usual separator. Known names stay whole."""
    names = split_names(text)
    if not known.issuperset(names) and not text.startswith("["):
        names = split(text, ";", known, text.replace("；", ";"))
    pieces = (piece for name in names for piece in ([name] if name in known else re.split("[,|\n，、]", name)))
    return list(filter(None, map(cells.string, pieces)))


@dataclass(frozen=True)
class DownloadColumns:
    """Reads people's answers from the review queue's download, where they stand among the model's guesses.

    A row counts if it is `checked`, or if its `labels` are no longer those that the model guessed.
    """

    columns: dict[str, str]  # by field
    known: set[str]  # names of labels, which are never split

    def _flags(self, chunk: Chunk, field: str) -> Array:
        return converted(chunk, self.columns[field], _is_true, bool)

    def read(self, chunk: Chunk) -> Statements:
        """Return people's answers. A row that is checked only in part leaves its other labels unknown."""
        texts = dict.fromkeys(DOWNLOAD_FIELDS, np.full(len(chunk), ""))  # a field that the file lacks is blank
        texts |= {field: string_column(chunk, column) for field, column in self.columns.items()}
        accepted, unanswered, guessed = (
            list(map(split_names, texts[field])) for field in ("accepted", UNANSWERED, GUESSED)
        )
        known = self.known.union(*accepted, *unanswered, *guessed)
        labels = [_typed(text, known) for text in texts["labels"]]
        is_edited = [False] * len(chunk)
        if GUESSED in self.columns:
            is_edited = [set(now) != set(then) for now, then in zip(labels, guessed, strict=True)]
        elif "accepted" in self.columns:
            # An older download has no guesses. Its labels held every accepted tag, and others only if it needed review.
            old = zip(map(set, labels), map(set, accepted), self._flags(chunk, "needs_review"), strict=True)
            is_edited = [not safe <= now if is_open else safe != now for now, safe, is_open in old]
        is_whole = self._flags(chunk, "checked") if "checked" in self.columns else texts[GUESSED] == ""
        # A blank over a guess may be a row that was cleared to be filled in, so only `none` says that it has no labels.
        is_whole |= (texts["labels"] != "") & is_edited
        is_whole |= list(map(says_none, texts["labels"]))
        open_labels = [[] if whole else names for whole, names in zip(is_whole, unanswered, strict=True)]
        rows = zip(labels, open_labels, is_whole, strict=True)
        lists = [names + rest if whole or rest else None for names, rest, whole in rows]
        said = Statements.of_lists(lists, np.arange(len(chunk)))
        pairs = zip(said.rows.tolist(), said.labels.tolist(), strict=True)
        open_sets = list(map(set, open_labels))
        return replace(said, true=np.array([said.names[label] not in open_sets[row] for row, label in pairs], bool))


# All the label columns of a table, read as one.


def answer(cell: Any) -> float:
    """Convert a cell that says whether a line's label applies, such as `accept` or `no`, to a flag."""
    text = cells.string(cell).casefold()
    return tools.ANSWERS[text] if text in tools.ANSWERS else USUAL_VALUES.flag(cell)


def _overlaid(below: list[Statements], above: list[Statements]) -> Statements:
    """Combine what several columns say of the same rows. Those `above` overrule the others."""
    parts = below + above
    if len(parts) == 1:
        return parts[0]
    said = Statements.joined(parts)
    turns, owners = np.divmod(np.arange(len(said)), len(parts[0]))
    return said.combined(owners, turns >= len(below))


@dataclass(frozen=True)
class LabelReader:
    """Reads all the label columns of a table, whatever their layouts, into one set of statements."""

    layout: LabelLayout  # what a model remembers of it
    lists: Sequence[NameColumn | OpinionColumn] = ()
    flags: Sequence[FlagColumns | FlagVector | FlagObjects] = ()
    asks: bool = False  # whether each line names one label, and the layout's `verdict` column says if it applies
    catalogue: Catalogue = NO_CATALOGUE
    is_to_fill_in: bool = False  # whether the file is a sheet or a download, in which a blank row is unchecked
    download: DownloadColumns | None = None  # these overrule any other label columns

    @property
    def columns(self) -> list[str]:
        """The names of the columns that are read, including those of verdicts and statuses."""
        statuses = [one.statuses for one in self.lists if isinstance(one, OpinionColumn)]
        return [*self.layout.columns, *filter(None, [self.layout.verdict, *statuses])]

    @property
    def flag_names(self) -> list[str]:
        """The labels that are answered one by one, as far as the header tells."""
        return self.catalogue.applied(name for part in self.flags for name in part.names)

    def with_blank_lists_resolved(self) -> Self:
        """Return a reader to which an empty list of labels is unknown, if the layout says that blanks are."""
        unknown = self.layout.blank == "unknown"
        lists = [replace(one, blank_is_unknown=unknown) if isinstance(one, NameColumn) else one for one in self.lists]
        return replace(self, lists=lists)

    def read(self, chunk: Chunk, census: LabelCensus) -> Statements:
        """Return what each row says of the labels, under the catalogue's current names."""
        said = self._filled_rows(chunk, census) if self.is_to_fill_in else self._every_row(chunk, census)
        if self.download:
            answers = self.download.read(chunk)
            census.in_lists.update(self.catalogue.applied(answers.names))
            said = _overlaid([said], [answers])
        census.changed.update(self.catalogue.changed(said.names))
        return catalogued(said, self.catalogue)

    def _filled_rows(self, chunk: Chunk, census: LabelCensus) -> Statements:
        """Read only the rows in which somebody has filled in a label cell. The others say nothing."""
        filled = np.zeros(len(chunk), bool)
        for name in self.layout.columns:
            if not self.download or name != self.download.columns["labels"]:
                filled |= ~blank(chunk.column(name))
        said = Statements.silent(len(chunk))
        if not filled.any():
            return said
        return said.replacing(filled, self._every_row(chunk.take(np.flatnonzero(filled)), census))

    def _of_flags(self, chunk: Chunk, found: Flags, census: LabelCensus) -> Statements:
        """Convert flags, which are changed in place, to statements. Note what could be ambiguous in `census`."""
        names, columns, flags = found
        for value in (-1.0, 0.0, MARKED):
            census.values.update((columns[at], value) for at in np.flatnonzero((flags == value).any(axis=0)))
        is_blank = np.isnan(flags)
        if self.layout.blank is None:
            for at in np.flatnonzero(is_blank.any(axis=0)):
                census.blanks.setdefault(columns[at], chunk.place(int(np.argmax(is_blank[:, at]))))
        if self.layout.blank == "drop":
            flags[is_blank.any(axis=1)] = np.nan
        elif self.layout.blank != "unknown":
            flags[is_blank] = 0
        flags[flags == UNKNOWN] = np.nan
        return Statements.of_flags(names, flags)

    def _every_row(self, chunk: Chunk, census: LabelCensus) -> Statements:
        lists = [column.read(chunk, census) for column in self.lists]
        census.in_lists.update(self.catalogue.applied(name for part in lists for name in part.names))
        flags = [self._of_flags(chunk, columns.read(chunk), census) for columns in self.flags]
        # A label's own column overrules a list.
        said = _overlaid(lists, flags) if lists or flags else Statements.silent(len(chunk))
        if self.layout.blank == "drop" and flags:
            said = said.only(np.logical_and.reduce([part.informative for part in flags]))
        if not self.layout.verdict:
            return said
        answers = converted(chunk, self.layout.verdict, answer, float)
        if not self.asks:
            return said.only(answers > 0)
        checked = np.zeros((len(chunk), len(said.names)), bool)
        checked[said.rows, said.labels] = ~np.isnan(answers[said.rows])
        return replace(said.only(answers > 0), checked=checked, listed=np.zeros(len(chunk), bool))
