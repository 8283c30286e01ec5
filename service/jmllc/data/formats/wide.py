"""Text tables with thousands of columns. An array for each would take many times the room of its few cells."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from jmllc.core.arrays import Array
from jmllc.data.columns.conversion import attempt, plain_floats
from jmllc.data.formats.headers import LaidOutTable
from jmllc.data.formats.table import Chunk
from jmllc.errors import CellError
from jmllc.model.inputs import cells
from jmllc.model.inputs.cells import DecimalMark

WIDE = 2000
EDGE = 20  # the columns at each end, where ids and labels usually are, are read one by one
PROBED_ROWS = 20


def _decimal(table: LaidOutTable) -> DecimalMark:
    return table.dialect.decimal or "."


def _floats(table: LaidOutTable, rows: list[list[str]], places: list[int]) -> Array | None:
    found = plain_floats(pa.array([row[at] for row in rows for at in places], pa.string()), _decimal(table))
    return None if found is None else found.reshape(len(rows), len(places))


def number_columns(table: LaidOutTable, head: list[list[str]]) -> list[int]:
    """The places of the columns to read together as a matrix, if the table is wide."""
    width = len(table.written)
    rows = [row for row in head[:PROBED_ROWS] if len(row) >= width]
    if width <= WIDE or table.shared or not rows:
        return []

    def numeric(places: list[int]) -> list[int]:
        if _floats(table, rows, places) is not None:
            return places
        half = len(places) // 2
        return numeric(places[:half]) + numeric(places[half:]) if half else []

    if table.dialect.delimiter == ";" and not table.dialect.decimal:  # a point may then mark thousands
        commas = any("," in cell for cell in rows[0][EDGE:-EDGE])
        table.dialect = replace(table.dialect, decimal="," if commas else None)
    return numeric(list(range(EDGE, width - EDGE)))


def wide_chunk(table: LaidOutTable, numbers: list[int], rows: list[list[str]], lines: list[int]) -> Chunk:
    matrix = np.empty((len(rows), len(numbers)))
    for at, (row, line) in enumerate(zip(rows, lines, strict=True)):
        quick = _floats(table, [row], numbers)
        matrix[at] = [_number(table, row, place, line) for place in numbers] if quick is None else quick
    others = [(at, name) for at, (name, _) in enumerate(table.written) if name not in table.matrix_places]
    return table.chunk({name: pa.array([row[at] for row in rows], pa.string()) for at, name in others}, lines, matrix)


def _number(table: LaidOutTable, row: list[str], place: int, line: int) -> float:
    name, header = table.written[place]
    if row[place] == header:  # a repeated header, which is left out later
        return np.nan
    if (value := attempt(cells.number, row[place], _decimal(table))) is None:
        raise CellError(table.place(line), name, row[place], "is not a number, as those above are.")
    return value
