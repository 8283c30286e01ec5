"""What every reader gives: named columns, in chunks of cells that have no meaning yet."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self, cast

import numpy as np
import pyarrow as pa

from jmllc.core.arrays import Array, Matrix, as_dense, size_in_bytes, stacked
from jmllc.data.dataset import FILE_SHIFT
from jmllc.data.files.file import File
from jmllc.data.own_files import added_columns, download_columns
from jmllc.data.values import joined_column, spelt_column
from jmllc.errors import CellError, InputError, listed
from jmllc.memory import require_memory
from jmllc.model.inputs.reading import Dialect
from jmllc.model.inputs.schema import FeatureType, Schema
from jmllc.problems import Cure, Message, Place, Text, without_repeats

CHUNK_CELLS = 2**20
CHUNK_ROWS = 2**15
CHUNK_BYTES = 2**23
CHUNKS_IN_LIMIT = 256  # several are in hand at once, each in several forms
MOST_COLUMNS = 100_000
OWN_NAMES = "give each column its own name"
Role = Literal["train", "test"]


@dataclass(frozen=True)
class Chunk:
    columns: dict[str, pa.Array]  # of numbers, booleans or strings; or of lists of floats, too many to spell out
    matrix: Matrix | None  # the columns of formats that store numbers together, often sparsely
    matrix_places: dict[str, int]
    origins: Array  # with `lines`, where each row came from: a place in its file, and its own number there
    lines: Array
    # Where `columns` has respelt a column's cells, or gathered several columns: those that the file has.
    originals: dict[str, list[Any]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def size_in_bytes(self) -> int:
        matrix = 0 if self.matrix is None else size_in_bytes(self.matrix)
        return matrix + sum(int(column.nbytes) for column in self.columns.values())

    def take(self, rows: Array) -> Self:
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        matrix = None if self.matrix is None else self.matrix[rows]
        return type(self)(columns, matrix, self.matrix_places, self.origins[rows], self.lines[rows])

    def head(self, count: int) -> Self:
        return self if len(self) <= count else self.take(np.arange(count))

    @classmethod
    def joined(cls, chunks: Sequence[Self]) -> Self:
        first = chunks[0]
        columns = {name: joined_column([chunk.columns[name] for chunk in chunks]) for name in first.columns}
        matrix = None if first.matrix is None else stacked([chunk.matrix for chunk in chunks], 0)
        origins, lines = stacked([c.origins for c in chunks], 0), stacked([c.lines for c in chunks], 0)
        return cls(columns, matrix, first.matrix_places, origins, lines)

    def column(self, name: str) -> pa.Array:
        """As numbers, booleans or strings."""
        if (column := self.columns.get(name)) is not None:
            return spelt_column(column.to_pylist()) if pa.types.is_list(column.type) else column
        assert self.matrix is not None
        return pa.array(as_dense(self.matrix[:, [self.matrix_places[name]]])[:, 0], from_pandas=True)

    def as_written(self, name: str) -> list[Sequence[Any]]:
        """The cells of each of the file's columns that has this name."""
        columns = self.originals.get(name) or [self.column(name)]
        return [column.to_pylist() if isinstance(column, pa.Array) else column for column in columns]

    def place(self, row: int) -> Place:
        origin, number = cast(Place, self.origins[row]), int(self.lines[row])
        return replace(origin, row=number) if origin.line is None else replace(origin, line=number)

    def error(self, row: int, name: str, cause: str, *cures: Cure | str) -> CellError:
        if (cell := self.column(name)[row].as_py()) == name:
            cause, cures = "repeats the header.", ("delete the row",)
        return CellError(self.place(row), name, cell, cause, *cures)


@dataclass(frozen=True)
class Purpose:
    """What a file is opened for. Later files are read for a model's `schema`."""

    role: Role = "train"
    schema: Schema | None = None
    memory_limit: int | None = None
    indices: Array | None = None  # LIBSVM: those that any of the job's files uses
    paths: tuple[str, ...] = ()  # names and globs that may lead into objects


