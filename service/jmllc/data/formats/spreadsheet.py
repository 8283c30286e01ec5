"""Excel and OpenDocument workbooks."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from jmllc.core.arrays import slices
from jmllc.data.formats.headers import BEYOND_HEADER, HEAD_ROWS, NAME_OR_CLEAR, LaidOutTable, filled_width
from jmllc.data.formats.stray_cells import compacted
from jmllc.data.formats.table import Chunk
from jmllc.data.values import typed_column
from jmllc.errors import listed
from jmllc.model.inputs import cells
from jmllc.problems import Doubt, quoted, use

Range = tuple[tuple[int, int], tuple[int, int]]  # the first and last (row, column), counted from 0


class Spreadsheet(LaidOutTable):
    unit = "row"

    def survey(self) -> None:
        rows, self.lines, merged = self._cells()
        while rows and not filled_width(rows[-1]):
            rows.pop()
        head = islice(zip(self.lines, rows, strict=False), HEAD_ROWS + (self.dialect.header_row or 0))
        below = self.take_header([(line, [cells.string(cell) for cell in row]) for line, row in head])
        self._unmerge(rows, merged, below)
        self.rows, self.lines = rows[below:], self.lines[below : len(rows)]
        for line, row in zip(self.lines, self.rows, strict=True):
            if filled_width(row[len(self.written) :]):
                raise self.error(BEYOND_HEADER, *NAME_OR_CLEAR, line=line)

    def _cells(self) -> tuple[list[list[Any]], list[int], list[Range]]:
        """The rows, their numbers, and the merged ranges."""
        try:
            with self.file.binary(seekable=True) as stream:
                content, real_row = compacted(self, stream)
                sheet = self._sheet(CalamineWorkbook.from_filelike(content))
            rows = sheet.to_python(skip_empty_area=False) if sheet else []
            return rows, [real_row(at + 1) for at in range(len(rows))], (sheet and sheet.merged_cell_ranges) or []
        except CalamineError as error:
            raise self.error(f"this is not a readable workbook ({error}).") from None

    def _sheet(self, book: CalamineWorkbook) -> CalamineSheet | None:
        """The one that is named, or else the first that the user can see."""
        used = [sheet for sheet in book.sheets_metadata if book.get_sheet_by_name(sheet.name).height]
        visible = [sheet.name for sheet in used if sheet.visible == SheetVisibleEnum.Visible]
        names = [sheet.name for sheet in used]
        name = self.dialect.sheet or next(iter(visible or names), None)
        if name is None:
            return None
        if name not in names:
            raise self.error(
                f"there is no sheet {quoted(name)} with any cells. There are: {listed(names)}.", use(sheet=None)
            )
        if len(names) > 1 and not self.dialect.sheet:
            guess = f"Read the sheet {quoted(name)}."
            self.notes.append(Doubt(guess, use(f"to read another of {listed(names)}", sheet=None)))
        return book.get_sheet_by_name(name)

    def _unmerge(self, rows: list[list[Any]], merged: list[Range], below: int) -> None:
        """A merged cell is stored once. It holds for each of its rows, and in the header for each of its columns."""
        header = [text for _, text in self.written]
        for (top, left), (bottom, right) in merged:
            if top == below - 1 and left < len(header) and not self.dialect.no_header:
                header[left : right + 1] = [header[left]] * (min(right + 1, len(rows[top])) - left)
            elif below <= top < len(rows) and left < len(rows[top]):
                for row in rows[top + 1 : bottom + 1]:
                    row[left] = rows[top][left]
        self.name_columns(header)

    def chunks(self, start: int = 0) -> Iterator[Chunk]:
        for part in slices(len(self.rows), self.rows_per_chunk()):
            written = [[_value(row[at]) for row in self.rows[part]] for at in range(len(self.written))]
            yield self.gathered(list(map(typed_column, written)), self.lines[part], written)


def _value(cell: Any) -> Any:
    """A workbook stores whole numbers as floats, and empty cells as empty strings."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return None if cell == "" else cell
