"""Tables that a person or a survey tool laid out: titles, empty rows, and headers that repeat or are missing."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jmllc.core.arrays import Array
from jmllc.data import tools
from jmllc.data.formats.table import Chunk, Table
from jmllc.data.values import blank
from jmllc.model.inputs import cells
from jmllc.problems import Doubt, use

UNNAMED = "Unnamed: "  # pandas' spelling, so that its index column has one name however it was saved
HEAD_ROWS = 100
BEYOND_HEADER, NAME_OR_CLEAR = "a cell lies beyond the last column of the header.", ("name its column", "clear it")
_PADDING = ' \t\r\n\xa0\ufeff"'  # a pasted export brings its byte-order mark, which hides its first quote

_UNIT = re.compile(r"[\[(].{1,24}[\])]|(1/)?\D\S{0,11}( \S{1,8})?")
FEWEST_UNDER_UNITS = 3  # rows

Head = list[tuple[int, list[str]]]  # a file's first rows, with their line numbers


def filled_width(row: Sequence[Any]) -> int:
    return max((at + 1 for at, cell in enumerate(row) if cells.string(cell)), default=0)


def _is_number(text: str) -> bool:
    try:
        cells.number(text.replace(",", "."))
    except ValueError:
        return False
    return not cells.is_missing(text)


def _heading(cell: Any) -> str:
    return " ".join(cells.string(cell).split("\n"))


def _spells_out(header: list[str], below: list[list[str]]) -> bool:
    """Whether the first row below is the header again in plainer words, as `Ticket ID` is of `TicketID`.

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
    """Whether the first row below the header has units, such as `°C`, over the columns of numbers, and no data."""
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


class LaidOutTable(Table):
    def take_header(self, head: Head) -> int:
        """Name the columns. Gives the place in `head` of the first row below the header."""
        rows = [list(map(_heading, row)) for _, row in head]
        at = self._header_place(head, [[cell for cell in row if cell] for row in rows])
        header = rows[at][: filled_width(rows[at])]
        self.header_rows = [header]
        if self.dialect.no_header:
            header = [f"column {place + 1}" for place in range(max(map(filled_width, rows)))]
            self.header_rows, self.nameless = [header], True
            at -= rows[at][: len(header)] != header
        else:
            below = [row for row in rows[at + 1 :] if any(row)]
            self.header_rows += self._more_header_rows(header, below)
        self.name_columns(header)
        return at + 1

    def _more_header_rows(self, header: list[str], below: list[list[str]]) -> list[list[str]]:
        count, cures = tools.more_header_rows(header, below) or 0, []
        if not count and self.dialect.header_row is None and (_spells_out(header, below) or _gives_units(below)):
            count, cures = 1, [use("with the header's own number if that is data", header_row=None)]
        if count:
            rows = "row" if count == 1 else f"{count} rows"
            self.notes.append(Doubt(f"Took the {rows} below the header of {self.file.name} for more of it.", *cures))
        return below[:count]

    def name_columns(self, header: list[str]) -> None:
        self.written = [(name or f"{UNNAMED}{place}", name) for place, name in enumerate(header)]
        counts = Counter(name for name, _ in self.written)
        self.names, self.shared = list(counts), {name for name, count in counts.items() if count > 1}

    def _header_place(self, head: Head, filled: list[list[str]]) -> int:
        if not any(filled):
            raise self.error("the file is empty.")
        first = at = next(at for at, row in enumerate(filled) if row)
        if self.dialect.header_row is not None:
            at = next((at for at, (line, _) in enumerate(head) if line >= self.dialect.header_row), -1)
            if at < 0 or not filled[at]:
                raise self.error(
                    "there is no header here.",
                    use("with another number", header_row=None),
                    line=self.dialect.header_row,
                )
        elif self.dialect.no_header:
            return first
        elif wide := [at for at, row in enumerate(filled) if len(row) > max(1, max(map(len, filled)) // 2)]:
            # A title fills few cells. The row after it is the header only if it reads like one.
            at = first if any(map(_is_number, filled[wide[0]])) else wide[0]
        if at > first:
            guess = f"Took {self.unit} {head[at][0]} of {self.file.name} as the header."
            self.notes.append(Doubt(guess, use("if it is not", header_row=None)))
        counting = ([str(n + base) for n in range(len(filled[at]))] for base in (0, 1))
        if self.dialect.header_row is None and all(map(_is_number, filled[at])) and filled[at] not in counting:
            problem = "this row holds only numbers, so the header seems to be missing."
            raise self.error(problem, "add one", use(no_header=True), line=head[at][0])
        return at

    def gathered(
        self, columns: Sequence[pa.Array], lines: Sequence[int] | Array, originals: Sequence[Any] | None = None
    ) -> Chunk:
        """A chunk of the columns as they are written. Those that share a header become one column of lists."""
        by_name: dict[str, list[pa.Array]] = {}
        written: dict[str, list[Any]] = {}
        for at, (name, _) in enumerate(self.written):
            by_name.setdefault(name, []).append(columns[at])
            if originals or name in self.shared:
                written.setdefault(name, []).append((originals or columns)[at])
        merged = {
            name: tools.shared_column(parts) if name in self.shared else parts[0] for name, parts in by_name.items()
        }
        return replace(self.chunk(merged, lines), originals=written)

    def fillers(self, chunk: Chunk) -> Array:
        found = np.ones(len(chunk), bool) if chunk.matrix is None else np.isnan(chunk.matrix).all(axis=1)
        for column in chunk.columns.values():
            if not (found := found & blank(column)).any():
                break
        for row in self._may_be_headers(chunk):
            found[row] |= self._is_header(chunk, int(row))
        return found

    def _may_be_headers(self, chunk: Chunk) -> Array:
        plain = [at for at, (name, text) in enumerate(self.written) if text and name not in self.shared]
        # A row of units may be blank in the first column.
        plain.sort(key=lambda at: not all(any(row[at : at + 1]) for row in self.header_rows))
        column = chunk.column(self.written[plain[0]][0]) if plain and len(self.names) > 1 else None
        if column is None or not pa.types.is_string(column.type):
            return np.zeros(0, int)
        headings = pa.array({cell.strip(_PADDING) for row in self.header_rows for cell in row if cell}, pa.string())
        return np.flatnonzero(pc.is_in(pc.utf8_trim(column, _PADDING), headings).to_numpy(zero_copy_only=False))

    def _is_header(self, chunk: Chunk, row: int) -> bool:
        places = [at for at, (name, _) in enumerate(self.written) if name in chunk.columns and name not in self.shared]
        found = [_heading(chunk.columns[self.written[at][0]][row].as_py()).strip(_PADDING) for at in places]
        padded = (header + [""] * len(self.written) for header in self.header_rows)
        headers = [[header[at].strip(_PADDING) for at in places] for header in padded]
        if found not in headers and sorted(found) == sorted(headers[0]):
            problem = "a second header, with the columns in another order."
            raise self.error(problem, "give the two exports as two files", line=chunk.lines[row])
        if found in headers[:1] and self.repeated_header not in self.notes:
            self.notes.append(self.repeated_header)
        return found in headers

    @cached_property
    def repeated_header(self) -> Doubt:
        return Doubt(f"Left out the rows of {self.file.name} that repeat its header.")
