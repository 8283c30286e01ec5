"""What every reader gives: named columns, in chunks of cells that have no meaning yet."""

import json
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa

from jmllc.core.arrays import Array, Matrix, as_dense, stacked
from jmllc.data.files import File
from jmllc.errors import CellError, InputError, listed
from jmllc.model.inputs import cells
from jmllc.model.inputs.reading import Dialect
from jmllc.model.inputs.schema import FeatureType, Schema

CHUNK_CELLS = 2**20
CHUNK_ROWS = 2**15
Role = Literal["train", "test"]


@dataclass(frozen=True)
class Chunk:
    columns: dict[str, pa.Array]
    matrix: Matrix | None  # the columns of formats that store numbers together, often sparsely
    matrix_places: dict[str, int]
    origins: Array  # with `lines`, where each row came from: "tickets.csv, line" and 7
    lines: Array

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Array) -> Self:
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        matrix = None if self.matrix is None else self.matrix[rows]
        return type(self)(columns, matrix, self.matrix_places, self.origins[rows], self.lines[rows])

    @classmethod
    def joined(cls, chunks: Sequence[Self]) -> Self:
        first = chunks[0]
        columns = {name: _joined_column([chunk.columns[name] for chunk in chunks]) for name in first.columns}
        matrix = None if first.matrix is None else stacked([chunk.matrix for chunk in chunks], 0)
        origins, lines = stacked([c.origins for c in chunks], 0), stacked([c.lines for c in chunks], 0)
        return cls(columns, matrix, first.matrix_places, origins, lines)

    def column(self, name: str) -> pa.Array:
        if name in self.columns:
            return self.columns[name]
        assert self.matrix is not None
        return pa.array(as_dense(self.matrix[:, [self.matrix_places[name]]])[:, 0], from_pandas=True)

    def place(self, row: int) -> str:
        return f"{self.origins[row]} {self.lines[row]}"

    def error(self, row: int, name: str, problem: str) -> CellError:
        cell = self.column(name)[row].as_py()
        return CellError(
            self.place(row), name, cell, "repeats the header. Delete the row." if cell == name else problem
        )


def _joined_column(parts: list[pa.Array]) -> pa.Array:
    if len({part.type for part in parts}) == 1:
        return pa.concat_arrays(parts)
    return column_of([value for part in parts for value in part.to_pylist()])


def _for_json(value: Any) -> Any:
    if isinstance(value, set):
        return sorted(value, key=str)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def _spelt(value: Any) -> str | None:
    if isinstance(value, list | tuple | set | dict | np.ndarray):
        return json.dumps(value, ensure_ascii=False, default=_for_json)
    text = value.isoformat() if isinstance(value, date) else cells.string(value)
    # A fourth decimal keeps a real number from looking like thousands, should its neighbours have decimal commas.
    return text + "0" if isinstance(value, float) and re.search(r"\.\d{3}$", text) else text


def column_of(values: Sequence[Any]) -> pa.Array:
    """Python values as a column: of numbers if they all are, and otherwise of their spellings."""
    kinds = set(map(type, values)) - {type(None)}
    try:
        if kinds and kinds <= {int, float}:
            return pa.array(values, pa.int64() if kinds == {int} else pa.float64(), from_pandas=True)
    except (OverflowError, pa.ArrowInvalid):
        pass  # too long for 64 bits, and so a code
    return pa.array(values if kinds <= {str} else [_spelt(value) for value in values], pa.string())


@dataclass(frozen=True)
class Purpose:
    """What a file is opened for. Later files are read for a model's `schema`."""

    role: Role = "train"
    schema: Schema | None = None


class Table(ABC):
    """One file. A reader finds its columns when it is made, and holds nothing open, so it can be sent to a worker."""

    unit = "line"
    nameless = False  # whether the file's features have only positions

    def __init__(self, file: File, dialect: Dialect, purpose: Purpose) -> None:
        self.file, self.dialect, self.purpose = file, dialect, purpose
        self.names: list[str] = []
        self.matrix_names: list[str] = []
        self.declared: dict[str, FeatureType] = {}
        self.own_labels: list[str] = []  # the label columns, where the file says
        self.notes: list[str] = []
        self.survey()
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise self.error(f"duplicate column names: {listed(repeated)}. Give each column its own name.")

    @abstractmethod
    def survey(self) -> None:
        """Find the columns, and settle what the dialect left open."""

    @abstractmethod
    def chunks(self, start: int = 0) -> Iterator[Chunk]:
        """The rows of the section that begins at row `start`."""

    def sections(self) -> list[int]:
        """The first rows of the sections that can be read on their own."""
        return [0]

    @cached_property
    def matrix_places(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.matrix_names)}

    def chunk(self, columns: dict[str, pa.Array], lines: Sequence[int] | Array, matrix: Matrix | None = None) -> Chunk:
        origins = np.array([f"{self.file.name}, {self.unit}"], object).repeat(len(lines))
        return Chunk(columns, matrix, self.matrix_places, origins, np.asarray(lines))

    def error(self, problem: str, line: int | None = None) -> InputError:
        """With the notes, since a wrong guess at the sheet or the header is often the cause."""
        place = self.file.name if line is None else f"{self.file.name}, {self.unit} {line}"
        return InputError("\n".join([f"{place}: {problem}", *self.notes]))

    def rows_per_chunk(self) -> int:
        return max(64, min(CHUNK_ROWS, CHUNK_CELLS // max(1, len(self.names))))