class Table(ABC):
    """One file. A reader finds its columns when it is made, and holds nothing open, so it can be sent to a worker."""

    unit = "line"
    row_bytes = 1  # where a reader knows that rows are long
    nameless = False  # whether the file's features have only positions

    def __init__(self, file: File, dialect: Dialect, purpose: Purpose) -> None:
        self.file, self.dialect, self.purpose = file, dialect, purpose
        self.names: list[str] = []
        self.matrix_names: list[str] = []
        self.declared: dict[str, FeatureType] = {}
        self.written: list[tuple[str, str]] = []  # see `headers`
        self.shared: set[str] = set()  # the headers that several columns have
        self.arrow_types: dict[str, pa.DataType] = {}
        self.class_names: dict[str, list[str]] = {}  # what a column's whole numbers stand for, where the file says
        self.own_labels: list[str] = []  # the label columns, where the file says
        self.own_id: str | None = None  # likewise
        self.paths: dict[str, str] = {}  # the columns that lie inside objects, each with the column of those
        self.index_range: list[int] = []  # see `Schema`
        self.notes: list[Message] = []
        self.survey()
        self.check_width(len(self.names) - len(self.matrix_names))
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise self.error(f"duplicate column names: {listed(repeated)}.", OWN_NAMES)
        names = [name for name in self.names if name not in self.matrix_places] if self.matrix_names else self.names
        self.download = download_columns(names)  # if this is the queue's download, the column of each of its fields
        self.added = added_columns(names, self.download)
        if self.download:
            self.own_labels = [self.download["labels"]]

    @abstractmethod
    def survey(self) -> None:
        """Find the columns, and settle what the dialect left open."""

    @abstractmethod
    def chunks(self, start: int = 0) -> Iterator[Chunk]:
        """The rows of the section that begins at row `start`."""

    def sections(self) -> list[int]:
        """The first rows of the sections that can be read on their own."""
        return [0]

    def fillers(self, chunk: Chunk) -> Array:
        """Which rows hold no data: the empty ones, and repeats of the header."""
        return np.zeros(len(chunk), bool)

    @property
    def headers(self) -> list[tuple[str, str]]:
        """The name of each column as the file has it, and its header as written."""
        return self.written or [(name, name) for name in self.names]

    def check_width(self, columns: int) -> None:
        if columns > MOST_COLUMNS:
            raise self.error(
                f"there are {columns:,} columns, and the limit is {MOST_COLUMNS:,}.",
                "save the numbers as one column of lists in Parquet or JSON Lines, or as LIBSVM if most are 0",
            )

    @cached_property
    def matrix_places(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.matrix_names)}

    def chunk(self, columns: dict[str, pa.Array], lines: Sequence[int] | Array, matrix: Matrix | None = None) -> Chunk:
        origins = np.array([self.place(0)], object).repeat(len(lines))
        return Chunk(columns, matrix, self.matrix_places, origins, np.asarray(lines))

    def place(self, number: int | None = None) -> Place:
        number = None if number is None else int(number)
        return Place(self.file.name, line=number) if self.unit == "line" else Place(self.file.name, row=number)

    def error(self, cause: str | Text, *cures: Cure | str, line: int | None = None) -> InputError:
        """With the notes, since a wrong guess at the sheet or the header is often the cause."""
        return InputError(cause, *cures, place=self.place(line), notes=self.notes)

    def require_memory(self, needed: float, cure: str) -> None:
        """For the formats that are read whole. A service has its own limits on what it is sent."""
        if self.purpose.schema is None:
            require_memory(f"reading {self.file.name}", needed, self.purpose.memory_limit, cure)

    @property
    def chunk_bytes(self) -> int:
        limit = self.purpose.memory_limit
        return min(CHUNK_BYTES, limit // CHUNKS_IN_LIMIT) if limit else CHUNK_BYTES

    def rows_per_chunk(self) -> int:
        by_cells = max(64, min(CHUNK_CELLS, self.chunk_bytes // 8) // max(1, len(self.names)))
        return min(CHUNK_ROWS, by_cells, max(8, self.chunk_bytes // self.row_bytes))


@dataclass(frozen=True)
class Section:
    """A run of rows that can be read on its own."""

    table: Table
    file_number: int
    start: int

    def chunks(self) -> Iterator[tuple[Chunk, Array]]:
        """Each chunk of the rows that hold data, with their positions."""
        position = (self.file_number << FILE_SHIFT) + self.start
        for chunk in self.table.chunks(self.start):
            fillers = self.table.fillers(chunk)
            chunk = chunk.take(np.flatnonzero(~fillers)) if fillers.any() else replace(chunk, originals={})
            if len(chunk):
                yield chunk, position + np.arange(len(chunk))
            position += len(chunk)


def sections_of(tables: list[Table], first_number: int = 0) -> list[Section]:
    numbered = enumerate(tables, first_number)
    return [Section(table, number, start) for number, table in numbered for start in table.sections()]


def first_chunk(tables: list[Table]) -> Chunk:
    for section in sections_of(tables):
        for chunk, _ in section.chunks():
            return chunk
    raise tables[0].error("the file is empty: it has a header but no rows.")


def notes_of(tables: list[Table]) -> list[Message]:
    return without_repeats(note for table in tables for note in table.notes)
