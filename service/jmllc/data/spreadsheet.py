"""Read Excel and OpenDocument workbooks.

Calamine holds a sheet as one rectangle, so a stray cell in a far corner would cost gigabytes. The long runs of empty
rows and columns in an .xlsx file are therefore closed up before it is read.
"""

import io
import re
import zipfile
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, islice, pairwise
from typing import IO, Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from jmllc.core.arrays import slices
from jmllc.data.files import DAMAGE
from jmllc.data.table import BEYOND_HEADER, HEAD_ROWS, NAME_OR_CLEAR, Chunk, LaidOutTable, filled_width
from jmllc.data.values import typed_column
from jmllc.errors import InputError, listed, quoted, use
from jmllc.model import cells

PARSED_EXPANSION = 4  # from a workbook's XML to its cells in Calamine and in Python
AS_CSV = "save the sheet as CSV"
LONGEST_GAP = 100
SMALL_SHEET = 2**20  # cells of the rectangle; 32 bytes each
EMPTIEST = 50  # a larger rectangle may have this many cells for each that is filled
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Za-z]{1,3})(\d{1,10})["'][^>]*(?<!/)>""")
_REFERENCE = re.compile(rb"""(\b(?:r|ref)=["']|(?<=\d):)([A-Za-z]{1,3}|)(\d{1,10})(?=["':])""")
_TAG = re.compile(rb"<(?:\w+:)?(?:c|row|mergeCell|dimension)\s[^>]*>")

Range = tuple[tuple[int, int], tuple[int, int]]  # the first and last (row, column), counted from 0


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters.upper()[::-1]))


