"""The base classes of the readers, which give a file as named columns in chunks of uninterpreted cells."""

import re
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import IO, Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jmllc.core.arrays import Array, Matrix, as_dense, size_in_bytes, stacked
from jmllc.data import tools
from jmllc.data.dataset import FILE_SHIFT
from jmllc.data.files import File
from jmllc.data.read_options import added_columns, download_columns
from jmllc.data.values import blank, joined_column, literal, spelt, spelt_column, typed_column
from jmllc.errors import CellError, Hint, InputError, Message, Place, Text, WarningNote, listed, use, without_repeats
from jmllc.model import cells
from jmllc.model.cells import paths_in, value_at
from jmllc.model.reading import LONGEST_COLUMN_NAME, Dialect
from jmllc.model.schema import FeatureType, Schema
from jmllc.resources import require_memory

CHUNK_CELLS = 2**20
CHUNK_ROWS = 2**15
CHUNK_BYTES = 2**23
CHUNKS_IN_LIMIT = 256  # several are in hand at once, each in several forms
MOST_COLUMNS = 100_000
OWN_NAMES = "give each column its own name"
Role = Literal["train", "test"]

ROWS_CONSULTED = 2000  # to find the paths inside a column of objects

UNNAMED = "Unnamed: "  # pandas' spelling, so that its index column has one name however it was saved
HEAD_ROWS = 100
BEYOND_HEADER = "a cell lies beyond the last column of the header."
NAME_OR_CLEAR = ("name its column", "clear it")
_PADDING = ' \t\r\n\xa0\ufeff"'  # a pasted export brings its byte-order mark, which hides its first quote

_UNIT = re.compile(r"[\[(].{1,24}[\])]|(1/)?\D\S{0,11}( \S{1,8})?")
FEWEST_UNDER_UNITS = 3  # rows
_TOTAL = re.compile(r"(?i)(grand )?(total(s|e| g[eé]n[eé]ral)?|totaal|sum|summe|gesamt\w*|合计|总计|合計|итого):?")

Head = list[tuple[int, list[str]]]  # a file's first rows, with their line numbers


