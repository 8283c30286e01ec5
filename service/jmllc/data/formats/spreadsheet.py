"""Excel and OpenDocument workbooks."""

from collections.abc import Iterator
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from jmllc.core.arrays import slices
from jmllc.data.formats.headers import filled_width, find_header
from jmllc.data.table import Chunk, Table, column_of
from jmllc.errors import listed, quoted
from jmllc.model.inputs import cells


class Spreadsheet(Table):
    unit = "row"

    def survey(self) -> None:
        rows = list(enumerate(self._sheet(), 1))
        head = rows[: 100 + (self.dialect.header_row or 0)]
        at, self.names = find_header(self, [(line, [cells.string(cell) for cell in row]) for line, row in head])
        self.rows = [(line, row) for line, row in rows[at + 1 :] if filled_width(row)]
        for line, row in self.rows:
            if filled_width(row[len(self.names) :]):
                raise self.error("a cell lies beyond the last column of the header. Name its column.", line)

    def _sheet(self) -> list[list[Any]]:
        try:
            with self.file.binary(seekable=True) as stream:
                book = CalamineWorkbook.from_filelike(stream)
            used = [name for name in book.sheet_names if book.get_sheet_by_name(name).height]
            name = self.dialect.sheet or next(iter(used), None)
            if name is None:
                return []
            if name not in used:
                raise self.error(f"there is no sheet {quoted(name)} with any cells. There are: {listed(used)}.")
            if len(used) > 1 and not self.dialect.sheet:
                self.notes.append(f"Read the sheet {quoted(name)}; --sheet names another of {listed(used)}.")
            return book.get_sheet_by_name(name).to_python(skip_empty_area=False)
        except CalamineError as error:
            raise self.error(f"this is not a readable workbook ({error}).") from None

    def chunks(self, start: int = 0) -> Iterator[Chunk]:
        for part in slices(len(self.rows), self.rows_per_chunk()):
            lines, rows = zip(*self.rows[part], strict=True)
            columns = {name: column_of([_value(row[at]) for row in rows]) for at, name in enumerate(self.names)}
            yield self.chunk(columns, lines)


def _value(cell: Any) -> Any:
    """A workbook stores whole numbers as floats, and empty cells as empty strings."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return None if cell == "" else cell
