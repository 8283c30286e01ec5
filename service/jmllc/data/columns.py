"""Find the columns that an option names, infer the decimal mark and the order of dates, and type the cells."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from statistics import mode
from typing import Any, TypeVar, get_args
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jmllc.core.arrays import Array, Matrix, as_dense, as_sparse, slices, stacked
from jmllc.data.files import ENDINGS, PACKED_ENDINGS, ending, is_file
from jmllc.data.table import Chunk, Table, inner_values
from jmllc.errors import CellError, Hint, InputError, listed, option, quoted, suggestion, use
from jmllc.model import cells
from jmllc.model.cells import DateOrder, DecimalMark, attempt, names_in
from jmllc.model.encoding import ENCODED_CELLS
from jmllc.model.reading import Dialect
from jmllc.model.records import first_too_large
from jmllc.model.schema import FeatureType, Rows, Schema, header_key, matched_columns
from jmllc.options import spec_of

_ENDS = re.compile(r"(first|last):([0-9]{1,9})")

Way = TypeVar("Way", bound=str)  # a decimal mark or a date order
Cell = tuple[str, str]  # its column, and its text
CELLS_CONSULTED = 400  # distinct ones of each column, to infer a decimal mark or date order
ENOUGH_VOTES = 5  # to overrule what the model remembers


# Options that name columns.


def _matches(names: list[str], name: str) -> list[str]:
    """Return the columns that a name or glob refers to. Case and underscores are ignored only if nothing matches."""
    found = list(matched_columns([name], names).values())
    found = found or [column for column in names if fnmatchcase(column, name)]
    return found or [column for column in names if fnmatchcase(header_key(column), name.casefold().replace("_", " "))]


def _items(names: list[str], spec: str) -> list[str]:
    """Split an option's value into names or globs, unless it refers to columns as a whole, commas included."""
    if spec in names or ("*" in spec and "," in spec and _matches(names, spec)):
        return [spec]
    return names_in(spec)


def present_columns(table: Table, spec: str | None) -> list[str]:
    """Return the columns that a comma-separated list of names or globs matches, in the file's order."""
    chosen = {column for name in _items(table.names, spec or "") for column in _matches(table.names, name)}
    return [name for name in table.names if name in chosen]


def _paths_beside(table: Table, path: str) -> list[str]:
    """Return the valid paths into the column of objects at which a mistyped path starts."""
    holders = _matches(table.names, path.partition(".")[0]) if "." in path else []
    chunk = next(table.chunks(), None) if holders else None
    return list(inner_values(chunk, holders[0])) if chunk else []


def named_columns(table: Table, spec: str | None, named_by: str, others: Sequence[Table] = ()) -> list[str]:
    """Return the columns that `spec`, the value of the option `named_by`, matches, in the file's order.

    A name or glob that matches nothing in this table or in the `others` is an error.
    """
    if not spec:
        return []
    names = list(dict.fromkeys(name for some in (table, *others) for name in some.names))
    for name in _items(names, spec):
        if not _matches(names, name):
            known = _paths_beside(table, name) or names
            hint = suggestion(name, known) or f" The columns are {listed(known, 20)}."
            hints = [use("if it has no header", no_header=True)] if name.startswith("column ") else []
            raise table.error(option(named_by) + f" names {quoted(name)}, which is not a column.{hint}", *hints)
    return present_columns(table, spec)


def named_column(table: Table, spec: str | None, named_by: str) -> str | None:
    """Return the one column that the option `named_by` names, or None. It is an error if `spec` matches several."""
    found = named_columns(table, spec, named_by)
    if len(found) > 1:
        raise table.error(option(named_by) + f" takes one column, not {listed(found)}.")
    return found[0] if found else None


def mulan_labels(path: Path) -> dict[ElementTree.Element, str]:
    """Map each label element of a Mulan XML file, at any depth, to its name."""
    try:
        elements = ElementTree.parse(path).iter()
    except (OSError, LookupError, ValueError, ElementTree.ParseError) as error:
        raise InputError(f"cannot read the label file {path}: {error}") from None
    return {element: element.get("name", "") for element in elements if element.tag.rpartition("}")[2] == "label"}


def _mulan_columns(table: Table, path: Path) -> list[str]:
    names = set(mulan_labels(path).values())
    if absent := sorted(names - set(table.names)):
        raise table.error(f"{path} lists labels that are not columns here: {listed(absent)}.")
    return [name for name in table.names if name in names]