@dataclass(frozen=True)
class Chunk:
    """Some rows of a table, held by column, with the place in its file that each row came from."""

    columns: dict[str, pa.Array]  # of numbers, booleans or strings; or of lists of floats, too many to spell out
    matrix: Matrix | None  # the columns of formats that store numbers together, often sparsely
    matrix_places: dict[str, int]
    origins: Array  # with `lines`, where each row came from: a place in its file, and its own number there
    lines: Array
    # The file's own cells, where `columns` has converted them or merged several columns.
    originals: dict[str, list[Any]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def size_in_bytes(self) -> int:
        """The memory that the columns and the matrix take."""
        matrix = 0 if self.matrix is None else size_in_bytes(self.matrix)
        return matrix + sum(int(column.nbytes) for column in self.columns.values())

    def take(self, rows: Array) -> Self:
        """Return a chunk of the rows at these indices, without `originals`."""
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        matrix = None if self.matrix is None else self.matrix[rows]
        return type(self)(columns, matrix, self.matrix_places, self.origins[rows], self.lines[rows])

    def head(self, count: int) -> Self:
        """Return a chunk of at most the first `count` rows."""
        return self if len(self) <= count else self.take(np.arange(count))

    @classmethod
    def joined(cls, chunks: Sequence[Self]) -> Self:
        """Concatenate chunks that have the same columns."""
        first = chunks[0]
        columns = {name: joined_column([chunk.columns[name] for chunk in chunks]) for name in first.columns}
        matrix = None if first.matrix is None else stacked([chunk.matrix for chunk in chunks], 0)
        origins = stacked([chunk.origins for chunk in chunks], 0)
        lines = stacked([chunk.lines for chunk in chunks], 0)
        return cls(columns, matrix, first.matrix_places, origins, lines)

    def column(self, name: str) -> pa.Array:
        """Return a column as numbers, booleans or strings, even if it holds lists or is part of the matrix."""
        if (column := self.columns.get(name)) is not None:
            return spelt_column(column.to_pylist()) if pa.types.is_list(column.type) else column
        assert self.matrix is not None
        return pa.array(as_dense(self.matrix[:, [self.matrix_places[name]]])[:, 0], from_pandas=True)

    def as_written(self, name: str) -> list[Sequence[Any]]:
        """Return the original cells of each of the file's columns that has this name."""
        columns = self.originals.get(name) or [self.column(name)]
        return [column.to_pylist() if isinstance(column, pa.Array) else column for column in columns]

    def place(self, row: int) -> Place:
        """Return the file and the line or row number that a row came from."""
        origin: Place = self.origins[row]
        number = int(self.lines[row])
        return replace(origin, row=number) if origin.line is None else replace(origin, line=number)

    def error(self, row: int, name: str, cause: str, *hints: Hint | str) -> CellError:
        """Return an error about one cell. A cell that equals its column's name is reported as a repeated header."""
        cell = self.column(name)[row].as_py()
        if cell == name:
            cause, hints = "repeats the header.", ("delete the row",)
        return CellError(self.place(row), name, cell, cause, *hints)

    def error_about(self, name: str, cell: str, cause: str, *hints: Hint | str) -> CellError:
        """Return an error about the first row that has this cell in the column."""
        return self.error(self.column(name).index(cell).as_py(), name, cause, *hints)


@dataclass(frozen=True)
class Purpose:
    """What a reader needs to know of why a file is opened. `schema` is set if the rows are for a trained model."""

    role: Role = "train"
    schema: Schema | None = None
    memory_limit: int | None = None
    indices: Array | None = None  # LIBSVM: those that any of the job's files uses
    paths: tuple[str, ...] = ()  # names and globs that may lead into objects


class Table(ABC):
    """The columns and rows of one file. Each format has a subclass.

    A table finds its columns when it is created and holds nothing open, so it can be sent to a worker.
    """

    unit = "line"
    row_bytes = 1  # where a reader knows that rows are long
    nameless = False  # whether the file's features have only positions

    def __init__(self, file: File, dialect: Dialect, purpose: Purpose) -> None:
        self.file, self.dialect, self.purpose = file, dialect, purpose
        self.names: list[str] = []
        self.matrix_names: list[str] = []
        self.declared: dict[str, FeatureType] = {}
        self.shared: set[str] = set()  # the headers that several columns have
        self.arrow_types: dict[str, pa.DataType] = {}
        self.class_names: dict[str, list[str]] = {}  # what a column's whole numbers stand for, where the file says
        self.own_labels: list[str] = []  # the label columns, where the file says
        self.own_id: str | None = None  # likewise
        self.paths: dict[str, str] = {}  # the columns that lie inside objects, each with the column of those
        self.index_range: list[int] = []  # see `Schema`
        self.notes: list[Message] = []
        self.survey()
        separate = [name for name in self.names if name not in self.matrix_places]
        self.check_width(len(separate))
        if long := [name for name in self.names if len(name) > LONGEST_COLUMN_NAME]:
            cause = f"a column's name may have at most {LONGEST_COLUMN_NAME:,} characters: {listed(long)}."
            raise self.error(cause, "shorten it", use("if the first row is data", no_header=True))
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise self.error(f"duplicate column names: {listed(repeated)}.", OWN_NAMES)
        self.download = download_columns(separate)  # in the queue's download, the column of each of its fields
        self.added = added_columns(separate, self.download)
        if self.download:
            self.own_labels = [self.download["labels"]]
        self._add_paths()

    @abstractmethod
    def survey(self) -> None:
        """Find the columns, and infer the settings that the dialect leaves open."""

    @abstractmethod
    def read(self, start: int) -> Iterator[Chunk]:
        """Yield the file's own columns in chunks, for the section that begins at row `start`."""

    def chunks(self, start: int = 0) -> Iterator[Chunk]:
        """Yield the rows of the section that begins at row `start` in chunks, with a column for each of the `paths`."""
        for chunk in self.read(start):
            objects = {column: _objects(chunk, column) for column in set(self.paths.values())}
            for path, column in self.paths.items():
                inner = path.removeprefix(f"{column}.")
                chunk.columns[path] = typed_column([_value(record, inner) for record in objects[column]])
            yield chunk

    def _add_paths(self) -> None:
        """Add a column for each field that `purpose.paths` names or matches, after the column that holds it."""
        own = set(self.names)
        wanted = [path for path in self.purpose.paths if "." in path and path not in own]
        holders = own & {path[:at] for path in wanted for at, mark in enumerate(path) if mark == "."}
        if not holders or not (chunk := next(self.chunks(), None)):
            return
        for column in sorted(holders):
            for path, values in inner_values(chunk, column).items():
                is_leaf = not any(isinstance(value, dict) for value in values)
                if path not in own and (path in wanted or (is_leaf and any(fnmatchcase(path, one) for one in wanted))):
                    self.paths[path] = column
        self.names = [
            name for column in self.names for name in (column, *(p for p in self.paths if self.paths[p] == column))
        ]

    def sections(self) -> list[int]:
        """Return the first row of each section that can be read on its own."""
        return [0]

    def fillers(self, chunk: Chunk) -> Array:
        """Return a mask of the rows that hold no data: empty rows, repeats of the header, and closing totals."""
        return np.zeros(len(chunk), bool)

    @cached_property
    def headers(self) -> list[tuple[str, str]]:
        """Each of the file's columns, as a pair of its name and its header as written."""
        return [(name, name) for name in self.names if name not in self.paths]

    def check_width(self, columns: int) -> None:
        """Raise an error if a table may not have this many columns."""
        if columns > MOST_COLUMNS:
            raise self.error(
                f"there are {columns:,} columns, and the limit is {MOST_COLUMNS:,}.",
                "save the numbers as one column of lists in Parquet or JSON Lines, or as LIBSVM if most are 0",
            )

    @cached_property
    def matrix_places(self) -> dict[str, int]:
        """The index in a chunk's matrix of each column that is stored there, by name."""
        return {name: at for at, name in enumerate(self.matrix_names)}

    def chunk(self, columns: dict[str, pa.Array], lines: Sequence[int] | Array, matrix: Matrix | None = None) -> Chunk:
        """Build a chunk from columns of this file, the rows' line numbers, and any matrix of numbers."""
        origins = np.full(len(lines), self.place(0))
        return Chunk(columns, matrix, self.matrix_places, origins, np.asarray(lines))

    def place(self, number: int | None = None) -> Place:
        """Return the place of a line or row of this file, or of the whole file if `number` is None."""
        number = None if number is None else int(number)
        return Place(self.file.name, line=number) if self.unit == "line" else Place(self.file.name, row=number)

    def error(self, cause: str | Text, *hints: Hint | str, line: int | None = None) -> InputError:
        """Return an error about this file, with its notes, since a misjudged sheet or header is often the cause."""
        return InputError(cause, *hints, place=self.place(line), notes=self.notes)

    def warn(self, cause: str, *hints: Hint) -> None:
        """Add a warning to the notes, unless they have it."""
        self.notes[:] = without_repeats([*self.notes, WarningNote(cause, *hints)])

    @contextmanager
    def binary(self, kind: str, *faults: type[Exception]) -> Iterator[IO[bytes]]:
        """Open the file for random access. Any of the `faults` in the block means that it is not a readable `kind`."""
        with self.file.binary(seekable=True) as stream:
            try:
                yield stream
            except InputError:
                raise
            except faults as error:
                raise self.error(f"this is not a readable {kind} ({error}).") from None

    def require_memory(self, needed: float, hint: str) -> None:
        """Raise an error if a format that is read whole needs more bytes than are available.

        Files for a trained model are not checked, because a service has its own limits on what it is sent.
        """
        if self.purpose.schema is None:
            require_memory(f"reading {self.file.name}", needed, self.purpose.memory_limit, hint)

    @property
    def chunk_bytes(self) -> int:
        """The size in bytes that a chunk should have, given the memory limit."""
        limit = self.purpose.memory_limit
        return min(CHUNK_BYTES, limit // CHUNKS_IN_LIMIT) if limit else CHUNK_BYTES

    def rows_per_chunk(self) -> int:
        """Return how many rows a chunk should have, given the table's width and the length of its rows."""
        by_cells = max(64, min(CHUNK_CELLS, self.chunk_bytes // 8) // max(1, len(self.names)))
        return min(CHUNK_ROWS, by_cells, max(8, self.chunk_bytes // self.row_bytes))


@dataclass(frozen=True)
class Section:
    """A run of rows that can be read on its own."""

    table: Table
    file_number: int
    start: int

    def chunks(self) -> Iterator[tuple[Chunk, Array]]:
        """Yield each chunk without its filler rows, and its rows' positions, which include the file's number."""
        position = (self.file_number << FILE_SHIFT) + self.start
        for chunk in self.table.chunks(self.start):
            fillers = self.table.fillers(chunk)
            chunk = chunk.take(np.flatnonzero(~fillers)) if fillers.any() else replace(chunk, originals={})
            if len(chunk):
                yield chunk, position + np.arange(len(chunk))
            position += len(chunk)


def sections_of(tables: list[Table], first_number: int = 0) -> list[Section]:
    """Return the sections of all the tables, with the files numbered from `first_number`."""
    numbered = enumerate(tables, first_number)
    return [Section(table, number, start) for number, table in numbered for start in table.sections()]


def first_chunk(tables: list[Table]) -> Chunk:
    """Return the first chunk that holds data, or raise an error if the tables have no rows."""
    for section in sections_of(tables):
        for chunk, _ in section.chunks():
            return chunk
    raise tables[0].error("the file is empty: it has a header but no rows.")


def notes_of(tables: list[Table]) -> list[Message]:
    """Return the notes of all the tables, each only once."""
    return without_repeats(note for table in tables for note in table.notes)


# Nested columns. A field of a column of objects becomes a column once an option or a model names its dotted path.


def _objects(chunk: Chunk, column: str) -> list[Any]:
    texts = chunk.column(column).to_pylist()
    return [literal(text.strip()) if isinstance(text, str) and text.lstrip()[:1] == "{" else None for text in texts]


def inner_values(chunk: Chunk, column: str) -> dict[str, list[Any]]:
    """Map each dotted path into a column of objects to the values that it has in the chunk's first rows."""
    found = defaultdict(list)
    for record in _objects(chunk.head(ROWS_CONSULTED), column):
        for path, value in paths_in(record):
            found[f"{column}.{path}"].append(value)
    return found


def _value(record: Any, path: str) -> Any:
    with suppress(KeyError):
        return value_at(record, path)
    return None


# Tables that a person or a survey tool laid out.


def filled_width(row: Sequence[Any]) -> int:
    """Return the length of a row without its trailing empty cells."""
    return max((at + 1 for at, cell in enumerate(row) if cells.string(cell)), default=0)


def _is_number(text: str) -> bool:
    try:
        cells.number(text.replace(",", "."))
    except ValueError:
        return False
    return not cells.is_missing(text)


def _heading(cell: Any) -> str:
    return cells.string(cell).replace("\n", " ")


def _spells_out(header: list[str], below: list[list[str]]) -> bool:
    """Return whether the first row below repeats the header in plainer words, as `Ticket ID` does `TicketID`.

    Data can resemble its header too, but then it has numbers, or values that come again further down.
    """
    if not below or any(map(_is_number, below[0])):
        return False
    pairs = enumerate(zip(header, below[0], strict=False))
    alike = [at for at, (name, cell) in pairs if name != cell and name.casefold() == "".join(cell.split()).casefold()]
    if len(alike) < 2 or any(row[at : at + 1] == [below[0][at]] for row in below[1:] for at in alike):
        return False
    same = [name.casefold() for name in header] == [cell.casefold() for cell in below[0][: len(header)]]
    return same or any(" " in below[0][at] for at in alike)


def _gives_units(below: list[list[str]]) -> bool:
    """Return whether the first row below the header holds no data, but units such as `°C` above numbers."""
    if len(below) <= FEWEST_UNDER_UNITS:
        return False
    units = 0
    for at, cell in enumerate(below[0]):
        if cells.is_missing(cell) and cell != "-":  # A dash is the unit of a plain number.
            continue
        if not _UNIT.fullmatch(cell) or _is_number(cell):
            return False
        under = [row[at] for row in below[1:] if row[at:] and not cells.is_missing(row[at])]
        if cell in under:
            return False
        is_marked_as_unit = cell == "-" or cell[0] in "[("
        if under and all(map(_is_number, under)):
            units += 1
        elif not is_marked_as_unit and not all(text[0].isdigit() for text in under):  # Dates may have a unit too.
            return False
    return units > 0


def empty_rows(chunk: Chunk) -> Array:
    """Return a mask of the rows whose cells are all blank."""
    found = np.ones(len(chunk), bool) if chunk.matrix is None else np.isnan(chunk.matrix).all(axis=1)
    for column in chunk.columns.values():
        found = found & blank(column)
        if not found.any():
            break
    return found


class LaidOutTable(Table):
    """A CSV file or a sheet, which may have titles, empty rows, totals, and a header that is repeated or missing."""

    totals_line: int | None = None  # once it has been found

    def take_header(self, head: Head) -> int:
        """Find the header and name the columns. Return the index in `head` of the first row below the header."""
        rows = [list(map(_heading, row)) for _, row in head]
        at = self._header_place(head, [[cell for cell in row if cell] for row in rows])
        header = rows[at][: filled_width(rows[at])]
        more = []
        if self.dialect.no_header:
            header = [f"column {place + 1}" for place in range(max(map(filled_width, rows)))]
            self.nameless = True
            if rows[at][: len(header)] != header:  # the row is data, unless it holds these very names
                at -= 1
        else:
            more = self._more_header_rows(header, list(filter(any, rows[at + 1 :])))
        self.header_rows = [header, *more]
        self.name_columns(header)
        return at + 1

    def _more_header_rows(self, header: list[str], below: list[list[str]]) -> list[list[str]]:
        """Return the rows below the header that belong to it, and note them."""
        count = tools.more_header_rows(header, below)
        hints = []
        if not count and self.dialect.header_row is None and (_spells_out(header, below) or _gives_units(below)):
            count = 1
            hints = [use("with the header's own number if that is data", header_row=None)]
        if count:
            rows = "row" if count == 1 else f"{count} rows"
            self.warn(f"Took the {rows} below the header of {self.file.name} for more of it.", *hints)
        return below[:count]

    def name_columns(self, header: list[str]) -> None:
        """Set the columns' names from a header. Blank headers get a name, and repeated ones share a column."""
        self.headers = [(text or f"{UNNAMED}{at}", text) for at, text in enumerate(header)]
        self.places: dict[str, list[int]] = {}  # in the file, by name
        for at, (name, _) in enumerate(self.headers):
            self.places.setdefault(name, []).append(at)
        self.names = list(self.places)
        self.shared = {name for name, places in self.places.items() if len(places) > 1}

    def _header_place(self, head: Head, filled: list[list[str]]) -> int:
        """Return the index of the header in `head`. `filled` has the non-empty cells of each of those rows."""
        if not any(filled):
            raise self.error("the file is empty.")
        first = at = next(at for at, row in enumerate(filled) if row)
        if given := self.dialect.header_row:
            at = next((at for at, (line, _) in enumerate(head) if line >= given), -1)
            if at < 0 or not filled[at]:
                raise self.error("there is no header here.", use("with another number", header_row=None), line=given)
        elif self.dialect.no_header:
            return first
        elif wide := [at for at, row in enumerate(filled) if len(row) > max(1, max(map(len, filled)) // 2)]:
            # A title fills few cells. The row after it is the header only if it reads like one.
            at = first if any(map(_is_number, filled[wide[0]])) else wide[0]
        if at > first:
            guess = f"Took {self.unit} {head[at][0]} of {self.file.name} as the header."
            self.warn(guess, use("if it is not", header_row=None))
        counting = ([str(n + base) for n in range(len(filled[at]))] for base in (0, 1))
        if not given and all(map(_is_number, filled[at])) and filled[at] not in counting:
            problem = "this row holds only numbers, so the header seems to be missing."
            raise self.error(problem, "add one", use(no_header=True), line=head[at][0])
        return at

    def gathered(
        self, columns: Sequence[pa.Array], lines: Sequence[int] | Array, originals: Sequence[Any] | None = None
    ) -> Chunk:
        """Build a chunk from columns in the file's order. Those that share a header become one column of lists."""
        merged, written = {}, {}
        for name, places in self.places.items():
            parts = [columns[at] for at in places]
            merged[name] = tools.shared_column(parts) if name in self.shared else parts[0]
            if originals or name in self.shared:
                written[name] = [originals[at] for at in places] if originals else parts
        return replace(self.chunk(merged, lines), originals=written)

    def fillers(self, chunk: Chunk) -> Array:
        found = empty_rows(chunk)
        for last in np.flatnonzero(~found)[-1:].tolist():
            line = chunk.lines[last]
            if not self.totals_line and self._closes_with_totals(chunk, last):
                self.totals_line = line
                self.warn(f"Left out {self.unit} {line} of {self.file.name}, which holds totals.")
            found[last] = line == self.totals_line
        for row in self._may_be_headers(chunk):
            found[row] |= self._is_header(chunk, row)
        return found

    def _closes_with_totals(self, chunk: Chunk, row: int) -> bool:
        """Return whether a row is the file's last, and holds only a word such as "Total" and numbers.

        The word could be data, so one of any numbers must be the sum of its column, or the count of the rows.
        """
        filled = {name: text for name, column in chunk.columns.items() if (text := spelt(column[row].as_py()))}
        figures = [name for name, text in filled.items() if not _TOTAL.fullmatch(text)]
        # In one column, or in a list of labels, which is read with no header, the word alone is data.
        if not figures and (len(self.names) == 1 or self.dialect.no_header):
            return False
        if len(figures) == len(filled):
            return False
        own = np.array([self._number(filled[name]) for name in figures])
        rows_above, sums_above = -1, -own
        for part in self.chunks():
            lines = part.lines[~empty_rows(part)]
            if (lines > chunk.lines[row]).any():
                return False
            rows_above += len(lines)
            sums_above += [np.nansum(list(map(self._number, part.column(name).to_pylist()))) for name in figures]
        adds_up = (np.isclose(own, sums_above, rtol=1e-4) | (own == rows_above)) & (abs(own) > 1)  # Flags do by chance.
        return not figures or bool(adds_up.any() and not np.isnan(own).any())

    def _number(self, cell: Any) -> float:
        """Return a cell's number, or NaN if it has none."""
        for mark in (self.dialect.decimal or ("," if self.dialect.delimiter == ";" else "."), "."):
            with suppress(ValueError):
                return cells.number(cell, mark)
        return np.nan

    def _may_be_headers(self, chunk: Chunk) -> list[int]:
        """Return the indices of the rows that may repeat the header, judged quickly from one column."""
        plain = [at for at, (name, text) in enumerate(self.headers) if text and name not in self.shared]
        # A row of units may be blank in the first column.
        plain.sort(key=lambda at: not all(any(row[at : at + 1]) for row in self.header_rows))
        column = chunk.column(self.headers[plain[0]][0]) if plain and len(self.names) > 1 else None
        if column is None or not pa.types.is_string(column.type):
            return []
        headings = pa.array({cell.strip(_PADDING) for row in self.header_rows for cell in row if cell}, pa.string())
        return np.flatnonzero(pc.is_in(pc.utf8_trim(column, _PADDING), headings)).tolist()

    def _is_header(self, chunk: Chunk, row: int) -> bool:
        """Return whether a row repeats a header row, and note it. A header in another order is an error."""
        places = {at: name for name, [at, *more] in self.places.items() if name in chunk.columns and not more}
        found = [_heading(chunk.columns[name][row].as_py()).strip(_PADDING) for name in places.values()]
        padded = (header + [""] * len(self.headers) for header in self.header_rows)
        headers = [[header[at].strip(_PADDING) for at in places] for header in padded]
        if found not in headers and sorted(found) == sorted(headers[0]):
            problem = "a second header, with the columns in another order."
            raise self.error(problem, "give the two exports as two files", line=chunk.lines[row])
        if found == headers[0]:
            self.warn(f"Left out the rows of {self.file.name} that repeat its header.")
        return found in headers