def _column_letters(number: int) -> bytes:
    return _column_letters((number - 1) // 26) + bytes([ord("A") + (number - 1) % 26]) if number else b""


class _Axis:
    """Maps a sheet's row or column numbers to those that they have once long gaps are closed up, and back."""

    def __init__(self, used: Iterable[int]) -> None:
        self.real = sorted({0, *used})
        steps = (min(later - earlier, LONGEST_GAP) for earlier, later in pairwise(self.real))
        self.closed = [0, *accumulate(steps)]

    def close(self, number: int) -> int:
        at = bisect_right(self.real, number) - 1
        return self.closed[at] + min(number - self.real[at], LONGEST_GAP - 1)

    def reopen(self, number: int) -> int:
        at = bisect_right(self.closed, number) - 1
        return self.real[at] + number - self.closed[at]


def check_upload(body: bytes, most_bytes: int) -> None:
    """Refuse an uploaded workbook that expands to over `most_bytes`, or is not .xlsx.

    Only that kind has a size in memory that can be known beforehand.
    """
    try:
        parts = {part.filename: part.file_size for part in zipfile.ZipFile(io.BytesIO(body)).infolist()}
    except DAMAGE:
        parts = {}
    if "xl/workbook.xml" not in parts or "content.xml" in parts or "xl/workbook.bin" in parts:
        raise InputError("this is not an .xlsx workbook, or has a password.", "save it as .xlsx or CSV")
    if sum(parts.values()) > most_bytes:
        raise InputError(f"the workbook expands to over {most_bytes:,} bytes, the limit.", AS_CSV)


def _extent(sheet: bytes) -> tuple[set[int], set[int], int]:
    """Return the numbers of the rows and of the columns that have filled cells, and the count of those cells."""
    rows, columns = {b"0"}, {b""}
    filled = 0
    for match in _FILLED_CELL.finditer(sheet):
        columns.add(match[1])
        rows.add(match[2])
        filled += 1
    return set(map(int, rows)), set(map(_column_number, columns)), filled


def _too_empty(area: int, filled: int, slack: int = 1) -> bool:
    return area > max(slack * SMALL_SHEET, EMPTIEST * filled)


def _closed_up(sheet: bytes, rows: _Axis, columns: _Axis) -> bytes:
    def moved(match: re.Match[bytes]) -> bytes:
        letters = _column_letters(columns.close(_column_number(match[2])))
        return b"%s%s%d" % (match[1], letters, rows.close(int(match[3])))

    return _TAG.sub(lambda tag: _REFERENCE.sub(moved, tag[0]), sheet)


class Spreadsheet(LaidOutTable):
    """One sheet of a workbook, which is read into memory whole."""

    unit = "row"

    def survey(self) -> None:
        rows, self.lines, merged = self._cells()
        while rows and not filled_width(rows[-1]):
            rows.pop()
        head = islice(zip(self.lines, rows, strict=False), HEAD_ROWS + (self.dialect.header_row or 0))
        below = self.take_header([(line, [cells.string(cell) for cell in row]) for line, row in head])
        self._unmerge(rows, merged, below)
        self.rows = rows[below:]
        self.lines = self.lines[below : len(rows)]
        for line, row in zip(self.lines, self.rows, strict=True):
            if filled_width(row[len(self.headers) :]):
                raise self.error(BEYOND_HEADER, *NAME_OR_CLEAR, line=line)

    def _cells(self) -> tuple[list[list[Any]], list[int], list[Range]]:
        """Return the sheet's rows, their original numbers, and its merged ranges."""
        with self.binary("workbook", CalamineError, *DAMAGE) as stream:
            content, real_row = self._compacted(stream)
            content.seek(0)
            sheet = self._sheet(CalamineWorkbook.from_filelike(content))
        rows = sheet.to_python(skip_empty_area=False)
        return rows, [real_row(at + 1) for at in range(len(rows))], sheet.merged_cell_ranges or []

    def _compacted(self, stream: IO[bytes]) -> tuple[IO[bytes], Callable[[int], int]]:
        """Return the workbook with its long gaps closed up, and a function that restores its row numbers."""
        size = stream.seek(0, io.SEEK_END)
        if not zipfile.is_zipfile(stream):  # an .xls file
            self.require_memory(PARSED_EXPANSION * 2 * size, AS_CSV)
            return stream, int
        book = zipfile.ZipFile(stream)
        unpacked = sum(part.file_size for part in book.infolist())
        self.file.check_expansion(unpacked, size, AS_CSV)
        self.require_memory(PARSED_EXPANSION * max(unpacked, 2 * size), AS_CSV)
        sheets = [name for name in book.namelist() if b"sheetData" in book.read(name)]
        extents = [_extent(book.read(name)) for name in sheets]
        if not any(_too_empty(max(rows) * max(columns), filled) for rows, columns, filled in extents):
            return stream, int
        rows = _Axis(row for used, _, _ in extents for row in used)
        columns = _Axis(column for _, used, _ in extents for column in used)
        if any(_too_empty(rows.close(max(r)) * columns.close(max(c)), filled, 8) for r, c, filled in extents):
            raise self.error("it has cells scattered far outside its table.", "save the table as CSV")
        copy = io.BytesIO()
        with zipfile.ZipFile(copy, "w") as target:
            for name in dict.fromkeys(book.namelist()):
                content = book.read(name)
                target.writestr(name, _closed_up(content, rows, columns) if name in sheets else content)
        return copy, rows.reopen

    def _sheet(self, book: CalamineWorkbook) -> CalamineSheet:
        """Return the sheet that the dialect names, or else the first visible one that has cells."""
        used = [sheet for sheet in book.sheets_metadata if book.get_sheet_by_name(sheet.name).height]
        visible = [sheet.name for sheet in used if sheet.visible == SheetVisibleEnum.Visible]
        names = [sheet.name for sheet in used]
        if not names and not self.dialect.sheet:
            raise self.error("the file is empty.")
        name = self.dialect.sheet or (visible or names)[0]
        if name not in names:
            raise self.error(
                f"there is no sheet {quoted(name)} with any cells. There are: {listed(names)}.", use(sheet=None)
            )
        if len(names) > 1 and not self.dialect.sheet:
            self.warn(f"Read the sheet {quoted(name)}.", use(f"to read another of {listed(names)}", sheet=None))
        return book.get_sheet_by_name(name)

    def _unmerge(self, rows: list[list[Any]], merged: list[Range], below: int) -> None:
        """Copy each merged cell, which is stored once, down its rows, or in the header across its columns."""
        header = [text for _, text in self.headers]
        for (top, left), (bottom, right) in merged:
            if top == below - 1 and left < len(header) and not self.dialect.no_header:
                header[left : right + 1] = [header[left]] * (min(right + 1, len(rows[top])) - left)
            elif below <= top < len(rows) and left < len(rows[top]):
                for row in rows[top + 1 : bottom + 1]:
                    row[left] = rows[top][left]
        self.name_columns(header)

    def read(self, start: int) -> Iterator[Chunk]:
        for part in slices(len(self.rows), self.rows_per_chunk()):
            written = [[_value(row[at]) for row in self.rows[part]] for at in range(len(self.headers))]
            yield self.gathered(list(map(typed_column, written)), self.lines[part], written)


def _value(cell: Any) -> Any:
    """Return a whole float as an integer and an empty string as None, since a workbook stores them that way."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return None if cell == "" else cell