def _xml_beside(table: Table) -> Path | None:
    if table.dialect.format != "arff":
        return None
    path = Path(PACKED_ENDINGS.sub("", table.file.name))
    without_split = re.sub(r"[-_.](train|training|test|dev|valid|validation)\d*$", "", path.stem, flags=re.IGNORECASE)
    candidates = (path.with_name(f"{stem}.xml") for stem in (path.stem, without_split))
    return next(filter(Path.is_file, candidates), None)


def is_positional(spec: str | None) -> bool:
    """Return whether `spec` names columns by position, as `first:3` and `last:3` do."""
    return bool(_ENDS.fullmatch(spec or ""))


def label_file(table: Table, spec: str | None) -> Path | None:
    """Return the separate file of labels that the `labels` option names, or None if it names something else."""
    if not spec or spec.lower().endswith(".xml") or present_columns(table, spec):
        return None
    return Path(spec) if is_file(spec) or ending(spec) in ENDINGS else None


def label_columns(table: Table, spec: str | None, others: Sequence[Table] = ()) -> list[str]:
    """Return the label columns that `spec` names, or else those that the file itself declares.

    A Mulan XML file beside an ARFF file outranks its `-C` option, which is often stale.
    """
    if spec is None:
        xml = _xml_beside(table)
        return _mulan_columns(table, xml) if xml else table.own_labels
    if spec not in table.names and (ends := _ENDS.fullmatch(spec)):
        count = int(ends[2])
        if not 0 < count < len(table.names):
            raise table.error(
                option("labels", spec) + f" must leave at least one of the {len(table.names)} columns a feature."
            )
        return table.names[:count] if ends[1] == "first" else table.names[-count:]
    if spec not in table.names and spec.lower().endswith(".xml"):
        return _mulan_columns(table, Path(spec))
    return named_columns(table, spec, "labels", others)


# Converting cells.


def distinct(column: pa.Array) -> tuple[list[Any], Array]:
    """Return a column's distinct values in order of appearance, and each row's index among them."""
    encoded = column.dictionary_encode(null_encoding="encode")
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def codes_of(column: pa.Array) -> Array:
    """Return an integer for each cell, the same for equal cells."""
    return np.asarray(column.dictionary_encode(null_encoding="encode").indices)


def converted(chunk: Chunk, name: str, convert: Callable[[Any], Any], dtype: Any, *hints: Hint | str) -> Array:
    """Return a column as an array, calling `convert` once for each distinct cell.

    The first cell for which it raises `ValueError` is reported with its place and the `hints`.
    """
    values, codes = distinct(chunk.column(name))
    results = np.empty(len(values), dtype)
    for at, value in enumerate(values):
        try:
            results[at] = convert(value)
        except ValueError as error:
            raise chunk.error(int(np.argmax(codes == at)), name, f"{error}.", *hints) from None
    return np.asarray(results[codes])


def _cast_to_floats(column: pa.Array) -> Array | None:
    try:
        column[:64].cast(pa.float64(), safe=False)  # Arrow goes on after a failure, slowly, so try a few first
        return np.asarray(column.cast(pa.float64(), safe=False))
    except pa.ArrowInvalid:
        return None


def plain_floats(column: pa.Array, decimal: DecimalMark | None = None) -> Array | None:
    """Return a column as floats, with NaN for missing cells, or None if Arrow cannot read all of it."""
    if not pa.types.is_string(column.type):
        return _cast_to_floats(column)
    if decimal == ",":
        if _contains(column, b"."):
            return None
        column = pc.replace_substring(column, ",", ".")
    none_is_empty = pc.min(pc.binary_length(column)).as_py()
    if none_is_empty and (values := _cast_to_floats(column)) is not None:
        return values
    column = pc.ascii_trim_whitespace(column)
    return _cast_to_floats(pc.if_else(pc.is_in(pc.ascii_lower(column), pa.array(cells.MISSING)), None, column))


def _contains(column: pa.Array, *marks: bytes) -> bool:
    characters = column.buffers()[2] if pa.types.is_string(column.type) else None
    return characters is not None and any(map(characters.to_pybytes().__contains__, marks))


@dataclass
class Notation:
    """How one data set writes numbers and dates, inferred from the first cells that can be read only one way."""

    decimal: DecimalMark | None
    date_order: DateOrder | None
    delimiter: str | None
    remembered: Dialect  # from training; decides only where the cells cannot
    is_proven: bool = False  # whether some cell can only be read with this decimal mark

    def infer(self, chunk: Chunk, types: dict[str, FeatureType]) -> None:
        """Infer the decimal mark and date order if they are still unknown. Raise an error if they are ambiguous."""
        if self.decimal is None:
            self._infer_decimal(chunk, [name for name in chunk.columns if types.get(name) == "number"])
        if self.date_order is None:
            self._infer_date_order(chunk, [name for name in chunk.columns if types.get(name) == "date"])

    def _infer_decimal(self, chunk: Chunk, names: list[str]) -> None:
        names = [name for name in names if _contains(chunk.columns[name], b".", b",")]
        usual = self.remembered.decimal if self.delimiter == self.remembered.delimiter else None
        self.decimal, votes, ambiguous = _vote(chunk, names, cells.number, get_args(DecimalMark), "[.,]", usual)
        proofs = [cell for cell, way in votes.items() if way == self.decimal]
        self.is_proven = bool(proofs)
        if ambiguous and not self.decimal:
            # 1.234 is taken at face value, unless semicolons or the training file suggest decimal commas.
            for name, cell in ambiguous:
                if "," in cell or self.delimiter == ";" or self.remembered.decimal == ",":
                    cause = "is ambiguous: it has either thousands or decimals."
                    raise chunk.error_about(name, cell, cause, use(decimal="."), use("to say which", decimal=","))
            self.decimal = "."
        elif self.decimal != usual and len(votes) < ENOUGH_VOTES:
            self._check_one_mark(chunk, proofs, ambiguous)

    def _check_one_mark(self, chunk: Chunk, proofs: list[Cell], ambiguous: list[Cell]) -> None:
        """Raise an error if a column seems to mix both decimal marks.

        A few `proofs` such as 3,5 do not show that 2.125 in their column is two thousand. One such as 1.234,5 does.
        """
        other = "," if self.decimal == "." else "."
        if any(other in cell for _, cell in proofs):
            return
        examples = dict(proofs)
        for name, cell in ambiguous:
            if name in examples and other in cell:
                cause = f"is ambiguous: its column has both decimal marks, as in {quoted(examples[name])}."
                hint = use(f"if {other!r} separates thousands", decimal=self.decimal)
                raise chunk.error_about(name, cell, cause, "write them all with one decimal mark", hint)

    def _infer_date_order(self, chunk: Chunk, names: list[str]) -> None:
        usual = self.remembered.date_order
        self.date_order, _, ambiguous = _vote(chunk, names, cells.seconds, get_args(DateOrder), r"^\s*\d\d?\D", usual)
        if ambiguous and not self.date_order:
            cause = "is ambiguous: it has either the day or the month first."
            raise chunk.error_about(*ambiguous[0], cause, use(date_order="dmy"), use("to say which", date_order="mdy"))


def _vote(
    chunk: Chunk,
    names: list[str],
    convert: Callable[..., float],
    ways: tuple[Way, ...],
    pattern: str,
    usual: Way | None,
) -> tuple[Way | None, dict[Cell, Way], list[Cell]]:
    """Choose among `ways` to read the cells that match `pattern`. A cell votes if only one way can read it.

    Return the winner (or `usual`, if there are few votes), the votes, and the cells whose value depends on the way.
    """
    votes: dict[Cell, Way] = {}
    ambiguous = []
    for name in names:
        column = chunk.columns[name].cast(pa.string())
        matching = column.filter(pc.match_substring_regex(column, pattern)).unique()
        # Spread over the column, since sorted dates can be ambiguous for twelve days on end.
        for cell in matching[:: 1 + len(matching) // CELLS_CONSULTED].to_pylist():
            readings = {way: value for way in ways if (value := attempt(convert, cell, way)) is not None}
            if len(readings) == 1:
                [votes[name, cell]] = readings
            elif len(set(readings.values())) > 1:
                ambiguous.append((name, cell))
        if len(votes) > 2 * CELLS_CONSULTED:
            break
    if usual and ambiguous and len(votes) < ENOUGH_VOTES:  # a stray cell must not change what the others mean
        return usual, votes, ambiguous
    winner = mode(votes.values()) if votes else None
    return winner, votes, ambiguous


def _other_mark(chunk: Chunk, name: str, notation: Notation) -> list[Hint | str]:
    """Return a hint if a column's first invalid cell is a number with the other decimal mark."""
    mark, other = (",", ".") if notation.decimal == "," else (".", ",")
    values = chunk.column(name).unique().to_pylist()
    faulty = next(cell for cell in values if attempt(cells.number, cell, mark) is None)
    if attempt(cells.number, faulty, other) is None:
        return []
    if notation.is_proven or any(attempt(cells.number, cell, other) is None for cell in values):
        return [f"write it with {mark!r} as its decimal mark, like the other numbers"]
    return [use("if that is the decimal mark", decimal=other)]


def type_hints(name: str) -> list[Hint]:
    """Return the hints for a column whose cells are not of the type that it was taken for."""
    spec = spec_of([name])
    return [use(categorical=spec), use(ignore=spec)]


def numeric_column(chunk: Chunk, name: str, kind: FeatureType, notation: Notation, *hints: Hint) -> Array:
    """Convert a column of numbers, booleans or dates to floats. `hints` are for a cell not of this kind at all."""
    if kind == "boolean":
        return converted(chunk, name, cells.boolean, float, "correct it", *hints)
    if kind == "date":
        return converted(chunk, name, partial(cells.seconds, order=notation.date_order), float, "correct it", *hints)
    if (values := plain_floats(chunk.column(name), notation.decimal)) is not None:
        return values
    try:
        return converted(chunk, name, partial(cells.number, decimal=notation.decimal or "."), float)
    except CellError as error:
        raise error.with_hints(*_other_mark(chunk, name, notation) or ["correct it", *hints]) from None


def string_column(chunk: Chunk, name: str) -> Array:
    """Convert a column to an array of Python strings."""
    return converted(chunk, name, cells.string, object)


def list_cells(chunk: Chunk, name: str) -> Iterator[Any]:
    """Iterate over a column's cells, giving lists of floats as NumPy arrays."""
    column = chunk.columns[name] if name in chunk.columns else chunk.column(name)
    if not pa.types.is_list(column.type):
        return (cell.as_py() for cell in column)
    return (np.asarray(cell.values) if cell.is_valid else None for cell in column)


def _read_vectors(chunk: Chunk, name: str, into: Array) -> None:
    for row, cell in enumerate(list_cells(chunk, name)):
        try:
            into[row] = cells.vector(cell, into.shape[1])
        except ValueError as error:
            raise chunk.take(np.array([row])).error(0, name, f"{error}.") from None


@dataclass(frozen=True)
class RowReader:
    """Converts chunks of cells to the typed rows that a schema describes."""

    schema: Schema
    columns: dict[str, str]  # the file's column for each feature that has one
    notation: Notation
    for_training: bool = False  # when a column's type can still be changed

    def infer(self, chunk: Chunk) -> None:
        """Update the notation from the numbers and dates in a chunk."""
        self.notation.infer(chunk, {column: self.schema.places[name][0].type for name, column in self.columns.items()})

    def read(self, chunk: Chunk) -> Rows:
        """Convert a chunk to rows, or raise an error that names an invalid cell."""
        self.infer(chunk)
        numbers = self._numbers(chunk)
        if place := first_too_large(numbers):
            column = self.columns[self.schema.numeric[place[1]].name]
            raise chunk.error(place[0], column, f"is not a finite number of at most {cells.LARGEST:g}.")
        strings = np.empty((len(chunk), len(self.schema.textual)), object)
        for at, feature in enumerate(self.schema.textual):
            strings[:, at] = converted(chunk, self.columns[feature.name], feature.string, object)
        if (vectors := self.schema.blank_vectors(len(chunk))) is not None:
            for feature, span in self.schema.vectors:
                _read_vectors(chunk, self.columns[feature.name], vectors[:, span])
        return Rows(numbers, strings, vectors)

    def _numbers(self, chunk: Chunk) -> Matrix:
        """Return the numeric features as a matrix in the schema's order, sparse if the schema says so."""
        width = len(self.schema.numeric)
        separate, in_matrix = {}, {}  # by their places in the result: the features, and the matrix's columns
        for place, feature in enumerate(self.schema.numeric):
            column = self.columns.get(feature.name)
            if feature.type == "number" and column in chunk.matrix_places:
                in_matrix[place] = chunk.matrix_places[column]
            elif column:
                separate[place] = feature
        own = np.empty((len(chunk), len(separate)), order="F")
        for at, feature in enumerate(separate.values()):
            hints = type_hints(feature.name) if self.for_training else []
            own[:, at] = numeric_column(chunk, self.columns[feature.name], feature.type, self.notation, *hints)
        if len(separate) == width:
            return own
        places, sources = np.array([*separate, *in_matrix], int), np.fromiter(in_matrix.values(), int)
        if isinstance(chunk.matrix, np.ndarray) and not self.schema.sparse:
            numbers = np.zeros((len(chunk), width))
            for rows in slices(len(chunk), ENCODED_CELLS // len(places)):  # so that a wide table is copied only once
                numbers[rows, places] = np.hstack([own[rows], chunk.matrix[rows, sources]])
            return numbers
        parts = [own] if chunk.matrix is None else [own, chunk.matrix[:, sources]]
        # A last column of zeros stands for the features that a sparse model lets a file leave out.
        order = np.full(width, -1)
        order[places] = range(len(places))
        joined = stacked([*parts, np.zeros((len(chunk), 1))], 1)
        return (as_sparse(joined) if self.schema.sparse else as_dense(joined))[:, order]
